"""How a direction moves the parameters."""

from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import TINY, Norm, dot, each, limit, size, steepest, unit
from feint.core.step import Outcome, State


def cosine(state: State, first: float, last: float) -> Tensor:
    """A value that eases from `first` to `last` over the search."""
    return each(last + (first - last) * (1 + torch.cos(torch.pi * state["time"])) / 2, state["z"])


def remember(state: State, name: str, value: Tensor, momentum: float) -> Tensor:
    """The running mean of `value`, kept in the state."""
    state[name] = momentum * state.get(name, 0) + (1 - momentum) * value
    return state[name]


def follow(z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
    """For directions that are already whole moves."""
    return z + direction


@dataclass(frozen=True)
class Steepest:
    """Sign steps in L∞ and normalised steps in L2, of the state's `rate`, which eases to `decay` times itself."""

    norm: Norm
    momentum: float = 0.0
    decay: float = 1.0

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        if self.momentum:
            direction = remember(state, "velocity", unit(direction), self.momentum)
        return z + state["rate"] * cosine(state, 1, self.decay) * steepest(direction, self.norm)


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba 2015."""

    rate: float

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        one = torch.ones_like(z)
        mean = remember(state, "mean", direction, 0.9) / remember(state, "mean_weight", one, 0.9)
        square = remember(state, "square", direction**2, 0.999) / remember(state, "square_weight", one, 0.999)
        return z + self.rate * mean / (square.sqrt() + 1e-8)


@dataclass(frozen=True)
class Tighten:
    """Climbs the first term inside a ball, while Newton's method seeks the radius at which that term is zero.

    The radius at most doubles in a step (plus the state's `reach`), since a saturated model's slope promises
    absurd distances. Each miss in a row overshoots further, which crosses plateaus, bounds and quanta.
    """

    norm: Norm

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        height, radius = each(outcome.terms[0], z), size(z, self.norm)
        heading = steepest(direction, self.norm)
        newton = -height / dot(direction, heading).clamp_min(TINY)
        state["misses"] = torch.where(height > 0, 0, state.get("misses", 0) + torch.ones_like(radius))
        overshoot = radius * (1e-4 * state["misses"].exp2()).clamp_max(0.1)
        growth = (newton + overshoot).clamp(-radius / 4, radius + each(state["reach"], z))
        stride = growth.clamp_min(0) + radius * cosine(state, 1, 0.01)
        return limit(z + stride * heading, radius + growth, self.norm)
