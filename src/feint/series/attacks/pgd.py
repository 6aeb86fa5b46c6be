"""Projected gradient descent, plain or concealed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.core.directions import total
from feint.core.errors import require
from feint.core.search import SearchResult, best_of
from feint.core.step import Step
from feint.core.updates import Steepest
from feint.series.attacks.job import Job
from feint.series.attacks.paper import Concealable, register_concealed
from feint.series.tensors import PerChannel, as_units, per_channel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case


@register_concealed("pgd")
@dataclass(frozen=True, eq=False, kw_only=True)
class PGD(Concealable):
    """δ ← Π(δ + α · sign(∇L(x + δ, y))), where Π projects onto the ball ‖δ‖ ≤ ε. In L2, sign(g) is g / ‖g‖.

    Madry et al. 2018, Towards deep learning models resistant to adversarial attacks. L is the log-odds against y,
    whose gradient points the same way as the cross-entropy's but doesn't vanish on a confident model. The best
    iterate is returned. It also takes the arguments of `Attack`.

    Args:
        eps: The budget, ε.
        steps: The steps of all runs together.
        restarts: How many runs start from a random point of the ball, after the one from δ = 0. By default two, if
            each run then has 16 steps.
        constant: True takes the paper's steps, α = 2.5 ε / steps, in one run. A concealed attack always does.
            Otherwise the gradient has a momentum of 0.5, and α eases from ε to ε / 50 within each run.
        early_stop: Whether a series is left alone once it is fooled.
        conceal: How to weigh the guides against the model, such as `Harmonic()`.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> series.PGD(eps=0.4, steps=10)(model, x, y).fooled
        tensor([True])
    """

    eps: PerChannel
    steps: int = 50
    restarts: int | None = None
    constant: bool = False
    early_stop: bool = True

    family, fewest_steps = "pgd", 40

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "PGD needs a budget: pass eps.")
        require(0 <= (self.restarts or 0) < self.steps, "restarts must be 0 or more, and fewer than the steps.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        """The search moves z = δ / ε, so its rate is α / ε."""
        rate = torch.full((1, 1), 2.5 * self.runs / self.steps if self.textbook else 1.0)
        return super().settings(x) | {"unit": as_units(per_channel("eps", self.eps, x)), "rate": rate}

    def step(self, job: Job) -> Step:
        return Step(
            space=job.space,  # δ = ε z, and Π
            objective=partial(self.objective, job, early_stop=self.early_stop),  # L(x + δ, y)
            direction=self.conceal or total,  # g = ∇L
            update=Steepest(self.norm) if self.textbook else Steepest(self.norm, 0.5, decay=0.02),  # δ + α sign(g)
        )

    def search(self, job: Job) -> SearchResult:
        first, *restarts = ((self.steps + run) // self.runs for run in range(self.runs))
        at_rest = {} if self.textbook else {"velocity": torch.zeros_like(job.x)}  # so a graph fits the first step too
        run = partial(job.search, self.step(job), name="pgd", **at_rest)
        found = run(first, 1 / self.runs)
        for number, steps in enumerate(restarts):
            start = job.space.project(job.noise(number), job.state)
            done = (found.merit > (2 if self.conceal else 0)) & self.early_stop
            found = best_of(found, run(steps, 1 / self.runs, z=start, done=done))
        return found

    def polish(self, job: Job, change: Tensor) -> SearchResult:
        """A few short steps from the near miss. The textbook attack keeps to its own schedule, so it starts again."""
        if self.textbook or job.trace:
            return self.search(job)
        start = {"z": change / job.state["unit"], "rate": job.state["rate"] / 4, "velocity": 0 * change}
        found = job.search(self.step(job), max(1, self.steps // self.runs // 2), name="pgd", **start)
        return SearchResult(found.change, found.merit)

    @property
    def textbook(self) -> bool:
        return self.constant or self.conceal is not None

    @property
    def runs(self) -> int:
        if self.restarts is not None:
            return self.restarts + 1
        return 1 if self.textbook else max(1, min(self.steps // 16, 3))

    @property
    def attack_misclassified(self) -> bool:  # type: ignore[override]
        return not self.early_stop

    @property
    def exhaustive(self) -> bool:  # type: ignore[override]
        return self.conceal is None

    @classmethod
    def paper_points(cls, std: Tensor, radii: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{"constant": True, **radius} for radius in radii]

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        if "conceal" in fixed:
            return cls.concealed_grid(case, case.settings() | fixed)
        restarts = fixed.get("restarts", case.effort.restarts)
        runs = {} if "steps" in fixed else {"steps": case.effort.scaled(40) * (restarts + 1), "restarts": restarts}
        return [cls(**case.settings() | runs | fixed)]
