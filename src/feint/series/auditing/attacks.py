"""The attacks that an audit knows by name, and how it sets them up."""

from collections.abc import Callable
from functools import partial
from typing import Any

from feint.series.attacks.base import Attack
from feint.series.attacks.gradient import IFGSM, PGD, Noise
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.natural import Natural, NaturalBlackbox
from feint.series.attacks.queries import Boundary, Transfer
from feint.series.attacks.simba import SimBA
from feint.series.auditing.case import Case
from feint.series.auditing.monitoring import Monitoring
from feint.series.protocol import CONCEALMENTS, paper_grid, select

CONTROL = "noise"
WITHOUT_GRADIENTS = ("boundary", "natural-blackbox", "transfer", "simba")
TRIAL_SERIES = 24
"""How many training series a grid of settings is tried on."""


def unbounded(case: Case) -> dict[str, Any]:
    """The settings of a search for the smallest change, measured in budgets."""
    return case.settings("eps") | {"scale": case.eps}


def _stealthy(case: Case, monitoring: Monitoring) -> dict[str, Any]:
    return case.settings("eps", "norm") | {"reference": case.yardstick.train, "guides": monitoring.guides}


def _simba(case: Case) -> dict[str, Any]:
    """Steps that use up an L2 budget after about as many moves as a third of the queries, or of the values."""
    queries = case.effort.scaled(1500)
    moves = 1 if case.limits.norm == "linf" else min(queries, case.test.x[0].numel()) / 3
    return case.settings() | {"step_size": case.eps.clamp_min(1e-30) / max(moves, 1) ** 0.5, "queries": queries}


def _chosen(name: str, case: Case, monitoring: Monitoring) -> Attack:
    """The best of the paper's grid on a few training series. All but iFGSM keep to the budget."""
    family = name.partition("+")[0]
    settings = {
        "ifgsm": case.settings("eps"),
        "pgd": case.settings(),
        "simba": _simba(case),
        "sgm": case.settings() | {"steps": case.effort.scaled(500)},
    }[family]
    discriminator = monitoring.discriminator(family)
    guides = [discriminator, *monitoring.added_guides] if "+" in name else []
    grid = paper_grid(name, case.yardstick.std, guides=guides, **settings)
    trial = case.some(case.known, TRIAL_SERIES)
    return grid[0] if len(grid) == 1 else select(grid, case.classifier, trial, discriminator).attack


ATTACKS: dict[str, Callable[[Case, Monitoring], Attack]] = {
    "pgd": lambda case, _: PGD(
        steps=case.effort.scaled(40) * (case.effort.restarts + 1), restarts=case.effort.restarts, **case.settings()
    ),
    "minimal": lambda case, _: Minimal(restarts=case.effort.scaled(2), **unbounded(case)),
    "natural": lambda case, monitoring: Natural(steps=case.effort.scaled(40), **_stealthy(case, monitoring)),
    "natural-blackbox": lambda case, monitoring: NaturalBlackbox(
        queries=case.effort.scaled(2000), **_stealthy(case, monitoring)
    ),
    "boundary": lambda case, monitoring: Boundary(
        queries=case.effort.scaled(2000), reference=case.known, stand_ins=monitoring.stand_ins, **unbounded(case)
    ),
    "transfer": lambda case, monitoring: Transfer(stand_ins=monitoring.stand_ins, **unbounded(case)),
    "ifgsm": lambda case, _: IFGSM(step_size=0.01 * case.yardstick.std, **case.settings("eps")),
    "simba": lambda case, _: SimBA(**_simba(case)),
    **{
        name: partial(_chosen, name)
        for name in (
            *(f"{family}+{way}" for family in ("ifgsm", "pgd") for way in CONCEALMENTS),
            *("simba+sum", "simba+harmonic", "sgm"),
        )
    },
    CONTROL: lambda case, _: Noise(**case.settings()),
}
