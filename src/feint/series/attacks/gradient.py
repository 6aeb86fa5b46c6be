"""iFGSM and PGD, plain or concealed."""

from dataclasses import asdict, dataclass
from functools import partial

import torch
from torch import Tensor

from feint.core.directions import Concealment, total
from feint.core.errors import require
from feint.core.search import Found, best_of
from feint.core.step import Outcome, State, Step
from feint.core.updates import Steepest
from feint.series.attacks.base import Attack
from feint.series.attacks.job import Job
from feint.series.tensors import PerChannel, numbers, per_channel


@dataclass(frozen=True, eq=False, kw_only=True)
class Concealable(Attack):
    """An attack that, given `conceal`, also works to keep its `guides` quiet."""

    conceal: Concealment | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conceal is None or self.guides, "A concealed attack needs a monitor to hide from: pass guides=[...]."
        )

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


def units(values: Tensor) -> Tensor:
    """Sizes to measure each channel in. One that is zero can't change, so any will do."""
    return torch.where(values > 0, values, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stepped(Concealable):
    """An attack that moves values by a fixed `step_size`, in the user's units."""

    step_size: PerChannel

    def __post_init__(self) -> None:
        super().__post_init__()
        require(numbers("step_size", self.step_size).all(), "step_size must be above 0.")

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        return super().settings(x) | {"unit": per_channel("step_size", self.step_size, x)}


@dataclass(frozen=True, eq=False, kw_only=True)
class IFGSM(Stepped):
    """x += step_size * sign(gradient), `steps` times (Kurakin et al. 2017). It has no budget unless given `eps`.

    The plain attack takes all its steps. A concealed one stops once the model is fooled and the guides are quiet.
    """

    step_size: PerChannel = 0.01
    steps: int = 50

    relentless = True

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        return super().settings(x) | {"rate": torch.ones(1, 1)}

    def search(self, job: Job) -> Found:
        objective = partial(self.objective, job, early_stop=self.conceal is not None)
        return job.search(Step(job.plain, objective, self.conceal or total, Steepest("linf")), self.steps)


@dataclass(frozen=True, eq=False, kw_only=True)
class PGD(Concealable):
    """Projected gradient ascent within `eps` (Madry et al. 2018).

    The `steps` are shared between a run from the series itself and `restarts` runs from random points: by default
    two, if each run then has 16 steps. Steps have momentum, and ease from `eps` to a fiftieth of it within each run.
    With `constant`, or when concealed, there is one run of the textbook steps, 2.5 * eps / steps.
    With `early_stop` a series is left alone once it is fooled.
    """

    eps: PerChannel
    steps: int = 50
    restarts: int | None = None
    constant: bool = False
    early_stop: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "PGD needs a budget: pass eps.")
        require(0 <= (self.restarts or 0) < self.steps, "restarts must be 0 or more, and fewer than the steps.")

    @property
    def relentless(self) -> bool:  # type: ignore[override]
        return not self.early_stop

    def settings(self, x: Tensor) -> dict[str, Tensor | float]:
        rate = torch.full((1, 1), 2.5 * self.runs / self.steps if self.textbook else 1.0)
        return super().settings(x) | {"unit": units(per_channel("eps", self.eps, x)), "rate": rate}

    @property
    def textbook(self) -> bool:
        return self.constant or self.conceal is not None

    @property
    def runs(self) -> int:
        if self.restarts is not None:
            return self.restarts + 1
        return 1 if self.textbook else max(1, min(self.steps // 16, 3))

    def search(self, job: Job) -> Found:
        update = Steepest(self.norm) if self.textbook else Steepest(self.norm, 0.5, decay=0.02)
        step = Step(job.plain, partial(self.objective, job, early_stop=self.early_stop), self.conceal or total, update)
        first, *others = ((self.steps + run) // self.runs for run in range(self.runs))
        found = job.search(step, first, 1 / self.runs)
        for run, steps in enumerate(others):
            start = job.plain.project(job.noise(run), job.state)
            done = (found.merit > (2 if self.conceal else 0)) & self.early_stop
            found = best_of(found, job.search(step, steps, 1 / self.runs, z=start, done=done))
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(Attack):
    """The control: random signs that use the whole budget."""

    eps: PerChannel

    gradients = False
    relentless = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(getattr(self, "eps", None) is not None, "Noise needs a budget: pass eps.")

    def search(self, job: Job) -> Found:
        return Found(job.noise().sign() * job.state["eps"], torch.zeros_like(job.x[:, 0, 0]))
