"""Attacks as plain float32 loops, for the jobs that no peer does."""

import torch
from torch.nn import functional as F

from feint.core.training import sample_rows
from feint.video.batches import read_clips


def passes(model, x, steps, batch_size):
    """The model's own cost: forward, and back to the input."""
    for batch in x.split(batch_size):
        for _ in range(steps):
            output = model(batch := batch.detach().requires_grad_())
            torch.autograd.grad((output[1] if isinstance(output, tuple) else output).sum(), batch)


def concealed_ifgsm(model, monitor, x, y, step_size, alpha, steps):
    """Which series, at any step, fooled the model with the monitor quiet."""
    won = torch.zeros_like(y, dtype=torch.bool)
    for step in range(steps + 1):
        x = x.detach().requires_grad_()
        logits, excess = model(x), monitor.excess(x)
        won |= (logits.argmax(1) != y) & (excess <= 0)
        if step < steps:
            loss = F.cross_entropy(logits, y, reduction="sum") + alpha * F.softplus(-excess).sum()
            x = x + step_size * torch.autograd.grad(loss, x)[0].sign()
    return won


def presence(detector, x):
    """The loss for an empty label, -Σ log(1 - p), for each clip."""
    return -(-detector(x)[1].exp().clamp_max(1 - 1e-6)).log1p().sum((1, 2))


def frames(clips, rows, device):
    return torch.stack([clip.frames for clip in read_clips(clips, rows)]).to(device).float().div_(255)


def universal_noise(detector, clips, device, eps, steps, batch_size):
    """Adam on one noise for all clips, with feint's rates and batches. The weights are left as they come."""
    noise = torch.zeros_like(frames(clips, [0], device)[0], requires_grad=True)
    optimiser = torch.optim.Adam([noise], 0.2 * eps)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 0.02 * eps)
    batches = sample_rows(torch.ones(len(clips)), batch_size, torch.Generator().manual_seed(0))
    for _ in range(steps):
        x = frames(clips, next(batches).tolist(), device)
        presence(detector, (x + noise).clamp(0, 1)).log().sum().backward()
        optimiser.step()
        schedule.step()
        noise.detach().clamp_(-eps, eps)
        optimiser.zero_grad()
        detector.zero_grad()
    return noise.detach()
