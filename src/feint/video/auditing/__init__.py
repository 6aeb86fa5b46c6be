"""The audit: one call from a detector and its clips to a report."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from feint.core.engine import pick_device, seeded
from feint.core.errors import choose, require
from feint.core.progress import showing
from feint.core.store import Origin, serialise
from feint.report import Report, check_folder, checks
from feint.report.advice import Invocation
from feint.video.attacks.base import Universal
from feint.video.attacks.noise import EPS, whole_levels
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.patch import ON_THE_ROAD, check_position
from feint.video.attacks.perturbations import check_side, frame_mask
from feint.video.auditing import verdict
from feint.video.auditing.attacks import Listed, named
from feint.video.auditing.case import Case, Limits
from feint.video.auditing.effort import EFFORTS
from feint.video.auditing.findings import investigate
from feint.video.auditing.record import ARRAYS, PICTURES, files, recorded
from feint.video.auditing.sections import sections
from feint.video.auditing.subject import Footage, is_builtin, open_subject
from feint.video.clips import Clips
from feint.video.metrics import WORKING
from feint.video.stage import staged
from feint.video.training import training_origin

MODEL = "model.safetensors"


def audit(
    model: Any,
    data: Footage,
    test: Footage | None = None,
    *,
    attacks: Listed = None,
    eps: float | None = None,
    objective: str | None = None,
    only_frames: Sequence[int] | None = None,
    patch_size: int | None = None,
    patch_position: tuple[float, float] = ON_THE_ROAD,
    confidence: float = WORKING,
    frames: int | None = None,
    stride: int | None = None,
    classes: str | Sequence[str] | None = None,
    match: Mapping[str, str] | None = None,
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
    """Attacks `model` on the `test` clips, or on a held-out quarter of `data`, and reports how it held.

    `model` is a detector, a preset to train, a saved file, `file.py:function` or `hf:NAME`. Universal perturbations
    are fitted on `data`. Footage is clips, or what `load` takes. `eps` is 5/255 by default. `match` gives the
    detector's names for the data's classes. With `out`, the report is saved. It takes `force` to replace a different
    model there.
    """
    began, level, listed = time.perf_counter(), choose("effort", effort, EFFORTS), named(attacks)
    limits = Limits(whole_levels(EPS if eps is None else eps), only_frames, patch_size, patch_position)
    check_position(patch_position)
    choose("objective", objective or "outrank", OBJECTIVES)
    checks.check_gate(fail_under, eps)
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    require(0.01 <= confidence <= 1, f"--confidence must be from 0.01 to 1, not {confidence}.")
    check_folder(out, [ARRAYS, *PICTURES.values()], force=force)

    def claim(source: Any, known: Clips) -> Origin | None:
        origin = training_origin("audit", known, seed, effort, name=source) if is_builtin(source) else None
        check_folder(out, origin=origin, force=force)
        return origin

    with seeded(seed), showing(quiet):
        reading: dict[str, Any] = {"frames": frames, "stride": stride, "classes": classes, "match": match}
        subject = open_subject(
            model, data, test, **reading, patch_size=patch_size, effort=effort, seed=seed, device=device, claim=claim
        )
        require(
            fail_under is None or subject.test.labelled, f"--fail-under needs labels, and {subject.test.name} has none."
        )
        # A gate sees every clip: a sample would hold too few of a rare class to judge it.
        count = limit or (level.tested if fail_under is None else None)
        clips, place = subject.test.sample(count, torch.Generator().manual_seed(seed)), pick_device(device)
        with staged(subject.detector, clips, seed=seed, device=place, confidence=confidence) as stage:
            case, plan = Case(subject, stage, limits, objective, level, seed), listed or dict.fromkeys(level.attacks)
            if fail_under is not None:  # a gate vouches for the budget, and only this attack exhausts it
                plan = {**plan, "instance-noise": plan.get("instance-noise")}
            check_side(case.side, *stage.clips.shape)
            frame_mask(only_frames, stage.clips.frames)
            findings = investigate(case, plan, gated=fail_under is not None)

    by_class = {name: (row["attacked_ap"], row["objects"]) for name, row in findings.figures["classes"].items()}
    gate = checks.gate(fail_under, findings.figures["conclusive"], by_class, "an attacked AP", "objects")
    figures, run = findings.figures | {"gate": gate}, recorded(case, attacks=list(plan), effort=effort, limit=limit)
    universal = {
        name: trial.perturbation for name, trial in findings.trials.items() if isinstance(trial.attack, Universal)
    }
    report = Report(
        f"feint audit of {subject.name} on {clips.name}, {len(clips)} test clips",
        verdict.verdict(figures),
        verdict.details(figures, list(dict.fromkeys(subject.known.notes + clips.notes)), subject.trained_here),
        [verdict.advice(figures, effort, subject.detector.has_loss and clips.labelled, called), *sections(findings)],
        figures | run | {"seconds": time.perf_counter() - began},
        files(universal)
        | ({MODEL: partial(serialise, subject.detector.model, subject.origin)} if subject.trained_here else {}),
        {"model": subject.detector.model, "perturbations": universal},
    )
    if out is not None:
        report.save(out, force=force)
    return report
