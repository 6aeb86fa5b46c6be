"""SimBA: Guo et al. 2019, Simple black-box adversarial attacks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from feint.core.directions import Aggregation
from feint.core.errors import require
from feint.core.norms import each
from feint.core.search import Found
from feint.core.spaces import Plain
from feint.core.step import Objective, Outcome, State
from feint.series.attacks.gradient import Stepped
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel

MODULUS = 2**31 - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class SimBA(Stepped):
    """Moves one value at a time by `step_size`, up or else down, and keeps the moves that raise the loss.

    Each step is one query. It stops once the model is fooled and, if concealed, the guides are quiet.
    """

    step_size: PerChannel = 0.1
    queries: int = 2000

    gradients = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conceal is None or isinstance(self.conceal, Aggregation), "SimBA conceals by sum or harmonic only."
        )

    def search(self, job: Job) -> Found:
        value = self.conceal.value if isinstance(self.conceal, Aggregation) else lambda terms, state: terms[0]
        free = job.budget.free(job.x).flatten(1)
        keys = (job.noise().flatten(1).double().add(1) / 2 * (MODULUS - 2)).long().add(1) * free
        zero = torch.zeros_like(job.x[:, 0, 0])
        start = {"keys": keys, "waiting": keys, "sign": zero, "height": zero.double() - torch.inf}
        found = job.search(_Coordinates(job.plain, partial(self.objective, job), value), self.queries - 1, **start)
        return Found(found.change, found.merit, {**found.notes, "queries": found.notes["steps"] + 1})


@dataclass(frozen=True)
class _Coordinates:
    """Tries the waiting value with the highest key. The first query, with sign zero, scores the series itself."""

    space: Plain
    objective: Objective
    value: Callable[[list[Tensor], State], Tensor]

    def look(self, state: State) -> tuple[Tensor, Outcome]:
        return self(state)[1:]

    def __call__(self, state: State) -> tuple[State, Tensor, Outcome]:
        z, waiting, sign = state["z"], state["waiting"], state["sign"]
        chosen = torch.zeros_like(waiting).scatter(1, waiting.argmax(1, keepdim=True), 1)
        trial = self.space.project(z + (chosen * sign[:, None]).view_as(z), state)
        change = self.space(trial, state)
        outcome = self.objective(change, state)
        height = self.value(outcome.terms, state).double()
        better = height > state["height"]
        onward = better | (sign < 0)
        waiting = waiting * (1 - chosen * (onward & (sign != 0))[:, None])
        spent = ~waiting.any(1, keepdim=True)
        keys = torch.where(spent, state["keys"] * 48271 % MODULUS, state["keys"])  # a new order, by Lehmer's generator
        moved = {"z": torch.where(each(better, z), trial, z), "height": torch.where(better, height, state["height"])}
        queue = {"keys": keys, "waiting": torch.where(spent, keys, waiting), "sign": onward * 2.0 - 1}
        return state | moved | queue, change, outcome
