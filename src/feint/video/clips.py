"""Clips with their boxes, as a data set that streams from disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from operator import index
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, vstack
from torch import Tensor
from torch.utils.data import Dataset

from feint.core.errors import FeintError, choose, require
from feint.video import splits
from feint.video.formats.footage import EVERY_CLASS, NO_SEQUENCE, Footage, Integers, check_classes
from feint.video.frames import CACHE, Frame, Size, check_size

UNUSED = -2  # the label of a box that the chosen classes have no use for


@dataclass(frozen=True)
class Truth:
    """What is in a clip's last frame. Boxes are x1, y1, x2, y2 in the clip's pixels."""

    boxes: Tensor  # (K, 4)
    labels: Tensor  # (K,) into the classes
    ignore: Tensor  # (M, 4): detections on these count for nothing
    ignore_labels: Tensor  # (M,): the class for which each is ignored, or -1 for all
    regions: Tensor  # (M,): whether it matches by the share of a detection that it covers, rather than by IoU


@dataclass(frozen=True)
class Clip(Truth):
    frames: Tensor  # (T, 3, H, W) uint8, oldest first
    path: Path  # of the last frame


@dataclass(frozen=True, eq=False, repr=False)
class Clips(Dataset[Clip]):
    """A view of indexed footage, made by `load`. Methods return new views, which share the index and the cache."""

    sources: tuple[Footage, ...]
    picks: Integers  # (N, 3): each clip's source, its row there, and whether it is mirrored
    frames: int
    stride: int
    classes: list[str]
    size: Size | None = None

    @classmethod
    def of(cls, footage: Footage, stride: int) -> "Clips":
        picks = np.zeros((len(footage), 3), np.int64)
        picks[:, 1] = np.arange(len(footage))
        return cls((footage,), picks, footage.windows.shape[1], stride, list(footage.vocabulary.defaults))

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(source.name for source in self.sources))

    @property
    def layout(self) -> str:
        return " + ".join(dict.fromkeys(source.layout for source in self.sources))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for source in self.sources for note in source.notes))

    @property
    def labelled(self) -> bool:
        return self.sources[0].labelled

    @property
    def known_classes(self) -> list[str]:
        """All that `at` can pick from."""
        return _distinct(name for source in self.sources for name in source.vocabulary.names)

    @property
    def shape(self) -> Size:
        """Width and height: `size`, or else the first clip's own."""
        return self.size or self._frames(0)[-1].size

    def __len__(self) -> int:
        return len(self.picks)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Clips({self.name}: {len(self):,} clips of {self.frames} frames, classes {self.classes})"

    def __getitem__(self, row: int) -> Clip:
        """Earlier frames of another size are scaled to the last one's."""
        frames = self._frames(row)
        size = self.size or frames[-1].size
        pixels = torch.from_numpy(np.stack([CACHE.pixels(frame, size) for frame in frames]))
        mirrored = self._pick(row)[2]
        return Clip(**vars(self.truth(row)), frames=pixels.flip(-1) if mirrored else pixels, path=frames[-1].path)

    def __add__(self, other: "Clips") -> "Clips":  # type: ignore[override]
        """The clips of both, with the classes of both."""
        both = f"{self.name} and {other.name}"
        require(self.labelled == other.labelled, f"{both}: only one of them has labels. Use them one at a time.")
        for setting in "frames", "stride", "size":
            ours, theirs = getattr(self, setting), getattr(other, setting)
            require(ours == theirs, f"{both} differ in {setting} ({ours} and {theirs}). Load both with the same.")
        sources = tuple(dict.fromkeys(self.sources + other.sources))
        picks = other.picks.copy()
        picks[:, 0] = np.array([sources.index(source) for source in other.sources])[picks[:, 0]]
        classes = _distinct(self.classes + other.classes)
        return replace(self, sources=sources, picks=np.concatenate([self.picks, picks]), classes=classes)

    def truth(self, row: int) -> Truth:
        """A clip's boxes. It reads the last frame's header at most."""
        number, place, mirrored = self._pick(row)
        source = self.sources[number]
        span = slice(source.starts[place], source.starts[place + 1])
        boxes, (labels, ignored) = source.boxes[span], self._roles(number, span)
        if len(boxes) and (self.size or mirrored):
            own = self._frames(row)[-1].size
            width, height = self.size or own
            boxes = boxes * np.array([width / own[0], height / own[1]] * 2, np.float32)
            if mirrored:
                boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        real, aside = labels != UNUSED, ignored != UNUSED
        arrays = boxes[real], labels[real], boxes[aside], ignored[aside], source.regions[span][aside]
        return Truth(*map(torch.from_numpy, arrays))

    def counts(self) -> dict[str, int]:
        """How many boxes each class has. It opens no file."""
        return dict(zip(self.classes, self._tally().sum(0).tolist(), strict=True))

    def subset(self, rows: Sequence[int] | Tensor | NDArray[np.integer]) -> "Clips":
        """The clips at these rows, or where a mask is true."""
        chosen = np.asarray(rows.cpu() if isinstance(rows, Tensor) else rows)
        return replace(self, picks=self.picks[chosen] if chosen.size else self.picks[:0])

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
        names = self.classes if classes is None else self._spelled(classes)
        return replace(self, size=size or self.size, frames=frames or self.frames, classes=names)

    def mirrored(self) -> "Clips":
        """These clips, and then their mirror images."""
        return replace(self, picks=np.concatenate([self.picks, self.picks ^ [0, 0, 1]]))

    def sample(self, count: int | None, generator: torch.Generator) -> "Clips":
        """At most `count` clips at random, in their order, with every class among them if there is room."""
        if count is None or count >= len(self):
            return self
        require(count > 0, f"--limit is {count}, but it must be 1 or more.")
        return self.subset(splits.sample(self._tally(), count, generator))

    def held_out(self, share: float, generator: torch.Generator) -> tuple["Clips", "Clips"]:
        """The kept clips, and about `share` of all, with no frame in common: whole sequences, or else one block."""
        require(0 < share < 1, f"The share to hold out is {share}, but it must lie between 0 and 1.")
        if len(self) > 1:
            kept, held = splits.held_out(self._timeline(), self._tally(), share, generator)
            if kept.any():
                return self.subset(np.flatnonzero(kept)), self.subset(np.flatnonzero(held))
        raise FeintError(
            f"{self.name}: its {len(self)} clip(s) can't be split so that the sides share no frame. "
            "Add footage, or name other footage with --test."
        )

    def shared_with(self, other: "Clips") -> int:
        """How many of these clips have a frame that `other` has too, under any name."""
        return len(self) - len(self.apart_from(other))

    def apart_from(self, other: "Clips") -> "Clips":
        """Those of these clips that have no frame in common with `other`."""
        return self.subset(np.flatnonzero(~np.isin(self._fingerprints(), other._fingerprints()).any(1)))

    def digest(self) -> str:
        """A hash of the frames, the boxes and the settings, wherever the files lie."""
        digest = sha256(repr((self.frames, self.stride, self.classes, self.size, self.labelled)).encode())
        digest.update(self._fingerprints().tobytes() + self.picks[:, 2].tobytes())
        roles = [np.stack(self._roles(number, slice(None)), 1) for number in range(len(self.sources))]
        for number, place, _ in self.picks.tolist():
            source = self.sources[number]
            span = slice(source.starts[place], source.starts[place + 1])
            digest.update(b"|".join(part[span].tobytes() for part in (source.boxes, source.regions, roles[number])))
        return digest.hexdigest()

    def _pick(self, row: int) -> list[int]:
        pick: list[int] = self.picks[index(row)].tolist()
        return pick

    def _frames(self, row: int) -> list[Frame]:
        number, place, _ = self._pick(row)
        source = self.sources[number]
        return [source.frames[frame] for frame in source.windows[place, -self.frames :]]

    def _by_source(self) -> Iterator[tuple[Footage, NDArray[np.bool_], Integers]]:
        """Each source, which clips are from it, and their rows there."""
        for number, source in enumerate(self.sources):
            own = self.picks[:, 0] == number
            yield source, own, self.picks[own, 1]

    def _spelled(self, classes: str | Sequence[str]) -> list[str]:
        """The classes as the data spells them. Footage without labels takes any."""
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
    def _meanings(self) -> list[Integers]:
        """For each source (2, kinds + 1): the label of each kind of box, and the label for which it is ignored."""
        labels = {name.casefold(): label for label, name in enumerate(self.classes)}
        tables = []
        for vocabulary in (source.vocabulary for source in self.sources):
            own = [labels.get(name.casefold(), UNUSED) for name in vocabulary.names]
            alike = [labels.get(vocabulary.lookalikes.get(name, ""), UNUSED) for name in vocabulary.names]
            tables.append(np.array([[*own, EVERY_CLASS], [*alike, UNUSED]], np.int64))  # EVERY_CLASS indexes the last
        return tables

    def _roles(self, number: int, span: slice) -> tuple[Integers, Integers]:
        """For some of a source's boxes: the label as an object, and as a box to ignore. Either may be UNUSED."""
        source = self.sources[number]
        (own, alike), regions = self._meanings[number][:, source.kinds[span]], source.regions[span]
        return np.where(regions, UNUSED, own), np.where(regions, own, alike)

    def _tally(self) -> csr_array:
        """(N, classes): how many objects of each class each clip has."""
        tallies = []
        for number, source in enumerate(self.sources):
            labels, rows = self._roles(number, slice(None))[0], np.arange(len(source)).repeat(np.diff(source.starts))
            real = labels != UNUSED
            cells = np.ones(real.sum(), np.int64), (rows[real], labels[real])
            tallies.append(coo_array(cells, shape=(len(source), len(self.classes))))
        return csr_array(vstack(tallies))[self._places()]

    def _places(self) -> Integers:
        """Each clip's row among those of all sources."""
        starts: Integers = np.cumsum([0, *map(len, self.sources)])[self.picks[:, 0]]
        return starts + self.picks[:, 1]

    def _fingerprints(self) -> NDArray[np.uint64]:
        """(N, T). Only these clips' files are read, each once."""
        prints = np.empty((len(self), self.frames), np.uint64)
        for source, own, rows in self._by_source():
            used, places = np.unique(source.windows[rows, -self.frames :].ravel(), return_inverse=True)
            found = np.array([source.frames[frame].fingerprint for frame in used.tolist()], np.uint64)
            prints[own] = found[places].reshape(-1, self.frames)
        return prints

    def _timeline(self) -> splits.Timeline:
        frames = np.unique(self._fingerprints().ravel(), return_inverse=True)[1].reshape(-1, self.frames)
        local = np.concatenate([source.sequences for source in self.sources])[self._places()]
        sequences = np.unique(local * np.int64(len(self.sources)) + self.picks[:, 0], return_inverse=True)[1]
        return splits.Timeline(frames, np.where(local == NO_SEQUENCE, NO_SEQUENCE, sequences), self._places())


def _distinct(names: Iterable[str]) -> list[str]:
    """Without repeats in any letter case; the first spelling stays."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name.casefold(), name)
    return list(spellings.values())
