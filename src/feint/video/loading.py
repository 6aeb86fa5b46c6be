"""From a name or a path to clips, or to a summary of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

import torch

from feint.core.errors import require
from feint.video.clips import Clips
from feint.video.formats import read
from feint.video.frames import Size

Source = str | Path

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

    def __str__(self) -> str:
        boxes = ", ".join(f"{name}: {count}" for name, count in self.boxes.items())
        lines = [
            ("layout", self.layout),
            ("clips", self.clips),
            ("sequences", self.sequences or "not known"),
            ("frames", f"{self.frames} a clip, stride {self.stride}"),
            ("size", f"{self.size[0]}x{self.size[1]}"),
            ("boxes", boxes if self.labelled else "no labels"),
            *(("note", note) for note in self.notes),
        ]
        return "\n".join(f"{name:11}{value}" for name, value in lines)


def load(
    source: Source | Sequence[Source],
    *,
    frames: int = 4,
    stride: int = 1,
    classes: str | Sequence[str] | None = None,
    size: Size | None = None,
) -> Clips:
    """Indexes `synthetic` or a path whose layout is recognised, or several. Images are read when they are used.

    `PATH@PART,PART` picks sequences, scenes or a split list. `classes` is a list or has commas between the names;
    the default depends on the layout. `size` is a width and a height, and None leaves each clip its own.
    """
    sources = [source] if isinstance(source, str | Path) else source
    require(sources, "There is no footage to load. Give a path, or 'synthetic'.")
    clips: Clips = reduce(add, (Clips.of(read(one, frames, stride), stride) for one in sources))
    return clips.at(size=size, classes=classes)


def divide(clips: Clips, test: Clips | Source | Sequence[Source] | None = None, seed: int = 0) -> tuple[Clips, Clips]:
    """Training and test clips that share no frame. Without `test`, a quarter is held out: whole sequences if it can."""
    if test is None:
        return clips.held_out(HELD_OUT, torch.Generator().manual_seed(seed))
    tested = test if isinstance(test, Clips) else load(test, frames=clips.frames, stride=clips.stride)
    tested = tested.at(classes=clips.classes or None)
    return clips.apart_from(tested), tested


def info(
    source: Source | Sequence[Source],
    *,
    frames: int = 4,
    stride: int = 1,
    classes: str | Sequence[str] | None = None,
    size: Size | None = None,
) -> Info:
    """Summarises what `load` would give. Without `classes`, it also counts every other class that has boxes."""
    clips = load(source, frames=frames, stride=stride, classes=classes, size=size)
    boxes = clips.counts()
    if classes is None and clips.labelled and clips.known_classes:
        found = clips.at(classes=clips.known_classes).counts()
        boxes |= {name: count for name, count in found.items() if count or name in ("car", "pedestrian")}
    return Info(
        layout=clips.layout,
        clips=len(clips),
        boxes=boxes,
        labelled=clips.labelled,
        sequences=sum(int(footage.sequences.max()) + 1 for footage in clips.sources),
        frames=clips.frames,
        stride=clips.stride,
        size=clips.shape,
        skipped=sum(footage.skipped for footage in clips.sources),
        notes=clips.notes,
    )
