"""SGM: Pialla et al. 2022, Smooth perturbations for time series adversarial attacks."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.directions import total
from feint.core.errors import require
from feint.core.norms import size
from feint.core.search import Found
from feint.core.step import Outcome, State, Step
from feint.core.updates import Adam
from feint.series.attacks.base import Attack
from feint.series.attacks.gradient import units
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel, per_channel

ODDS = 1.0
"""The log-odds against the true class that it aims for: 0.73 to 0.27."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SGM(Attack):
    """Minimises KL(target || f(x + r)) + l2 * |r| + smoothness * sum|r[t+1] - r[t]| with Adam, within `eps`.

    The penalties measure r in units of `scale`. Of the iterates that fool the model, the cheapest is kept.
    """

    eps: PerChannel
    steps: int = 1000
    smoothness: float = 0.1
    l2: float = 0.1
    scale: PerChannel = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "SGM needs a budget: pass eps.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        scales = {"unit": units(per_channel("eps", self.eps, x)), "scale": units(per_channel("scale", self.scale, x))}
        return {**scales, "smoothness": self.smoothness, "l2": self.l2}

    def search(self, job: Job) -> Found:
        rate = 0.02 if self.norm == "linf" else 0.02 / job.x[0].numel() ** 0.5
        return job.search(Step(job.plain, partial(self._objective, job), total, Adam(rate)), self.steps)

    def _objective(self, job: Job, change: Tensor, state: State) -> Outcome:
        logits, r = job.logits(change, state), change / state["scale"]
        odds, won = job.loss(logits, state), job.lead(logits, state) > 0
        cost = F.binary_cross_entropy_with_logits(odds, torch.full_like(odds, ODDS).sigmoid(), reduction="none")
        cost = cost + state["l2"] * size(r).flatten() + state["smoothness"] * r.diff(dim=2).abs().sum((1, 2))
        return Outcome([-cost], won + 1 / (1 + cost), notes=job.notes(logits, change, state))
