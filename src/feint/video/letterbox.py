"""Fitting frames into the input that a detector reads, and boxes back into the frames."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from feint.video.boxes import scale_boxes, shift_boxes
from feint.video.frames import Frame, Size

GREY = 114
"""The level of the padding, as in every YOLO."""


@dataclass(frozen=True)
class Placement:
    """A frame that is scaled by `zoom` to `content`, and lies `offset` from the top left corner of a `canvas`."""

    content: Size
    canvas: Size
    offset: tuple[int, int] = (0, 0)
    zoom: tuple[float, float] = (1, 1)

    def pad(self, frames: Tensor, level: float) -> Tensor:
        left, top = self.offset
        margins = left, self.canvas[0] - self.content[0] - left, top, self.canvas[1] - self.content[1] - top
        return F.pad(frames, margins, value=level) if any(margins) else frames

    def to_canvas(self, boxes: Tensor) -> Tensor:
        boxes = boxes if self.zoom == (1, 1) else scale_boxes(boxes, *self.zoom)
        return shift_boxes(boxes, *self.offset) if any(self.offset) else boxes

    def to_frame(self, boxes: Tensor) -> Tensor:
        boxes = shift_boxes(boxes, -self.offset[0], -self.offset[1]) if any(self.offset) else boxes
        return boxes if self.zoom == (1, 1) else scale_boxes(boxes, 1 / self.zoom[0], 1 / self.zoom[1])


@dataclass(frozen=True)
class Letterbox:
    """Frames are scaled to fit `size` and centred in it. Without a size they keep their own.

    With a `stride` they are padded only to a multiple of that. `corner` does as YOLOX does: it rounds the sides down,
    puts the frame at the top left, and scales boxes by the ratio before rounding. `stretch` fills the size instead.
    """

    size: Size | None
    stride: int | None = None
    corner: bool = False
    stretch: bool = False

    def place(self, frame: Size) -> Placement:
        size = self.size or frame
        ratio = min(size[0] / frame[0], size[1] / frame[1])
        width, height = size if self.stretch else (max(1, (int if self.corner else round)(s * ratio)) for s in frame)
        canvas = (width + -width % self.stride, height + -height % self.stride) if self.stride else size
        if self.corner and not self.stretch:
            return Placement((width, height), canvas, zoom=(ratio, ratio))
        offset = (canvas[0] - width) // 2, (canvas[1] - height) // 2
        return Placement((width, height), canvas, offset, (width / frame[0], height / frame[1]))


def resize_like_opencv(images: Tensor, size: Size) -> Tensor:
    """(N, 3, H, W) on the 0-1 scale, as OpenCV's INTER_LINEAR resizes their bytes: with no antialiasing.

    Where a gradient is needed, the result isn't rounded to 8 bits.
    """
    if size == (images.shape[3], images.shape[2]):
        return images
    if images.requires_grad:
        return F.interpolate(images, size[::-1], mode="bilinear")
    return _resize_levels((images * 255).round_().int(), size).to(images.dtype) / 255


@dataclass(frozen=True)
class Unsmoothed:
    """A frame whose `image` is scaled as OpenCV does it."""

    frame: Frame

    def image(self, size: Size) -> NDArray[np.uint8]:
        whole = torch.from_numpy(np.array(self.frame.image(self.frame.size))).permute(2, 0, 1)
        return _resize_levels(whole, size).byte().permute(1, 2, 0).numpy()


def _resize_levels(levels: Tensor, size: Size) -> Tensor:
    """OpenCV works in fixed point, with weights of 11 bits, and drops low bits before it adds the two rows."""
    left, right = (levels[..., at] * weight for at, weight in _find_taps(levels.shape[-1], size[0], levels.device))
    rows, taps = (left + right) >> 4, _find_taps(levels.shape[-2], size[1], levels.device, hold_edges=False)
    upper, lower = ((rows[..., at, :] * weight[:, None]) >> 16 for at, weight in taps)
    return (upper + lower + 2) >> 2


def _find_taps(old: int, new: int, device: torch.device, hold_edges: bool = True) -> list[tuple[Tensor, Tensor]]:
    """The two old pixels that each new one mixes, and their weights out of 2048."""
    places = ((torch.arange(new, device=device, dtype=torch.float64) + 0.5) * (old / new) - 0.5).float()
    places = places.clamp(0, old - 1) if hold_edges else places
    first, share = places.floor().long(), places - places.floor()
    pairs = (first, 1 - share), (first + 1, share)
    return [(at.clamp(0, old - 1), (2048 * weight).round().int()) for at, weight in pairs]
