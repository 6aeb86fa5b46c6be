"""Spaces that suit any kind of input."""

from dataclasses import dataclass, replace

from torch import Tensor

from feint.core.budget import Budget
from feint.core.step import State


@dataclass(frozen=True, eq=False)
class Box:
    """The parameters are the change, each between its own bounds. It needs no input, so many can share one."""

    low: Tensor
    high: Tensor

    def __call__(self, z: Tensor, state: State) -> Tensor:
        return z

    def project(self, z: Tensor, state: State) -> Tensor:
        return z.clamp(self.low, self.high)


@dataclass(frozen=True)
class Additive:
    """change = unit * z, within the budget. The state gives each sample's `unit`, and may give its `eps` and range."""

    budget: Budget

    def __call__(self, z: Tensor, state: State) -> Tensor:
        budget, x = self.budget_of(state), precise_input(state)
        return budget.snap(z * state["unit"] * budget.free(x), x)

    def project(self, z: Tensor, state: State) -> Tensor:
        return self.budget_of(state).confine(z * state["unit"], precise_input(state)) / state["unit"]

    def budget_of(self, state: State) -> Budget:
        bounds = (state["low"], state["high"]) if "low" in state else self.budget.bounds
        return replace(self.budget, eps=state.get("eps"), bounds=bounds)


def precise_input(state: State) -> Tensor:
    """`x`, in float64 if it came so. Changes stay in float32, which holds them well however far from zero `x` is."""
    return state.get("x64", state["x"])
