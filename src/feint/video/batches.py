"""Clips as batches of tensors."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from feint.core.step import State
from feint.video.clips import Clips
from feint.video.truth import Clip

PAD_MULTIPLE = 16
"""Boxes are padded to a multiple of this, because each new shape needs a CUDA graph of its own."""


def read_clips(clips: Clips, rows: Sequence[int]) -> list[Clip]:
    return list(_decoder_pool(os.getpid()).map(clips.__getitem__, rows))


def stacked(clips: Sequence[Clip], device: torch.device | str = "cpu") -> State:
    """`x` (N, T, 3, H, W) on the 0-1 scale, `boxes`, `labels` and `ignore`. Padding is an empty box with label -1.

    Clips whose frames are padded also give their `window` (N, 4).

    Args:
        clips: Clips of one shape.
        device: Where to put the batch.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2, size=(96, 32))
        >>> video.stacked([clips[0], clips[1]])["x"].shape
        torch.Size([2, 2, 3, 32, 96])
    """
    batch = {
        "x": torch.stack([clip.frames for clip in clips]),
        "boxes": _pad([clip.boxes for clip in clips], 0),
        "labels": _pad([clip.labels for clip in clips], -1),
        "ignore": _pad([clip.ignore for clip in clips], 0),
    }
    if windows := [clip.window for clip in clips if clip.window is not None]:
        batch["window"] = torch.stack(windows)
    batch = {name: part.to(device) for name, part in batch.items()}
    return batch | {"x": x if (x := batch["x"]).is_floating_point() else x.float().div_(255)}


def to_levels(x: Tensor) -> Tensor:
    """Rounded to 8 bits, as a camera would deliver it."""
    return x.clamp(0, 1).mul_(255).round_().div_(255)


@cache
def _decoder_pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads don't survive a fork."""
    return ThreadPoolExecutor(torch.get_num_threads())


def _pad(rows: list[Tensor], value: int) -> Tensor:
    count = -(-max(1, *map(len, rows)) // PAD_MULTIPLE) * PAD_MULTIPLE
    return pad_sequence([rows[0].new_empty(count, *rows[0].shape[1:]), *rows], True, value)[1:]
