"""One prepared classifier, the series and limits that it is audited under, and the evidence so far."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.audit import evidence
from feint.audit.evidence import Evidence
from feint.core.budget import Budget
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.attacks.obstacles import find_flat, hides_gradient
from feint.series.attacks.run import Result
from feint.series.auditing.effort import Effort
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.querying import cap_queries
from feint.series.classifier import Classifier
from feint.series.evaluation import PreparedClassifier, score_clean
from feint.series.gradients import Differences, Twin, gives_no_gradient
from feint.series.metrics import SMALL, TrainStats
from feint.series.monitors.base import Monitor
from feint.series.protocol import select
from feint.series.split import Split

INSIDE = 1 + 1e-6
"""The largest size, in budgets, that is inside the budget."""

TRIAL_SERIES = 24
"""How many training series a grid of settings is tried on."""


@dataclass(frozen=True, eq=False)
class AttackResult(evidence.AttackResult):
    """For each of its rows, `spent` is the size in budgets (inf unless the attack won), `relative` the relative size,
    and `suspicion` how far a monitor's score is above its threshold (inf if no monitor was asked)."""

    result: Result
    spent: Tensor
    relative: Tensor
    suspicion: Tensor

    @property
    def unnoticed(self) -> Tensor:
        return self.result.fooled & (self.suspicion <= 0)

    @property
    def evades(self) -> Tensor:
        return self.unnoticed & (self.relative <= SMALL)


@dataclass(frozen=True, eq=False)
class Case:
    """`test` holds the series under audit, and `known` the sample of training series to fit things on.

    `guides`, `judges`, the `surrogate` and the cap on `queries` are the user's. Attacks get this in `for_audit`.
    """

    model: PreparedClassifier
    stats: TrainStats
    known: Split
    test: Split
    limits: Limits
    effort: Effort
    seed: int
    target: int | list[int] | None = None
    guides: Sequence[Any] = ()
    judges: Sequence[Any] = ()
    surrogate: PreparedClassifier | None = None
    queries: int | None = None
    make_monitoring: Callable[["Case"], Monitoring] = Monitoring
    evidence: Evidence[AttackResult] = field(default_factory=Evidence)

    @property
    def classifier(self) -> Classifier:
        return self.model.adapter

    @cached_property
    def monitoring(self) -> Monitoring:
        return self.make_monitoring(self)

    @cached_property
    def budget(self) -> Budget:
        return self.limits.budget(self.test.x)

    @property
    def eps(self) -> Tensor:
        """(C, 1)."""
        assert self.budget.eps is not None
        return self.budget.eps

    @cached_property
    def logits(self) -> Tensor:
        return score_clean(self.model, self.test.x)

    @cached_property
    def correct(self) -> Tensor:
        return self.classifier.agrees(self.logits, self.test.y)

    @cached_property
    def gap(self) -> Tensor:
        return self.stats.gap(self.test.x, self.test.y)

    @cached_property
    def at_stake(self) -> Tensor:
        """The test series that an attack could win: correct, and not of the target class already."""
        return self.correct if self.target is None else self.correct & ~self._is_target(self.test.y)

    @cached_property
    def blind(self) -> Tensor:
        """The test series for which the model gives no usable gradient."""
        return find_flat(self.model, self.test.x, self.test.y, self.budget, by_channel=True)

    @cached_property
    def misleading(self) -> bool:
        """Whether the model gives gradients, but they leave out much of what moves its answer."""
        return not self.blind.all() and hides_gradient(self.model, self.test.x, self.test.y, self.budget)

    @cached_property
    def gradient(self) -> Differences | Twin | None:
        """What supplies the attacks' gradients where the model's own won't do."""
        if self.surrogate is not None and (self.blind.any() or self.misleading):
            return Twin(self.surrogate.adapter.logits)
        return Differences(seed=self.seed).fit(self.model) if gives_no_gradient(self.model) else None

    @property
    def most_queries(self) -> int:
        """What one attack may spend on one series."""
        return self.queries or self.effort.queries

    def settings(self, *left_out: str) -> dict[str, Any]:
        """What every attack of this audit is given."""
        shared = {field.name: getattr(self.limits, field.name) for field in fields(Limits)}
        shared |= {"target": self.target, "seed": self.seed, "device": self.model.device}
        if not self.eps.all():  # a channel with no budget is closed to attacks without one too
            shared["mask"] = self.eps > 0 if self.budget.mask is None else self.budget.mask & (self.eps > 0)
        return {name: value for name, value in shared.items() if name not in left_out}

    def unbounded_settings(self) -> dict[str, Any]:
        """For a search for the smallest change, measured in budgets."""
        return self.settings("eps") | {"scale": self.eps}

    def natural_settings(self) -> dict[str, Any]:
        return self.settings("eps", "norm") | {"reference": self.stats.train}

    def choose(self, candidates: Sequence[Attack]) -> Attack:
        """The best on a few training series, by the paper's Successfulness."""
        if len(candidates) == 1:
            return candidates[0]
        discriminator = self.monitoring.discriminator(getattr(candidates[0], "family", "ifgsm"))
        return select(candidates, self.model, self.known[self.sample(self.known, TRIAL_SERIES)], discriminator).attack

    def attack(
        self,
        name: str,
        attack: Attack,
        rows: Tensor | None = None,
        monitor: Monitor | None = None,
        listed: bool = False,
    ) -> AttackResult:
        """Attacks these rows of the test series, or all, and adds the result to the evidence."""
        if attack.gradients and attack.gradient is None and self.gradient is not None:
            attack = replace(attack, gradient=self.gradient)
        if attack.gradient is not None or self.queries is not None:
            attack = cap_queries(attack, self.most_queries, self.test.x[0].numel())
        series, began = self.test if rows is None else self.test[rows], time.perf_counter()
        result = attack(self.model, series.x, series.y)
        seconds, rows = time.perf_counter() - began, torch.arange(len(series)) if rows is None else rows
        won = result.fooled if self.target is None else result.fooled & self._is_target(result.predicted)
        change = (result.adversarial.double() - series.x.double()).nan_to_num()
        spent = self.budget.spent(change).flatten().float().masked_fill(~won, torch.inf)
        relative = self.stats.relative_size(series.x, result.adversarial, self.gap[rows])
        suspicion = spent + torch.inf if monitor is None else monitor.score(result.adversarial) - monitor.threshold
        found = AttackResult(name, attack, rows, listed, seconds, result, spent, relative, suspicion)
        self.evidence.append(found)
        return found

    def smallest(self, evidence: Iterable[AttackResult] | None = None) -> Tensor:
        """For each test series, the smallest change that won, in budgets: 0 where the model was wrong already."""
        smallest = torch.where(self.correct, torch.inf, 0)
        for found in self.evidence if evidence is None else evidence:
            smallest[found.rows] = smallest[found.rows].minimum(found.spent)
        return smallest

    def held(self, evidence: Iterable[AttackResult] | None = None) -> Tensor:
        """The series at stake that no change inside the budget has won."""
        return self.at_stake & (self.smallest(evidence) > INSIDE)

    def sample(self, series: Split, count: int) -> Tensor:
        return series.sample(count, torch.Generator().manual_seed(self.seed))

    def _is_target(self, labels: Tensor) -> Tensor:
        return (labels == torch.tensor(self.target)).reshape(len(labels), -1).all(1)
