"""What an audit found, and the figures of `report.json` that follow from it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.core.progress import task
from feint.report.checks import Diagnostic, concluded
from feint.series.attacks.base import Attack
from feint.series.auditing import diagnostics
from feint.series.auditing.attacks import ATTACKS, CONTROL, WITHOUT_GRADIENTS
from feint.series.auditing.case import Case
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.questions import Questions, ask
from feint.series.auditing.trials import INSIDE, Trial, run, smallest
from feint.series.metrics import SMALL, auc, f1, interval, median, paper_scores, share

UNLABELLED = "(no label)"


@dataclass(frozen=True, eq=False)
class Findings:
    case: Case
    monitoring: Monitoring
    trials: dict[str, Trial]
    diagnostics: list[Diagnostic]
    caught: dict[str, float | None]
    questions: Questions | None

    @cached_property
    def smallest(self) -> Tensor:
        return smallest(self.trials.values(), self.case)

    @cached_property
    def suspicion(self) -> Tensor:
        """How far above the judges' threshold each clean test series is."""
        return self.monitoring.judges.score(self.case.test.x) - self.monitoring.judges.threshold

    @cached_property
    def figures(self) -> dict[str, Any]:
        case, robust = self.case, self.smallest > INSIDE
        classes = dict(zip(case.test.classes, case.test.members.T, strict=True))
        if not case.test.members.any(1).all():
            classes[UNLABELLED] = ~case.test.members.any(1)
        eps = case.limits.eps
        sizes = self.smallest[self.smallest.isfinite() & case.at_stake].sort().values
        sizes = sizes[torch.linspace(0, len(sizes) - 1, min(len(sizes), 200)).round().long()].unique()
        return {
            **_accuracies(case.correct, robust),
            "clean_f1": f1(case.test.y, case.classifier.predict(case.logits), len(case.test.classes)),
            "classes": {name: _accuracies(case.correct[rows], robust[rows]) for name, rows in classes.items()},
            "budget": {"norm": case.limits.norm, "eps": eps},
            "median_size": median(self.smallest[case.at_stake]),
            "curve": [[size, share(self.smallest > size)] for size in (0.0, *sizes.tolist())],
            **concluded(self.diagnostics),
            "attacks": {name: self._attack(name, trial) for name, trial in self.trials.items()},
            "monitors": self._monitors(),
            "class_gap": self._gap(),
        }

    @cached_property
    def _clean_alarms(self) -> dict[str, Tensor]:
        fitted = self.monitoring.curricula.items()
        return {family: result.discriminator.alarm(self.case.test.x) for family, result in fitted}

    def _attack(self, name: str, trial: Trial) -> dict[str, Any]:
        case, result = self.case, trial.result
        family = name.partition("+")[0] if name.partition("+")[0] in self.monitoring.curricula else "ifgsm"
        discriminator, won = self.monitoring.discriminator(family), result.fooled & case.at_stake
        alarms = self._clean_alarms[family], discriminator.alarm(result.adversarial)
        queries = result.notes.get("queries")
        return {
            "success": share(result.fooled[case.at_stake]),
            "success_in_budget": share(trial.spent[case.at_stake] <= INSIDE),
            "size": median(result.size[won]),
            "norm": trial.attack.norm,
            "relative_size": median(trial.relative[won]),
            "evasion": share(trial.evades[case.at_stake]),
            "detected": share(trial.suspicion[won] > 0),
            "auc": auc(self.suspicion, trial.suspicion[won]),
            **asdict(paper_scores(case.test.y, result.predicted, len(case.test.classes), *alarms)),
            "discriminator": family,
            "queries": None if queries is None else median(queries[case.at_stake].float()),
            "seconds": trial.seconds,
            "settings": settings_of(trial.attack),
        }

    def _monitors(self) -> dict[str, Any]:
        asked = self.questions
        return {
            "false_alarms": share(self.suspicion > 0),
            "caught": self.caught,
            "discriminators": {
                family: {"passed": result.passed, "rounds": result.rounds, "accuracy": result.accuracy}
                for family, result in self.monitoring.curricula.items()
            },
            "informed": asked and {"attack": asked.attack, "evasion": share(asked.evades[self.case.at_stake])},
            "refit": asked and {"attack": asked.attack, "auc": auc(asked.clean, asked.attacked)},
        }

    def _gap(self) -> dict[str, Any]:
        case = self.case
        reach = (case.eps / case.yardstick.std) * case.budget.free(case.test.x)
        reach = reach.flatten(1).norm(dim=1) if case.limits.norm == "linf" else reach.amax((1, 2))
        own = case.yardstick.nearest(case.test.x, case.test.y, same=True)[0][:, 0]
        return {
            "median": median(case.gap),
            "median_to_own_class": median(own),
            "budget_reaches_half": int((reach >= SMALL * case.gap).sum()),
        }


def investigate(case: Case, monitoring: Monitoring, attacks: Mapping[str, Attack | None], chosen: bool) -> Findings:
    """Runs the attacks, those without gradients too if need be, and then the checks.

    An attack that is None is set up by its name. `chosen` says that the user picked the list.
    """
    trials: dict[str, Trial] = {}

    def attempt(*names: str) -> None:
        for name in (name for name in names if name not in trials):
            trials[name] = run(name, attacks.get(name) or ATTACKS[name](case, monitoring), case, monitoring.judges)

    monitoring.discriminator("ifgsm")
    attempt(*attacks)
    with task("Checking the gradients against a search without them"):
        blackbox = diagnostics.blackbox(case, trials)
    if (case.blind & case.at_stake).any() or not (blackbox.passed or chosen):
        attempt(*WITHOUT_GRADIENTS[: 1 if chosen else None])
    attempt(CONTROL)
    with task("Checking the judges"):
        caught = diagnostics.caught(case, monitoring)
    checks = [
        diagnostics.accuracy(case),
        diagnostics.gradients(case, trials),
        diagnostics.determinism(case),
        diagnostics.coverage(case, trials),
        diagnostics.convergence(case, trials),
        blackbox,
        diagnostics.unbounded_attack(case, trials),
        diagnostics.leakage(case),
        diagnostics.judges(caught["together"] or 0),
        diagnostics.discriminators(monitoring),
    ]
    stealthy = [name for name in ("natural", "natural-blackbox") if name in trials and case.effort.questions]
    best = max(stealthy, key=lambda name: int(trials[name].evades.sum()), default=None)
    questions = None if best is None else ask(best, trials[best], case, monitoring)
    return Findings(case, monitoring, trials, checks, caught, questions)


def _accuracies(correct: Tensor, robust: Tensor) -> dict[str, Any]:
    figures = {"series": len(correct), "clean_accuracy": share(correct), "robust_accuracy": share(robust)}
    return figures | {"clean_interval": interval(correct), "robust_interval": interval(robust)}


def settings_of(attack: Attack) -> dict[str, Any]:
    """The attack's own settings that can be written down."""
    shared = {field.name for field in fields(Attack)} - {"eps"}
    own = {field.name: getattr(attack, field.name) for field in fields(attack) if field.name not in shared}
    written: dict[str, Any] = {
        name: value.flatten().tolist() for name, value in own.items() if isinstance(value, Tensor)
    }
    written |= {name: value for name, value in own.items() if isinstance(value, int | float | str)}
    return written | (asdict(own["conceal"]) if own.get("conceal") else {})
