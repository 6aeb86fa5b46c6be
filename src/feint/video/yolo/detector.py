"""A YOLO with the steps before and after it: letterboxing, decoding and NMS."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from feint.core.engine import device_of, dtype_of, freezing_callees, frozen, scoring, seeded
from feint.core.errors import require
from feint.video.boxes import clip_boxes, nms
from feint.video.detector import CANDIDATES, CONFIDENCE, Detections
from feint.video.frames import Size
from feint.video.letterbox import GREY, Letterbox, resize_like_opencv
from feint.video.yolo.names import COCO
from feint.video.yolo.sigmoid import SteepSigmoids
from feint.video.yolo.telling import tell_head

USUAL_SIZE, USUAL_STRIDE = (640, 640), 32

TRIAL_SIZE = (256, 256)
"""What a network that may take any size is tried on."""


class Candidates(NamedTuple):
    """The boxes and log-scores that feint reads, and the boxes that NMS compares: those may pass the frame's edge."""

    boxes: Tensor
    log_scores: Tensor
    whole: Tensor


@dataclass(frozen=True)
class Known:
    """What a file, an object or the user says of a YOLO. Errors call it the `subject`."""

    subject: str
    letterbox: Letterbox
    head: str | None = None
    classes: Sequence[str] | None = None


class Yolo(nn.Module):
    """Clips (N, T, 3, H, W) of any size, on the 0-1 scale, to candidates in their own pixels.

    `network` takes images (N, 3, H, W). Set `stretch` for one that was trained on stretched frames, and `overlap` for
    NMS at another IoU than its family's.
    """

    frames = 1

    def __init__(self, network: Callable[[Tensor], Any], known: Known) -> None:
        super().__init__()
        self.network, device = network, device_of(network, torch.device("cpu"))
        canvas = known.letterbox.place(known.letterbox.size or TRIAL_SIZE).canvas
        count = None if known.classes is None else len(known.classes)
        with seeded(0), frozen(network), freezing_callees(), scoring():
            self.head = tell_head(lambda x: self._run(x.to(device)), canvas, known.head, count, known.subject)
        self.classes = _name_classes(self.head.count, known)
        self.overlap, self.stretch = self.head.family.overlap, known.letterbox.stretch
        self._letterbox = replace(known.letterbox, corner=self.head.name == "yolox")

    @property
    def letterbox(self) -> Letterbox:
        return replace(self._letterbox, stretch=self.stretch)

    def describe(self, frame: Size) -> str:
        """How frames of this size are read, for a report."""
        (width, height), after = self.letterbox.place(frame).canvas, f", with NMS at IoU {self.overlap:g}"
        fitted = f"{'stretched' if self.stretch else 'letterboxed'} to {width}x{height}"
        return f"The detector was read as a {self.head.name} head on frames {fitted}{after * (self.overlap < 1)}."

    def forward(self, clips: Tensor) -> Candidates:
        fits = clips.ndim == 5 and clips.shape[2] == 3 and clips.is_floating_point()
        require(fits, f"This detector takes clips (N, T, 3, H, W) on the 0-1 scale, not {tuple(clips.shape)}")
        frame, yolox = (clips.shape[4], clips.shape[3]), self.head.name == "yolox"
        place = self.letterbox.place(frame)
        images = resize_like_opencv(clips[:, -1].float(), place.content)
        images = place.pad(images.flip(1) * 255, GREY) if yolox else place.pad(images, GREY / 255)
        sigmoids = SteepSigmoids()
        with sigmoids if images.requires_grad else nullcontext():
            output = self._run(images)
        boxes, log_scores = self.head.decode(output, place.canvas)
        if log_scores.requires_grad and not sigmoids.seen:
            # The sigmoid is out of reach, as in TorchScript, so a score of 1 has no slope. This makes it NaN, which
            # an audit reports, where the other candidates' slopes would have hidden a zero.
            log_scores = log_scores + 0 * (-log_scores).sqrt()
        whole = place.to_frame(boxes)
        return Candidates(whole if yolox else clip_boxes(whole, *frame), log_scores, whole)

    def postprocess(self, outputs: Candidates) -> list[Detections]:
        """As deployed: a box counts only for its best class of all, so a car that turns into a truck is lost."""
        return [self._suppress(*clip) for clip in zip(*outputs, strict=True)]

    def _suppress(self, boxes: Tensor, log_scores: Tensor, whole: Tensor) -> Detections:
        best, labels = log_scores.max(1)
        rows = (best > math.log(CONFIDENCE)).nonzero()[:, 0]
        kept, most = rows[:0], self.head.family.most
        # A part at a time gives the same result, in bounded memory.
        for part in rows[best[rows].argsort(descending=True, stable=True)].split(CANDIDATES):
            if len(kept) < most:
                both = torch.cat([kept, part])
                kept = both[nms(whole[both], labels[both], self.overlap)][:most]
        return Detections(boxes[kept], best[kept].exp(), labels[kept])

    def _run(self, images: Tensor) -> Tensor:
        output = find_output(self.network(images.to(dtype_of(self.network), copy=True)))
        require(output is not None, "A YOLO must return a tensor (N, A, C) or (N, C, A).")
        assert output is not None
        return output


def find_output(returned: Any) -> Tensor | None:
    """A YOLO's predictions. It may return them before its raw maps, which are of no use here."""
    first, *rest = returned if isinstance(returned, tuple | list) and returned else [returned]
    alone = not any(isinstance(other, Tensor) and other.ndim < 4 for other in rest)
    return first if isinstance(first, Tensor) and first.ndim == 3 and alone else None


def _name_classes(count: int, known: Known) -> list[str] | None:
    """None leaves it to the data to name them."""
    require(count, f"{known.subject} gives each box a class's number, but no names. Pass them with --names A,B,C.")
    if known.classes is None:
        return list(COCO) if count == len(COCO) else None
    require(
        len(known.classes) == count,
        f"{known.subject} scores {count} classes, but there are {len(known.classes)} names for them. Check --head, "
        "or name them all, in order, with --names A,B,C.",
    )
    return list(known.classes)
