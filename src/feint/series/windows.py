"""Where windows lie in their recordings, and lengths given as steps or as times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feint.core.errors import FeintError, require

SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
LENGTH = re.compile(rf"(\d{{1,12}}\.?\d*|\.\d+)\s*({'|'.join(SECONDS)})?")
SPACING = 2**42  # more steps than any recording has, so that all recordings fit on one axis


def to_steps(length: int | float | str, rate: float | None, name: str = "The length") -> int:
    """A length such as `256` or `"30ms"` as the nearest number of steps at `rate` hertz. Errors call it `name`.

    Example:
        >>> from feint.series.windows import to_steps
        >>> to_steps("30ms", 360), to_steps(256, None)
        (11, 256)
    """
    match = LENGTH.fullmatch(str(length).strip().lower())
    if not match or (not match[2] and not float(match[1]).is_integer()):
        raise FeintError(f"{name} is a whole number of steps, or a time such as 30ms, 2s or 5min, not {length!r}.")
    if not match[2]:
        return int(float(match[1]))
    if rate is None:
        raise FeintError(
            f"{name} is a time, {length}, but the data's rate isn't known. Give it in hertz with --rate, or give steps."
        )
    steps = float(match[1]) * SECONDS[match[2]] * rate
    require(steps == 0 or round(steps), f"{name}, {length}, is shorter than a step at {rate:g} Hz.")
    return round(steps)


@dataclass(frozen=True, eq=False)
class Windows:
    """The places of N windows of one `length`.

    `names` and `signals` (C, T) have an entry for each recording, and `recording` (N,) indexes them. `start` (N,) is a
    window's first step. `seconds` (N,) is its time since the recording began, or NaN, and `clock` (N,) its clock time,
    or "". `reach` (N, 2) bounds the unbroken stretch round it. `are_files` says that the groups are only the files.
    """

    length: int
    names: Sequence[str]
    signals: Sequence[NDArray[np.float32]]
    recording: NDArray[np.int64]
    start: NDArray[np.int64]
    seconds: NDArray[np.float64]
    clock: NDArray[Any]
    reach: NDArray[np.int64]
    are_files: bool = False

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        columns = ("recording", "start", "seconds", "clock", "reach")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.names) for part in parts)])
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("start", "seconds", "clock", "reach")
        }
        return replace(
            parts[0],
            names=[name for part in parts for name in part.names],
            signals=[signal for part in parts for signal in part.signals],
            recording=np.concatenate([part.recording + offset for part, offset in zip(parts, offsets, strict=False)]),
            **columns,
        )

    @property
    def positions(self) -> NDArray[np.int64]:
        """(N,): the starts on one axis, with the recordings far apart."""
        return self.recording * SPACING + self.start

    def overlap(self, others: Self) -> NDArray[np.bool_]:
        """(N,): whether each window shares a step with any of the others."""
        before, after = self._measure_distances(others)
        return np.asarray(np.minimum(before, after) < self.length)

    def keep_from(self, others: Self) -> Self:
        """The same windows, with a reach that stops short of the others' steps."""
        before, after = self._measure_distances(others)
        low = np.maximum(self.reach[:, 0], self.start - before + self.length)
        return replace(self, reach=np.stack([low, np.minimum(self.reach[:, 1], self.start + after)], 1))

    def widen(self, steps: int) -> NDArray[np.float32]:
        """(N, C, length + 2 * steps): each window with the steps on either side, and NaN beyond its reach."""
        wide = np.full((len(self.start), len(self.signals[0]), self.length + 2 * steps), np.nan, np.float32)
        for row, recording, first, (low, high) in zip(
            wide, self.recording, self.start - steps, self.reach, strict=True
        ):
            low, high = max(low, first), min(high, first + wide.shape[2])
            row[:, low - first : high - first] = self.signals[recording][:, low:high]
        return wide

    def _measure_distances(self, others: Self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The steps (N,) from each start back to the nearest start of the others, and on to the next."""
        ours, theirs = self.positions, np.concatenate([[-(2**62)], np.sort(others.positions), [2**62]])
        following = np.searchsorted(theirs, ours)
        return ours - theirs[following - 1], theirs[following] - ours
