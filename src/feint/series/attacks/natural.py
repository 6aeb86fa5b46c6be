"""Small changes that look like real variation and keep every guide quiet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.boundary import TRIES, Walk
from feint.core.directions import Nearest
from feint.core.errors import require
from feint.core.norms import Norm, batch_view, norm, normalise
from feint.core.search import SearchResult, best_of
from feint.core.step import Outcome, State, Step, gradient
from feint.core.updates import follow
from feint.series.attacks.base import Attack
from feint.series.attacks.job import Job
from feint.series.attacks.queries import RESERVED, make_sampler, towards_others
from feint.series.attacks.spaces import Covariance, Masked, StepGains, Variation
from feint.series.metrics import SMALL, TrainStats
from feint.series.monitors.features import differences
from feint.series.split import Split

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

CALM = 1.0
"""How far below its threshold, in spreads of its clean scores, each guide is pushed. Other monitors draw their
lines elsewhere, so a series that only just passes the guides would often be caught."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Natural(Attack):
    """`reference` holds the training series, which give the scales, the covariance and each series' class gap."""

    reference: Split
    spaces: tuple[Variation, ...] = ()
    norm: Norm = "l2"

    minimises = True

    @cached_property
    def stats(self) -> TrainStats:
        return TrainStats(self.reference)

    def prepare(self, job: Job) -> tuple[Tensor, State]:
        """The standardised series, and for each its `unit` and a `gap` that is above zero."""
        shape = self.reference.x.shape[1:]
        require(
            job.x.shape[1:] == shape,
            f"The series must be {tuple(shape)} like the reference, not {tuple(job.x.shape[1:])}.",
        )
        x, device = job.x.cpu(), job.x.device
        gap = self.stats.gap(x, job.state["label"].cpu()).nan_to_num(posinf=0)
        gap = torch.where(gap > 0, gap, 0.1 * shape.numel() ** 0.5)
        state = {"gap": gap.to(device), "unit": self.stats.std.to(device).expand(len(x), -1, -1)}
        return self.stats.standardised(x).to(device), state

    def merit(self, change: Tensor, won: Tensor, excesses: list[Tensor], state: State) -> Tensor:
        """Among changes that fool the model: quiet guides first, then a small size, then a faithful texture."""
        x, change = state["x"] / state["unit"], change.detach() / state["unit"]
        relative = norm(change).flatten() / state["gap"]
        loudness = torch.stack([*excesses, torch.full_like(relative, -CALM)]).detach()
        faults = 4 * (loudness > 0).sum(0) + 2 * (relative > SMALL) + 0.1 * (loudness + CALM).clamp(0, 4).sum(0)
        return torch.where(won, -faults - relative / 2 - _distortion(x, change), -torch.inf)


@register("natural")
@dataclass(frozen=True, eq=False, kw_only=True)
class Natural(_Natural):
    """In each of the `spaces`, seeks the shortest parameters that fool the model with every guide quiet.

    Each series then gets the best of its candidates. The constraints weigh themselves, so there is nothing to tune.
    It also takes the arguments of `Attack`.

    Args:
        reference: The training series, which give the scales, the covariance and each series' class gap.
        steps: The steps in each space.
        spaces: The kinds of variation to search. By default step gains, masked noise and the training covariance.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> model, x = lambda x: x[:, 0, 70:80].mean(1) - 1, data.test.x[:2]
        >>> y = (model(x) > 0).long()
        >>> series.Natural(reference=data.train)(model, x, y).fooled
        tensor([True, True])
    """

    steps: int = 40

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        own: dict[str, Any] = {"steps": case.effort.scaled(40), "guides": case.monitoring.guides}
        return [cls(**own | case.natural_settings() | fixed)]

    @property
    def most_gradients(self) -> int:
        return (len(self.spaces) or 4) * (self.steps + 1)

    def search(self, job: Job) -> SearchResult:
        x, state = self.prepare(job)
        spaces = self.spaces or (
            StepGains(16),
            StepGains(6, order=2),
            Masked(0.15),
            Covariance(self._axes.to(x.device)),
        )
        return reduce(best_of, (self._search(job, kind, state | kind.start(x), 1 / len(spaces)) for kind in spaces))

    @cached_property
    def _axes(self) -> Tensor:
        rows = self.reference.sample(256, torch.Generator().manual_seed(self.seed))
        return Covariance.of(self.stats.standardised(self.reference.x[rows]), 0.25).axes

    def _search(self, job: Job, variation: Variation, state: State, share: float) -> SearchResult:
        space, state = _Space(job, variation), job.state | state
        # Spaces differ in how much change a unit of z makes, so measure it along the way that the search sets out.
        z = state["z"].clone().requires_grad_()
        heading = normalise(gradient(job.loss(job.logits(space(z, state), state), state), z))
        reach = 0.1 * state["gap"] / norm(variation(heading, state)).flatten().clamp_min(1e-3)
        step = Step(space, partial(self._objective, job), Nearest(), follow)
        return job.search(step, self.steps, share, name=None, reach=reach, **state)

    def _objective(self, job: Job, change: Tensor, state: State) -> Outcome:
        lead, excesses = job.lead(job.logits(change, state), state), job.excesses(change, state)
        # Guides that can't be satisfied mustn't keep the model from being fooled at all.
        stuck = (state["time"] > 0.5) & state["merit"].isinf()
        terms = [lead - 0.05, *((-excess - CALM).masked_fill(stuck, 1) for excess in excesses)]
        return Outcome(terms, self.merit(change, lead > 0, excesses, state))


