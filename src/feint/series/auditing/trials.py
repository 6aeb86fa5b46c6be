"""Running attacks on the test series, and measuring what came of each."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.progress import task
from feint.series.attacks.base import Attack
from feint.series.attacks.run import Result
from feint.series.auditing.case import Case
from feint.series.metrics import SMALL
from feint.series.monitors.base import Monitor

INSIDE = 1 + 1e-6
"""The largest size, in budgets, that is inside the budget."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One attack's result. For each test series, `spent` is the size in budgets (inf where the model wasn't fooled),
    `relative` the relative size, and `suspicion` how far the judges' score is above their threshold.
    """

    attack: Attack
    result: Result
    seconds: float
    spent: Tensor
    relative: Tensor
    suspicion: Tensor

    @property
    def unnoticed(self) -> Tensor:
        return self.result.fooled & (self.suspicion <= 0)

    @property
    def evades(self) -> Tensor:
        return self.unnoticed & (self.relative <= SMALL)


def run(name: str, attack: Attack, case: Case, judges: Monitor) -> Trial:
    with task(f"Attacking: {name}"):
        began = time.perf_counter()
        result = case.attacked(attack, case.test)
        seconds = time.perf_counter() - began
        relative = case.yardstick.relative_size(case.test.x, result.adversarial, case.gap)
        suspicion = judges.score(result.adversarial) - judges.threshold
    return Trial(attack, result, seconds, case.spent(result, case.test), relative, suspicion)


def smallest(trials: Iterable[Trial], case: Case) -> Tensor:
    """For each test series, the smallest change that fooled the model, in budgets: 0 where it was wrong already."""
    return torch.stack([torch.where(case.correct, torch.inf, 0), *(trial.spent for trial in trials)]).amin(0)
