"""Labelled series, and seeded ways to sample and divide them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from feint.core.errors import FeintError
from feint.series.windows import Windows


@dataclass(frozen=True, eq=False)
class Split:
    """Series with their labels.

    Args:
        x: The series, float32 (N, C, L), with NaN for missing values and padding.
        y: The labels, int64: (N,) indices into `classes`, or (N, K) zeros and ones for several labels a series.
        classes: The name of each class.
        groups: A number (N,) for each series' patient or machine. A group stays on one side of every split.
        rate: Steps a second. It is None where it isn't known, as are the next three.
        channels: The name of each channel.
        units: The unit of each channel, or "".
        windows: Where each series lies in its recording.

    Example:
        >>> import torch
        >>> from feint import series
        >>> split = series.Split(torch.zeros(4, 1, 8), torch.tensor([0, 0, 1, 1]), ["ok", "fault"])
        >>> split[1:3].y.tolist()
        [0, 1]
    """

    x: Tensor
    y: Tensor
    classes: list[str]
    groups: Tensor | None = None
    rate: float | None = None
    channels: list[str] | None = None
    units: list[str] | None = None
    windows: Windows | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        places = rows.cpu() if isinstance(rows, Tensor) else rows
        windows = self.windows and self.windows[torch.arange(len(self))[places].numpy()]
        return replace(self, x=self.x[rows], y=self.y[rows], groups=groups, windows=windows)

    @property
    def recordings(self) -> list[str] | None:
        """The recording that each window was cut from."""
        return None if self.windows is None else [self.windows.names[number] for number in self.windows.recording]

    @property
    def starts(self) -> Tensor | None:
        """(N,): each window's first step in its recording."""
        return None if self.windows is None else torch.from_numpy(self.windows.start)

    @property
    def signal(self) -> dict[str, Any]:
        """The rate, channels and units, as reports and monitors record them."""
        return {"rate": self.rate, "channels": self.channels, "units": self.units}

    @property
    def multilabel(self) -> bool:
        return self.y.ndim == 2

    @property
    def members(self) -> Tensor:
        """(N, K): whether each series belongs to each class."""
        return self.y.bool() if self.multilabel else self.y[:, None] == torch.arange(len(self.classes))

    def sample(self, count: int | None, generator: torch.Generator) -> Tensor:
        """Sorted rows of at most `count` series, stratified by class. Rare classes are kept."""
        strata = self._strata()
        # Each class gets one series, the rarest class first. The rest are shared out in proportion to class size.
        priority = (_ranks(strata, generator) + 0.5) / strata.bincount()[strata].double()
        for rows in sorted((member.nonzero()[:, 0] for member in self.members.T if member.any()), key=len):
            first = rows[priority[rows].argmin()]
            priority[first] = priority[first].clamp(max=-1 / len(rows))
        return priority.argsort(stable=True)[:count].sort().values

    def widen(self, steps: int) -> Tensor:
        """(N, C, L + 2 * steps): each window with its recording's steps on either side.

        They are NaN past an end or a gap, and from where the other side of the data's split begins.
        """
        if self.windows is None:
            raise FeintError("These series weren't cut from recordings, so nothing is known beyond their ends.")
        return torch.from_numpy(self.windows.widen(steps))

    def folds(self, count: int, generator: torch.Generator) -> Tensor:
        """(N,): a fold from 0 to `count` - 1 for each series, stratified by class, with each group in one fold.

        A lone recording is divided by time. A window that overlaps a later fold is in none, and gets -1.
        """
        folds = self._assign_folds(count, generator)
        for fold in range(count - 1) if self.windows else ():
            folds[(folds == fold) & ~self.apart_from(folds > fold)] = -1
        return folds

    def held_out(self, parts: int, generator: torch.Generator) -> Tensor:
        """(N,): marks about 1 / `parts` of the series to hold out. `apart_from` gives the rest, which has each class.

        Groups stay whole, but the end of a lone recording is held out.
        """
        members, timed = self.members, self._find_timed()
        units = torch.arange(len(self)) if self.groups is None else self.groups
        if self.groups is None and self.windows is None:
            strata = self._strata()
            held = _ranks(strata, generator) < (strata.bincount()[strata] / parts).round().clamp(min=1)
        else:
            folds = self._assign_folds(parts, generator)
            choices = (folds == torch.where(timed, parts - 1, fold) for fold in range(parts))
            held = max(choices, key=lambda rows: int((members[rows].any(0) & members[~rows].any(0)).sum()))
        for member in members.T:
            if member.any() and not self.apart_from(held)[member].any():
                first = torch.arange(len(self)) == member.nonzero()[0]
                held &= self.apart_from(first) if timed[first] else units != units[first]
        return held

    def apart_from(self, held: Tensor) -> Tensor:
        """(N,): marks the series to train on when `held` (N,) are held out: those that share no step with them."""
        if self.windows is None:
            return ~held
        return torch.from_numpy(~self.windows.overlap(self.windows[held.numpy()]))

    def _assign_folds(self, count: int, generator: torch.Generator) -> Tensor:
        strata, timed = self._strata(), self._find_timed()
        folds = torch.zeros_like(strata)
        if self.windows is not None and timed.any():
            folds[timed] = _divide_by_time(torch.from_numpy(self.windows.positions)[timed], strata[timed], count)
        elif self.groups is None:
            return (_starts(strata) + _ranks(strata, generator)) % count
        if self.groups is not None and not timed.all():
            groups = self.groups[~timed].unique(return_inverse=True)[1]
            tally = torch.zeros(int(groups.max()) + 1, int(strata.max()) + 1, dtype=torch.float64)
            tally.index_put_((groups, strata[~timed]), tally.new_ones(()), accumulate=True)
            folds[~timed] = _balance(tally / tally.sum(0).clamp(min=1), count, generator)[groups]
        return folds

    def _find_timed(self) -> Tensor:
        """(N,): marks the windows that are divided by time: those of the only group, or of a class's only file."""
        if self.windows is None or self.groups is None or len(self.groups.unique()) == 1:
            return torch.full((len(self),), self.windows is not None)
        alone = torch.tensor([len(self.groups[member].unique()) == 1 for member in self.members.T])
        return alone[self.y] & self.windows.are_files

    def _strata(self) -> Tensor:
        """(N,): each series' class. With several labels it is the rarest of them, or K for a series with none."""
        if not self.multilabel:
            return self.y
        rarest = torch.where(self.members, self.y.sum(0), len(self) + 1).argmin(1)
        return torch.where(self.members.any(1), rarest, len(self.classes))


