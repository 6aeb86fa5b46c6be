"""Hardening: one call from a detector and its clips to a stronger detector and a report on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.progress import showing, task
from feint.core.store import Origin
from feint.report import Report, Section
from feint.report.advice import Invocation, next_steps, rerun
from feint.report.comparison import Comparison, Measure, claim_folder
from feint.report.folder import MODEL, check_folder
from feint.video.attacks.noise import EPS, whole_levels
from feint.video.auditing import audit
from feint.video.auditing.effort import EFFORTS
from feint.video.auditing.subject import Footage, open_subject
from feint.video.auditing.verdict import levels
from feint.video.clips import Clips
from feint.video.hardening.training import adversarial_training, threats_for


def harden(
    model: Any,
    data: Footage,
    test: Footage | None = None,
    *,
    method: str = "free",
    threats: str | Sequence[str] | None = None,
    eps: float = EPS,
    patch_size: int | None = None,
    from_scratch: bool = False,
    updates: int | None = None,
    frames: int | None = None,
    stride: int | None = None,
    classes: str | Sequence[str] | None = None,
    match: Mapping[str, str] | None = None,
    limit: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    called: Invocation | None = None,
) -> Report:
    """Hardens a copy of `model` on `data`, and audits the detector before and after on the `test` clips.

    The options are those of `audit` and `adversarial_training`. The result is `report.model`. With `out` it is saved,
    and the same call carries on from where an interrupted one stopped. It takes `force` to replace a different model.
    """
    threats, level, eps = threats_for(method, threats), choose("effort", effort, EFFORTS), whole_levels(eps)
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    require(updates is None or updates >= 1, f"--updates must be at least 1, not {updates}.")
    check_folder(out, force=force)

    def claim(source: Any, known: Clips) -> Origin:
        inputs = known.digest(), dict(match or {}), threats, eps, patch_size, from_scratch, updates, effort
        return claim_folder(out, force, source, inputs, method=method, seed=seed)

    with seeded(seed), showing(quiet):
        shared: dict[str, Any] = {"patch_size": patch_size, "effort": effort, "seed": seed, "device": device}
        subject = open_subject(
            model, data, test, frames=frames, stride=stride, classes=classes, match=match, claim=claim, **shared
        )
        require(subject.test.labelled, f"{subject.test.name} has no labels, so it can't show what hardening costs.")
        shared["eps"] = eps
        training: dict[str, Any] = {
            "method": method,
            "threats": threats,
            "from_scratch": from_scratch,
            "updates": updates,
        }
        hardened = adversarial_training(subject.detector, subject.known, resume_in=out, **training, **shared)
        shared |= {"limit": limit, "attacks": list(dict.fromkeys([*level.attacks, *threats]))}
        with task("Auditing the original detector"):
            before = audit(subject.detector, subject.given, subject.test, **shared)
        with task("Auditing the hardened detector"):
            after = audit(replace(subject.detector, model=hardened.model), subject.given, subject.test, **shared)
    comparison = Comparison(
        hardened,
        subject.origin,
        before,
        after,
        Measure("clean mAP", before.clean_map, after.clean_map),
        Measure(f"the lowest mAP under {' or '.join(threats)}", _lowest(before, threats), _lowest(after, threats)),
        [
            Measure(f"the lowest AP of “{name}”", row["attacked_ap"], after.classes[name]["attacked_ap"])
            for name, row in before.classes.items()
            if row["objects"]
        ],
        [
            Measure(f"mAP under {name}", row["map"], after.attacks[name]["map"])
            for name, row in before.attacks.items()
            if name in after.attacks and not row["control"]
        ],
    )
    limits = (
        f"It was hardened against {' and '.join(threats)}. Attacks had noise of {levels(eps)} a pixel and patches "
        f"{after.budget['patch_size']} pixels wide. mAP, the mean over classes of average precision, is 100% if every "
        "object is found before any false one. Attacks named instance are made for each clip; the others are universal."
    )
    report = comparison.report(
        f"feint hardening of {subject.name} on {subject.known.name}, {after.clips} test clips",
        [limits],
        [_advice(comparison, called, out)],
        {"threats": threats, "from_scratch": from_scratch},
    )
    return comparison.saved(report, out, force)


def _lowest(report: Report, threats: Sequence[str]) -> float:
    """Hardening is judged on the threats that it was asked to meet."""
    rows = (row for name, row in report.attacks.items() if any(threat in name for threat in threats))
    return float(min(row["map"] or 0 for row in rows))


def _advice(comparison: Comparison, called: Invocation | None, out: str | Path | None) -> Section:
    if not comparison.helped:
        longer = rerun(called, "video", "harden", updates=3 * comparison.hardened.fitted.updates)
        return next_steps(f"{comparison.setback()} Train for longer, or against one threat alone:", longer)
    text = "Before you deploy the hardened detector, give it the longest attacks:"
    called = called and called.without("method", "threats", "from_scratch", "updates")
    if hasattr(comparison.hardened.model, "recipe") and out is not None:
        return next_steps(
            text, rerun(called, "video", "audit", model=str(Path(out, MODEL)), effort="thorough", out="audit")
        )
    load = [] if out is None else [f"Load the new weights with feint.load({str(Path(out, MODEL))!r}, into=model)."]
    return next_steps(*load, text, rerun(called, "video", "audit", effort="thorough", out="audit"))
