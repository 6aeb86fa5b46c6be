"""The step that every gradient attack takes: space, objective, direction, update."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

State = dict[str, Tensor]
"""All that a search knows, a row for each sample: the input `x`, the parameters `z`, `time` from 0 to 1, settings,
and whatever the parts of its step remember. Rows can be dropped, or stacked into a grid, without the parts knowing."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What an objective makes of the changed inputs.

    The step raises the `terms`. The loop keeps the iterate with the highest `merit`, lets a sample go once it is
    `done`, and can record the `notes` of every step. Each tensor has a row for each sample.
    """

    terms: list[Tensor]
    merit: Tensor
    done: Tensor | None = None
    notes: State = field(default_factory=dict)


class Space(Protocol):
    def __call__(self, z: Tensor, state: State, /) -> Tensor:
        """The change that the parameters stand for."""

    def project(self, z: Tensor, state: State, /) -> Tensor:
        """The nearest allowed parameters."""


Objective = Callable[[Tensor, State], Outcome]
"""Scores a change."""

Direction = Callable[[list[Tensor], Tensor, State], Tensor]
"""Turns the terms and `z` into a direction to climb."""

Update = Callable[[Tensor, Tensor, Outcome, State], Tensor]
"""Turns `z` and the direction into the next `z`."""


def gradient(term: Tensor, z: Tensor) -> Tensor:
    """Each sample's gradient of `term`, with zeros where it is missing or not finite."""
    if not term.requires_grad:
        return torch.zeros_like(z)
    (found,) = torch.autograd.grad(term.sum(), z, retain_graph=True, materialize_grads=True)
    return found.nan_to_num(0, 0, 0)


@dataclass(frozen=True)
class Step:
    space: Space
    objective: Objective
    direction: Direction
    update: Update

    def look(self, state: State) -> tuple[Tensor, Outcome]:
        change = self.space(state["z"], state)
        return change, self.objective(change, state)

    def __call__(self, state: State) -> tuple[State, Tensor, Outcome]:
        """The next state, and the change and outcome that this one gave. `state` itself is left alone."""
        z = state["z"].detach().requires_grad_()
        state = {**state, "z": z}
        with torch.enable_grad():
            change, outcome = self.look(state)
            direction = self.direction(outcome.terms, z, state)
        with torch.no_grad():
            state["z"] = self.space.project(self.update(z.detach(), direction, outcome, state), state)
        return state, change.detach(), outcome
