"""The simple black-box attack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.core.directions import Aggregation, Harmonic, Sum
from feint.core.errors import require
from feint.core.norms import batch_view
from feint.core.search import SearchResult
from feint.core.spaces import Additive
from feint.core.step import Objective, Outcome, State
from feint.series.attacks.job import Job
from feint.series.attacks.paper import FixedStep, register_concealed
from feint.series.tensors import PerChannel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

MODULUS = 2**31 - 1


@register_concealed("simba", Sum, Harmonic)
@dataclass(frozen=True, eq=False, kw_only=True)
class SimBA(FixedStep):
    """Moves one value at a time by `step_size`, up or else down, and keeps the moves that raise the loss.

    Guo et al. 2019, Simple black-box adversarial attacks. It stops once the model is fooled and, if concealed, the
    guides are quiet. It also takes the arguments of `Attack`.

    Args:
        step_size: How far a value moves.
        queries: The most that a series may cost. Each move tried is one.
        conceal: `Sum()` or `Harmonic()`, to weigh the guides against the model.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> series.SimBA(step_size=0.5, queries=50)(model, x, y).fooled
        tensor([True])
    """

    step_size: PerChannel = 0.1
    queries: int = 2000

    family, fewest_steps = "simba", 1300
    gradients = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conceal is None or isinstance(self.conceal, Aggregation), "SimBA conceals by sum or harmonic only."
        )

    def search(self, job: Job) -> SearchResult:
        value = self.conceal.value if isinstance(self.conceal, Aggregation) else lambda terms, state: terms[0]
        free = job.free.flatten(1)
        keys = (job.noise().flatten(1).double().add(1) / 2 * (MODULUS - 2)).long().add(1) * free
        zero = torch.zeros_like(job.x[:, 0, 0])
        start: dict[str, Any] = {"keys": keys, "waiting": keys, "sign": zero, "height": zero.double() - torch.inf}
        found = job.search(_Coordinates(job.space, partial(self.objective, job), value), self.queries - 1, **start)
        return SearchResult(found.change, found.merit, {**found.notes, "queries": found.notes["steps"] + 1})

    @classmethod
    def paper_points(cls, std: Tensor, radii: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{"step_size": 0.3 * std}]

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        """Its steps use up an L2 budget after about as many moves as a third of the queries, or of the values."""
        queries = fixed.get("queries", case.effort.scaled(1500))
        moves = 1 if case.limits.norm == "linf" else max(min(queries, case.test.x[0].numel()) / 3, 1)
        settings = case.settings() | {"step_size": case.eps.clamp_min(1e-30) / moves**0.5, "queries": queries} | fixed
        return cls.concealed_grid(case, settings) if "conceal" in fixed else [cls(**settings)]


@dataclass(frozen=True)
class _Coordinates:
    """Tries the waiting value with the highest key. The first query, with sign zero, scores the series itself."""

    space: Additive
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
        moved = {
            "z": torch.where(batch_view(better, z), trial, z),
            "height": torch.where(better, height, state["height"]),
        }
        queue = {"keys": keys, "waiting": torch.where(spent, keys, waiting), "sign": onward * 2.0 - 1}
        return state | moved | queue, change, outcome
