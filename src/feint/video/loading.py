"""Loads clips from a name or a path, splits them, and summarises them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import torch

from feint.core.errors import require
from feint.video.clips import Clips
from feint.video.formats import read
from feint.video.formats.index import NO_TRACK, ClipIndex
from feint.video.frames import Size

DataPath = str | Path

HELD_OUT = 0.25


@dataclass(frozen=True)
class Info:
    """A summary of clips. `sequences` is 0 where the layout doesn't tell, and `size` is the first clip's."""

    layout: str
    clips: int
    boxes: dict[str, int]
    labelled: bool
    sequences: int
    frames: int
    stride: int
    size: Size
    skipped: int
    notes: list[str]
    splits: dict[str, int]
    tracks: int

    def __str__(self) -> str:
        boxes = ", ".join(f"{name}: {count}" for name, count in self.boxes.items())
        lines = [
            ("layout", self.layout),
            ("clips", self.clips),
            ("sequences", self.sequences or "not known"),
            ("frames", f"{self.frames} a clip, stride {self.stride}"),
            ("size", f"{self.size[0]}x{self.size[1]}"),
            ("boxes", boxes if self.labelled else "no labels"),
            *([("tracks", self.tracks)] if self.tracks else []),
            *([("splits", ", ".join(f"{name}: {n}" for name, n in self.splits.items()))] if self.splits else []),
            *(("note", note) for note in self.notes),
        ]
        return "\n".join(f"{name:11}{value}" for name, value in lines)


def load(
    source: DataPath | Sequence[DataPath],
    *,
    frames: int = 4,
    stride: int = 1,
    classes: str | Sequence[str] | None = None,
    size: Size | None = None,
) -> Clips:
    """Finds the clips in a data set. Frames are decoded only when they are used.

    Args:
        source: `synthetic`, a path whose layout feint recognises, or a list of these. `PATH@PART,PART` picks
            sequences, videos, scenes, splits or a split list.
        frames: How many frames a clip has.
        stride: The step between a clip's frames.
        classes: A list of names, or names with commas between them. The default depends on the layout.
        size: The (width, height) to scale frames and boxes to. None leaves each clip its own.

    Example:
        >>> from feint import video
        >>> video.load("synthetic@0,1", frames=2, classes="car")
        Clips(synthetic@0,1: 20 clips of 2 frames, classes ['car'])
    """
    sources = [source] if isinstance(source, str | Path) else source
    require(sources, "There is no footage to load. Give a path, or 'synthetic'.")
    clips: Clips = reduce(add, (Clips.from_index(read(one, frames, stride), stride) for one in sources))
    return clips.at(size=size, classes=classes)


def divide(
    clips: Clips, test: Clips | DataPath | Sequence[DataPath] | None = None, seed: int = 0
) -> tuple[Clips, Clips]:
    """Returns training and test clips that share no frame.

    Args:
        clips: The clips to train on. Those that share a frame with a test clip are left out.
        test: Test clips, or what `load` takes. Without them the data's own split is used, or else a quarter of
            `clips` is held out, by sequence if possible.
        seed: Chooses what is held out.

    Example:
        >>> from feint import video
        >>> train, test = video.divide(video.load("synthetic@0,1,2,3"))
        >>> len(train), len(test), train.shared_with(test)
        (30, 10, 0)
    """
    if test is None and (own := clips.own_split()):
        clips, test = own
    if test is None:
        return clips.held_out(HELD_OUT, torch.Generator().manual_seed(seed))
    tested = test if isinstance(test, Clips) else load(test, frames=clips.frames, stride=clips.stride)
    tested = tested.at(classes=clips.classes or None)
    return clips.apart_from(tested), tested


def info(
    source: DataPath | Sequence[DataPath],
    *,
    frames: int = 4,
    stride: int = 1,
    classes: str | Sequence[str] | None = None,
    size: Size | None = None,
) -> Info:
    """Summarises what `load` would give, and what it would skip.

    Args:
        source: What `load` takes.
        frames: How many frames a clip has.
        stride: The step between a clip's frames.
        classes: The classes to count. Without them, every class that has boxes is counted.
        size: The (width, height) that frames would be scaled to.

    Example:
        >>> from feint import video
        >>> summary = video.info("synthetic@0,1")
        >>> summary.clips, summary.sequences, summary.size
        (20, 2, (256, 96))
    """
    clips = load(source, frames=frames, stride=stride, classes=classes, size=size)
    boxes = clips.counts()
    if classes is None and clips.labelled and clips.known_classes:
        found = clips.at(classes=clips.known_classes).counts()
        boxes |= {name: count for name, count in found.items() if count or name in ("car", "pedestrian")}
    notes = clips.notes
    if (own := clips.own_split()) and (shared := own[0].shared_with(own[1])):
        notes.append(f"{shared:,} training clip(s) share a frame with the test split, and are left out of training.")
    return Info(
        layout=clips.layout,
        clips=len(clips),
        boxes=boxes,
        labelled=clips.labelled,
        sequences=sum(int(index.sequences.max()) + 1 for index in clips.indexes),
        frames=clips.frames,
        stride=clips.stride,
        size=clips.shape,
        skipped=sum(index.skipped for index in clips.indexes),
        notes=notes,
        splits=dict(sum((Counter(index.splits) for index in clips.indexes), Counter[str]())),
        tracks=sum(map(_count_tracks, clips.indexes)),
    )


def _count_tracks(index: ClipIndex) -> int:
    sequences = index.sequences.repeat(np.diff(index.starts))
    tracked = (index.tracks != NO_TRACK) & ~index.regions
    return len(np.unique(np.stack([sequences, index.tracks], 1)[tracked], axis=0))
