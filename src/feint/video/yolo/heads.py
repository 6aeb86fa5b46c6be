"""What each family of YOLO returns, and how that becomes boxes and log-scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from feint.video.boxes import corners, scale_boxes
from feint.video.frames import Size
from feint.video.yolo.sigmoid import LEAST, log_of

STRIDES = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Family:
    """A row has `extra` numbers before its class scores. NMS keeps at `most` so many boxes, within that `overlap`.

    Those two are the defaults with which each family's own code predicts.
    """

    extra: int
    overlap: float
    most: int


FAMILIES = {
    "yolov5": Family(5, 0.45, 1000),  # centre, sides, objectness, classes
    "yolov8": Family(4, 0.7, 300),  # centre, sides, classes
    "yolov10": Family(6, 1, 1000),  # corners, score and class of the finished detections
    "yolox": Family(5, 0.45, 1000),  # as yolov5, but from BGR on the 0-255 scale
}


@dataclass(frozen=True)
class Head:
    """The output of a YOLO of the family `name` that scores `count` classes.

    It is `transposed` if it has a column for each candidate. Its boxes are in pixels, unless they are `relative` to
    the input's sides, or raw offsets from the cells of maps with these `strides`.
    """

    name: str
    count: int
    transposed: bool = False
    relative: bool = False
    strides: tuple[int, ...] = ()

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def decode(self, output: Tensor, canvas: Size) -> tuple[Tensor, Tensor]:
        """Boxes (N, A, 4) in the canvas's pixels, and log-scores (N, A, K)."""
        rows = (output.mT if self.transposed else output).float()
        boxes, scores = rows.split([4, rows.shape[2] - 4], 2)
        boxes = scale_boxes(boxes, *canvas) if self.relative else boxes
        if self.name == "yolov10":
            own = scores[..., 1:] == torch.arange(self.count, device=scores.device)
            return boxes, log_of(scores[..., :1]).where(own, math.log(LEAST))
        centres, sides = boxes.chunk(2, 2)
        if self.strides:
            cells, steps = _list_cells(canvas, self.strides, boxes.device)
            centres, sides = (centres + cells) * steps, sides.clamp_max(20).exp() * steps
        logs = log_of(scores)
        return corners(centres, sides), logs if self.name == "yolov8" else torch.add(*logs.split([1, self.count], 2))


def find_strides(cells: float, canvas: Size) -> tuple[int, ...]:
    """The strides, each twice the one before, whose maps have this many cells in all. Empty if there are none."""
    whole = tuple(stride for stride in STRIDES if math.gcd(*canvas) % stride == 0)
    runs = (whole[first:last] for first, last in combinations(range(len(whole) + 1), 2))
    return next((run for run in runs if sum(math.prod(canvas) // stride**2 for stride in run) == cells), ())


def _list_cells(canvas: Size, strides: Sequence[int], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each cell's column and row (A, 2), and its stride (A, 1)."""
    maps = []
    for stride in strides:
        across, down = (torch.arange(side // stride, device=device) for side in canvas)
        cells = torch.stack(torch.meshgrid(across, down, indexing="xy"), 2).view(-1, 2)
        maps.append(torch.cat([cells, torch.full_like(cells[:, :1], stride)], 1))
    places = torch.cat(maps)
    return places[:, :2], places[:, 2:]