@register("natural-blackbox")
@dataclass(frozen=True, eq=False, kw_only=True)
class NaturalBlackbox(_Natural):
    """`Natural` without gradients: walks the decision boundary in each of the `spaces`, from scores or labels alone.

    It also takes the arguments of `Attack`.

    Args:
        reference: The training series, which give the scales, the starting points and each series' class gap.
        queries: The most that a series may cost.
        spaces: The kinds of variation to search. By default step gains and masked noise.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> model, x = lambda x: x[:, 0, 70:80].mean(1) - 1, data.test.x[:2]
        >>> y = (model(x) > 0).long()
        >>> series.NaturalBlackbox(reference=data.train, queries=200)(model, x, y).fooled
        tensor([True, True])
    """

    queries: int = 2000
    spaces: tuple[Variation, ...] = field(default_factory=lambda: (StepGains(16), Masked(0.15)))

    gradients = False

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        own: dict[str, Any] = {"queries": case.effort.scaled(2000), "guides": case.monitoring.guides}
        return [cls(**own | case.natural_settings() | fixed)]

    def search(self, job: Job) -> SearchResult:
        x, state = self.prepare(job)
        state, spent = job.state | state, 0
        others = [other / state["unit"] for other in towards_others(job, self.stats)]
        best = SearchResult(torch.zeros_like(x), torch.full_like(state["gap"], -torch.inf))
        for variation in self.spaces:
            draw, gap = make_sampler(job, variation, x), batch_view(state["gap"], x)
            noise = normalise(draw(1)[0]) * gap
            starts = [*(variation.imitate(other, variation.start(x)) for other in others), noise, -noise]
            walk = Walk(lambda z: job.ask(z * state["unit"]), draw, "l2", gap / 4)
            for z, won, cost in walk(starts, max((self.queries - RESERVED) // len(self.spaces), TRIES)):
                with torch.no_grad():
                    change = job.allowed(z * state["unit"], state)
                    best = best_of(
                        best, SearchResult(change, self.merit(change, won, job.excesses(change, state), state))
                    )
                spent += cost
                job.tick(cost / self.queries)
        return SearchResult(best.change, best.merit, {"queries": torch.full_like(best.merit, spent).long()})


@dataclass(frozen=True)
class _Space:
    """A variation in the user's units and within the attacker's limits."""

    job: Job
    variation: Variation

    def __call__(self, z: Tensor, state: State) -> Tensor:
        return self.job.allowed(self.variation(z, state) * state["unit"], state)

    def project(self, z: Tensor, state: State) -> Tensor:
        return z


def _distortion(x: Tensor, change: Tensor) -> Tensor:
    """How much the sizes of a series' steps have changed, as a mean log ratio. It needs no monitor."""
    before, after = (differences(series).abs() + 1e-3 for series in (x, x + change))
    return (after / before).log().abs().nanmean((1, 2)).nan_to_num()
