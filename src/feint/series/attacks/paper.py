"""What the four attacks of the concealed-attacks paper share: grids of settings, and hiding from a monitor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor

from feint.audit.attack import K, register
from feint.core.directions import Concealment, Harmonic, Hypercone, Orthogonal, Sum
from feint.core.errors import require
from feint.core.step import Outcome, State
from feint.series.attacks.base import Attack
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel, numbers, per_channel

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

RADII = (0.05, 0.1, 0.25, 0.5, 1.0)
"""The paper's budgets, in standard deviations."""

CONCEALMENTS: dict[type[Concealment], list[Concealment]] = {
    Sum: [Sum(alpha) for alpha in (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)],
    Harmonic: [Harmonic()],
    Hypercone: [Hypercone(delta) for delta in (-0.5, -0.3, -0.1, 0.0, 0.1, 0.3, 0.5, 1.0)],
    Orthogonal: [Orthogonal()],
}


def register_concealed(family: str, *ways: type[Concealment]) -> Callable[[K], K]:
    """Registers an attack as `family`, and as `family+sum` and so on for each way to conceal it: by default, all."""

    def decorate(kind: K) -> K:
        for way in ways or CONCEALMENTS:
            register(f"{family}+{way.__name__.lower()}", conceal=way())(kind)
        return register(family)(kind)

    return decorate


@dataclass(frozen=True, eq=False, kw_only=True)
class PaperAttack(Attack):
    family: ClassVar[str]
    """The name under which its discriminator is fitted."""
    fewest_steps: ClassVar[int]
    """The earliest step that the paper's protocol may choose, unless Efficiency is above 0.9."""

    @classmethod
    @abstractmethod
    def paper_points(cls, std: Tensor, radii: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """The paper's settings, where `std` is each channel's standard deviation and `radii` the budgets to try."""

    @classmethod
    def paper_grid(cls, std: Tensor, conceal: Concealment | None = None, /, **settings: Any) -> list[Self]:
        """`settings` go to every attack, and an `eps` among them takes the place of the paper's radii."""
        radii = [{}] if "eps" in settings else [{"eps": radius * std} for radius in RADII]
        ways: list[dict[str, Any]] = (
            [{}] if conceal is None else [{"conceal": way} for way in CONCEALMENTS[type(conceal)]]
        )
        return [cls(**point | way | settings) for point in cls.paper_points(std, radii) for way in ways]


@dataclass(frozen=True, eq=False, kw_only=True)
class Concealable(PaperAttack):
    """An attack that, given `conceal`, also works to keep its `guides` quiet."""

    conceal: Concealment | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conceal is None or self.guides, "A concealed attack needs a monitor to hide from: pass guides=[...]."
        )

    @classmethod
    def concealed_grid(cls, case: "Case", settings: dict[str, Any]) -> list[Self]:
        """The paper's grid for the kind of concealment that the `settings` hold."""
        settings = {"guides": [case.monitoring.discriminator(cls.family), *case.monitoring.added_guides]} | settings
        return cls.paper_grid(case.stats.std, settings.pop("conceal"), **settings)

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        return {} if self.conceal is None else asdict(self.conceal)

    def objective(self, job: Job, change: Tensor, state: State, *, early_stop: bool = True) -> Outcome:
        """The best iterate fools the model; of those that do, a concealed attack keeps the quietest."""
        logits = job.logits(change, state)
        terms, lead = [job.loss(logits, state)], job.lead(logits, state)
        merit, done, disguise = lead, lead > 0, None
        if self.conceal is not None:
            terms.append(disguise := job.disguise(change, state))
            merit, done = torch.where(done, 2 + disguise / (1 + disguise.abs()), lead), done & (disguise > 0)
        return Outcome(terms, merit, done if early_stop else None, job.notes(logits, change, state, disguise))


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedStep(Concealable):
    """An attack that moves values by a fixed `step_size`, in the user's units."""

    step_size: PerChannel

    def __post_init__(self) -> None:
        super().__post_init__()
        require(numbers("step_size", self.step_size).all(), "step_size must be above 0.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        return super().settings(x) | {"unit": per_channel("step_size", self.step_size, x)}
