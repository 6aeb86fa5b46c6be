"""The speed table's rows for detectors."""

from functools import partial

import torch
from common import memory
from loops import frames, presence, universal_noise
from machine import flops, timed
from race import Lap, Line, race

from feint import video
from feint.video.attacks.base import CLIPS_A_STEP
from feint.video.attacks.noise import EPS


def noise(plan):
    """A step's cost is the difference between a long run and a short one, which leaves out the set-up."""
    device, (short, long) = plan.stock.device, plan.sizes.noise_steps
    for preset in plan.chosen(["paper" if device.type == "cuda" else "tiny"]):
        detector, clips = plan.stock.model(preset), plan.stock.clips(preset)
        x = frames(clips, range(len(clips)), "cpu")[:CLIPS_A_STEP].to(device)  # neither side pays for decoding
        ours = {"Noise": partial(_fitted, detector, clips)}
        theirs = {"a plain float32 loop": partial(universal_noise, detector, clips, device, EPS, batch_size=len(x))}
        timings = race([ours, theirs], plan.repeats, partial(_step, short, long, detector, x))
        notes = f"{len(x)} clips of {clips.shape[0]}x{clips.shape[1]}", f"cold is all {long} steps", _peaks(*timings)
        job, work = f"One universal-noise step: {preset}", flops(detector, x) * len(x)
        yield Line(job, *timings, (2, 5), "confidence removed", 0.01, work, notes)


def _fitted(detector, clips, steps):
    return video.Noise(steps=steps, batch_size=CLIPS_A_STEP).fit(detector, clips).values


def _step(short, long, detector, x, fit):
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
    whole, values = timed(fit, long)
    peak = torch.cuda.max_memory_allocated() if x.is_cuda else 0
    seconds = max(whole - timed(fit, short)[0], 1e-9) / (long - short)
    with torch.no_grad():
        left = presence(detector, video.Added(values).apply(x)).sum() / presence(detector, x).sum()
    return Lap(seconds, whole, 1 - float(left), peak=peak)


def _peaks(ours, theirs):
    mine, other = ours.laps[-1].peak, theirs.laps[-1].peak
    return mine and f"peak {memory(mine)} and {memory(other)}: {mine / other:.0%}, against a goal of 33%"


def hardening(plan):
    """So few updates can't harden a detector, so the scores aren't compared."""
    for preset in plan.chosen(["tiny"]):
        updates, (repeats, fewer) = plan.sizes.updates, plan.slow()
        detector, clips, device = plan.stock.model(preset), plan.stock.clips(preset), plan.stock.device
        frames(clips, range(len(clips)), "cpu")
        train = partial(video.adversarial_training, detector, clips, updates=updates, device=device, quiet=True)
        sides = [{f"`{method}` hardening": partial(train, method=method)} for method in ("free", "pgd")]
        notes = f"{updates} updates, too few to compare strength", "cold includes set-up and scoring", fewer
        timings = race(sides, repeats, _training)
        yield Line(f"`free` hardening: {preset}", *timings, (3, 3), "attacked mAP", slack=1, notes=notes)


def _training(train):
    whole, hardened = timed(train)
    return Lap(hardened.seconds, whole, max(hardened.fitted.scores.values()))
