"""The training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from feint.core.engine import Kernels, device_of, has_bfloat16
from feint.core.errors import require
from feint.core.progress import task


def fit(
    model: nn.Module,
    loss: Callable[..., Tensor],
    batches: Iterator[Sequence[Tensor]],
    *,
    updates: int,
    rate: float,
    description: str = "Training",
) -> None:
    """Lowers `loss(*batch)` with AdamW, warming up and then easing off, and leaves `model` in evaluation mode."""
    device = device_of(model, torch.device("cpu"))
    kernels = Kernels(has_bfloat16(device))
    weights = list(model.parameters())
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=0.01, fused=True)
    model.train()
    with task(description) as tick:
        for update, batch in enumerate(islice(batches, updates)):
            optimiser.param_groups[0]["lr"] = rate * _schedule((update + 0.5) / updates)
            kernels.run(loss, *(part.to(device) for part in batch)).backward()
            nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            tick(1 / updates)
    model.eval()
    require(all(weight.isfinite().all() for weight in weights), f"{description} diverged. Check for extreme values.")


def draws(weights: Tensor, count: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless batches of `count` rows, each row as often as its weight says.

    Systematic sampling spreads a batch evenly over the rows, so where they are sorted by class every batch has the
    same mix of classes, and batch norm sees the same statistics in training as afterwards.
    """
    edges = weights.double().cumsum(0) / weights.double().sum()
    while True:
        points = (torch.arange(count) + torch.rand(count, generator=generator, dtype=torch.float64)) / count
        yield torch.searchsorted(edges, points).clamp_max(len(edges) - 1)


def _schedule(time: float) -> float:
    return min(time / 0.1, (1 + math.cos(math.pi * time)) / 2)
