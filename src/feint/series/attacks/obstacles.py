"""What stops a search though the model isn't robust: a missing gradient, and inputs to which it answers NaN."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import batched
from feint.core.norms import batch_view
from feint.core.spaces import precise_input
from feint.series.attacks.job import Job
from feint.series.evaluation import PreparedClassifier, score, score_as_searched
from feint.series.gradients import Forward
from feint.series.models.base import moments

BISECTIONS, BLOCK_QUERIES = 24, 128

HIDDEN = 0.08
"""The share of the variance of the margin's changes that a gradient may fail to explain."""


def find_flat(
    model: PreparedClassifier,
    x: Tensor,
    y: Tensor,
    budget: Budget,
    by_channel: bool = False,
    logits: Forward | None = None,
) -> Tensor:
    """(N,): whether a series' gradient is missing, zero or not finite where it may change.

    `by_channel` also looks for a channel that matters, though none of the many series has a gradient there.
    `logits` takes the place of the model's own, where gradients are estimated.
    """
    free = budget.free(x)
    peaks = torch.where(free, _find_slopes(model, logits, x, y), 0).abs().amax(2)
    flat = ~peaks.isfinite().all(1) | (peaks == 0).all(1)
    silent = (peaks == 0).all(0)[:, None] & free
    if by_channel and silent.any() and not flat.all():
        noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)) * moments(x)[1]
        flat |= ~score(model, budget.apply(noise * silent, x)).isclose(score(model, x)).all(1)
    return flat & free.flatten(1).any(1)


def hides_gradient(
    model: PreparedClassifier, x: Tensor, y: Tensor, budget: Budget, logits: Forward | None = None
) -> bool:
    """Whether a fair part of what moves the model's answer is missing from its gradient, as when it rounds its input.

    Along any path, a sound gradient adds up to the change in the margin (Sundararajan et al. 2017, Axiomatic
    attribution for deep networks). What is left over counts only if a path beside it leaves the same, since rounding
    errors and randomness don't. A few coarse paths clear most models, and the rest get many fine ones.
    """
    if logits is None and (not model.adapter.differentiable or model.adapter.is_built_in):
        return not model.adapter.differentiable
    changes, left = _integrate_gradient(model, logits, x, y, budget, paths=8, points=4)
    if left.square().sum() <= HIDDEN / 2 * changes.square().sum():
        return False
    changes, left = _integrate_gradient(model, logits, x, y, budget, paths=24, points=32)
    return bool(
        left.prod(0).sum() > HIDDEN * changes.square().mean(0).sum()
        and torch.cosine_similarity(left[0], left[1], 0) > 0.7
    )


def _integrate_gradient(
    model: PreparedClassifier, logits: Forward | None, x: Tensor, y: Tensor, budget: Budget, paths: int, points: int
) -> tuple[Tensor, Tensor]:
    """(2, paths) each: the margin's change along pairs of parallel random paths, and what the gradient misses of it."""
    rows = torch.linspace(0, len(x) - 1, paths).long().repeat(2)
    x, y, spread, limits = x[rows], y[rows], moments(x)[1], replace(budget, eps=None, quantum=None)
    signs = torch.randn(2, *x.shape, generator=torch.Generator().manual_seed(0)).sign().to(x.device) * budget.free(x)
    centre, reach = 0.03 * spread * signs[0], 0.2 * spread * signs[1, :paths].repeat(2, 1, 1)
    start, end = (limits.apply(centre + side * reach, x) for side in (-1, 1))
    before, after = (model.adapter.margin(score_as_searched(model, series), y) for series in (start, end))
    slopes = sum(
        _find_slopes(model, logits, start.lerp(end, (k + 0.5) / points), y).nan_to_num(0, 0, 0) for k in range(points)
    )
    left = after - before - (slopes / points * (end - start).nan_to_num()).sum((1, 2))
    left = left.masked_fill(left.abs() < 1e-5 * before.abs(), 0)  # all that a nearly flat series shows is rounding
    usable = left.isfinite().view(2, paths).all(0)
    return (after - before).view(2, paths)[:, usable].double(), left.view(2, paths)[:, usable].double()


def _find_slopes(model: PreparedClassifier, logits: Forward | None, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of each series' margin, with NaN where it is."""

    def find(rows: range) -> Tensor:
        batch = x[rows.start : rows.stop].to(model.device, copy=True).requires_grad_()
        margin = model.adapter.margin(
            (logits or model.adapter.logits)(batch), y[rows.start : rows.stop].to(model.device)
        ).sum()
        slope = torch.autograd.grad(margin, batch, materialize_grads=True)[0] if margin.requires_grad else 0 * batch
        return slope.detach().to(x.device)

    return torch.cat(list(batched(find, len(x), model.batch_size)))


def find_finite_range(job: Job) -> tuple[Tensor, Tensor]:
    """The lowest and the highest that each value can go, within the budget, before the model answers NaN."""
    x = precise_input(job.state).nan_to_num()
    reach = job.state.get("eps", 3 * (x.amax(2, keepdim=True) - x.amin(2, keepdim=True)).clamp_min(1e-3)).to(x)

    def find_room(sign: int) -> Tensor:
        def is_finite(room: Tensor) -> Tensor:
            with torch.no_grad():
                return ~job.logits(sign * room.float(), job.state).isnan().any(1)

        most = replace(job.budget, eps=None).confine(sign * reach.expand_as(x), precise_input(job.state)).abs()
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
