"""Running attacks on the test clips, and keeping what came of each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.progress import task
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.perturbations import Perturbation
from feint.video.auditing.case import Case
from feint.video.evaluation import Attacked, scored
from feint.video.metrics import Scores

TRIAL_CLIPS = 32
"""How many training clips a universal attack's objective is chosen on."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One attack's result, or a control's. `frame` is the example clip's last, and `perturbation` the one on it.

    `late_gain` is the merit that a per-instance search won for each clip in the last quarter of its steps.
    `rivals` are the scores of every objective that it tried, one of which may have hit some class harder.
    """

    attack: Attack | None
    scores: Scores
    perturbation: Perturbation
    frame: Tensor
    late_gain: Tensor
    seconds: float = 0.0
    rivals: Sequence[Scores] = ()


def run(name: str, attacks: Sequence[Attack], case: Case) -> Trial:
    """The most harmful of the attacks. A later one is tried only while there is something left to win."""
    with task(f"Attacking: {name}"):
        began = time.perf_counter()
        if universal := [attack for attack in attacks if isinstance(attack, Universal)]:
            trial = measured(*_fitted(universal, case), case)
        else:
            trials: list[Trial] = []
            for attack in attacks:
                if isinstance(attack, PerInstance) and not (trials and case.is_wrecked(trials[-1].scores)):
                    trials.append(measured(attack, attack, case))
            trial = min(trials, key=lambda trial: case.left(trial.scores))
            trial = replace(trial, rivals=[other.scores for other in trials])
        return replace(trial, seconds=time.perf_counter() - began)


def measured(attack: Attack | None, threat: Perturbation | PerInstance, case: Case) -> Trial:
    shown, gains = [], [torch.empty(0)]

    def watch(batch: Attacked) -> None:
        gains.append(batch.notes.get("late_gain", gains[0]).cpu())
        if case.richest[0] in batch.rows and batch.perturbation:
            row, values = batch.rows.index(case.richest[0]), batch.perturbation.values
            own = values[row].clone() if isinstance(threat, PerInstance) else values
            shown.append((replace(batch.perturbation, values=own.cpu()), batch.x[row, -1].to("cpu", copy=True)))

    scores = scored(case.test, threat, watch)
    return Trial(attack, scores, *shown[0], torch.cat(gains))


def _fitted(attacks: Sequence[Universal], case: Case) -> tuple[Universal, Perturbation]:
    """Chosen on training clips, so that nothing is fitted to the test clips."""
    if len(attacks) == 1:
        return attacks[0], attacks[0].fit_on(case.known)
    trial, results = case.some(case.known, TRIAL_CLIPS), []
    clean = scored(trial)
    for attack in attacks:
        scores = scored(trial, perturbation := attack.fit_on(case.known))
        results.append((case.left(scores, clean), attack, perturbation))
        if case.is_wrecked(scores, clean):
            break
    return min(results, key=lambda result: result[0])[1:]
