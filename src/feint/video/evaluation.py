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
from feint.video.clips import Clips
from feint.video.detector import Detections
from feint.video.job import Job, open_job
from feint.video.metrics import Scores
from feint.video.truth import Truth

Threat = Perturbation | PerInstance | None


@dataclass(frozen=True, eq=False)
class AttackedBatch:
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
    """The detector's scores on clean clips, under a perturbation, or under a per-instance attack.

    Args:
        model: A detector.
        clips: The clips to score it on.
        attack: What `Universal.fit` returned, or a `PerInstance` attack to run on each batch.
        device: Where to run. By default, where the model is.
        quiet: False shows the progress.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=1).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 1, clips.classes, clips.shape)
        >>> len(video.evaluate(detector, clips, video.InstanceNoise(steps=1)).detections)
        2
    """
    require(
        attack is None or isinstance(attack, Perturbation | PerInstance),
        "A universal attack is fitted on other clips first: pass attack.fit(model, training_clips).",
    )
    seed, device = getattr(attack, "seed", 0), device or getattr(attack, "device", None)
    with showing(quiet), open_job(model, clips, seed=seed, device=device) as job:
        return score_clips(job, attack)


def score_clips(job: Job, attack: Threat = None, watch: Callable[[AttackedBatch], None] = lambda batch: None) -> Scores:
    """By the deployed model, on frames rounded to 8 bits. `watch` sees each batch."""
    detections, truths = [], []
    with task("Searching each clip" if isinstance(attack, PerInstance) else "Scoring") as tick:
        work = partial(_attack_batch, job, attack, torch.Generator().manual_seed(0), tick)
        for batch in job.map_batches(work, getattr(attack, "batch_size", None)):
            detections += batch.detections
            truths += batch.truths
            watch(batch)
    return Scores(job.clips.classes, detections, truths)


def _attack_batch(
    job: Job, attack: Threat, generator: torch.Generator, tick: Callable[[float], None], rows: range
) -> AttackedBatch:
    clips, notes, tick = job.read(rows), {}, part_of(tick, len(rows) / len(job.clips))
    batch, perturbation = stacked(clips, job.model.device), None
    if isinstance(attack, PerInstance):
        found = attack.search(job, batch, tick)
        perturbation, notes = attack.perturbation(found.change), found.notes
    else:
        perturbation = None if attack is None else _for_rows(attack, rows, len(job.clips))
        tick(1)
    x = batch["x"] if perturbation is None else perturbation.apply(batch["x"], generator, batch.get("window"))
    truths = [Truth(**{field.name: getattr(clip, field.name) for field in fields(Truth)}) for clip in clips]
    return AttackedBatch(rows, x, perturbation, job.detect(x), truths, notes)


def _for_rows(perturbation: Perturbation, rows: range, count: int) -> Perturbation:
    values = perturbation.values
    if values.ndim == (4 if isinstance(perturbation, Added) else 3):
        return perturbation
    require(len(values) == count, f"These are the perturbations of {len(values)} clips, not of {count}.")
    return replace(perturbation, values=values[rows.start : rows.stop])
