"""The audit: one call from a model and its data to a report."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.norms import Norm
from feint.core.progress import showing
from feint.core.store import serialise
from feint.report import Report, check_folder
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.auditing import verdict
from feint.series.auditing.case import Case, default_eps
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.findings import investigate
from feint.series.auditing.monitoring import JUDGES, Monitoring
from feint.series.auditing.record import arrays, provenance, written
from feint.series.auditing.request import named, planned, target_labels, target_names
from feint.series.auditing.sections import sections
from feint.series.auditing.subject import name_for, open_model, opened, placed
from feint.series.data import Data
from feint.series.metrics import Yardstick
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.series.tensors import PerChannel, numbers
from feint.series.training import train

ARRAYS, MODEL = "adversarial.npz", "model.safetensors"
MOST_VALUES = 1 << 22
"""Long series leave room for fewer in the sample that monitors are fitted on."""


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
) -> Report:
    """Attacks `model` on the test series of `data`, and reports how it held and whether a monitor would notice.

    `model` is the model itself, a built-in name to train, a saved file or `file.py:function`. `eps` to `mask` are as
    for any attack, and `layout` to `output` as for `Classifier`. `target` names a class, or with several labels a
    series, a list of them. `guides` join the built-in ones and `judges` replace them. With `out`, the report is saved.
    """
    began = time.perf_counter()
    require(isinstance(data, Data), "data must come from series.load(...) or series.Data(x, y).")
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    require(eps is None or numbers("eps", eps).any(), "eps must be above 0.")
    require(fail_under is None or 0 <= fail_under <= 1, f"--fail-under is a share from 0 to 1, not {fail_under}.")
    require(
        fail_under is None or eps is not None, "--fail-under needs --eps: a gate's budget mustn't move with the data."
    )
    require(judges, "An audit needs at least one judge.")
    level, listed = choose("effort", effort, EFFORTS), named(attacks)
    limits, aim = Limits(eps=eps, norm=norm, bounds=bounds, quantum=quantum, mask=mask), target_labels(target, data)
    for split in (data.train, data.test):
        limits.budget(split.x)
    untrained = isinstance(model, str) and model in MODELS
    if out is not None:
        check_folder(Path(out), [ARRAYS, MODEL] if untrained else [ARRAYS])

    with seeded(seed), showing(quiet):
        judges = [judge if isinstance(judge, str) and judge in MONITORS else opened(judge) for judge in judges]
        guides = [opened(guide) for guide in guides]
        subject = train(model, data.train, seed=seed, effort=effort, device=device) if untrained else open_model(model)
        generator, yardstick = torch.Generator().manual_seed(seed), Yardstick(data.train)
        # A gate sees every series: a sample would hold too few of a rare class to judge it.
        rows = data.test.sample(limit or (level.tested if fail_under is None else None), generator)
        known = data.train[
            data.train.sample(min(level.fitted, max(32, MOST_VALUES // data.train.x[0].numel())), generator)
        ]
        rule = {"layout": layout, "thresholds": thresholds, "fill": fill, "output": output}
        classifier, place = placed(subject, rule, known, device)
        limits = replace(limits, eps=written(default_eps(yardstick, norm) if eps is None else eps))
        case = Case(classifier, yardstick, known, data.test[rows], limits, aim, level, seed, place)
        plan, name = planned(listed, case), name_for(model, classifier)
        run = provenance(case, data, model=name, attacks=list(plan), effort=effort, limit=limit)
        findings = investigate(case, Monitoring(case, guides, judges), plan, chosen=bool(listed))
        figures = findings.figures | {
            "gate": None if fail_under is None else verdict.gate(findings.figures, fail_under)
        }

    report = Report(
        f"feint audit of {name} on {data.name}, {len(rows)} test series",
        verdict.verdict(figures, None if aim is None else target_names(aim, data)),
        verdict.details(figures, untrained),
        sections(findings),
        figures | run | {"test_rows": rows.tolist(), "seconds": time.perf_counter() - began},
        {ARRAYS: partial(arrays, findings), **({MODEL: partial(serialise, subject)} if untrained else {})},
    )
    if out is not None:
        report.save(out)
    return report
