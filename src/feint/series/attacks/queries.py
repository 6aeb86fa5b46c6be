"""The smallest change that fools a model which only answers queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.boundary import TRIES, Walk
from feint.core.errors import require
from feint.core.norms import batch_view
from feint.core.search import SearchResult
from feint.series.attacks.job import Job
from feint.series.attacks.minimal import Minimal, Smallest
from feint.series.attacks.spaces import Smooth, Variation
from feint.series.evaluation import prepare_classifier
from feint.series.metrics import TrainStats
from feint.series.split import Split

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

RESERVED = 16
"""Queries a series that go on checking the model beforehand and scoring the result."""


def make_sampler(job: Job, variation: Variation, x: Tensor) -> Callable[[int], Tensor]:
    """Random changes of one kind. All series share the parameters, so none depends on its batch."""
    state, free = variation.start(x), job.free
    generator = torch.Generator().manual_seed(job.seed)

    def draw(count: int) -> Tensor:
        drawn = [torch.randn(1, *state["z"].shape[1:], generator=generator).to(x.device) for _ in range(count)]
        return torch.stack([variation(z, state).expand_as(x) for z in drawn]) * free

    return draw


def towards_others(job: Job, stats: TrainStats, count: int = 3) -> list[Tensor]:
    """The changes that would turn each series into its nearest reference series of another class, or of the target."""
    x, y = job.x.cpu(), job.state["y"].cpu()
    _, rows = stats.nearest(x, y, same=job.targeted, count=count)
    others = (stats.train.x[column].to(job.x.device) for column in rows.T)
    return [(other - job.x).nan_to_num() * job.free for other in others]


@register("transfer")
@dataclass(frozen=True, eq=False, kw_only=True)
class Transfer(Smallest):
    """Finds the smallest change on each of the `surrogates`, and asks the model how far along it the boundary is.

    Papernot et al. 2017, Practical black-box attacks against machine learning. It also takes the arguments of `Attack`.

    Args:
        surrogates: Models with gradients that stand in for the one under attack.
        scale: The unit that each channel's change is measured in. By default `eps`, or else 1.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.linspace(-0.5, 1, 8).view(1, 1, 8), torch.tensor([1])
        >>> series.Transfer(surrogates=[lambda x: x.mean((1, 2)) - 0.1])(model, x, y).fooled
        tensor([True])
    """

    surrogates: Sequence[Any] = ()

    gradients = False

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        own: dict[str, Any] = {"surrogates": case.monitoring.surrogates}
        return [cls(**case.unbounded_settings() | own | fixed)]

    def search(self, job: Job) -> SearchResult:
        require(self.surrogates, "A transfer attack needs a model to transfer from: pass surrogates=[...].")
        return self.walk(job, self.transfer(job), TRIES * len(self.surrogates))

    def transfer(self, job: Job) -> list[Tensor]:
        shared: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Smallest)} | {
            "gradient": None
        }
        attack = Minimal(rivals=1, restarts=0, steps=15, **shared)
        x, y, changes = job.x, job.state["label"], []
        for surrogate in self.surrogates:
            # A surrogate's flat spot only costs a starting point, so its gradients go unchecked.
            with prepare_classifier(surrogate, x, y, None, x.device) as prepared:
                changes.append((attack(prepared, x, y).adversarial - x).nan_to_num())
        return changes

    def walk(self, job: Job, starts: list[Tensor], queries: int) -> SearchResult:
        unit, spent = job.state["unit"], 0
        walk = Walk(
            lambda z: job.ask(z * unit),
            make_sampler(job, Smooth(96), job.x),
            self.norm,
            batch_view(self.typical(job), unit) / 8,
        )
        for z, won, cost in walk([start / unit for start in starts], queries):
            found, spent = SearchResult(z * unit, self.merit(job, z * unit, won)), spent + cost
            job.tick(cost / queries)
        return SearchResult(found.change, found.merit, {"queries": torch.full_like(found.merit, spent).long()})


@register("boundary")
@dataclass(frozen=True, eq=False, kw_only=True)
class Boundary(Transfer):
    """Walks along the decision boundary, from scores or from labels alone, for the smallest change.

    After Chen et al. 2020, HopSkipJumpAttack. It starts from the best of the transferred changes, the nearest
    `reference` series of other classes, noise, and without a reference an offset. It also takes the arguments of
    `Transfer` and `Attack`.

    Args:
        reference: Training series to start from.
        queries: The most that a series may cost.

    Example:
        >>> import torch
        >>> from feint import series
        >>> x, y = torch.linspace(0, 0.6, 8).view(1, 1, 8), torch.tensor([1])
        >>> known = series.Split(torch.cat([-x, x]), torch.tensor([0, 1]), ["low", "high"])
        >>> series.Boundary(reference=known, queries=200)(lambda x: x.mean((1, 2)).sign(), x, y).fooled
        tensor([True])
    """

    reference: Split | None = None
    queries: int = 2000

    exhaustive = True

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        own: dict[str, Any] = {"reference": case.known, "surrogates": case.monitoring.surrogates}
        own["queries"] = case.effort.scaled(2000)
        return [cls(**case.unbounded_settings() | own | fixed)]

    def search(self, job: Job) -> SearchResult:
        noise = job.noise().sign() * job.state["unit"] * batch_view(self.typical(job), job.x)
        noise = noise if self.norm == "linf" else noise / job.x[0].numel() ** 0.5
        others = (
            [noise, -noise, noise.abs(), -noise.abs()]
            if self.reference is None
            else towards_others(job, TrainStats(self.reference))
        )
        return self.walk(job, [*self.transfer(job), *others, noise], max(self.queries - RESERVED, TRIES))
