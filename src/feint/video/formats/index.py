"""The index of one data set: which frames make each clip, and its boxes, in a few flat arrays."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from feint.core.errors import require
from feint.video.formats.own_splits import choose_sides
from feint.video.formats.request import Request
from feint.video.frames import Frame

T = TypeVar("T")
Integers = NDArray[np.int64]
Box = tuple[float, float, float, float]  # x1, y1, x2, y2

MAX_CLASSES = 1_000
EVERY_CLASS = -1
NO_SEQUENCE = -1
NO_TRACK = -1
NEITHER, TRAINING, TEST = range(3)  # a clip's side in the data's own split


class Label(NamedTuple):
    """An object, or a region in which detections of its class are ignored. A name of None means every class."""

    name: str | None
    box: Box
    region: bool = False
    track: int = NO_TRACK


@dataclass(frozen=True)
class ClassNames:
    """A layout's classes and its default ones. `lookalikes` maps van to car if vans are ignored in scoring cars."""

    names: tuple[str, ...] = ()
    defaults: tuple[str, ...] = ()
    lookalikes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class ClipIndex:
    """N clips with B boxes of every class. Clip i has the boxes from `starts[i]` up to `starts[i + 1]`."""

    layout: str
    name: str
    labelled: bool
    class_names: ClassNames
    skipped: int
    notes: tuple[str, ...]
    frames: tuple[Frame, ...]
    windows: NDArray[np.int32]  # (N, T) into frames, oldest first; a sequence's clips are in order of time
    sequences: NDArray[np.int32]  # (N,), or NO_SEQUENCE
    starts: NDArray[np.int32]  # (N + 1,)
    boxes: NDArray[np.float32]  # (B, 4) in the last frame's own pixels
    kinds: NDArray[np.int32]  # (B,) into class_names.names, or EVERY_CLASS
    regions: NDArray[np.bool_]  # (B,)
    tracks: Integers  # (B,), or NO_TRACK
    splits: Mapping[str, int]  # how many clips each of the data's own splits has
    sides: NDArray[np.int8]  # (N,): NEITHER, TRAINING or TEST

    def __len__(self) -> int:
        return len(self.windows)


class IndexBuilder:
    """Collects what a reader finds, clip by clip."""

    def __init__(self, request: Request, class_names: ClassNames, labelled: bool = True) -> None:
        self.request, self.class_names, self.labelled = request, class_names, labelled
        self.notes: list[str] = []
        self._skipped: Counter[str] = Counter()
        self._flat = 0
        self._frames: dict[Frame, int] = {}
        self._names = {name: kind for kind, name in enumerate(class_names.names)}
        self._sequence_names: dict[str, int] = {}
        self._windows, self._sequences, self._starts = array("i"), array("i"), array("i", [0])
        self._boxes, self._kinds, self._regions = array("f"), array("i"), array("b")
        self._tracks = array("q")
        self._splits: list[str] = []
        self._with_boxes: set[str] = set()

    def pick(self, kind: str, names: Iterable[str]) -> list[str]:
        """The sequences, scenes or samples among `names` that the request asks for."""
        picked, notes = self.request.pick(kind, names)
        self.notes += notes
        return picked

    def skip(self, what: str, count: int = 1) -> None:
        self._skipped[what] += count

    def windows(self, frames: Mapping[int, T]) -> Iterator[tuple[int, list[T]]]:
        """Every clip of numbered frames that crosses no gap, with the number of its last frame."""
        run: list[T] = []
        span, stride = self.request.span, self.request.stride
        for number in sorted(frames):
            if number - 1 not in frames:
                run = []
            run.append(frames[number])
            if len(run) > span:
                yield number, run[-1 - span :: stride]

    def add(self, frames: Sequence[Frame], labels: Iterable[Label], sequence: str | None, split: str = "") -> None:
        self._splits.append(split)
        names = self._sequence_names
        self._sequences.append(NO_SEQUENCE if sequence is None else names.setdefault(sequence, len(names)))
        self._windows.extend(self._frames.setdefault(frame, len(self._frames)) for frame in frames)
        for name, box, region, track in labels:
            if box[0] >= box[2] or box[1] >= box[3]:
                self._flat += 1
                continue
            self._boxes.extend(box)
            self._kinds.append(EVERY_CLASS if name is None else self._names.setdefault(name, len(self._names)))
            self._regions.append(region)
            self._tracks.append(track)
            self._with_boxes.add(split)
        self._starts.append(len(self._kinds))

    def finish(self, layout: str) -> ClipIndex:
        request, class_names = self.request, self.class_names
        check_classes(request.source, len(self._names))
        skips = [f"{count:,} {what}" for what, count in self._skipped.items() if count]
        require(
            self._sequences,
            f"{request.source}: there is no clip here. One needs {request.span + 1} frames in a row"
            + "".join(f", and it skips {skip}" for skip in skips)
            + ". Add frames, or lower --frames or --stride.",
        )
        notes = self.notes + [f"Skipped in {request.name}: {skip}." for skip in skips]
        if not self.labelled:
            notes.append(f"{request.name} has no labels, so it can't train a detector or give an AP.")
        if self._flat:
            notes.append(f"Left out of {request.name}: boxes without width or height ({self._flat:,}).")
        if unusual := list(self._names)[len(class_names.names) :]:
            notes.append(f"{request.name} has classes that {layout} usually lacks: {', '.join(unusual)}.")
        splits = Counter(self._splits)
        training, test = choose_sides(splits, [name for name in splits if name in self._with_boxes])
        if test:
            notes.append(
                f"Without --test, {request.name} is tested on its split {' + '.join(test)}, and "
                f"{' + '.join(name or 'the rest' for name in training)} is for training."
            )
        elif len(splits) > 1:
            notes.append(f"{request.name} has no test clips with boxes of its own, so its splits are pooled.")
        sides = dict.fromkeys(training if test else splits, TRAINING) | dict.fromkeys(test, TEST)
        return ClipIndex(
            layout=layout,
            name=request.name,
            labelled=self.labelled,
            class_names=ClassNames(tuple(self._names), class_names.defaults, class_names.lookalikes),
            skipped=self._skipped.total(),
            notes=tuple(notes),
            frames=tuple(self._frames),
            windows=np.array(self._windows, np.int32).reshape(-1, request.frames),
            sequences=np.array(self._sequences, np.int32),
            starts=np.array(self._starts, np.int32),
            boxes=np.array(self._boxes, np.float32).reshape(-1, 4),
            kinds=np.array(self._kinds, np.int32),
            regions=np.array(self._regions, np.bool_),
            tracks=np.array(self._tracks, np.int64),
            splits={name: count for name, count in splits.items() if name},
            sides=np.array([sides.get(split, NEITHER) for split in self._splits], np.int8),
        )


def parse_track(given: object) -> int:
    """A track's number. One that has a name instead gets a number that is made from it."""
    text = "" if given is None else str(given).removesuffix(".0")
    if not text or text.startswith("-"):
        return NO_TRACK
    return int(text) if text.isdecimal() and len(text) < 19 else crc32(text.encode(errors="replace"))


def check_classes(where: object, count: int) -> None:
    require(
        count <= MAX_CLASSES,
        f"{where}: {count:,} classes is past the limit of {MAX_CLASSES:,}. Merge some, or leave some out.",
    )
