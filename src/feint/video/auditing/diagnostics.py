"""Checks that a detector which held up is robust, and not merely hard to attack (after Pintor et al. 2022)."""

from dataclasses import replace

import torch

from feint.audit import checks
from feint.audit.attack import explain_missing_gradient
from feint.audit.checks import Diagnostic
from feint.core.engine import scoring
from feint.report.words import percent
from feint.video.attacks.noise import InstanceNoise, NoiseAttack
from feint.video.attacks.perturbations import frame_mask
from feint.video.attacks.queries import QueryNoise
from feint.video.auditing.attacks import RANDOM_NOISE, WITHOUT_GRADIENTS
from feint.video.auditing.case import AttackResult, Case
from feint.video.clips import Clips
from feint.video.evaluation import score_clips

SAMPLED = 4
"""How many clips the checks attack."""

MARGIN = 0.15
"""The share of the clean AP by which two attacks may differ through luck."""


def diagnose(case: Case, gated: bool) -> list[Diagnostic]:
    found = [
        accuracy(case),
        gradients(case),
        determinism(case),
        coverage(case, gated),
        controls(case),
        convergence(case),
    ]
    return found if case.blind else [*found, blackbox(case), unbounded(case)]


def accuracy(case: Case) -> Diagnostic:
    objects, clean = sum(case.clean.objects.values()), case.clean.map or 0
    if not case.test.clips.labelled:
        advice = "" if objects else " There is nothing to attack: check the detector, or lower --confidence."
        return Diagnostic("accuracy", objects > 0, f"The detector finds {objects} objects in the clean clips.{advice}")
    advice = "" if clean >= 0.05 else " Check the weights, the classes, and that boxes are x1 y1 x2 y2 in pixels."
    return Diagnostic("accuracy", clean >= 0.05, f"Clean mAP is {percent(clean)}, on {objects} objects.{advice}")


def determinism(case: Case) -> Diagnostic:
    with scoring():
        first, second = (case.test.detector(case.example).log_scores for _ in range(2))
    return checks.determinism(torch.allclose(first, second, rtol=1e-4, atol=1e-5))


def gradients(case: Case) -> Diagnostic:
    if not case.blind:
        return Diagnostic("gradients", True, "The detector gives a usable gradient.")
    held = not case.is_wrecked(case.evidence.listed[WITHOUT_GRADIENTS].scores)
    message = (
        f"{explain_missing_gradient(case.test.detector.backward_error)}, which isn't robustness. The audit fell back "
        f"on an attack that only queries the detector{', and a stronger one may do more' if held else ''}."
    )
    return Diagnostic("gradients", False, message, decisive=held)


def coverage(case: Case, gated: bool) -> Diagnostic:
    def exhausts(attack: object) -> bool:
        if not isinstance(attack, InstanceNoise) or not attack.gradients or attack.objective != "outrank":
            return False
        own, allowed = (frame_mask(frames, case.test.clips.frames) for frames in (attack.frames, case.limits.frames))
        return attack.eps >= case.limits.eps and torch.equal(own, allowed)

    if any(exhausts(found.attack) for found in case.evidence):
        return Diagnostic("coverage", True, "Noise was made for each clip and aimed at AP, within the whole budget.")
    message = "No noise was made for each clip and aimed at AP, which usually does the most harm."
    return Diagnostic("coverage", False, f"{message} Add instance-noise, without --objective.", decisive=gated)


def controls(case: Case) -> Diagnostic:
    listed = case.evidence.listed
    noisy = [found.scores.map or 0 for found in listed.values() if isinstance(found.attack, NoiseAttack)]
    if not noisy:
        return Diagnostic("controls", True, "Not checked: no attack used noise.")
    if min(noisy) <= (listed[RANDOM_NOISE].scores.map or 0) + MARGIN * (case.clean.map or 0):
        return Diagnostic("controls", True, "Random noise did no more harm than the attacks.")
    return Diagnostic("controls", False, "Random noise did more harm than any attack, so the attacks aren't working.")


def convergence(case: Case) -> Diagnostic:
    """`outrank` and `vanish` climb logarithms, so a gain of 0.4 is half as much again."""
    found, occupied = _find_withstood(case), torch.tensor([len(truth.boxes) > 0 for truth in case.clean.truths])
    if not found or found.attack.objective not in ("outrank", "vanish") or found.late_gain[occupied].median() < 0.4:
        return Diagnostic("convergence", True, "No per-instance noise was still gaining on a detector that held.")
    return Diagnostic("convergence", False, "Per-instance noise was still gaining at its last steps. Raise --effort.")


def blackbox(case: Case) -> Diagnostic:
    """An attack without gradients shouldn't beat one that has them."""
    if not (found := _find_withstood(case)):
        return Diagnostic("blackbox", True, "Not checked: only a detector that withstands instance-noise needs it.")
    rows, attack = _choose_rows(case), QueryNoise(**QueryNoise.audit_settings(case))
    attack = replace(attack, steps=4 * case.effort.instance)
    clean, queried = case.clean.subset(rows), case.attack("blackbox", attack, attack, rows).scores
    white = found.scores.subset(rows).kept(clean)
    if all(share >= white[name] - MARGIN for name, share in queried.kept(clean).items()):
        return Diagnostic("blackbox", True, "An attack without gradients did no more harm than those with.")
    message = "An attack without gradients did more harm than those with, so the gradients mislead."
    return Diagnostic("blackbox", False, f"{message} Add {WITHOUT_GRADIENTS}.")


def unbounded(case: Case) -> Diagnostic:
    """Noise that may drown the picture defeats any detector, unless the attack is stuck."""
    if any(case.is_wrecked(found.scores) for found in case.evidence.listed.values()):
        return Diagnostic("unbounded", True, "An attack left next to nothing, so a larger budget wasn't tried.")
    rows, attack = _choose_rows(case), InstanceNoise(eps=0.25, steps=20, objective="outrank", seed=case.seed)
    if case.limits.eps >= attack.eps and case.limits.frames is None:
        scores = case.attack("unbounded", attack, attack, rows).scores
    else:  # noise beyond the audit's limits is no evidence
        scores = score_clips(case.test.subset(rows), attack)
    left = max(scores.kept(case.clean.subset(rows)).values(), default=0)
    advice = "" if left <= MARGIN else " The attacks are getting stuck, so the detector may be weaker than it looks."
    message = f"With a budget of 64/255, no class keeps more than {percent(left)} of its AP.{advice}"
    return Diagnostic("unbounded", left <= MARGIN, message)


def leakage(test: Clips, training: Clips) -> Diagnostic:
    shared = test.shared_with(training)
    message = f"{shared} of the {len(test)} test clips share a frame with the training clips"
    ending = ". Nothing was fitted on those frames here, but a detector that trained on them is flattered."
    return Diagnostic("leakage", not shared, message + (ending if shared else "."), decisive=False)


def _find_withstood(case: Case) -> AttackResult | None:
    """The strongest per-instance noise with gradients, if some class kept a fair part of its AP under it."""
    white = [found for found in case.evidence.listed.values() if type(found.attack) is InstanceNoise]
    best = min(white, key=lambda found: found.scores.map or 0, default=None)
    return best if best and max(best.scores.kept(case.clean).values(), default=0) > MARGIN else None


def _choose_rows(case: Case) -> list[int]:
    """A few clips with many objects, among which every class occurs."""
    return sorted({*case.richest[:SAMPLED], *case.best_clips.values()})
