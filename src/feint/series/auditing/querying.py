"""Auditing a model that gives no gradient: what its attacks may cost, and when more queries stop winning anything."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from feint.core.patience import Patient
from feint.core.progress import task
from feint.series.attacks.base import Attack
from feint.series.attacks.obstacles import find_flat
from feint.series.attacks.pgd import PGD
from feint.series.attacks.queries import Boundary
from feint.series.gradients import Differences

if TYPE_CHECKING:
    from feint.series.auditing.case import Case

ROUNDS = 4
"""How often the queries are doubled."""

LOWEST_CEILING = 32
"""Below this, an attack does better to keep its steps and take rougher gradients."""


def cap_queries(attack: Attack, queries: int, values: int) -> Attack:
    """The attack with no more than about `queries` for each series, of that many `values`."""
    capped: Any = attack
    if hasattr(attack, "queries"):
        capped = replace(capped, queries=min(capped.queries, queries))
    while isinstance(source := capped.gradient, Differences) and capped.most_gradients * source.cost(values) > queries:
        if isinstance(capped, Patient) and capped.ceiling > LOWEST_CEILING:
            capped = replace(capped, ceiling=capped.ceiling // 2)
        elif source.cost(values) >= 4:
            capped = replace(capped, gradient=replace(source, probes=source.cost(values) // 2))
        else:
            break
    return capped  # type: ignore[no-any-return]


def query_further(case: "Case") -> Tensor:
    """Searches the series that held without a gradient again, with twice the queries each time, until none falls.

    Returns those that are still in doubt. The probes are wide, so that they also see what a model hides by rounding.
    Where even those show no slope, only the walk along the boundary is left. It closes in slowly, so such a series
    stays in doubt for as long as its change shrinks fast enough to reach the budget. It can also stall far from the
    smallest change, so a model that is flat round most series, as bare labels are, is never cleared.
    """
    doubt, queries = case.blind & case.held(), case.effort.scaled(2000)
    if not doubt.any():
        return doubt
    wide = Differences(seed=case.seed).widen(case.model)
    flat = find_flat(case.model, case.test.x, case.test.y, case.budget, logits=wide.attach(case.model))
    if flat.float().mean() > 0.5:
        return doubt
    for number in range(1, ROUNDS + 1):
        if not doubt.any() or queries << number > case.most_queries:
            break
        before, gaining = case.smallest(), torch.zeros_like(doubt)
        own: dict[str, Any] = {"seed": case.seed + number}
        with task("Checking whether more queries win anything"):
            walk = Boundary(queries=queries << number, reference=case.known, **case.unbounded_settings() | own)
            case.attack("queries", walk, doubt.nonzero()[:, 0])
            if (sloping := doubt & ~flat & case.held()).any():
                probes = replace(wide, probes=wide.probes << number, **own)
                climb = PGD(gradient=probes, **case.settings() | case.effort.patient | own)
                gaining[sloping] = case.attack("queries", climb, sloping.nonzero()[:, 0]).result.notes["gaining"]
        after, held = case.smallest(), case.held()
        if not (doubt & ~held).any():
            doubt &= gaining | (flat & (after.isinf() | (case.effort.patience * (before - after) > after - 1)))
        doubt &= held
    return doubt
