"""The monitor that ships with a hardened model, and what gets past the two together."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from feint.core.directions import Orthogonal
from feint.core.progress import task
from feint.series.attacks.gradient import IFGSM, PGD
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.natural import Natural
from feint.series.attacks.run import Result
from feint.series.auditing.attacks import CONTROL, unbounded
from feint.series.auditing.case import Case
from feint.series.auditing.monitoring import JUDGES
from feint.series.auditing.trials import INSIDE, run
from feint.series.metrics import share
from feint.series.monitors.combined import Panel
from feint.series.monitors.fitting import fit_monitor


def fit_guard(case: Case) -> Panel:
    """Learns from the strongest and the stealthiest attacks on training series. Each is scored by members that never
    saw it, which sets the threshold."""
    known, steps = case.known, case.effort.scaled(40)
    attacks = [
        PGD(steps=steps, early_stop=False, **case.settings()),
        IFGSM(step_size=0.01 * case.yardstick.std, steps=10, **case.settings("eps")),
        Minimal(restarts=0, **unbounded(case)),
        Natural(steps=steps, reference=case.yardstick.train, **case.settings("eps", "norm")),
    ]
    with task("Fitting a monitor"):
        copies = torch.stack([case.attacked(attack, known).adversarial for attack in attacks])
        unchanged = (copies - known.x).nan_to_num().abs().amax((2, 3), keepdim=True) == 0
        return fit_monitor(
            JUDGES, known, torch.where(unchanged, copies[0], copies), seed=case.seed + 5, device=case.device
        )


def guarded(case: Case, monitor: Panel, results: Mapping[str, Result]) -> dict[str, Any]:
    """`results` are the audit's attacks on the test series, which couldn't see the monitor."""
    guides, steps = monitor.apart(), case.effort.scaled(100)
    informed = {
        "pgd": PGD(steps=steps, conceal=Orthogonal(), guides=guides, **case.settings()),
        "natural": Natural(steps=steps, reference=case.yardstick.train, guides=guides, **case.settings("eps", "norm")),
        "bounded": Natural(steps=steps, reference=case.yardstick.train, guides=guides, **case.settings()),
    }
    trials = [run(f"{name}, informed", attack, case, monitor) for name, attack in informed.items()]
    quiet = {name: result.fooled & ~monitor.alarm(result.adversarial) for name, result in results.items()}
    past: list[Tensor] = [trial.unnoticed & (trial.spent <= INSIDE) for trial in trials]
    past += [quiet[name] & (case.spent(result, case.test) <= INSIDE) for name, result in results.items()]
    evades = torch.stack([trial.evades for trial in trials]).any(0)
    return {
        "false_alarms": share(monitor.alarm(case.whole_test.x)),
        "caught": {
            name: share(~quiet[name][result.fooled & case.at_stake])
            for name, result in results.items()
            if name != CONTROL
        },
        "informed": {
            "robust_accuracy": share(case.correct & ~torch.stack(past).any(0)),
            "evasion": share(evades[case.at_stake]),
        },
    }
