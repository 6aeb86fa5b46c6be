"""The control that every audit runs."""

from dataclasses import dataclass

import torch

from feint.audit.attack import register
from feint.core.errors import require
from feint.core.search import SearchResult
from feint.series.attacks.base import Attack
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel

CONTROL = "noise"


@register(CONTROL)
@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(Attack):
    """Random signs that use the whole budget: what a change of that size does with no attacker behind it.

    It also takes the arguments of `Attack`.

    Args:
        eps: The budget.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> series.Noise(eps=0.25)(model, x, y).size
        tensor([0.2500])
    """

    eps: PerChannel

    gradients = False
    attack_misclassified = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "Noise needs a budget: pass eps.")

    def search(self, job: Job) -> SearchResult:
        return SearchResult(job.noise().sign() * job.state["eps"], torch.zeros_like(job.x[:, 0, 0]))
