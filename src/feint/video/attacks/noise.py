"""Noise within `eps` on every pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.errors import require
from feint.core.spaces import Box
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.perturbations import Added, frame_mask

EPS = 5 / 255


def whole_levels(eps: float) -> float:
    """`eps` down to a whole number of 8-bit levels, so that rounding the frames can't pass it."""
    require(
        1 / 255 - 1e-6 <= eps <= 1,
        f"--eps must be from 1/255 to 1, since frames have 8 bits on a scale from 0 to 1, not {eps:g}. Try 5/255.",
    )
    return math.floor(eps * 255 + 1e-3) / 255


@dataclass(frozen=True, eq=False, kw_only=True)
class Noisy(Attack):
    """`frames` are those that may change, counted from the oldest: all by default."""

    eps: float = EPS
    frames: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_levels(self.eps)

    def space(self, x: Tensor) -> Box:
        reach = whole_levels(self.eps) * frame_mask(self.frames, x.shape[1]).to(x)
        return Box(-reach, reach)

    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return torch.nn.init.xavier_uniform_(torch.empty(x.shape[1:]), generator=generator)[None]

    def perturbation(self, values: Tensor) -> Added:
        return Added(values)

    def control(self, x: Tensor) -> Added:
        """Random signs that use the whole budget."""
        signs = self.start(x, torch.Generator().manual_seed(self.seed))[0].sign()
        return Added(signs * self.space(x).high.cpu())


@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(Noisy, Universal):
    objective: str = "vanish"
    steps: int = 300
    rate: float = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class InstanceNoise(Noisy, PerInstance):
    objective: str = "vanish"
    steps: int = 50
    rate: float = 0.4
