"""The figures of `report.json`, computed from the evidence."""

import io
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.series.attacks.base import Attack
from feint.series.auditing.case import INSIDE, AttackResult, Case
from feint.series.auditing.questions import Questions
from feint.series.metrics import SMALL, auc, f1, interval, median, paper_scores, share

UNLABELLED = "(no label)"


@dataclass(frozen=True, eq=False)
class Measures:
    """`caught` is the share of plain iFGSM examples that each judge catches."""

    case: Case
    caught: dict[str, float | None]
    questions: Questions | None

    @cached_property
    def suspicion(self) -> Tensor:
        """How far above the judges' threshold each clean test series is."""
        judges = self.case.monitoring.judges
        return judges.score(self.case.test.x) - judges.threshold

    def arrays(self) -> bytes:
        """Each listed attack's series. `checks` holds the wins inside the budget that only other searches found."""
        case, file = self.case, io.BytesIO()
        arrays = {name: found.result.adversarial for name, found in case.evidence.listed.items()}
        missed = case.held(case.evidence.listed.values())
        for found in case.evidence:
            if (wins := missed[found.rows] & (found.spent <= INSIDE)).any():
                arrays.setdefault("checks", case.test.x.clone())[found.rows[wins]] = found.result.adversarial[wins]
        stored: dict[str, Any] = {name: values.numpy() for name, values in arrays.items()}
        np.savez(file, clean=case.test.x.numpy(), labels=case.test.y.numpy(), **stored)
        return file.getvalue()

    @cached_property
    def figures(self) -> dict[str, Any]:
        case, smallest = self.case, self.case.smallest()
        robust = smallest > INSIDE
        classes = dict(zip(case.test.classes, case.test.members.T, strict=True))
        if not case.test.members.any(1).all():
            classes[UNLABELLED] = ~case.test.members.any(1)
        eps = case.limits.eps
        sizes = smallest[smallest.isfinite() & case.at_stake].sort().values
        sizes = sizes[torch.linspace(0, len(sizes) - 1, min(len(sizes), 200)).round().long()].unique()
        return {
            **_accuracies(case.correct, robust),
            "clean_f1": f1(case.test.y, case.classifier.predict(case.logits), len(case.test.classes)),
            "classes": {name: _accuracies(case.correct[rows], robust[rows]) for name, rows in classes.items()},
            "budget": {"norm": case.limits.norm, "eps": eps},
            "signal": case.test.signal,
            "median_size": median(smallest[case.at_stake]),
            "curve": [[size, share(smallest > size)] for size in (0.0, *sizes.tolist())],
            "attacks": {name: self._attack(name, found) for name, found in case.evidence.listed.items()},
            "monitors": self._monitors(),
            "class_gap": self._gap(),
        }

    @cached_property
    def _clean_alarms(self) -> dict[str, Tensor]:
        fitted = self.case.monitoring.curricula.items()
        return {family: result.discriminator.alarm(self.case.test.x) for family, result in fitted}

    def _attack(self, name: str, found: AttackResult) -> dict[str, Any]:
        case, result = self.case, found.result
        family = name.partition("+")[0] if name.partition("+")[0] in self.case.monitoring.curricula else "ifgsm"
        discriminator, won = self.case.monitoring.discriminator(family), result.fooled & case.at_stake
        alarms = self._clean_alarms[family], discriminator.alarm(result.adversarial)
        queries = result.notes.get("queries")
        return {
            "success": share(result.fooled[case.at_stake]),
            "success_in_budget": share(found.spent[case.at_stake] <= INSIDE),
            "size": median(result.size[won]),
            "norm": found.attack.norm,
            "relative_size": median(found.relative[won]),
            "evasion": share(found.evades[case.at_stake]),
            "detected": share(found.suspicion[won] > 0),
            "auc": auc(self.suspicion, found.suspicion[won]),
            **asdict(paper_scores(case.test.y, result.predicted, len(case.test.classes), *alarms)),
            "discriminator": family,
            "queries": None if queries is None else median(queries[case.at_stake].float()),
            "seconds": found.seconds,
            "settings": describe_settings(found.attack),
        }

    def _monitors(self) -> dict[str, Any]:
        asked = self.questions
        return {
            "false_alarms": share(self.suspicion > 0),
            "caught": self.caught,
            "discriminators": {
                family: {"passed": result.passed, "rounds": result.rounds, "accuracy": result.accuracy}
                for family, result in self.case.monitoring.curricula.items()
            },
            "informed": asked and {"attack": asked.attack, "evasion": share(asked.evades[self.case.at_stake])},
            "refit": asked and {"attack": asked.attack, "auc": auc(asked.clean, asked.attacked)},
        }

    def _gap(self) -> dict[str, Any]:
        case = self.case
        reach = (case.eps / case.stats.std) * case.budget.free(case.test.x)
        reach = reach.flatten(1).norm(dim=1) if case.limits.norm == "linf" else reach.amax((1, 2))
        own = case.stats.nearest(case.test.x, case.test.y, same=True)[0][:, 0]
        return {
            "median": median(case.gap),
            "median_to_own_class": median(own),
            "budget_reaches_half": int((reach >= SMALL * case.gap).sum()),
        }


def _accuracies(correct: Tensor, robust: Tensor) -> dict[str, Any]:
    figures = {"series": len(correct), "clean_accuracy": share(correct), "robust_accuracy": share(robust)}
    return figures | {"clean_interval": interval(correct), "robust_interval": interval(robust)}


def describe_settings(attack: Attack) -> dict[str, Any]:
    """The attack's own settings that can be written down."""
    shared = {field.name for field in fields(Attack)} - {"eps"}
    own = {field.name: getattr(attack, field.name) for field in fields(attack) if field.name not in shared}
    written: dict[str, Any] = {
        name: value.flatten().tolist() for name, value in own.items() if isinstance(value, Tensor)
    }
    written |= {name: value for name, value in own.items() if isinstance(value, int | float | str)}
    return written | (asdict(own["conceal"]) if own.get("conceal") else {})
