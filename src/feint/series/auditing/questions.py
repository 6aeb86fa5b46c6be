"""The harder questions about monitors: an attacker who knows the monitor, and a monitor that knows the attack."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.progress import task
from feint.series.auditing.case import AttackResult, Case
from feint.series.monitors.fitting import fit_monitor

REFIT_SERIES = 100


@dataclass(frozen=True, eq=False)
class Questions:
    """Of one `attack`: the test series that it `evades` on once it may look at the judges, and the scores that a
    monitor refitted on it gives to `clean` and `attacked` test series. These are empty if it hardly ever won.
    """

    attack: str
    evades: Tensor
    clean: Tensor
    attacked: Tensor


def ask(case: Case) -> Questions | None:
    """Of the stealthy attack that did best, if the effort calls for it."""
    stealthy = [found for name, found in case.evidence.listed.items() if name in ("natural", "natural-blackbox")]
    if not stealthy or not case.effort.questions:
        return None
    best, judges = max(stealthy, key=lambda found: int(found.evades.sum())), case.monitoring.judges
    with task(f"Attacking: {best.name}, informed"):
        informed = case.attack("informed", replace(best.attack, guides=judges.separate()), monitor=judges)
    # An attacker who can see the alarm would keep a change that already gets past it.
    return Questions(best.name, informed.evades | best.evades, *_refit(best, case))


def _refit(found: AttackResult, case: Case) -> tuple[Tensor, Tensor]:
    """The monitor learns from the attack's output on training series, so that no test series is fitted on."""
    with task("Refitting a monitor on the attack"):
        known, won = case.known[case.sample(case.known, REFIT_SERIES)], found.result.fooled & case.at_stake
        result = found.attack(case.model, known.x, known.y)
        changed = result.fooled & (result.size > 0)
        if changed.sum() < 8 or not won.any():
            return torch.empty(0), torch.empty(0)
        kinds, tampered = ("differences", "roughness"), result.adversarial[changed]
        monitor = fit_monitor(kinds, known[changed], tampered, seed=case.seed + 4, device=case.model.device)
        return monitor.score(case.test.x[won]), monitor.score(found.result.adversarial[won])
