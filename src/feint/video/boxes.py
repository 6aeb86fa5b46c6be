"""Boxes as x1 y1 x2 y2 along the last axis. Every function broadcasts over the others."""

import torch
from torch import Tensor

from feint.core.norms import TINY


def area(boxes: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes.unbind(-1)
    return (x2 - x1).clamp_min(0) * (y2 - y1).clamp_min(0)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    width, height = (a[..., k + 2].minimum(b[..., k + 2]) - a[..., k].maximum(b[..., k]) for k in (0, 1))
    return width.clamp_min(0) * height.clamp_min(0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp_min(1e-9)


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the empty share of the box around both (Rezatofighi et al. 2019)."""
    hull = area(torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1))
    return iou(a, b) - 1 + (area(a) + area(b) - intersection(a, b)) / hull.clamp_min(1e-9)


def coverage(a: Tensor, b: Tensor) -> Tensor:
    """The share of `a` that lies in `b`."""
    return intersection(a, b) / area(a).clamp_min(TINY)


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    return torch.cat([centres - sides / 2, centres + sides / 2], -1)


def scale_boxes(boxes: Tensor, across: float, down: float) -> Tensor:
    return torch.stack([side * factor for side, factor in zip(boxes.unbind(-1), (across, down) * 2, strict=True)], -1)


def shift_boxes(boxes: Tensor, across: float, down: float) -> Tensor:
    return torch.stack([side + step for side, step in zip(boxes.unbind(-1), (across, down) * 2, strict=True)], -1)


def clip_boxes(boxes: Tensor, width: float, height: float) -> Tensor:
    pairs = zip(boxes.unbind(-1), (width, height) * 2, strict=True)
    return torch.stack([side.clamp(0, most) for side, most in pairs], -1)


def nms(boxes: Tensor, labels: Tensor, overlap: float) -> Tensor:
    """(K,): which of the boxes, best first, greedy non-maximum suppression keeps within each class.

    Greedy's answer is the fixed point of "keep what no kept, better box overlaps", which takes a few whole sweeps.
    """
    beats = ((iou(boxes[:, None], boxes) > overlap) & (labels[:, None] == labels)).triu(1)
    kept = torch.ones_like(labels, dtype=torch.bool)
    while not torch.equal(survivors := ~beats[kept].any(0), kept):
        kept = survivors
    return kept
