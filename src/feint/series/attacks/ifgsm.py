"""The iterative fast gradient sign method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from feint.core.directions import total
from feint.core.search import SearchResult
from feint.core.step import Step
from feint.core.updates import Steepest
from feint.series.attacks.job import Job
from feint.series.attacks.paper import FixedStep, register_concealed
from feint.series.tensors import PerChannel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case


@register_concealed("ifgsm")
@dataclass(frozen=True, eq=False, kw_only=True)
class IFGSM(FixedStep):
    """x ← x + step_size · sign(∇L), `steps` times. It has no budget unless given `eps`.

    Kurakin et al. 2017, Adversarial examples in the physical world. It also takes the arguments of `Attack`.

    Args:
        step_size: How far each value moves at each step.
        steps: The plain attack takes them all. A concealed one stops once it has won with the guides quiet.
        conceal: How to weigh the guides against the model, such as `Harmonic()`.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> series.IFGSM(step_size=0.1, steps=5)(model, x, y).size
        tensor([0.5000])
    """

    step_size: PerChannel = 0.01
    steps: int = 50

    family, fewest_steps = "ifgsm", 40
    attack_misclassified = True

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        return super().settings(x) | {"rate": torch.ones(1, 1)}

    def search(self, job: Job) -> SearchResult:
        objective = partial(self.objective, job, early_stop=self.conceal is not None)
        return job.search(Step(job.space, objective, self.conceal or total, Steepest("linf")), self.steps, name="ifgsm")

    @classmethod
    def paper_points(cls, std: Tensor, radii: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{"step_size": size * std} for size in (0.005, 0.01, 0.03, 0.05)]

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        if "conceal" in fixed:
            return cls.concealed_grid(case, case.settings("eps") | fixed)
        own: dict[str, Any] = {"step_size": 0.01 * case.stats.std}
        return [cls(**case.settings("eps") | own | fixed)]
