"""The step that every gradient attack takes: space, objective, direction, update."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from feint.core.norms import batch_view

State = dict[str, Tensor]
"""All that a search knows, with a row for each sample, so that rows can be dropped or stacked into a grid.

- From the caller: the input `x`, the parameters `z`, what the objective needs (`y`, or `boxes` and `labels`), and the
  settings `eps`, `low` and `high` (the budget), `unit` (the change that a `z` of 1 makes) and `rate` (the step size).
- From the loop: `time` from 0 to 1 and its `pace`, the best `change` so far and its `merit`, the merit `earlier` at
  three quarters of the time, the `steps` taken, and whether the sample is `done` or has `met_nan`.
- An attack, a direction or an update may add keys of its own, such as `velocity`, which nothing else reads.
"""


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
            moved = self.update(z.detach(), direction, outcome, state)
            if len(outcome.merit) == len(z):  # NaN gives no gradient to leave it by, so step back towards the input
                moved = torch.where(batch_view(outcome.terms[0].isnan(), z), z / 2, moved)
            state["z"] = self.space.project(moved, state)
        return state, change.detach(), outcome
