"""Adversarial training of a detector."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torch import Tensor

from feint.core.checkpoint import Checkpoint
from feint.core.engine import frozen, pick_device, seeded
from feint.core.errors import choose, require
from feint.core.fingerprint import fingerprint
from feint.core.hardening import Hardened, check_trainable, understudy
from feint.core.progress import showing
from feint.core.step import State
from feint.core.training import fit
from feint.video.attacks.base import PerInstance
from feint.video.attacks.noise import EPS, InstanceNoise, whole_levels
from feint.video.attacks.patch import InstancePatch, Patch, default_side
from feint.video.attacks.perturbations import check_side
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.evaluation import scored
from feint.video.hardening.methods import METHODS, Sparring
from feint.video.models.temporal import TemporalDetector
from feint.video.stage import Stage, staged
from feint.video.training import DECAY, RATE, Lessons, check_teachable, planned_updates, untrained

LONGER = 2
"""How many times as many updates as plain training."""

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
    """Fine-tunes a copy of `model` against the `threats`: by default all that the method knows, noise and patches.

    A preset's name is trained from scratch. The copy is kept as it stood when its AP was highest under 10-step attacks
    on held-out training clips. With a folder to `resume_in`, the same call carries on after an interruption.
    """
    way, threats, place = choose("method", method, METHODS), threats_for(method, threats), pick_device(device)
    updates, eps = LONGER * planned_updates(clips, effort) if updates is None else updates, whole_levels(eps)
    require(
        not isinstance(model, str) or method != "reuse", "reuse makes its patches against a trained model: pass one."
    )
    with seeded(seed), showing(quiet), torch.compiler.set_stance("force_eager"):
        original = Detector.of(untrained(clips, model, seed=seed) if isinstance(model, str) else model)
        check_hardenable(original, clips)
        with staged(original, clips, device=place) as stage:
            clips, detector, generator = stage.clips, stage.detector, torch.Generator().manual_seed(seed)
            require(detector.differentiable, "Hardening needs a detector that passes gradients back to its input.")
            side = default_side(*clips.shape) if patch_size is None else patch_size
            check_side(side, *clips.shape)
            kept, held = clips.held_out(HELD_OUT, generator)
            pool = _pool(stage.on(kept), side, updates, seed) if method == "reuse" else []
        probes = [InstanceNoise(eps=eps) if threat == "noise" else InstancePatch(side=side) for threat in threats]
        builtin, start = isinstance(original.model, TemporalDetector), original.model
        if from_scratch and builtin:
            start = untrained(clips, start.recipe["name"], seed=seed)
        with understudy(start, place, afresh=from_scratch and not builtin) as copy:
            detector = replace(detector, model=copy)
            model_key = None if resume_in is None else fingerprint(copy, detector.columns)
            lessons = Lessons(kept, detector, place, seed)
            x, checkpoint = next(lessons.batches(0))["x"], None
            if resume_in is not None:
                # The answers stand for what the model reads from outside itself. Rounding hides a CPU's thread count.
                with frozen(copy), torch.no_grad():
                    answers = detector.summary(x, resize=False).bfloat16()
                given = kept.digest(), held.digest(), x.shape, method, threats, eps, side, updates, seed, pool
                checkpoint = Checkpoint.of(Path(resume_in), model_key, answers, given, place.type)
            fitted = fit(
                copy,
                Sparring(way, detector, x, eps * ("noise" in threats), side * ("patch" in threats)),
                partial(_batches, lessons, way.repeats, pool),
                updates=updates,
                rate=0.75 * RATE if builtin else 2e-4,
                decay=DECAY,
                kernels=None if builtin else lessons.tuned.for_training,
                score=partial(_robust_map, detector, held.sample(MOST_HELD_OUT, generator), probes),
                checkpoint=checkpoint,
                description=f"Hardening with {method}",
            )
    return Hardened(copy, method, fitted, checkpoint)


def threats_for(method: str, threats: str | Sequence[str] | None) -> list[str]:
    known = choose("method", method, METHODS).threats
    names = threats.split(",") if isinstance(threats, str) else known if threats is None else threats
    chosen = {choose(f"threat for {method}", name.strip(), {name: name for name in known}) for name in names}
    require(chosen, "--threats must name noise, patch or both.")
    return sorted(chosen)


def check_hardenable(detector: Detector, clips: Clips) -> None:
    check_trainable(detector.model)
    require(detector.has_loss, "Hardening needs the detector's training loss. Give it a method loss(outputs, targets).")
    check_teachable(clips)
    own = detector.classes or clips.classes
    require(
        len(own) == len(clips.classes),
        f"The detector has {len(own)} classes and the data {len(clips.classes)}, so hardening would teach it that the "
        "others don't exist. Name them all with --classes.",
    )


def _pool(stage: Stage, side: int, updates: int, seed: int) -> list[Tensor]:
    attack = Patch(side=side, position=None, steps=max(1, updates // 20))
    return [replace(attack, seed=seed + number).fit_on(stage).values for number in range(POOL)]


def _batches(lessons: Lessons, repeats: int, pool: list[Tensor], start: int) -> Iterator[State]:
    extra = {"pool": torch.stack(pool).to(lessons.device)} if pool else {}
    return (batch | extra for batch in lessons.batches(start, repeats))


def _robust_map(detector: Detector, clips: Clips, probes: Sequence[PerInstance]) -> float:
    with staged(detector, clips) as stage:
        return mean(scored(stage, replace(probe, objective="outrank", steps=10)).map or 0 for probe in probes)
