"""The smallest change that fools the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.boundary import to_boundary
from feint.core.directions import total
from feint.core.norms import TINY, batch_view, norm, project
from feint.core.patience import Patient
from feint.core.search import SearchResult, best_of
from feint.core.step import Outcome, State, Step
from feint.core.updates import Tighten
from feint.series.attacks.base import Attack
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel, as_units, per_channel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

STEPS = 25

SMALLER = 0.1
"""The share by which a change must shrink to make a difference."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Smallest(Attack):
    """An attack that minimises the norm of change / `scale`. The scale is `eps` unless given, or else 1."""

    scale: PerChannel | None = None

    minimises = True

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        scale = next(given for given in (self.scale, self.eps, 1.0) if given is not None)
        return {"unit": as_units(per_channel("scale", scale, x))}

    def merit(self, job: Job, change: Tensor, won: Tensor) -> Tensor:
        return torch.where(
            won, -norm(job.allowed(change, job.state) / job.state["unit"], self.norm).flatten(), -torch.inf
        )

    def typical(self, job: Job) -> Tensor:
        """(N,): a first guess at the size that matters, in units of the scale: that of each series' own variation.

        It is at least 1 where a scale is given, and for a series that is flat but for rounding.
        """
        x = job.x / job.state["unit"]
        variation = norm((job.x - job.x.nanmean(2, keepdim=True)).nan_to_num() / job.state["unit"], self.norm).flatten()
        flat = variation <= 1e-5 * norm(x.nan_to_num(), self.norm).flatten()
        return torch.where(flat | (self.scale is not None or self.eps is not None), variation.clamp_min(1), variation)


@register("minimal")
@dataclass(frozen=True, eq=False, kw_only=True)
class Minimal(Patient, Smallest):
    """Finds the smallest change by tightening a ball around each series while climbing inside it.

    After Pintor et al. 2021, Fast minimum-norm adversarial attacks through adaptive norm constraints. It also takes
    the arguments of `Attack`, and `patience` and `ceiling` as for `PGD`.

    Args:
        steps: The steps of each run. By default 25, and the best then goes on in longer runs while it shrinks.
        rivals: How many of the classes that look nearest get a run.
        restarts: How many more runs the nearest gets, from random points. A last one polishes the best, in float32.
        scale: The unit that each channel's change is measured in. By default `eps`, or else 1.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> round(float(series.Minimal()(model, x, y).size), 2)
        0.3
    """

    steps: int | None = None
    rivals: int = 3
    restarts: int = 2

    exhaustive = True

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        own: dict[str, Any] = {"restarts": case.effort.scaled(2), **case.effort.patient}
        return [cls(**case.unbounded_settings() | own | fixed)]

    @property
    def most_gradients(self) -> int:
        return (self.rivals + self.restarts + 1) * (self.steps or STEPS) + (0 if self.steps else 2 * self.ceiling)

    def search(self, job: Job) -> SearchResult:
        rivals, reach, zero = job.nearest_rivals(self.rivals), 0.03 * self.typical(job), torch.zeros_like(job.x)
        share, steps = 1 / (len(rivals) + self.restarts + 1), self.steps or min(STEPS, self.ceiling)
        exact = replace(job, model=job.exact)

        def run(job: Job, rate: float, start: SearchResult, steps: int, share: float, **state: Tensor) -> SearchResult:
            """Climbs towards the start's rival, inside the ball of its merit."""
            step = Step(job.space, partial(self._objective, job), total, Tighten(self.norm, rate))
            z = job.space.project(start.change / job.state["unit"], job.state)
            rival, smallest = start.notes["rival"], batch_view(1 / start.merit.clamp_min(0), z)
            state |= {"rival": rival, "reach": reach, "z": z, "smallest": smallest}
            found = job.search(step, steps, share, name=f"rate {rate}, half {job.model.half}", **state)
            return SearchResult(found.change, found.merit, {"rival": rival})

        starts = (SearchResult(zero, 0 * reach, {"rival": rival}) for rival in rivals)
        best = reduce(best_of, (run(job, 0.5, start, steps, share) for start in starts))
        for restart in range(self.restarts):
            part, smallest = (0.5, 1.0)[restart % 2], 1 / best.merit.clamp_min(0)
            noise = project(job.noise(restart), 1.0, self.norm) * job.state["unit"] * batch_view(part * smallest, zero)
            # A series that hasn't been won yet does better to go on from its nearest miss.
            start = torch.where(batch_view(best.merit > 0, zero), noise, best.change)
            best = best_of(best, run(job, part, replace(best, change=start), steps, share))
        bisected = self._bisect(job, best)
        checked = replace(best, merit=torch.where(bisected.merit.isinf(), best.merit.clamp_max(0), -1 / bisected.merit))
        if self.steps:
            polished = run(exact, 0.3, checked, steps, share)
            return best_of(bisected, self._bisect(job, polished))
        polished = self.lengthen(lambda n, best, done: run(exact, 0.3, best, n, 0, done=done), checked, steps, _needed)
        job.tick(share)
        return replace(best_of(bisected, self._bisect(job, polished)), notes={"gaining": polished.notes["gaining"]})

    def _bisect(self, job: Job, found: SearchResult) -> SearchResult:
        change, won = to_boundary(job.ask, found.change, stride=1.004, tries=7)
        return SearchResult(change, self.merit(job, change, won))

    def _objective(self, job: Job, change: Tensor, state: State) -> Outcome:
        logits = job.logits(change, state)
        margins, slack = job.classifier.margins(logits, state["y"]), job.slack(exact=True)
        height = (margins.amin(1) if job.targeted else -margins.gather(1, state["rival"][:, None])[:, 0]) - slack
        won = job.lead(logits, state, exact=True) > 0
        # Any win beats any miss, and the nearest miss is worth extending.
        merit = torch.where(won, 1 / norm(change / state["unit"], self.norm).flatten().clamp_min(TINY), height)
        return Outcome([height], merit)


def _needed(merit: Tensor) -> Tensor:
    """A win's merit is one over its size, and a miss's is how far it fell short."""
    return torch.where(merit > 0, SMALLER * merit, TINY - merit)
