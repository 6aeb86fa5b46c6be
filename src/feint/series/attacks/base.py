"""The sealed entry: what every attack on series does before and after its own few lines."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, final

import torch
from torch import Tensor

from feint.core.engine import device_of, frozen, on_device, pick_device, seeded
from feint.core.errors import require
from feint.core.search import Found
from feint.series.attacks.job import Job
from feint.series.attacks.limits import Limits
from feint.series.attacks.run import Result, Run
from feint.series.classifier import Classifier
from feint.series.monitors.base import Monitor
from feint.series.tensors import as_labels, as_series


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(Limits, ABC):
    """Settings that are called as `attack(model, x, y)`. A new attack implements `search`.

    `target` is the label to reach: a class index, or a row of zeros and ones where series have several labels. A
    series that doesn't reach it comes back unchanged. `guides` are the monitors that the attack may look at.
    The search runs where the model is, unless `device` is given. `tuned=False` runs the model plainly, in float32.
    """

    target: int | Sequence[int] | None = None
    guides: Sequence[Monitor] = ()
    seed: int = 0
    batch_size: int | None = None
    device: str | torch.device | None = None
    tuned: bool = True

    gradients: ClassVar[bool] = True
    """Whether it needs the model's gradients."""
    minimises: ClassVar[bool] = False
    """Whether it seeks the smallest change, so that a failure leaves the series as it was and has size inf."""
    relentless: ClassVar[bool] = False
    """Whether it also changes series that are misclassified already."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("batch_size", "steps", "queries"):
            count = getattr(self, name, None)
            require(count is None or count >= 1, f"{name} must be at least 1, not {count}.")

    @abstractmethod
    def search(self, job: Job) -> Found:
        """The best change to each of the job's series."""

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        """What goes into each series' state, and so may differ within a grid: numbers, or (C, 1) tensors."""
        return {}

    @final
    def __call__(self, model: Any, x: Any, y: Any) -> Result:
        return self.grid([self], model, x, y)[0]

    @final
    @classmethod
    def grid(cls, attacks: Sequence[Self], model: Any, x: Any, y: Any, *, trace: bool = False) -> list[Result]:
        """Runs attacks that differ only in `eps` and their `settings` as one batch. `trace` notes every step."""
        lead = attacks[0]
        alike = all(_shared(attack) == _shared(lead) for attack in attacks)
        require(
            alike, "A grid's attacks must be of one kind, and differ only in sizes and weights such as eps and alpha."
        )
        with seeded(lead.seed):
            series = as_series(x)
            labels = as_labels(y, len(series))
            classifier = Classifier.of(model)
            device = pick_device(lead.device or device_of(classifier.model, series.device))
            classifier = replace(classifier, model=on_device(classifier.model, device))
            guides = [on_device(guide, device) for guide in lead.guides]
            with frozen(classifier.model, *guides):
                results = Run(attacks, classifier, guides, series.to(device), labels.to(device), trace).results()
        return [_like(result, x) for result in results]


def _shared(attack: Attack) -> list[object]:
    """What one batch can't vary from row to row."""
    varying = ("eps", "step_size", "scale", "smoothness", "l2", "conceal")
    values = {field.name: getattr(attack, field.name) for field in fields(attack)}
    kinds = [type(attack), type(values.get("conceal")), attack.eps is None]
    return [
        *kinds,
        *(v for name, v in values.items() if name not in varying and isinstance(v, int | float | str | None)),
    ]


def _like(result: Result, x: Any) -> Result:
    """The result in the kind of array, the place and the shape that the series came in."""

    def convert(values: Tensor) -> Any:
        return values.to(x.device) if isinstance(x, Tensor) else values.cpu().numpy()

    adversarial = result.adversarial[:, 0] if getattr(x, "ndim", 3) == 2 else result.adversarial
    notes = {name: convert(values) for name, values in result.notes.items()}
    return Result(convert(adversarial), convert(result.fooled), convert(result.size), convert(result.predicted), notes)
