"""The limits on an attacker, as users state them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.errors import FeintError, require
from feint.core.norms import Norm
from feint.series.tensors import PerChannel, as_tensor, numbers, per_channel


@dataclass(frozen=True, eq=False, kw_only=True)
class Limits:
    """All in the user's units, and each number may be one for each channel.

    `eps` caps the change's `norm`. Series stay within `bounds`, a pair (low, high). Changes are whole multiples of
    `quantum`, the sensor's smallest step. `mask` broadcasts against (C, L) and is true where a value may change.
    """

    eps: PerChannel | None = None
    norm: Norm = "linf"
    bounds: tuple[PerChannel, PerChannel] | None = None
    quantum: PerChannel | None = None
    mask: Any = None

    def __post_init__(self) -> None:
        require(self.norm in ("linf", "l2"), f"The norm must be linf or l2, not {self.norm!r}.")
        require(self.bounds is None or len(self.bounds) == 2, "bounds must be a pair: low and high.")
        for name, values in (("eps", self.eps), ("quantum", self.quantum)):
            if values is not None:
                numbers(name, values)

    def budget(self, x: Tensor) -> Budget:
        """These limits for the series `x`, or an error where they don't fit."""
        return Budget(
            self.norm,
            eps=None if self.eps is None else _within(per_channel("eps", self.eps, x)),
            bounds=None if self.bounds is None else _bounds(*self.bounds, x),
            mask=None if self.mask is None else _mask(self.mask, x),
            quantum=None if self.quantum is None else per_channel("quantum", self.quantum, x).to(torch.float32),
        )


def _within(values: Tensor, towards: float = 0.0) -> Tensor:
    """In float32, rounded the safe way."""
    rounded = values.float()
    beyond = rounded > values if towards <= 0 else rounded < values
    return torch.where(beyond, rounded.nextafter(torch.full_like(rounded, towards)), rounded)


def _bounds(low: PerChannel, high: PerChannel, x: Tensor) -> tuple[Tensor, Tensor]:
    lower, upper = per_channel("bounds", low, x), per_channel("bounds", high, x)
    require((lower < upper).all(), f"The bounds must be low then high, not {low} then {high}.")
    outside = (x < lower.to(x.dtype)) | (x > upper.to(x.dtype))
    if outside.any():
        series, channel, step = outside.nonzero()[0].tolist()
        raise FeintError(
            f"Series {series} is {x[series, channel, step]:g} at channel {channel}, step {step}, outside the bounds "
            f"{lower[channel, 0]:g} to {upper[channel, 0]:g}. Give --bounds that hold the clean data, in its own units."
        )
    return (lower, upper) if x.dtype == torch.float64 else (_within(lower, torch.inf), _within(upper, -torch.inf))


def _mask(mask: Any, x: Tensor) -> Tensor:
    tensor: Tensor = torch.atleast_2d(as_tensor("mask", mask)).bool()
    _, channels, length = x.shape
    fits = tensor.ndim == 2 and tensor.shape[0] in (1, channels) and tensor.shape[1] in (1, length)
    require(
        fits, f"The mask must be ({channels}, {length}), ({channels}, 1) or ({length},), not {tuple(tensor.shape)}."
    )
    require(tensor.any(), "The mask lets nothing change. It is true where the attacker may act.")
    return tensor.to(x.device)


def mask(x: Tensor, channels: Sequence[int] | None = None, steps: Sequence[tuple[int, int]] | None = None) -> Tensor:
    """The mask, for series like `x`, that allows these channels within these spans of steps.

    Args:
        x: Series, (N, C, L).
        channels: Counted from 0. By default all.
        steps: Spans (start, stop), counted from 0 and without their stop. By default all.

    Example:
        >>> import torch
        >>> from feint import series
        >>> series.mask(torch.zeros(1, 2, 4), channels=[1], steps=[(1, 3)]).int().tolist()
        [[0, 0, 0, 0], [0, 1, 1, 0]]
    """
    _, count, length = x.shape
    rows, columns = torch.full((count, 1), channels is None), torch.full((length,), steps is None)
    for channel in channels or ():
        require(0 <= channel < count, f"There is no channel {channel}: they count from 0 to {count - 1}.")
        rows[channel] = True
    for start, stop in steps or ():
        require(0 <= start < stop <= length, f"The steps {start}:{stop} aren't a span within 0:{length}.")
        columns[start:stop] = True
    return rows & columns
