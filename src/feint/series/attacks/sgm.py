"""The smooth gradient method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.audit.attack import register
from feint.core.directions import total
from feint.core.errors import require
from feint.core.norms import norm
from feint.core.search import SearchResult
from feint.core.step import Outcome, State, Step
from feint.core.updates import Adam
from feint.series.attacks.job import Job
from feint.series.attacks.paper import PaperAttack
from feint.series.tensors import PerChannel, as_units, per_channel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

ODDS = 1.0
"""The log-odds against the true class that it aims for: 0.73 to 0.27."""


@register("sgm")
@dataclass(frozen=True, eq=False, kw_only=True)
class SGM(PaperAttack):
    """Minimises KL(target || f(x + r)) + l2 * |r| + smoothness * sum|r[t+1] - r[t]| with Adam, within `eps`.

    Pialla et al. 2022, Smooth perturbations for time series adversarial attacks. Of the iterates that fool the model,
    the cheapest is kept. It also takes the arguments of `Attack`.

    Args:
        eps: The budget.
        steps: How many steps Adam takes.
        smoothness: The weight of the change's total variation.
        l2: The weight of its length.
        scale: The unit in which both penalties measure it.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> series.SGM(eps=1.0, steps=40, l2=0)(model, x, y).fooled
        tensor([True])
    """

    eps: PerChannel
    steps: int = 1000
    smoothness: float = 0.1
    l2: float = 0.1
    scale: PerChannel = 1.0

    family, fewest_steps = "sgm", 400

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "SGM needs a budget: pass eps.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        scales = {
            "unit": as_units(per_channel("eps", self.eps, x)),
            "scale": as_units(per_channel("scale", self.scale, x)),
        }
        return {**scales, "smoothness": self.smoothness, "l2": self.l2}

    def search(self, job: Job) -> SearchResult:
        rate = 0.02 if self.norm == "linf" else 0.02 / job.x[0].numel() ** 0.5
        return job.search(Step(job.space, partial(self._objective, job), total, Adam(rate)), self.steps)

    def _objective(self, job: Job, change: Tensor, state: State) -> Outcome:
        logits, r = job.logits(change, state), change / state["scale"]
        odds, won = job.loss(logits, state), job.lead(logits, state) > 0
        cost = F.binary_cross_entropy_with_logits(odds, torch.full_like(odds, ODDS).sigmoid(), reduction="none")
        cost = cost + state["l2"] * norm(r).flatten() + state["smoothness"] * r.diff(dim=2).abs().sum((1, 2))
        return Outcome([-cost], won + 1 / (1 + cost), notes=job.notes(logits, change, state))

    @classmethod
    def paper_points(cls, std: Tensor, radii: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{"scale": std, "smoothness": c, "l2": c, **radius} for radius in radii for c in (0.0, 0.1, 0.5, 1.0)]

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        return cls.paper_grid(case.stats.std, **case.settings() | {"steps": case.effort.scaled(500)} | fixed)
