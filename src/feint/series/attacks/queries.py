"""The smallest change that fools a model which only answers queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from feint.core.boundary import TRIES, Walk
from feint.core.errors import require
from feint.core.norms import each
from feint.core.search import Found
from feint.series.attacks.job import Job
from feint.series.attacks.minimal import Minimal, Smallest
from feint.series.attacks.spaces import Smooth, Variation
from feint.series.metrics import Yardstick
from feint.series.split import Split

RESERVED = 16
"""Queries a series that go on checking the model beforehand and scoring the result."""


def drawing(job: Job, variation: Variation, x: Tensor) -> Callable[[int], Tensor]:
    """Random changes of one kind. All series share the parameters, so none depends on its batch."""
    state, free = variation.start(x), job.budget.free(job.x)
    generator = torch.Generator().manual_seed(job.seed)

    def draw(count: int) -> Tensor:
        drawn = [torch.randn(1, *state["z"].shape[1:], generator=generator).to(x.device) for _ in range(count)]
        return torch.stack([variation(z, state).expand_as(x) for z in drawn]) * free

    return draw


def towards_others(job: Job, yardstick: Yardstick, count: int = 3) -> list[Tensor]:
    """The changes that would turn each series into its nearest reference series of another class, or of the target."""
    x, y = job.x.cpu(), job.state["y"].cpu()
    _, rows = yardstick.nearest(x, y, same=job.targeted, count=count)
    others = (yardstick.train.x[column].to(job.x.device) for column in rows.T)
    return [(other - job.x).nan_to_num() * job.budget.free(job.x) for other in others]


@dataclass(frozen=True, eq=False, kw_only=True)
class Transfer(Smallest):
    """Finds the smallest change on each of the `stand_ins`, and asks the model how far along it the boundary is."""

    stand_ins: Sequence[Any] = ()

    gradients = False

    def search(self, job: Job) -> Found:
        require(self.stand_ins, "A transfer attack needs a model to transfer from: pass stand_ins=[...].")
        return self.walk(job, self.transferred(job), TRIES * len(self.stand_ins))

    def transferred(self, job: Job) -> list[Tensor]:
        shared: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Smallest)}
        attack = replace(Minimal(rivals=1, restarts=0, steps=15, **shared), device=job.x.device)
        return [(attack(model, job.x, job.state["label"]).adversarial - job.x).nan_to_num() for model in self.stand_ins]

    def walk(self, job: Job, starts: list[Tensor], queries: int) -> Found:
        unit, spent = job.state["unit"], 0
        walk = Walk(
            lambda z: job.ask(z * unit), drawing(job, Smooth(96), job.x), self.norm, each(self.typical(job), unit) / 8
        )
        for z, won, cost in walk([start / unit for start in starts], queries):
            found, spent = Found(z * unit, self.merit(job, z * unit, won)), spent + cost
            job.tick(cost / queries)
        return Found(found.change, found.merit, {"queries": torch.full_like(found.merit, spent).long()})


@dataclass(frozen=True, eq=False, kw_only=True)
class Boundary(Transfer):
    """Walks along the decision boundary, from scores or from labels alone, within `queries` for each series.

    It starts from the best of the transferred changes, the nearest `reference` series of other classes, and noise.
    """

    reference: Split | None = None
    queries: int = 2000

    def search(self, job: Job) -> Found:
        noise = job.noise().sign() * job.state["unit"] * each(self.typical(job), job.x)
        noise = noise if self.norm == "linf" else noise / job.x[0].numel() ** 0.5
        others = [noise, -noise] if self.reference is None else towards_others(job, Yardstick(self.reference))
        return self.walk(job, [*self.transferred(job), *others, noise], max(self.queries - RESERVED, TRIES))
