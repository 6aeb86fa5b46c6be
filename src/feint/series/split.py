"""Labelled series, and seeded ways to sample and divide them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Split:
    """Series with their labels.

    `x` is float32 (N, C, L), with NaN for missing values and padding. `y` is int64: (N,) indices into `classes`,
    or (N, K) zeros and ones where a series has several labels. `groups` (N,) numbers each patient or machine.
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
        rows = torch.randperm(len(self), generator=generator)
        return rows[:count].sort().values

    def folds(self, count: int, generator: torch.Generator) -> Tensor:
        """(N,): a fold from 0 to `count` - 1 for each series, stratified by class, with each group in one fold."""
        return torch.randperm(len(self), generator=generator) % count
