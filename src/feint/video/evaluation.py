"""Scoring a detector on clips, clean or attacked."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from feint.core.errors import require
from feint.core.progress import part_of, showing, task
from feint.core.step import State
from feint.video.attacks.base import PerInstance
from feint.video.attacks.perturbations import Added, Perturbation
from feint.video.batches import stacked
from feint.video.clips import Clips, Truth
from feint.video.detector import Detections
from feint.video.metrics import Scores
from feint.video.stage import Stage, staged

Threat = Perturbation | PerInstance | None


@dataclass(frozen=True, eq=False)
class Attacked:
    """A batch of clips after an attack: its `perturbation`, what was detected, and what the search noted, if any."""

    rows: range
    x: Tensor
    perturbation: Perturbation | None
    detections: list[Detections]
    truths: list[Truth]
    notes: State


def evaluate(
    model: Any, clips: Clips, attack: Threat = None, *, device: str | torch.device | None = None, quiet: bool = True
) -> Scores:
    """The detector's scores on clean clips, under a perturbation, or under a per-instance attack."""
    require(
        attack is None or isinstance(attack, Perturbation | PerInstance),
        "A universal attack is fitted on other clips first: pass attack.fit(model, training_clips).",
    )
    if isinstance(attack, PerInstance):
        staging = replace(attack, device=device or attack.device).staged(model, clips)
    else:
        staging = staged(model, clips, device=device)
    with showing(quiet), staging as stage:
        return scored(stage, attack)


def scored(stage: Stage, attack: Threat = None, watch: Callable[[Attacked], None] = lambda batch: None) -> Scores:
    """By the plain float32 model, on frames rounded to 8 bits. `watch` sees each batch."""
    detections, truths = [], []
    with task("Searching each clip" if isinstance(attack, PerInstance) else "Scoring") as tick:
        work = partial(_attacked, stage, attack, torch.Generator().manual_seed(0), tick)
        for batch in stage.each(work, getattr(attack, "batch_size", None)):
            detections += batch.detections
            truths += batch.truths
            watch(batch)
    return Scores(stage.clips.classes, detections, truths)


def _attacked(
    stage: Stage, attack: Threat, generator: torch.Generator, tick: Callable[[float], None], rows: range
) -> Attacked:
    clips, notes, tick = stage.read(rows), {}, part_of(tick, len(rows) / len(stage.clips))
    batch, perturbation = stacked(clips, stage.device), None
    if isinstance(attack, PerInstance):
        found = attack.search(stage, batch, tick)
        perturbation, notes = attack.perturbation(found.change), found.notes
    else:
        perturbation = None if attack is None else _for_rows(attack, rows, len(stage.clips))
        tick(1)
    x = batch["x"] if perturbation is None else perturbation.apply(batch["x"], generator)
    truths = [Truth(*(getattr(clip, field.name) for field in fields(Truth))) for clip in clips]
    return Attacked(rows, x, perturbation, stage.detect(x), truths, notes)


def _for_rows(perturbation: Perturbation, rows: range, count: int) -> Perturbation:
    values = perturbation.values
    if values.ndim == (4 if isinstance(perturbation, Added) else 3):
        return perturbation
    require(len(values) == count, f"These are the perturbations of {len(values)} clips, not of {count}.")
    return replace(perturbation, values=values[rows.start : rows.stop])
