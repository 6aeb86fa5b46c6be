"""What the built-in classifiers share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from feint.core.errors import require


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation, (C, 1), over the values present. A constant channel's is 1."""
    parts = x.split(max(1, (1 << 22) // x[0].numel()))
    count = torch.stack([(part == part).sum((0, 2)) for part in parts]).sum(0).clamp_min(1)[:, None]
    mean = torch.stack([part.double().nansum((0, 2)) for part in parts]).sum(0)[:, None] / count
    squares = torch.stack([(part - mean).square().nansum((0, 2)) for part in parts]).sum(0)[:, None]
    std = (squares / count).sqrt()
    return mean.float(), torch.where(std > 1e-7 * mean.abs(), std, 1).float()


class Standardise(nn.Module):
    """From the user's units to each channel's standard deviations. NaN stays NaN, and passes no gradient."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1))
        self.register_buffer("std", torch.ones(channels, 1))

    def fit(self, x: Tensor) -> None:
        self.mean, self.std = (moment.to(self.mean.device) for moment in moments(x))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Network(nn.Module, ABC):
    """(N, C, L) series in the user's units, with NaN where a value is absent, to (N, K) logits."""

    name: ClassVar[str]
    rate: ClassVar[float] = 2e-3
    fixed_length: ClassVar[bool] = True

    def __init__(self, channels: int, length: int, classes: list[str], **sizes: int) -> None:
        super().__init__()
        require(length <= 100_000, f"A series can have 100,000 steps at most, not {length:,}.")
        self.channels, self.length, self.classes, self.sizes = channels, length, list(classes), sizes
        self.recipe: dict[str, Any] = {"kind": "classifier", "name": self.name, "classes": self.classes}
        self.recipe |= {"channels": channels, "length": length, **sizes}
        self.standardise = Standardise(channels)

    def forward(self, x: Tensor) -> Tensor:
        fits = x.ndim == 3 and x.shape[1] == self.channels and (x.shape[2] <= self.length or not self.fixed_length)
        require(fits, f"This {self.name} takes (N, {self.channels}, {self.length}), not {tuple(x.shape)}")
        if self.fixed_length and x.shape[2] < self.length:
            x = nn.functional.pad(x, (0, self.length - x.shape[2]), value=torch.nan)
        present = x == x
        return self.classify(torch.where(present, self.standardise(x), 0), present.any(1, keepdim=True))

    @abstractmethod
    def classify(self, x: Tensor, present: Tensor) -> Tensor:
        """`x` is standardised, with zeros for absent values. `present` (N, 1, L) marks the steps that have any."""


def masked_mean(features: Tensor, present: Tensor) -> Tensor:
    """The mean of (N, L, C) over the steps that are present."""
    total = (features * present.transpose(1, 2).to(features.dtype)).sum(1)
    return total / present.sum(2).clamp_min(1).to(torch.float32)
