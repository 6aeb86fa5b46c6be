"""The harder questions about monitors: an attacker who knows the monitor, and a monitor that knows the attack."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.progress import task
from feint.series.auditing.case import Case
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.trials import Trial, run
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


def ask(name: str, trial: Trial, case: Case, monitoring: Monitoring) -> Questions:
    informed = run(
        f"{name}, informed", replace(trial.attack, guides=monitoring.judges.apart()), case, monitoring.judges
    )
    # An attacker who can see the alarm would keep a change that already gets past it.
    return Questions(name, informed.evades | trial.evades, *_refit(trial, case))


def _refit(trial: Trial, case: Case) -> tuple[Tensor, Tensor]:
    """The monitor learns from the attack's output on training series, so that no test series is fitted on."""
    with task("Refitting a monitor on the attack"):
        known, won = case.some(case.known, REFIT_SERIES), trial.result.fooled & case.at_stake
        result = case.attacked(trial.attack, known)
        changed = result.fooled & (result.size > 0)
        if changed.sum() < 8 or not won.any():
            return torch.empty(0), torch.empty(0)
        kinds, tampered = ("differences", "roughness"), result.adversarial[changed]
        monitor = fit_monitor(kinds, known[changed], tampered, seed=case.seed + 4, device=case.device)
        return monitor.score(case.test.x[won]), monitor.score(trial.result.adversarial[won])
