"""What stops a search though the model isn't robust: a missing gradient, and inputs to which it answers NaN."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import batched
from feint.core.norms import batch_view
from feint.series.attacks.job import Job
from feint.series.evaluation import PreparedClassifier, score
from feint.series.models.base import moments

BISECTIONS, BLOCK_QUERIES = 24, 128


def lacks_gradient(model: PreparedClassifier, x: Tensor, y: Tensor, budget: Budget, *, shaken: bool = False) -> Tensor:
    """(N,): whether a series' gradient is missing, zero or not finite where it may change. `shaken` looks nearby.

    A model may also hide a single channel, by rounding it, say: then no series has a gradient there, yet it matters.
    """
    classifier, free = model.adapter, budget.free(x)
    noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(x.device) * moments(x)[1]
    x = budget.apply(0.1 * noise, x) if shaken else x

    def find_peaks(rows: range) -> Tensor:
        """(N, C): the largest gradient among the values that may change."""
        part = slice(rows.start, rows.stop)
        batch = x[part].to(model.device, copy=True).requires_grad_()
        loss = classifier.loss(classifier.logits(batch), y[part].to(model.device)).sum()
        slope = torch.autograd.grad(loss, batch, materialize_grads=True)[0] if loss.requires_grad else 0 * batch
        return torch.where(free[part], slope.detach().to(x.device), 0).abs().amax(2)

    peaks = torch.cat(list(batched(find_peaks, len(x), model.batch_size)))
    lacking = ~peaks.isfinite().all(1) | (peaks == 0).all(1)
    silent = (peaks == 0).all(0)[:, None] & free
    if silent.any() and not lacking.all():
        lacking |= ~score(model, budget.apply(noise * silent, x)).isclose(score(model, x)).all(1)
    return lacking & free.flatten(1).any(1)


def find_finite_range(job: Job) -> tuple[Tensor, Tensor]:
    """The lowest and the highest that each value can go, within the budget, before the model answers NaN."""
    x = job.x.nan_to_num()
    reach = job.state.get("eps", 3 * (x.amax(2, keepdim=True) - x.amin(2, keepdim=True)).clamp_min(1e-3))

    def find_room(sign: int) -> Tensor:
        def is_finite(room: Tensor) -> Tensor:
            with torch.no_grad():
                return ~job.logits(sign * room, job.state).isnan().any(1)

        most = replace(job.budget, eps=None).confine(sign * reach.expand_as(x), job.x).abs()
        room = _free_blocks(is_finite, _lower_floors(is_finite, -sign * x, most), most)
        return torch.where(room < most, 0.999 * room, room)  # so that rounding can't carry a value over the edge

    return x - find_room(-1), x + find_room(1)


def _lower_floors(is_finite: Callable[[Tensor], Tensor], x: Tensor, most: Tensor) -> Tensor:
    """How far values can fall above one floor for each channel. That is all it takes for a logarithm or a root."""
    room = torch.zeros_like(x)
    for channel in range(x.shape[1]):
        values, trial = x[:, channel], room.clone()
        floor = broken = (values - most[:, channel]).amin(1, keepdim=True)
        safe = values.amax(1, keepdim=True)
        for _ in range(BISECTIONS):
            trial[:, channel] = (values - floor).clamp_min(0).minimum(most[:, channel])
            finite = is_finite(trial)[:, None]
            room[:, channel] = torch.where(finite, trial[:, channel], room[:, channel])
            safe, broken = torch.where(finite, floor, safe), torch.where(finite, broken, floor)
            floor = (safe + broken) / 2
            if torch.equal(safe, broken):
                break
    return room


def _free_blocks(is_finite: Callable[[Tensor], Tensor], room: Tensor, most: Tensor) -> Tensor:
    """Gives all their room to the values that need no floor, in blocks that grow after a success and else shrink."""
    places = torch.arange(room[0].numel(), device=room.device).view_as(room[0])
    start = batch_view(torch.zeros(len(room), dtype=torch.long, device=room.device), room)
    width = start + places.numel()
    for _ in range(BLOCK_QUERIES):
        trial = torch.where((places >= start) & (places < start + width), most, room)
        finite = batch_view(is_finite(trial), room)
        room, start = torch.where(finite, trial, room), start + width * (finite | (width == 1))
        width = torch.where(finite, 2 * width, width // 2).clamp(1, places.numel())
        if (start >= places.numel()).all():
            break
    return room