def _starts(strata: Tensor) -> Tensor:
    """(N,): how many series belong to earlier strata."""
    sizes = strata.bincount()
    return (sizes.cumsum(0) - sizes)[strata]


def _ranks(strata: Tensor, generator: torch.Generator) -> Tensor:
    """(N,): each series' place in a shuffle of its stratum."""
    shuffled = torch.randperm(len(strata), generator=generator)
    return shuffled[strata[shuffled].argsort(stable=True)].argsort() - _starts(strata)


def _divide_by_time(positions: Tensor, strata: Tensor, count: int) -> Tensor:
    """(N,): folds in order of time, or so within each class if the last would have none or most of a class."""
    order, folds = positions.argsort(stable=True), torch.empty_like(strata)
    for blocks in (torch.zeros_like(strata), strata):
        ranks = blocks[order].argsort(stable=True).argsort() - _starts(blocks[order])
        sizes = blocks.bincount()[blocks[order]]
        folds[order] = count - 1 - (sizes - 1 - ranks) * count // sizes
        totals = strata.bincount()
        last = strata[folds == count - 1].bincount(minlength=len(totals))
        if ((totals < count) | ((last > 0) & (2 * last <= totals))).all():
            break
    return folds


def _balance(shares: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """(G,): a fold for each group, given its shares (G, K) of the classes.

    The largest group goes first, each to the fold that has least of its classes, or else least of anything.
    """
    shuffled = torch.randperm(len(shares), generator=generator)
    folds, filled = torch.empty_like(shuffled), shares.new_zeros(count, shares.shape[1])
    for group in shuffled[shares[shuffled].amax(1).argsort(descending=True, stable=True)].tolist():
        folds[group] = fold = int((filled @ (shares[group] + 1e-9)).argmin())
        filled[fold] += shares[group]
    return folds
