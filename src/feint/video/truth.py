"""One clip, and what is in its last frame."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from feint.video.formats.index import NO_TRACK


@dataclass(frozen=True)
class Truth:
    """What is in a clip's last frame. Boxes are x1, y1, x2, y2 in the clip's pixels."""

    boxes: Tensor  # (K, 4)
    labels: Tensor  # (K,) into the classes
    ignore: Tensor  # (M, 4): detections on these count for nothing
    ignore_labels: Tensor  # (M,): the class for which each is ignored, or -1 for all
    regions: Tensor  # (M,): whether it matches by the share of a detection that it covers, rather than by IoU
    tracks: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64), kw_only=True)  # (K,), or -1

    def __post_init__(self) -> None:
        if len(self.tracks) != len(self.boxes):  # these boxes came without tracks
            object.__setattr__(self, "tracks", torch.full((len(self.boxes),), NO_TRACK))


@dataclass(frozen=True)
class Clip(Truth):
    """A run of frames, with the boxes of the last one. Indexing `Clips` gives one.

    Args:
        boxes: (K, 4) objects, as x1, y1, x2, y2 in the clip's pixels.
        labels: (K,) indices into the classes.
        ignore: (M, 4) boxes on which a detection counts neither way.
        ignore_labels: (M,) the class for which each is ignored, or -1 for all.
        regions: (M,) whether each matches by the share of a detection that it covers, rather than by IoU.
        frames: (T, 3, H, W) uint8 RGB, oldest first.
        path: The last frame's image or video file.
        tracks: (K,) each box's track within its sequence, or -1.
        window: The left, top, width and height of the picture in the frames, where the clips are padded.

    Example:
        >>> from feint import video
        >>> clip = video.load("synthetic@0", frames=2)[0]
        >>> tuple(clip.frames.shape), clip.boxes.shape[1]
        ((2, 3, 96, 256), 4)
    """

    frames: Tensor
    path: Path
    window: Tensor | None = field(default=None, kw_only=True)
