"""The audit: one call from a model and its data to a report."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from feint.core.engine import seeded
from feint.core.errors import require
from feint.core.norms import Norm
from feint.core.progress import showing
from feint.core.store import serialise
from feint.report import Report, check_folder, checks
from feint.report.advice import Invocation
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.auditing import verdict
from feint.series.auditing.case import open_case
from feint.series.auditing.findings import investigate
from feint.series.auditing.monitoring import JUDGES, Monitoring
from feint.series.auditing.record import arrays, recorded
from feint.series.auditing.request import check_request, named, planned, target_labels, target_names
from feint.series.auditing.sections import sections
from feint.series.auditing.subject import is_builtin, name_for, obtained, opened
from feint.series.data import Data
from feint.series.monitors.fitting import MONITORS
from feint.series.tensors import PerChannel
from feint.series.training import training_origin

ARRAYS, MODEL = "adversarial.npz", "model.safetensors"


def audit(
    model: Any,
    data: Data,
    *,
    attacks: str | Sequence[str | Attack] | Mapping[str, Attack] | None = None,
    eps: PerChannel | None = None,
    norm: Norm = "linf",
    bounds: tuple[PerChannel, PerChannel] | None = None,
    quantum: PerChannel | None = None,
    mask: Any = None,
    target: str | int | Sequence[str] | None = None,
    layout: Literal["ncl", "nlc"] | None = None,
    thresholds: float | Sequence[float] | None = None,
    fill: float | None = None,
    output: Literal["logits", "probabilities"] | None = None,
    guides: Sequence[Any] = (),
    judges: Sequence[Any] = JUDGES,
    fail_under: float | None = None,
    limit: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    called: Invocation | None = None,
) -> Report:
    """Attacks `model` on the test series of `data`, and reports how it held and whether a monitor would notice.

    `model` is the model itself, a built-in name to train, a saved file or `file.py:function`. `eps` to `mask` are as
    for any attack, and `layout` to `output` as for `Classifier`. `target` names a class, or with several labels a
    series, a list of them. `guides` join the built-in ones and `judges` replace them. With `out`, the report is saved.
    It takes `force` to replace a different model there. `called` lets the command line have its advice worded as
    commands.
    """
    began = time.perf_counter()
    limits = Limits(eps=eps, norm=norm, bounds=bounds, quantum=quantum, mask=mask)
    level, listed = check_request(data, limits, limit, effort), named(attacks)
    aim, untrained = target_labels(target, data), is_builtin(model)
    checks.check_gate(fail_under, eps)
    require(judges, "An audit needs at least one judge.")
    origin = training_origin("audit", model, data.train, effort, seed) if untrained else None
    check_folder(out, [ARRAYS], origin, force)

    with seeded(seed), showing(quiet):
        judges = [judge if isinstance(judge, str) and judge in MONITORS else opened(judge) for judge in judges]
        guides = [opened(guide) for guide in guides]
        subject = obtained(model, data, effort, seed, device)
        rule = {"layout": layout, "thresholds": thresholds, "fill": fill, "output": output}
        # A gate sees every series: a sample would hold too few of a rare class to judge it.
        tested = limit or (level.tested if fail_under is None else None)
        case = open_case(subject, data, limits, rule, aim, level, tested, seed, device)
        plan, name = planned(listed, case), name_for(model, case.classifier)
        run = recorded(case, data, model=name, attacks=list(plan), effort=effort, limit=limit)
        findings = investigate(case, Monitoring(case, guides, judges), plan, chosen=bool(listed))

    robust = {label: (row["robust_accuracy"], row["series"]) for label, row in findings.figures["classes"].items()}
    gate = checks.gate(fail_under, findings.figures["conclusive"], robust, "a robust accuracy", "series")
    figures = findings.figures | {"gate": gate}
    report = Report(
        f"feint audit of {name} on {data.name}, {len(case.rows)} test series",
        verdict.verdict(figures, None if aim is None else target_names(aim, data)),
        verdict.details(figures, untrained),
        [verdict.advice(figures, effort, called), *sections(findings)],
        figures | run | {"test_rows": case.rows.tolist(), "seconds": time.perf_counter() - began},
        {ARRAYS: partial(arrays, findings), **({MODEL: partial(serialise, subject, origin)} if untrained else {})},
        {"model": subject, "adversarial": {name: trial.result for name, trial in findings.trials.items()}},
    )
    if out is not None:
        report.save(out, force=force)
    return report
