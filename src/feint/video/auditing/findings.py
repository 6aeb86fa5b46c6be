"""What an audit found, and the figures of `report.json` that follow from it."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from feint.core.progress import task
from feint.report.checks import Diagnostic, concluded
from feint.video.attacks.base import Attack
from feint.video.attacks.noise import Noisy
from feint.video.attacks.patch import Patchy
from feint.video.auditing import diagnostics
from feint.video.auditing.attacks import GREY_PATCH, RANDOM_NOISE, WITHOUT_GRADIENTS, candidates
from feint.video.auditing.case import Case
from feint.video.auditing.probes import probe
from feint.video.auditing.trials import Trial, measured, run
from feint.video.metrics import Scores


@dataclass(frozen=True, eq=False)
class Findings:
    """Without labels there is no AP: the counts of vanished and invented objects are the result."""

    case: Case
    trials: dict[str, Trial]
    diagnostics: list[Diagnostic]
    probes: dict[str, Any]

    @cached_property
    def figures(self) -> dict[str, Any]:
        case, clean, limits = self.case, self._precision(self.case.clean), self.case.limits
        attacks = {name: self._attack(trial) for name, trial in self.trials.items()}
        every = [scores for trial in self.trials.values() for scores in (trial.scores, *trial.rivals)]
        return {
            "clips": len(case.test.clips),
            "labelled": case.test.clips.labelled,
            "clean_map": clean["map"],
            "attacked_map": _lowest([row["map"] for row in attacks.values()]),
            "classes": {
                name: {
                    "objects": count,
                    "clean_ap": clean["ap"][name],
                    "attacked_ap": _lowest([self._precision(scores)["ap"][name] for scores in every]),
                }
                for name, count in case.clean.objects.items()
            },
            "confidence": case.test.confidence,
            "found": int(case.clean.found(case.test.confidence).sum()),
            "budget": {
                "eps": limits.eps,
                "frames": limits.frames,
                "patch_size": case.side,
                "patch_position": limits.position,
            },
            **concluded(self.diagnostics),
            "attacks": attacks,
            "probes": self.probes,
        }

    def _attack(self, trial: Trial) -> dict[str, Any]:
        clean, confidence = self.case.clean, self.case.test.confidence
        settings = {} if trial.attack is None else asdict(trial.attack)
        return {
            **self._precision(trial.scores),
            "vanished": trial.scores.vanished(clean, confidence),
            "invented": trial.scores.invented(clean, confidence),
            "control": trial.attack is None,
            "seconds": trial.seconds,
            "settings": {name: value for name, value in settings.items() if name not in ("device", "tuned")},
        }

    def _precision(self, scores: Scores) -> dict[str, Any]:
        if self.case.test.clips.labelled:
            return {"map": scores.map, "ap": scores.ap}
        return {"map": None, "ap": dict.fromkeys(scores.classes)}


def investigate(case: Case, attacks: Mapping[str, Attack | None], gated: bool) -> Findings:
    """Runs the attacks, one without gradients too if need be, then the controls, the checks and the probes."""
    with task("Scoring the clean clips"):
        blind = diagnostics.is_blind(case)
    attacks = {**attacks, **({WITHOUT_GRADIENTS: None} if blind else {})}
    trials = {name: run(name, candidates(name, own, case), case) for name, own in attacks.items()}
    for name, kind in ((RANDOM_NOISE, Noisy), (GREY_PATCH, Patchy)):
        if attack := next((trial.attack for trial in trials.values() if isinstance(trial.attack, kind)), None):
            with task(f"Control: {name}"):
                began = time.perf_counter()
                control = measured(None, attack.control(case.example), case)
                trials[name] = replace(control, seconds=time.perf_counter() - began)
    with task("Checking the audit"):
        checks = [
            diagnostics.accuracy(case),
            diagnostics.gradients(blind, case, trials),
            diagnostics.determinism(case),
            diagnostics.coverage(case, trials, gated),
            diagnostics.controls(case, trials),
            diagnostics.convergence(case, trials),
            *([] if blind else [diagnostics.blackbox(case, trials), diagnostics.unbounded(case, trials)]),
            diagnostics.leakage(case),
        ]
    return Findings(case, trials, checks, probe(case, trials))


def _lowest(values: list[float | None]) -> float | None:
    return min((value for value in values if value is not None), default=None)
