"""Projected gradient descent, plain or concealed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.core.directions import total
from feint.core.errors import require
from feint.core.norms import TINY
from feint.core.patience import Patient
from feint.core.search import SearchResult, best_of
from feint.core.step import Outcome, State, Step, Update
from feint.core.updates import Annealed, Steepest
from feint.series.attacks.job import ALL, Job
from feint.series.attacks.paper import Concealable, register_concealed
from feint.series.tensors import PerChannel, as_units, per_channel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

FIRST, FIXED, RIVALS = 8, 50, 4
"""The steps of each opening run, those of a search that can't lengthen itself, and the classes that get a run."""

CLOSE, RESTART = 0.08, 96
"""The share of its margin within which a series earns a random restart, and that restart's steps. The second takes
half of that share, the third a third, and so on."""


@register_concealed("pgd")
@dataclass(frozen=True, eq=False, kw_only=True)
class PGD(Patient, Concealable):
    """δ ← Π(δ + α · sign(∇L(x + δ, y))), where Π projects onto the ball ‖δ‖ ≤ ε. In L2, sign(g) is g / ‖g‖.

    Madry et al. 2018, Towards deep learning models resistant to adversarial attacks. L is the log-odds against y,
    whose gradient points the same way as the cross-entropy's but doesn't vanish on a confident model. The best
    iterate is returned. It also takes the arguments of `Attack`.

    Args:
        eps: The budget, ε.
        steps: The steps of all runs together. By default each series gets what its progress earns: a short run
            against all classes and one against each of the nearest, and then ever longer ones from the best of
            those. With `restarts`, `constant`, `conceal` or no `early_stop`, the default is 50.
        patience: A series goes on if this many more gains like its last would win it.
        ceiling: The longest run. A series that would go on beyond it is noted as `gaining`.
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
    steps: int | None = None
    restarts: int | None = None
    constant: bool = False
    early_stop: bool = True

    family, fewest_steps = "pgd", 40

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "PGD needs a budget: pass eps.")
        require(0 <= (self.restarts or 0) < self.count, "restarts must be 0 or more, and fewer than the steps.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        """The search moves z = δ / ε, so its rate is α / ε."""
        rate = torch.full((1, 1), 2.5 * self.runs / self.count if self.textbook else 1.0)
        return super().settings(x) | {"unit": as_units(per_channel("eps", self.eps, x)), "rate": rate}

    def step(self, job: Job) -> Step:
        return Step(
            space=job.space,  # δ = ε z, and Π
            objective=partial(self.objective, job, early_stop=self.early_stop),  # L(x + δ, y)
            direction=self.conceal or total,  # g = ∇L
            update=Steepest(self.norm) if self.textbook else Steepest(self.norm, 0.5, decay=0.02),  # δ + α sign(g)
        )

    def search(self, job: Job) -> SearchResult:
        if self.adaptive and not job.trace:
            return self._restart_close_calls(job, self._persevere(job, self._open(job), 1.0))
        first, *restarts = ((self.count + run) // self.runs for run in range(self.runs))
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
        if self.adaptive:
            rival = torch.full((len(change),), ALL, device=change.device)
            return self._persevere(job, SearchResult(change, job.ask(change), {"rival": rival}), 0.25)
        start = {"z": change / job.state["unit"], "rate": job.state["rate"] / 4, "velocity": 0 * change}
        found = job.search(self.step(job), max(1, self.count // self.runs // 2), name="pgd", **start)
        return SearchResult(found.change, found.merit)

    def _open(self, job: Job) -> SearchResult:
        """The log-odds lead towards the class that looks nearest, and another may be easier further out."""
        rivals = job.nearest_rivals(RIVALS)
        aims = [torch.full_like(rivals[0], ALL), *(rivals if len(rivals) > 1 else ())]
        update, steps = Steepest(self.norm, 0.75, decay=0.02), min(FIRST, self.ceiling)
        best = self._climb(job, update, steps, 0.5 / len(aims), rival=aims[0])
        for rival in aims[1:]:
            best = best_of(best, self._climb(job, update, steps, 0.5 / len(aims), rival=rival, done=best.merit > 0))
        return best

    def _persevere(self, job: Job, found: SearchResult, rate: float) -> SearchResult:
        def run(steps: int, best: SearchResult, done: Tensor) -> SearchResult:
            start = {"z": best.change / job.state["unit"], "rate": rate * job.state["rate"], "done": done}
            return self._climb(job, Annealed(self.norm, 0.75, 0.002), steps, 0, rival=best.notes["rival"], **start)

        def needed(lead: Tensor) -> Tensor:
            """A gain that rounding could give earns nothing."""
            return torch.where(lead > 0, 0, (-lead).clamp_min(self.patience * job.slack(exact=False) + TINY))

        # A series that has come most of the way gets another run or two, though it seems to have stalled.
        travelled = found.merit - job.ask(torch.zeros_like(job.x))
        found = self.lengthen(run, found, 2 * FIRST, needed, credit=travelled / 40)
        job.tick(0.5)
        return SearchResult(found.change, found.merit, {"merit": found.merit, "gaining": found.notes["gaining"]})

    def _restart_close_calls(self, job: Job, found: SearchResult) -> SearchResult:
        """A network of ReLUs has many peaks of nearly one height, and long strides with little momentum visit more."""
        start, update = job.ask(torch.zeros_like(job.x)), Annealed(self.norm, 0.3, 0.01)
        state = {"rate": 2 * job.state["rate"], "rival": torch.full((len(start),), ALL, device=start.device)}
        best, exact = SearchResult(found.change, found.merit), replace(job, model=job.exact)
        for number in range(self.close_calls):
            done = (best.merit > 0) | (best.merit < CLOSE * start / (number + 1))
            if done.all():
                break
            z = job.space.project(job.noise(number), job.state)
            best = best_of(best, self._climb(exact, update, min(RESTART, self.ceiling), 0, z=z, done=done, **state))
        return SearchResult(best.change, best.merit, found.notes | {"merit": best.merit})

    def _climb(self, job: Job, update: Update, steps: int, share: float, **state: Tensor) -> SearchResult:
        def objective(change: Tensor, state: State) -> Outcome:
            logits = job.logits(change, state)
            loss, lead = job.loss(logits, state), job.lead(logits, state)
            # A finished series may stay in the batch, and an estimate of its gradient would be wasted.
            return Outcome([torch.where(state["done"] | (lead > 0), loss.detach(), loss)], lead, done=lead > 0)

        step, name = Step(job.space, objective, total, update), f"{update}, half {job.model.half}"
        found = job.search(step, steps, share, name=name, velocity=torch.zeros_like(job.x), **state)
        return SearchResult(found.change, found.merit, {"rival": state["rival"]})

    @property
    def adaptive(self) -> bool:
        return self.steps is None and self.restarts is None and self.early_stop and not self.textbook

    @property
    def close_calls(self) -> int:
        """The most random restarts that a series may earn."""
        return round(self.patience / 3)

    @property
    def most_gradients(self) -> int:
        opening, restarts = (RIVALS + 1) * FIRST, self.close_calls * min(RESTART, self.ceiling)
        return opening + 2 * self.ceiling + restarts if self.adaptive else self.count

    @property
    def count(self) -> int:
        return self.steps or FIXED

    @property
    def textbook(self) -> bool:
        return self.constant or self.conceal is not None

    @property
    def runs(self) -> int:
        if self.restarts is not None:
            return self.restarts + 1
        return 1 if self.textbook else max(1, min(self.count // 16, 3))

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
        return [cls(**case.settings() | case.effort.patient | fixed)]
