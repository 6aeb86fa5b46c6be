"""Labelled series, and seeded ways to sample and divide them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Split:
    """Series with their labels.

    Args:
        x: The series, float32 (N, C, L), with NaN for missing values and padding.
        y: The labels, int64: (N,) indices into `classes`, or (N, K) zeros and ones for several labels a series.
        classes: The name of each class.
        groups: A number (N,) for each series' patient or machine. A group stays on one side of every split.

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

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows], groups=None if self.groups is None else self.groups[rows])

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

    def folds(self, count: int, generator: torch.Generator) -> Tensor:
        """(N,): a fold from 0 to `count` - 1 for each series, stratified by class, with each group in one fold."""
        strata = self._strata()
        if self.groups is None:
            return (_starts(strata) + _ranks(strata, generator)) % count
        groups = self.groups.unique(return_inverse=True)[1]
        tally = torch.zeros(int(groups.max()) + 1, int(strata.max()) + 1, dtype=torch.float64)
        tally.index_put_((groups, strata), tally.new_ones(()), accumulate=True)
        return _balance(tally / tally.sum(0).clamp(min=1), count, generator)[groups]

    def held_out(self, parts: int, generator: torch.Generator) -> Tensor:
        """(N,): marks about 1 / `parts` of the series to hold out. Groups stay whole, and training keeps each class."""
        members = self.members
        if self.groups is None:
            strata, units = self._strata(), torch.arange(len(self))
            held = _ranks(strata, generator) < (strata.bincount()[strata] / parts).round().clamp(min=1)
        else:
            folds, units = self.folds(parts, generator), self.groups
            choices = (folds == fold for fold in range(parts))
            held = max(choices, key=lambda rows: int((members[rows].any(0) & members[~rows].any(0)).sum()))
        for member in members.T:
            if member.any() and held[member].all():
                held &= units != units[member][0]
        return held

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
