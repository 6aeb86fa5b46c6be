"""The base class of attacks on series, which does all that comes before and after an attack's own search."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, final

import numpy as np
from torch import Tensor

from feint.audit import attack as shared
from feint.core.engine import PreparedModel, device_of, seeded
from feint.core.errors import require
from feint.core.search import SearchResult
from feint.series.attacks.job import Job
from feint.series.attacks.limits import Limits
from feint.series.attacks.run import Result, Run
from feint.series.classifier import Classifier
from feint.series.evaluation import prepare_classifier
from feint.series.gradients import Differences, Twin, gives_no_gradient
from feint.series.monitors.base import Monitor
from feint.series.tensors import as_labels, as_series

PER_ROW = ("eps", "step_size", "scale", "smoothness", "l2", "conceal")
"""The settings that reach a search through its state, and so may differ from one row of a batch to the next."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(Limits, shared.Attack, ABC):
    """Settings that are called as `attack(model, x, y)` and give a `Result`. A new attack implements `search`.

    An attack that needs gradients raises an error on a model that hides them, if they can't be estimated finely.

    Args:
        eps: The budget: the largest `norm` of a change. Like all sizes it is in the series' own units, as one number
            or one for each channel.
        norm: `linf` or `l2`.
        bounds: The pair (low, high) that series stay within.
        quantum: The sensor's smallest step. Changes are whole multiples of it.
        mask: True where a value may change. It broadcasts against (C, L).
        target: The label to reach: a class index, or zeros and ones where series have several labels. A series that
            doesn't reach it comes back unchanged.
        guides: The monitors that the attack may look at.
        gradient: `Differences`, to estimate gradients by querying the model. That is the default for a model whose
            scores are smooth but have no gradient, such as one in NumPy.
        seed: Seeds its random starts and queries.
        batch_size: How many series to search at once. By default, as many as fit.
        device: Where to search. By default, where the model is.
        tuned: False runs the model plainly, in float32.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x, y = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1])
        >>> attacks = [series.PGD(eps=0.2), series.PGD(eps=0.4)]
        >>> [bool(result.fooled) for result in series.Attack.grid(attacks, model, x, y)]
        [False, True]
    """

    target: int | Sequence[int] | None = None
    guides: Sequence[Monitor] = ()
    gradient: Differences | Twin | None = None

    task = "series"
    minimises: ClassVar[bool] = False
    """Whether it seeks the smallest change, so that a failure leaves the series as it was and has size inf."""
    attack_misclassified: ClassVar[bool] = False
    """Whether it also changes series that are misclassified already."""
    exhaustive: ClassVar[bool] = False
    """Whether it does its utmost inside a budget, so that an audit may rest on it alone."""

    def __post_init__(self) -> None:
        Limits.__post_init__(self)
        shared.Attack.__post_init__(self)

    @abstractmethod
    def search(self, job: Job) -> SearchResult:
        """The best change to each of the job's series."""

    def polish(self, job: Job, change: Tensor) -> SearchResult:
        """Searches in float32 where half precision ended on a `change` that narrowly missed."""
        return self.search(job)

    @property
    def most_gradients(self) -> int:
        """How many gradients one series can take, which sets what estimating them costs."""
        return int(getattr(self, "steps", 1)) + 1

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        """What goes into each series' state, and so may differ within a grid: numbers, or (C, 1) tensors."""
        return {}

    @final
    def __call__(self, model: Any, x: Any, y: Any) -> Result:
        return self.grid([self], model, x, y)[0]

    @final
    @classmethod
    def grid(cls, attacks: Sequence[Self], model: Any, x: Any, y: Any, *, trace: bool = False) -> list[Result]:
        """Runs attacks that differ only in sizes and weights as one batch. `trace` notes every step."""
        first = attacks[0]
        differing = {name for attack in attacks for name, _ in attack.batch_key() ^ first.batch_key()}
        require(
            not differing,
            "A grid's attacks may differ only in sizes and weights such as eps and alpha, not in "
            f"{', '.join(sorted(differing))}. Call these one by one.",
        )
        with seeded(first.seed):
            if isinstance(model, PreparedModel):  # whoever prepared it has checked the series, and checks the gradients
                (run := Run(attacks, model, x, y, trace)).search()
                return run.results()
            series = as_series(x)
            labels = as_labels(y, len(series))
            device = first.device or device_of(Classifier.of(model).model, series.device)
            with prepare_classifier(model, series, labels, None, device) as prepared:
                if first.gradients and first.gradient is None and gives_no_gradient(prepared):
                    estimate = Differences(seed=first.seed).fit(prepared)
                    attacks = [replace(attack, gradient=estimate) if estimate.fine else attack for attack in attacks]
                (run := Run(attacks, prepared, series, labels, trace)).search()
                run.check_gradients(first._query)
        return [_match_input(result, x) for result in run.results()]

    def _query(self, job: Job) -> SearchResult:
        from feint.series.attacks.queries import Boundary  # which is an Attack itself

        return Boundary(norm=self.norm).search(job)

    @final
    def batch_key(self) -> frozenset[tuple[str, Hashable]]:
        """All that the rows of one batch must share. Attacks with the same key take the same step."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        kinds = {"kind": type(self), "eps": self.eps is None, "conceal": type(values.get("conceal"))}
        return frozenset((kinds | {name: _hashable(values[name]) for name in values.keys() - {*PER_ROW}}).items())


def _hashable(value: Any) -> Hashable:
    if isinstance(value, Tensor | np.ndarray):
        return _hashable(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else id(value)


def _match_input(result: Result, x: Any) -> Result:
    """The result in the kind of array and the shape that the series came in."""

    def convert(values: Tensor) -> Any:
        return values if isinstance(x, Tensor) else values.numpy()

    adversarial = result.adversarial[:, 0] if getattr(x, "ndim", 3) == 2 else result.adversarial
    notes = {name: convert(values) for name, values in result.notes.items()}
    return Result(convert(adversarial), convert(result.fooled), convert(result.size), convert(result.predicted), notes)
