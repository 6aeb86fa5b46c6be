"""Adversarial training of a detector."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torch import Tensor

from feint.audit.attack import explain_missing_gradient
from feint.core.checkpoint import Checkpoint
from feint.core.engine import frozen, pick_device, seeded, uncompiled
from feint.core.errors import choose, require
from feint.core.fingerprint import fingerprint
from feint.core.hardening import LONGER, Hardened, check_trainable, trainable_copy
from feint.core.progress import showing
from feint.core.step import State
from feint.core.training import fit
from feint.video.attacks.base import PerInstance
from feint.video.attacks.noise import EPS, InstanceNoise, whole_levels
from feint.video.attacks.patch import InstancePatch, Patch, default_side
from feint.video.attacks.perturbations import check_side
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.evaluation import score_clips
from feint.video.hardening.methods import METHODS, AdversarialLoss
from feint.video.job import Job, open_job
from feint.video.models.temporal import TemporalDetector
from feint.video.training import DECAY, RATE, TrainLoader, check_labelled, count_updates, init_detector
from feint.video.yolo.objects import wrap_yolo

HELD_OUT, MOST_HELD_OUT = 0.08, 16
"""The share of the training clips that isn't trained on, and how many of them choose the checkpoint."""

POOL = 4
"""How many patches `reuse` makes against the original model."""


def adversarial_training(
    model: Any,
    clips: Clips,
    *,
    method: str = "free",
    threats: str | Sequence[str] | None = None,
    eps: float = EPS,
    patch_size: int | None = None,
    from_scratch: bool = False,
    updates: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    resume_in: str | Path | None = None,
) -> Hardened:
    """Fine-tunes a copy of `model` against noise and patches, and returns it as the result's `model`.

    The copy is kept as it stood when its AP was highest under 10-step attacks on held-out training clips.

    Args:
        model: A module with a method `loss(outputs, targets)`, or a preset's name, which is trained from scratch.
        clips: The labelled training clips.
        method: `free` (Shafahi et al. 2019), `pgd`, `fast`, `rfgsm` or `reuse`.
        threats: `noise`, `patch` or both. By default all that the method knows.
        eps: The most that noise may change a pixel, on the 0-1 scale.
        patch_size: The patch's side. By default it covers 1% of the frame.
        from_scratch: Start from new weights instead of the model's.
        updates: How many batches to train on. By default it goes by the `effort` and the data.
        seed: Seeds everything that is random.
        device: Where to train. By default the best at hand.
        quiet: Show no progress.
        resume_in: A folder for checkpoints, from which the same call carries on after an interruption.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=1, classes="car").at(size=(96, 32))
        >>> video.adversarial_training("tiny", clips, threats="noise", updates=1, quiet=True).method
        'free'
    """
    trainer, threats, place = choose("method", method, METHODS), choose_threats(method, threats), pick_device(device)
    updates, eps = LONGER * count_updates(clips, effort) if updates is None else updates, whole_levels(eps)
    require(
        not isinstance(model, str) or method != "reuse", "reuse makes its patches against a trained model: pass one."
    )
    with seeded(seed), showing(quiet), uncompiled():
        original = Detector.of(init_detector(clips, model, seed=seed) if isinstance(model, str) else model)
        original = original.with_model(wrap_yolo(original.model))
        check_hardenable(original, clips)
        with open_job(original, clips, device=place) as job:
            clips, detector, generator = job.clips, job.detector, torch.Generator().manual_seed(seed)
            require(not job.blind, f"{explain_missing_gradient(detector.backward_error)}, so it can't be hardened.")
            side = default_side(*clips.shape) if patch_size is None else patch_size
            check_side(side, *clips.shape)
            kept, held = clips.held_out(HELD_OUT, generator)
            pool = _fit_patches(job.on(kept), side, updates, seed) if method == "reuse" else []
        probes = [InstanceNoise(eps=eps) if threat == "noise" else InstancePatch(side=side) for threat in threats]
        builtin, start = isinstance(original.model, TemporalDetector), original.model
        if from_scratch and builtin:
            start = init_detector(clips, start.recipe["name"], seed=seed)
        with trainable_copy(start, place, from_scratch=from_scratch and not builtin) as copy:
            detector = replace(detector, model=copy)
            model_key = None if resume_in is None else fingerprint(copy, detector.columns)
            loader = TrainLoader(kept, detector, place, seed)
            x, checkpoint = next(loader.batches(0))["x"], None
            if resume_in is not None:
                with frozen(copy), torch.no_grad():
                    outputs = detector.summary(x, resize=False).bfloat16()
                given = kept.digest(), held.digest(), x.shape, method, threats, eps, side, updates, seed, pool
                checkpoint = Checkpoint.of(Path(resume_in), model_key, outputs, given, place.type)
            fitted = fit(
                copy,
                AdversarialLoss(trainer, detector, x, eps * ("noise" in threats), side * ("patch" in threats)),
                partial(_batches, loader, trainer.repeats, pool),
                updates=updates,
                rate=0.75 * RATE if builtin else 2e-4,
                decay=DECAY,
                kernels=None if builtin else loader.tuned.for_training,
                score=partial(_robust_map, detector, held.sample(MOST_HELD_OUT, generator), probes),
                checkpoint=checkpoint,
                description=f"Hardening with {method}",
            )
    return Hardened(copy, method, fitted, checkpoint)


def choose_threats(method: str, threats: str | Sequence[str] | None) -> list[str]:
    known = choose("method", method, METHODS).threats
    names = threats.split(",") if isinstance(threats, str) else known if threats is None else threats
    chosen = {choose(f"threat for {method}", name.strip(), {name: name for name in known}) for name in names}
    require(chosen, "--threats must name noise, patch or both.")
    return sorted(chosen)


def check_hardenable(detector: Detector, clips: Clips) -> None:
    check_trainable(detector.model)
    require(detector.has_loss, "Hardening needs the detector's training loss. Give it a method loss(outputs, targets).")
    check_labelled(clips)
    own = detector.classes or clips.classes
    require(
        len(own) == len(clips.classes),
        f"The detector has {len(own)} classes and the data {len(clips.classes)}, so hardening would teach it that the "
        "others don't exist. Name them all with --classes.",
    )


def _fit_patches(job: Job, side: int, updates: int, seed: int) -> list[Tensor]:
    attack = Patch(side=side, position=None, steps=max(1, updates // 20))
    return [replace(attack, seed=seed + number).fit_on(job).values for number in range(POOL)]


def _batches(loader: TrainLoader, repeats: int, pool: list[Tensor], start: int) -> Iterator[State]:
    extra = {"pool": torch.stack(pool).to(loader.device)} if pool else {}
    return (batch | extra for batch in loader.batches(start, repeats))


def _robust_map(detector: Detector, clips: Clips, probes: Sequence[PerInstance]) -> float:
    with open_job(detector, clips) as job:
        job = replace(job, strict=False)
        return mean(score_clips(job, replace(probe, objective="outrank", steps=10)).map or 0 for probe in probes)
