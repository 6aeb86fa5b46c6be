"""Clips with their boxes, as a data set that streams from disk."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, vstack
from torch import Tensor
from torch.utils.data import Dataset

from feint.core.errors import FeintError, choose, require
from feint.video import splits
from feint.video.formats.index import (
    EVERY_CLASS,
    NO_SEQUENCE,
    TEST,
    TRAINING,
    ClipIndex,
    Integers,
    check_classes,
)
from feint.video.frames import CACHE, Frame, Size, check_size
from feint.video.letterbox import GREY, Letterbox, Placement, Unsmoothed
from feint.video.truth import Clip, Truth

UNUSED = -2  # the label of a box that belongs to none of the chosen classes
_fingerprint = operator.attrgetter("fingerprint")


@dataclass(frozen=True, eq=False, repr=False)
class Clips(Dataset[Clip]):
    """A data set of clips that never changes. Make one with `load`. Its methods return views, and copy no image.

    Args:
        indexes: The index of each path that was loaded.
        entries: (N, 3) each clip's index, its row there, and whether it is mirrored.
        frames: How many frames a clip has.
        stride: The step between a clip's frames.
        classes: The names that labels refer to.
        size: The (width, height) that frames are scaled to, or None for each clip's own.
        padded: Whether frames keep their shape and are padded to that size. Otherwise they are stretched.
        antialias: False scales them as OpenCV does, without smoothing them first.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0").at(size=(128, 48), frames=2).subset([0, 5])
        >>> len(clips), len(clips.mirrored()), tuple(clips[1].frames.shape)
        (2, 4, (2, 3, 48, 128))
    """

    indexes: tuple[ClipIndex, ...]
    entries: Integers
    frames: int
    stride: int
    classes: list[str]
    size: Size | None = None
    padded: bool = False
    antialias: bool = True

    @classmethod
    def from_index(cls, index: ClipIndex, stride: int) -> "Clips":
        entries = np.zeros((len(index), 3), np.int64)
        entries[:, 1] = np.arange(len(index))
        return cls((index,), entries, index.windows.shape[1], stride, list(index.class_names.defaults))

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(index.name for index in self.indexes))

    @property
    def layout(self) -> str:
        return " + ".join(dict.fromkeys(index.layout for index in self.indexes))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for index in self.indexes for note in index.notes))

    @property
    def labelled(self) -> bool:
        return self.indexes[0].labelled

    @property
    def known_classes(self) -> list[str]:
        """Every class that the data has, whether chosen or not."""
        return _distinct(name for index in self.indexes for name in index.class_names.names)

    @property
    def shape(self) -> Size:
        """Width and height: `size`, or else the first clip's own."""
        return self.size or self._frames(0)[-1].size

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Clips({self.name}: {len(self):,} clips of {self.frames} frames, classes {self.classes})"

    def __getitem__(self, row: int) -> Clip:
        """Earlier frames of another size are scaled to the last one's."""
        frames = self._frames(row)
        place = self._place(frames[-1]) if self.padded else None
        size = place.content if place else self.size or frames[-1].size
        pictures = (frame if self.antialias or frame.size == size else Unsmoothed(frame) for frame in frames)
        pixels = torch.from_numpy(np.stack([CACHE.pixels(picture, size) for picture in pictures]))
        pixels, window = pixels.flip(-1) if self._entry(row)[2] else pixels, None
        if place:
            pixels, window = place.pad(pixels, GREY), torch.tensor([*place.offset, *place.content])
        return Clip(**vars(self.truth(row)), frames=pixels, path=frames[-1].path, window=window)

    def __add__(self, other: "Clips") -> "Clips":  # type: ignore[override]
        """The clips of both, with the classes of both."""
        both = f"{self.name} and {other.name}"
        require(self.labelled == other.labelled, f"{both}: only one of them has labels. Use them one at a time.")
        for setting in "frames", "stride", "size", "padded", "antialias":
            ours, theirs = getattr(self, setting), getattr(other, setting)
            require(ours == theirs, f"{both} differ in {setting} ({ours} and {theirs}). Load both with the same.")
        indexes = tuple(dict.fromkeys(self.indexes + other.indexes))
        entries = other.entries.copy()
        entries[:, 0] = np.array([indexes.index(index) for index in other.indexes])[entries[:, 0]]
        classes = _distinct(self.classes + other.classes)
        return replace(self, indexes=indexes, entries=np.concatenate([self.entries, entries]), classes=classes)

    def truth(self, row: int) -> Truth:
        """A clip's boxes. It reads the last frame's header at most."""
        number, place, mirrored = self._entry(row)
        index = self.indexes[number]
        span = slice(index.starts[place], index.starts[place + 1])
        boxes, (labels, ignored) = index.boxes[span], self._box_labels(number, span)
        if len(boxes) and (self.size or mirrored):
            frame = self._frames(row)[-1]
            own, placed = frame.size, self._place(frame)
            width, height = placed.content
            boxes = boxes * np.array([width / own[0], height / own[1]] * 2, np.float32)
            if mirrored:
                boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
            boxes += np.array(placed.offset * 2, np.float32)
        real, skipped = labels != UNUSED, ignored != UNUSED
        arrays = boxes[real], labels[real], boxes[skipped], ignored[skipped], index.regions[span][skipped]
        return Truth(*map(torch.from_numpy, arrays), tracks=torch.from_numpy(index.tracks[span][real]))

    def counts(self) -> dict[str, int]:
        """How many boxes each class has. It opens no file."""
        return dict(zip(self.classes, self._class_counts().sum(0).tolist(), strict=True))

    def subset(self, rows: Sequence[int] | Tensor | NDArray[np.integer | np.bool_]) -> "Clips":
        """The clips at these rows, or where a mask is true."""
        chosen = np.asarray(rows.cpu() if isinstance(rows, Tensor) else rows)
        return replace(self, entries=self.entries[chosen] if chosen.size else self.entries[:0])

    def at(
        self, *, size: Size | None = None, frames: int | None = None, classes: str | Sequence[str] | None = None
    ) -> "Clips":
        """The same clips at another size, with only their last `frames`, or with other classes."""
        if size is not None:
            require(len(size) == 2, f"--size is {size!r}, but it must be a width and a height.")
            size = int(size[0]), int(size[1])
            check_size("--size", size)
        require(
            frames is None or 1 <= frames <= self.frames,
            f"{self.name}: its clips have {self.frames} frame(s), not {frames}. Load it with --frames {frames}.",
        )
        names = self.classes if classes is None else self._resolve_classes(classes)
        return replace(self, size=size or self.size, frames=frames or self.frames, classes=names)

    def list_sizes(self) -> set[Size]:
        """The sizes that the clips come in. It reads each last frame's header at most."""
        return {self.size} if self.size else {self._frames(row)[-1].size for row in range(len(self))}

    def within(self, size: Size) -> "Clips":
        """The same clips at this size, padded if that would stretch any by more than rounding does."""
        fitted = {Letterbox(size).place(own).content for own in self.list_sizes()}
        gaps = [(whole - side, whole) for content in fitted for side, whole in zip(content, size, strict=True)]
        return replace(self.at(size=size), padded=self.padded or any(gap > max(1, whole / 100) for gap, whole in gaps))

    def mirrored(self) -> "Clips":
        """These clips, and then their mirror images."""
        return replace(self, entries=np.concatenate([self.entries, self.entries ^ [0, 0, 1]]))

    def sample(self, count: int | None, generator: torch.Generator) -> "Clips":
        """At most `count` clips at random, in their order, with every class among them if there is room."""
        return self if count is None or count >= len(self) else self.subset(self.sample_rows(count, generator))

    def sample_rows(self, count: int, generator: torch.Generator) -> list[int]:
        """The rows of the clips that `sample` gives."""
        require(count > 0, f"--limit is {count}, but it must be 1 or more.")
        chosen = splits.sample(self._class_counts(), count, generator) if count < len(self) else slice(None)
        return [int(row) for row in np.arange(len(self))[chosen]]

    def held_out(self, share: float, generator: torch.Generator) -> tuple["Clips", "Clips"]:
        """The kept clips, and about `share` of all, with no frame in common: whole sequences, or else one block."""
        require(0 < share < 1, f"The share to hold out is {share}, but it must lie between 0 and 1.")
        if len(self) > 1:
            kept, held = splits.held_out(self._timeline(), self._class_counts(), share, generator)
            if len(rest := self.subset(kept).apart_from(self.subset(held))):
                return rest, self.subset(held)
        raise FeintError(
            f"{self.name}: its {len(self)} clip(s) can't be split so that the sides share no frame. "
            "Add footage, or name other footage with --test."
        )

    def own_split(self) -> tuple["Clips", "Clips"] | None:
        """The training and the test clips as the data set divides them, if it does. They may share frames."""
        sides = np.concatenate([index.sides for index in self.indexes])[self._global_rows()]
        both = TRAINING in sides and TEST in sides
        return (self.subset(sides == TRAINING), self.subset(sides == TEST)) if both else None

    def shared_with(self, other: "Clips") -> int:
        """How many of these clips have a frame that `other` has too, under any name."""
        return len(self) - len(self.apart_from(other))

    def apart_from(self, other: "Clips") -> "Clips":
        """Those of these clips that have no frame in common with `other`."""
        shared = [np.isin(self._hashes(of), other._hashes(of)).any(1) for of in (_fingerprint, splits.hash_original)]
        return self.subset(~np.any(shared, 0))

    def digest(self) -> str:
        """A hash of the frames, the boxes and the settings, wherever the files lie."""
        digest = sha256(repr((self.frames, self.stride, self.classes, self.size, self.labelled)).encode())
        digest.update(self._hashes().tobytes() + self.entries[:, 2].tobytes())
        digest.update(b"padded" * self.padded + b"unsmoothed" * (not self.antialias))
        labels = [np.stack(self._box_labels(number, slice(None)), 1) for number in range(len(self.indexes))]
        for number, place, _ in self.entries.tolist():
            index = self.indexes[number]
            span = slice(index.starts[place], index.starts[place + 1])
            digest.update(b"|".join(part[span].tobytes() for part in (index.boxes, index.regions, labels[number])))
        return digest.hexdigest()

    def _entry(self, row: int) -> list[int]:
        entry: list[int] = self.entries[operator.index(row)].tolist()
        return entry

    def _frames(self, row: int) -> list[Frame]:
        number, place, _ = self._entry(row)
        index = self.indexes[number]
        return [index.frames[frame] for frame in index.windows[place, -self.frames :]]

    def _place(self, frame: Frame) -> Placement:
        return Letterbox(self.size, stretch=not self.padded).place(frame.size)

    def _by_index(self) -> Iterator[tuple[ClipIndex, NDArray[np.bool_], Integers]]:
        """Each index, which clips are from it, and their rows there."""
        for number, index in enumerate(self.indexes):
            own = self.entries[:, 0] == number
            yield index, own, self.entries[own, 1]

    def _resolve_classes(self, classes: str | Sequence[str]) -> list[str]:
        """The classes as the data spells them. Unlabelled data takes any names."""
        given = classes.split(",") if isinstance(classes, str) else classes
        names = _distinct(filter(None, (str(name).strip() for name in given)))
        check_classes("--classes", len(names))
        if not self.labelled:
            return names
        known = {name.casefold(): name for name in self.known_classes}
        require(names, f"--classes names no class. Choose from: {', '.join(known)}.")
        try:
            return [choose("class", name.casefold(), known) for name in names]
        except FeintError as error:
            raise FeintError(f"--classes doesn't fit {self.name}. {error}") from None

    @cached_property
    def _label_tables(self) -> list[Integers]:
        """For each index (2, kinds + 1): the label of each kind of box, and the label for which it is ignored."""
        labels = {name.casefold(): label for label, name in enumerate(self.classes)}
        tables = []
        for class_names in (index.class_names for index in self.indexes):
            own = [labels.get(name.casefold(), UNUSED) for name in class_names.names]
            alike = [labels.get(class_names.lookalikes.get(name, ""), UNUSED) for name in class_names.names]
            # EVERY_CLASS is -1, so it picks the last column.
            tables.append(np.array([[*own, EVERY_CLASS], [*alike, UNUSED]], np.int64))
        return tables

    def _box_labels(self, number: int, span: slice) -> tuple[Integers, Integers]:
        """For some of an index's boxes: the label as an object, and as a box to ignore. Either may be UNUSED."""
        index = self.indexes[number]
        (own, alike), regions = self._label_tables[number][:, index.kinds[span]], index.regions[span]
        return np.where(regions, UNUSED, own), np.where(regions, own, alike)

    def _class_counts(self) -> csr_array:
        """(N, classes): how many objects of each class each clip has."""
        counts = []
        for number, index in enumerate(self.indexes):
            labels, rows = self._box_labels(number, slice(None))[0], np.arange(len(index)).repeat(np.diff(index.starts))
            real = labels != UNUSED
            cells = np.ones(real.sum(), np.int64), (rows[real], labels[real])
            counts.append(coo_array(cells, shape=(len(index), len(self.classes))))
        return csr_array(vstack(counts))[self._global_rows()]

    def _global_rows(self) -> Integers:
        """Each clip's row among those of all indexes."""
        starts: Integers = np.cumsum([0, *map(len, self.indexes)])[self.entries[:, 0]]
        return starts + self.entries[:, 1]

    def _hashes(self, of: Callable[[Frame], int] = _fingerprint) -> NDArray[np.uint64]:
        """(N, T): a hash of each frame. Only these clips' files are read, each once."""
        hashes = np.empty((len(self), self.frames), np.uint64)
        for index, own, rows in self._by_index():
            used, places = np.unique(index.windows[rows, -self.frames :].ravel(), return_inverse=True)
            found = np.array([of(index.frames[frame]) for frame in used.tolist()], np.uint64)
            hashes[own] = found[places].reshape(-1, self.frames)
        return hashes

    def _timeline(self) -> splits.Timeline:
        frames = np.unique(self._hashes().ravel(), return_inverse=True)[1].reshape(-1, self.frames)
        local = np.concatenate([index.sequences for index in self.indexes])[self._global_rows()]
        sequences = np.unique(local * np.int64(len(self.indexes)) + self.entries[:, 0], return_inverse=True)[1]
        return splits.Timeline(frames, np.where(local == NO_SEQUENCE, NO_SEQUENCE, sequences), self._global_rows())


def _distinct(names: Iterable[str]) -> list[str]:
    """Without repeats in any letter case; the first spelling stays."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name.casefold(), name)
    return list(spellings.values())
