"""Checks that a detector which held up is robust, and not merely hard to attack (after Pintor et al. 2022)."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from feint.core.step import gradient
from feint.report import checks
from feint.report.checks import Diagnostic
from feint.report.words import percent
from feint.video.attacks.base import Attack
from feint.video.attacks.noise import InstanceNoise, Noisy
from feint.video.attacks.queries import QueryNoise
from feint.video.auditing.attacks import RANDOM_NOISE, WITHOUT_GRADIENTS
from feint.video.auditing.case import Case
from feint.video.auditing.trials import Trial
from feint.video.evaluation import scored
from feint.video.metrics import Scores
from feint.video.stage import Stage

Trials = Mapping[str, Trial]

SAMPLED = 4
"""How many clips the checks attack."""

MARGIN = 0.15
"""The share of the clean AP by which two attacks may differ through luck."""


def accuracy(case: Case) -> Diagnostic:
    objects, clean = sum(case.clean.objects.values()), case.clean.map or 0
    if not case.test.clips.labelled:
        advice = "" if objects else " There is nothing to attack: check the detector, or lower --confidence."
        return Diagnostic("accuracy", objects > 0, f"The detector finds {objects} objects in the clean clips.{advice}")
    advice = "" if clean >= 0.05 else " Check the weights, the classes, and that boxes are x1 y1 x2 y2 in pixels."
    return Diagnostic("accuracy", clean >= 0.05, f"Clean mAP is {percent(clean)}, on {objects} objects.{advice}")


def determinism(case: Case) -> Diagnostic:
    with torch.no_grad():
        first, second = (case.test.detector(case.example).log_scores for _ in range(2))
    return checks.determinism(torch.allclose(first, second, rtol=1e-4, atol=1e-5))


def is_blind(case: Case) -> bool:
    """Whether the gradient is missing, zero or not finite for any class, on a clip that shows it."""
    for label, row in case.witnesses.items():
        x = case.test.batch([row])["x"].requires_grad_()
        if not gradient(case.test.detector.summary(x)[:, label], x).any():
            return True
    return False


def gradients(blind: bool, case: Case, trials: Trials) -> Diagnostic:
    if not blind:
        return Diagnostic("gradients", True, "The detector gives a usable gradient.")
    held = not case.is_wrecked(trials[WITHOUT_GRADIENTS].scores)
    message = "The gradient is missing, zero or NaN, which isn't robustness. The audit fell back on an attack that only"
    ending = ", and a stronger one may do more." if held else "."
    return Diagnostic("gradients", False, f"{message} queries the detector{ending}", held)


def coverage(case: Case, trials: Trials, gated: bool) -> Diagnostic:
    def exhausts(attack: Attack | None) -> bool:
        whole = (
            isinstance(attack, InstanceNoise) and attack.eps >= case.limits.eps and attack.frames == case.limits.frames
        )
        return (
            whole
            and attack is not None
            and (case.objective or "outrank") == "outrank"
            and not isinstance(attack, QueryNoise)
        )

    if any(exhausts(trial.attack) for trial in trials.values()):
        return Diagnostic("coverage", True, "Noise was made for each clip and aimed at AP, within the whole budget.")
    message = "No noise was made for each clip and aimed at AP, which usually does the most harm."
    return Diagnostic("coverage", False, f"{message} Add instance-noise, without --objective.", decisive=gated)


def controls(case: Case, trials: Trials) -> Diagnostic:
    noisy = [trial.scores.map or 0 for trial in trials.values() if isinstance(trial.attack, Noisy)]
    if not noisy:
        return Diagnostic("controls", True, "Not checked: no attack used noise.")
    if min(noisy) <= (trials[RANDOM_NOISE].scores.map or 0) + MARGIN * (case.clean.map or 0):
        return Diagnostic("controls", True, "Random noise did no more harm than the attacks.")
    return Diagnostic("controls", False, "Random noise did more harm than any attack, so the attacks aren't working.")


def convergence(case: Case, trials: Trials) -> Diagnostic:
    """`outrank` and `vanish` climb logarithms, so a gain of 0.4 is half as much again."""
    trial, occupied = _holding(case, trials), torch.tensor([len(truth.boxes) > 0 for truth in case.clean.truths])
    logarithmic = trial and trial.attack and trial.attack.objective in ("outrank", "vanish")
    if not trial or not logarithmic or trial.late_gain[occupied].median() < 0.4:
        return Diagnostic("convergence", True, "No per-instance noise was still gaining on a detector that held.")
    return Diagnostic("convergence", False, "Per-instance noise was still gaining at its last steps. Raise --effort.")


def blackbox(case: Case, trials: Trials) -> Diagnostic:
    """An attack without gradients shouldn't beat one that has them."""
    if not (trial := _holding(case, trials)):
        return Diagnostic("blackbox", True, "Not checked: only a detector that withstands instance-noise needs it.")
    stage, rows = _sampled(case)
    clean, queried = _part(case.clean, rows), scored(stage, QueryNoise(steps=4 * case.effort.instance, **case.noise))
    white = _part(trial.scores, rows).kept(clean)
    if all(share >= white[name] - MARGIN for name, share in queried.kept(clean).items()):
        return Diagnostic("blackbox", True, "An attack without gradients did no more harm than those with.")
    message = "An attack without gradients did more harm than those with, so the gradients mislead."
    return Diagnostic("blackbox", False, f"{message} Add {WITHOUT_GRADIENTS}.")


def unbounded(case: Case, trials: Trials) -> Diagnostic:
    """Noise that may drown the picture defeats any detector, unless the attack is stuck."""
    if any(case.is_wrecked(trial.scores) for trial in trials.values()):
        return Diagnostic("unbounded", True, "An attack left next to nothing, so a larger budget wasn't tried.")
    stage, rows = _sampled(case)
    scores = scored(stage, InstanceNoise(eps=0.25, steps=20, objective="outrank", seed=case.seed))
    left = max(scores.kept(_part(case.clean, rows)).values(), default=0)
    advice = "" if left <= MARGIN else " The attacks are getting stuck, so the detector may be weaker than it looks."
    message = f"With a budget of 64/255, no class keeps more than {percent(left)} of its AP.{advice}"
    return Diagnostic("unbounded", left <= MARGIN, message)


def leakage(case: Case) -> Diagnostic:
    shared = case.subject.test.shared_with(case.subject.given)
    message = f"{shared} of the {len(case.subject.test)} test clips share a frame with the training clips"
    ending = ". Nothing was fitted on those frames here, but a detector that trained on them is flattered."
    return Diagnostic("leakage", not shared, message + (ending if shared else "."), decisive=False)


def _holding(case: Case, trials: Trials) -> Trial | None:
    """The strongest per-instance noise with gradients, if some class kept a fair part of its AP under it."""
    white = [trial for trial in trials.values() if type(trial.attack) is InstanceNoise]
    best = min(white, key=lambda trial: trial.scores.map or 0, default=None)
    return best if best and max(best.scores.kept(case.clean).values(), default=0) > MARGIN else None


def _sampled(case: Case) -> tuple[Stage, list[int]]:
    """A few clips with many objects, among which every class occurs."""
    rows = sorted({*case.richest[:SAMPLED], *case.witnesses.values()})
    return case.test.on(case.test.clips.subset(rows)), rows


def _part(scores: Scores, rows: list[int]) -> Scores:
    return replace(scores, detections=[scores.detections[n] for n in rows], truths=[scores.truths[n] for n in rows])
