"""The figures of `report.json`, computed from the evidence."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from feint.video.auditing.case import AttackResult, Case
from feint.video.metrics import Scores


@dataclass(frozen=True, eq=False)
class Measures:
    """Without labels there is no AP: the counts of vanished and invented objects are the result."""

    case: Case
    probes: dict[str, Any]

    @cached_property
    def figures(self) -> dict[str, Any]:
        case, clean, limits = self.case, self._precision(self.case.clean), self.case.limits
        attacks = {name: self._attack(found) for name, found in case.evidence.listed.items()}
        attacked, threats = case.all_scores(), sorted({found.threat for found in case.evidence})
        every = [self._precision(scores) for scores in attacked]
        return {
            "clips": len(case.test.clips),
            "labelled": case.test.clips.labelled,
            "clean_map": clean["map"],
            "attacked_map": _lowest([row["map"] for row in every]),
            "attacked_map_by_threat": {
                threat: _lowest([self._precision(scores)["map"] for scores in case.all_scores(threat)])
                for threat in threats
            },
            "classes": {
                name: {
                    "objects": count,
                    "clean_ap": clean["ap"][name],
                    "attacked_ap": _lowest([row["ap"][name] for row in every]),
                }
                for name, count in case.clean.objects.items()
            },
            "confidence": case.test.confidence,
            "found": int(case.clean.found(case.test.confidence).sum()),
            "surviving": min(map(case.share_counted, attacked)),
            "budget": {
                "eps": limits.eps,
                "frames": limits.frames,
                "patch_size": case.side,
                "patch_position": limits.position,
            },
            "attacks": attacks,
            "probes": self.probes,
        }

    def _attack(self, found: AttackResult) -> dict[str, Any]:
        clean, confidence = self.case.clean, self.case.test.confidence
        settings = {} if found.attack is None else asdict(found.attack)
        return {
            **self._precision(found.scores),
            "vanished": found.scores.vanished(clean, confidence),
            "invented": found.scores.invented(clean, confidence),
            "control": found.attack is None,
            "seconds": found.seconds,
            "settings": {name: value for name, value in settings.items() if name not in ("device", "tuned")},
        }

    def _precision(self, scores: Scores) -> dict[str, Any]:
        if self.case.test.clips.labelled:
            return {"map": scores.map, "ap": scores.ap}
        return {"map": None, "ap": dict.fromkeys(scores.classes)}


def _lowest(values: list[float | None]) -> float | None:
    return min((value for value in values if value is not None), default=None)
