"""Running an audit's attacks and controls on the test clips."""

import time
from collections.abc import Sequence

from feint.core.progress import task
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.noise import NoiseAttack
from feint.video.attacks.patch import PatchAttack
from feint.video.attacks.perturbations import Perturbation
from feint.video.auditing.case import AttackResult, Case
from feint.video.evaluation import score_clips

RANDOM_NOISE, GREY_PATCH, WITHOUT_GRADIENTS = "random-noise", "grey-patch", "query-noise"

TRIAL_CLIPS = 32
"""How many training clips a universal attack's objective is chosen on."""


def run_attack(case: Case, name: str, candidates: Sequence[Attack]) -> None:
    """Lists the most harmful candidate. A later one is tried only while there is something left to win."""
    began, results = time.perf_counter(), list[AttackResult]()
    if universal := [attack for attack in candidates if isinstance(attack, Universal)]:
        results.append(case.attack(name, *_fit_best(universal, case)))
    for attack in candidates:
        if isinstance(attack, PerInstance) and not (results and case.is_wrecked(results[-1].scores)):
            results.append(case.attack(name, attack, attack))
    case.list_result(min(results, key=lambda found: case.share_left(found.scores)), began)


def run_controls(case: Case) -> None:
    """Random noise and a grey patch, each as large as the first attack of its kind."""
    attacks = [found.attack for found in case.evidence.listed.values()]
    for name, kind in ((RANDOM_NOISE, NoiseAttack), (GREY_PATCH, PatchAttack)):
        if attack := next((attack for attack in attacks if isinstance(attack, kind)), None):
            with task(f"Control: {name}"):
                began = time.perf_counter()
                case.list_result(case.attack(name, None, attack.control(case.example)), began)


def _fit_best(attacks: Sequence[Universal], case: Case) -> tuple[Universal, Perturbation]:
    """Chosen on training clips, so that nothing is fitted to the test clips."""
    if len(attacks) == 1:
        return attacks[0], attacks[0].fit_on(case.known)
    trial, results = case.known.subset(case.sample(case.known, TRIAL_CLIPS)), []
    clean = score_clips(trial)
    for attack in attacks:
        scores = score_clips(trial, perturbation := attack.fit_on(case.known))
        results.append((case.share_left(scores, clean), attack, perturbation))
        if case.is_wrecked(scores, clean):
            break
    return min(results, key=lambda result: result[0])[1:]
