"""Gradients for a classifier that gives none: from finite differences, or from a differentiable twin."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from feint.core.engine import in_batches, scoring
from feint.core.errors import require
from feint.series.evaluation import PreparedClassifier
from feint.series.models.base import moments

Forward = Callable[[Tensor], Tensor]

CALL = 1 << 20
"""The values in one call of the model. Calling an estimator costs as much as hundreds of rows, so it is large."""

FINE = 1e-3
WIDE = (0.01, 0.03, 0.1, 0.3)
"""The widths to try on a model that is flat between steps, as trees are."""


@dataclass(frozen=True)
class Differences:
    """Estimates gradients by finite differences, with the probes in large batches.

    Fine probes move one value each, which gives a smooth model's whole gradient. Where there are more values than
    probes, each moves a random group. Wide probes are pairs of opposite random curves, and give the gradient of the
    model as blurred by them (Salimans et al. 2017, Evolution strategies as a scalable alternative to reinforcement
    learning). A probe may lie outside the attacker's limits, since only the slope is taken from it.

    Args:
        probes: The most queries that one gradient of one series costs.
        width: The size of a probe, in standard deviations of the series. Above 0.001 they are wide.
        seed: Seeds the random probes.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x = lambda x: x.numpy().mean((1, 2)).round(1), torch.linspace(-0.7, 1.3, 8).view(1, 1, 8)
        >>> series.PGD(eps=0.5, gradient=series.Differences(width=0.3))(model, x, torch.tensor([1])).fooled
        tensor([True])
    """

    probes: int = 2048
    width: float = FINE
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.probes >= 2 and self.width > 0, "Differences need at least 2 probes, and a width above 0.")

    @property
    def fine(self) -> bool:
        return self.width <= FINE

    def cost(self, values: int) -> int:
        """The queries that a gradient takes, for a series of that many values."""
        return min(self.probes, values) if self.fine else self.probes // 2 * 2

    def fit(self, model: PreparedClassifier) -> Self:
        """With the narrowest probes that show the model's slope."""
        return replace(self, width=FINE) if _is_smooth(model) else self.widen(model)

    def widen(self, model: PreparedClassifier) -> Self:
        """With the narrowest wide probes of which most change the model's answer."""
        for width in WIDE:
            trial = replace(self, probes=32, width=width)
            moved = [changes.any(1).float().mean() for _, changes in trial.measure(model, model.sample)]
            if torch.stack(moved).median() >= 0.75:
                break
        return replace(self, width=width, probes=min(self.probes, max(model.sample[0].numel() // 4, 64)))

    def attach(self, model: PreparedClassifier) -> Forward:
        return lambda x: _Estimated.apply(x, model, self)  # type: ignore[no-untyped-call]

    def measure(self, model: PreparedClassifier, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each series: (R, C, L) vectors, and the (R, K) weights by which they add up to each logit's gradient."""
        count = self.cost(x.shape[1:].numel())
        for batch in x.split(max(1, CALL // (count * x.shape[1:].numel()))):
            # Far from zero, a smaller move would be lost to rounding.
            sizes = torch.stack([self.width * moments(series[None])[1] for series in batch])
            sizes = sizes.maximum(64 * torch.finfo(x.dtype).eps * batch.abs().nan_to_num())[:, None]
            directions, centre = torch.stack([self._draw(series, count) for series in batch]), batch[:, None]
            probes = torch.cat([centre + sizes * directions, centre if self.fine else centre - sizes * directions], 1)
            up, down = (
                _ask(model, probes.flatten(0, 1)).unflatten(0, probes.shape[:2]).tensor_split([len(directions[0])], 1)
            )
            changes = (up - down).nan_to_num(0, 0, 0).to(x) / (1 if self.fine else count)
            yield from zip(directions / sizes, changes, strict=True)

    def _draw(self, x: Tensor, count: int) -> Tensor:
        """New for each iterate, and the same in any batch."""
        generator = torch.Generator().manual_seed(zlib.crc32(x.cpu().numpy().tobytes(), self.seed))
        return (
            _draw_groups(count, x.shape, generator) if self.fine else _draw_curves(count // 2, x.shape, generator)
        ).to(x)


@dataclass(frozen=True, eq=False)
class Twin:
    """Takes the gradient from `logits`, and the answers from the model (Athalye et al. 2018, Obfuscated gradients)."""

    logits: Forward

    def cost(self, values: int) -> int:
        return 1

    def attach(self, model: PreparedClassifier) -> Forward:
        def forward(x: Tensor) -> Tensor:
            own = self.logits(x)
            return model.score(x.detach()) + (own - own.detach())

        return forward


def gives_no_gradient(model: PreparedClassifier) -> bool:
    return not model.tuner.slope.any()


class _Estimated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, model: PreparedClassifier, differences: Differences) -> Tensor:
        ctx.x, ctx.model, ctx.differences, ctx.jacobians = x.detach(), model, differences, {}
        return model.score(ctx.x)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        slopes, rows = torch.zeros_like(ctx.x), weights.any(1).nonzero()[:, 0].tolist()
        # An attack may ask for several classes' gradients at one point.
        if new := [row for row in rows if row not in ctx.jacobians]:
            for row, (vectors, changes) in zip(new, ctx.differences.measure(ctx.model, ctx.x[new]), strict=True):
                ctx.jacobians[row] = torch.tensordot(changes.T, vectors, 1)
        for row in rows:
            slopes[row] = torch.tensordot(weights[row].to(slopes), ctx.jacobians[row], 1)
        return slopes, None, None


def _ask(model: PreparedClassifier, x: Tensor) -> Tensor:
    """An estimator's `predict` has no slope, so it isn't asked."""
    adapter = model.adapter.with_signature(rule=replace(model.adapter.signature.rule, predicts=False))
    with scoring():
        return in_batches(adapter.logits, x, max(model.batch_size, CALL // x[0].numel() + 1))


def _draw_groups(count: int, shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Each value is in one of the directions, with a random sign."""
    groups = torch.randperm(shape.numel(), generator=generator) % count
    signs = 2.0 * torch.randint(2, (1, shape.numel()), generator=generator) - 1
    return torch.zeros(count, shape.numel()).scatter_(0, groups[None], signs).view(count, *shape)


def _draw_curves(count: int, shape: torch.Size, generator: torch.Generator) -> Tensor:
    """From white noise to little more than an offset, since features such as a mean hardly feel white noise."""
    channels, length = shape
    noise = torch.randn(count, channels, 2 * length, generator=generator)
    corners = length ** (1.3 * torch.rand(count, 1, 1, generator=generator) - 0.2)
    spectrum = torch.fft.rfft(noise) / (1 + (torch.arange(length + 1) / corners) ** 2).sqrt()
    curves: Tensor = torch.fft.irfft(spectrum)[..., :length]
    return curves / curves.square().mean((1, 2), keepdim=True).sqrt()


def _is_smooth(model: PreparedClassifier) -> bool:
    """Whether, on most series, the same probes give the same slopes at a third of the width."""
    first, second = (
        torch.stack([changes.flatten() for _, changes in Differences(64, width).measure(model, model.sample)])
        for width in (FINE, FINE / 3)
    )
    return bool(((first - 3 * second).norm(dim=1) < 0.3 * first.norm(dim=1)).float().mean() > 0.5)
