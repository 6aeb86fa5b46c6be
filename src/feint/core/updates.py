"""How a direction moves the parameters."""

from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import TINY, Norm, batch_view, dot, norm, normalise, project, steepest
from feint.core.step import Outcome, State


def cosine(state: State, first: float, last: float) -> Tensor:
    """A value that eases from `first` to `last` over the search."""
    return batch_view(last + (first - last) * (1 + torch.cos(torch.pi * state["time"])) / 2, state["z"])


def remember(state: State, name: str, value: Tensor, momentum: float) -> Tensor:
    """The running mean of `value`, kept in the state."""
    state[name] = value.lerp(state[name], momentum) if name in state else (1 - momentum) * value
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
            direction = remember(state, "velocity", normalise(direction), self.momentum)
        return z + state["rate"] * cosine(state, 1, self.decay) * steepest(direction, self.norm)


@dataclass(frozen=True)
class Annealed:
    """`Steepest` with momentum, and a rate that falls by the same factor at each step, to `decay` times itself.

    It spends as long on each order of magnitude. A model that takes logarithms is often won by the finest steps.
    """

    norm: Norm
    momentum: float
    decay: float

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        velocity = remember(state, "velocity", normalise(direction), self.momentum)
        return z + state["rate"] * batch_view(self.decay ** state["time"], z) * steepest(velocity, self.norm)


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba 2015, at a `rate` that eases to `decay` times itself."""

    rate: float
    decay: float = 1.0

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        count = state["count"] = state.get("count", 0) + batch_view(z.new_ones(len(z)), z)
        mean = remember(state, "mean", direction, 0.9)
        spread = remember(state, "square", direction.square(), 0.999).sqrt().add_(1e-12)
        rate = self.rate * cosine(state, 1, self.decay) * (1 - 0.999**count).sqrt() / (1 - 0.9**count)
        return z.addcdiv(mean, spread.div_(rate))


@dataclass(frozen=True)
class Tighten:
    """Climbs the first term inside a ball, while Newton's method seeks the radius at which that term is zero.

    Until the term has been above zero, z grows gently, by the state's `reach` and a fifth: a saturated model's slope
    promises absurd distances. After that it takes wide strides around a ball little larger than the `smallest` that
    won. Each miss in a row overshoots further, which crosses plateaus, bounds and quanta.
    """

    norm: Norm
    rate: float

    def __call__(self, z: Tensor, direction: Tensor, outcome: Outcome, state: State) -> Tensor:
        height, radius = batch_view(outcome.terms[0], z), norm(z, self.norm)
        heading = steepest(direction, self.norm)
        state["misses"] = torch.where(height > 0, 0, state.get("misses", 0) + torch.ones_like(radius))
        state["smallest"] = torch.where(height > 0, radius.minimum(state["smallest"]), state["smallest"])
        newton = -height / dot(direction, heading).clamp_min(TINY)
        overshoot = radius * (1e-4 * state["misses"].exp2()).clamp_max(0.1)
        growth = (newton + overshoot).clamp(-radius / 4, radius / 5 + batch_view(state["reach"], z))
        stride = growth.clamp_min(0) + radius * cosine(state, self.rate, 0.005) * state["smallest"].isfinite()
        return project(z + stride * heading, (radius + growth).minimum(1.05 * state["smallest"]), self.norm)
