"""The monitor that ships with a hardened model, and what gets past the two together."""

from typing import Any

import torch
from torch import Tensor

from feint.core.directions import Orthogonal
from feint.core.progress import task
from feint.options.series import JUDGES
from feint.series.attacks.ifgsm import IFGSM
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.natural import Natural
from feint.series.attacks.noise import CONTROL
from feint.series.attacks.pgd import PGD
from feint.series.auditing.case import INSIDE, Case
from feint.series.metrics import share
from feint.series.monitors.combined import Panel
from feint.series.monitors.fitting import fit_monitor


def fit_guard(case: Case) -> Panel:
    """Learns from the strongest and the stealthiest attacks on training series. Each is scored by members that never
    saw it, which sets the threshold."""
    known, steps = case.known, case.effort.scaled(40)
    attacks = [
        PGD(steps=steps, early_stop=False, **case.settings()),
        IFGSM(step_size=0.01 * case.stats.std, steps=10, **case.settings("eps")),
        Minimal(restarts=0, **case.unbounded_settings()),
        Natural(steps=steps, **case.natural_settings()),
    ]
    with task("Fitting a monitor"):
        copies = torch.stack([attack(case.model, known.x, known.y).adversarial for attack in attacks])
        unchanged = (copies - known.x).nan_to_num().abs().amax((2, 3), keepdim=True) == 0
        tampered = torch.where(unchanged, copies[0], copies)
        return fit_monitor(JUDGES, known, tampered, seed=case.seed + 5, device=case.model.device)


def measure_guard(case: Case, monitor: Panel, clean: Tensor) -> dict[str, Any]:
    """Attacks that can see the monitor join the evidence. `clean` holds all the test series, for its false alarms."""
    shared: dict[str, Any] = {"steps": case.effort.scaled(100), "guides": monitor.separate()}
    attacks = [
        PGD(conceal=Orthogonal(), **shared, **case.settings()),
        Natural(**shared, **case.natural_settings()),
        Natural(reference=case.stats.train, **shared, **case.settings()),
    ]
    with task("Attacking the model and its monitor"):
        informed = [case.attack("informed", attack, monitor=monitor) for attack in attacks]
    past, caught = torch.zeros_like(case.correct), {}
    for found in case.evidence:
        alarm = monitor.alarm(found.result.adversarial)
        past[found.rows] |= ~alarm & (found.spent <= INSIDE)
        if found.listed and found.name != CONTROL:
            caught[found.name] = share(alarm[found.result.fooled & case.at_stake])
    evades = torch.stack([found.evades for found in informed]).any(0)
    return {
        "false_alarms": share(monitor.alarm(clean)),
        "caught": caught,
        "informed": {"robust_accuracy": share(case.correct & ~past), "evasion": share(evades[case.at_stake])},
    }
