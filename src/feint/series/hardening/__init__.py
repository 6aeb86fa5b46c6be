"""Hardening: one call from a model and its data to a stronger model, a monitor, and a report on both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.fingerprint import fingerprint_parameters
from feint.core.norms import Norm
from feint.core.progress import showing, task
from feint.report import Report, Section, Table
from feint.report.advice import Invocation, next_steps, rerun
from feint.report.checks import Figures
from feint.report.comparison import Comparison, Measure, claim_folder
from feint.report.folder import MODEL
from feint.report.parts import Command
from feint.report.words import percent
from feint.series.attacks.limits import Limits
from feint.series.auditing import audit
from feint.series.auditing.case import open_case
from feint.series.auditing.request import check_request
from feint.series.auditing.subject import is_builtin, name_for, obtained, open_model
from feint.series.auditing.verdict import change
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.hardening.guard import fit_guard, guarded
from feint.series.hardening.methods import METHODS
from feint.series.hardening.training import adversarial_training
from feint.series.tensors import PerChannel

MONITOR = "monitor.safetensors"


def harden(
    model: Any,
    data: Data,
    *,
    method: str = "pgd",
    eps: PerChannel | None = None,
    norm: Norm = "linf",
    bounds: tuple[PerChannel, PerChannel] | None = None,
    quantum: PerChannel | None = None,
    mask: Any = None,
    layout: Literal["ncl", "nlc"] | None = None,
    thresholds: float | Sequence[float] | None = None,
    fill: float | None = None,
    output: Literal["logits", "probabilities"] | None = None,
    from_scratch: bool = False,
    updates: int | None = None,
    limit: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    called: Invocation | None = None,
) -> Report:
    """Hardens a copy of `model`, fits a monitor for it, and audits the model before and after.

    The options are those of `audit` and `adversarial_training`. The results are `report.model` and `report.monitor`.
    With `out` they are saved, and the same call carries on from where an interrupted one stopped. It takes
    `force` to replace a different model or monitor there.
    """
    choose("method", method, METHODS)
    require(updates is None or updates >= 1, f"--updates must be at least 1, not {updates}.")
    limits = Limits(eps=eps, norm=norm, bounds=bounds, quantum=quantum, mask=mask)
    level = check_request(data, limits, limit, effort)
    rule = {"layout": layout, "thresholds": thresholds, "fill": fill, "output": output}
    with seeded(seed), showing(quiet):
        given = model if is_builtin(model) else open_model(model)
        source = given if is_builtin(model) else Classifier.of(given).model
        inputs = data.train.x, data.train.y, eps, norm, bounds, quantum, mask, rule, from_scratch, updates, effort
        origin = claim_folder(out, force, source, inputs, MONITOR, method=method, seed=seed)
        original = obtained(given, data, effort, seed, device)
        case = open_case(original, data, limits, rule, None, level, limit or level.tested, seed, device)
        shared: dict[str, Any] = {"eps": case.limits.eps, "norm": norm, "bounds": bounds, "mask": mask}
        shared |= {"effort": effort, "seed": seed, "device": case.device}
        training = {"method": method, "from_scratch": from_scratch, "updates": updates, "resume_in": out}
        hardened = adversarial_training(case.classifier, data.train, **training, **shared)  # type: ignore[arg-type]
        strong, shared = case.with_model(hardened.model), shared | {"quantum": quantum, "limit": limit}
        with task("Auditing the original model"):
            before = audit(case.classifier, data, **shared)
        with task("Auditing the hardened model"):
            after = audit(strong.classifier, data, **shared)
        monitor = fit_guard(strong)
        monitor.recipe["fitted_for"] = fingerprint_parameters(hardened.model)
        guard = guarded(strong, monitor, after.adversarial)
        hardened.model.to(next(Classifier.of(original).model.parameters()).device)
    comparison = Comparison(
        hardened,
        origin,
        before,
        after,
        Measure("clean accuracy", before.clean_accuracy, after.clean_accuracy),
        Measure("robust accuracy", before.robust_accuracy, after.robust_accuracy),
        [
            Measure(f"robust accuracy of “{name}”", row["robust_accuracy"], after.classes[name]["robust_accuracy"])
            for name, row in before.classes.items()
            if row["series"]
        ],
        [],
    )
    report = comparison.report(
        f"feint hardening of {name_for(model, case.classifier)} on {data.name}, {len(case.test)} test series",
        _details(after.fields, guard),
        [_advice(comparison, called, out), _monitor(guard)],
        {"monitor": guard, "from_scratch": from_scratch},
        {"monitor": monitor.cpu()},
    )
    return comparison.saved(report, out, force)


def _details(after: Figures, guard: Figures) -> list[str]:
    informed = guard["informed"]
    return [
        "Robust accuracy is the share of test series that stay correct under changes of at most "
        f"{change(after['budget'])}.",
        f"The monitor raised a false alarm on {percent(guard['false_alarms'])} of the clean test series. Against an "
        f"attacker who knows both model and monitor, {percent(informed['robust_accuracy'])} of the series stay correct "
        "or set off the alarm, within that budget.",
    ]


def _advice(comparison: Comparison, called: Invocation | None, out: str | Path | None) -> Section:
    if not comparison.helped:
        other = "trades" if comparison.hardened.method == "pgd" else "pgd"
        text = f"{comparison.setback()} Try another method, or a smaller budget if the classes lie this close:"
        return next_steps(text, rerun(called, "series", "harden", method=other))
    text = "Deploy the hardened model with its monitor, and check new series against that:"
    if called is None or out is None:
        return next_steps(text, Command("series.check(x, report.monitor, report.model)"))
    builtin = hasattr(comparison.hardened.model, "recipe")
    files = {"monitor": Path(out, MONITOR), **({"model": Path(out, MODEL)} if builtin else {})}
    own = [] if builtin else [f"Load the new weights with feint.load({str(Path(out, MODEL))!r}, into=model)."]
    return next_steps(*own, text, rerun(Invocation(["NEW_SERIES"]), "series", "check", **files))


def _monitor(guard: Figures) -> Section:
    informed = guard["informed"]
    text = (
        "The monitor was fitted on attacks against the hardened model, and its threshold was set on clean training "
        "series that it hadn't seen, for 5% false alarms. With no budget, an attacker who can see it still gets a "
        f"change of at most half the distance to another class past both on {percent(informed['evasion'])} of the "
        "series that the model gets right."
    )
    rows = [[name, percent(caught)] for name, caught in guard["caught"].items()]
    caption = "Of the changes that fooled the hardened model, at any size. These attacks couldn't see the monitor."
    return Section("What does the monitor add?", [text, Table(["Attack", "Caught"], rows, caption)])
