"""Arrays and settings as users pass them, checked and turned into tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.core.errors import FeintError, require

PerChannel = float | Sequence[float] | Tensor
"""One number, or one for each channel, in the user's units."""


def as_tensor(name: str, values: Any) -> Tensor:
    """A copy that autograd can use, whatever mode the original was made in."""
    try:
        return values.detach().clone() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError) as error:
        raise FeintError(f"{name} must be an array of numbers ({error})") from error


def as_series(x: Any) -> Tensor:
    """(N, C, L) in float32, or in float64 if it came so."""
    series = as_tensor("x", x)
    require(series.ndim in (2, 3) and series.numel(), f"x must be (N, C, L) or (N, L), not {tuple(series.shape)}.")
    require(not series.isinf().any(), "x holds infinities. Mark values that are missing with NaN.")
    series = series if series.dtype == torch.float64 else series.float()
    return series.contiguous() if series.ndim == 3 else series[:, None].contiguous()


def as_labels(y: Any, count: int) -> Tensor:
    """(N,) class indices, or (N, K) zeros and ones."""
    labels = as_tensor("y", y)
    labels = labels.flatten() if labels.ndim == 0 or labels.shape[1:] == (1,) else labels
    require(
        labels.ndim <= 2 and len(labels) == count, f"y must be ({count},) or ({count}, K), not {tuple(labels.shape)}."
    )
    whole = (labels == labels.long()).all() and labels.min() >= 0 and (labels.ndim == 1 or labels.max() <= 1)
    require(whole, "y must hold class indices that count from 0, or for several labels a series, zeros and ones.")
    return labels.long()


def numbers(name: str, values: PerChannel) -> Tensor:
    """Finite and not negative, in float64."""
    tensor = as_tensor(name, values).double().flatten()
    shown = ", ".join(f"{value:g}" for value in tensor.tolist())
    require(len(tensor) and tensor.isfinite().all() and tensor.min() >= 0, f"{name} must be 0 or more, not {shown}.")
    return tensor


def per_channel(name: str, values: PerChannel, x: Tensor) -> Tensor:
    """(C, 1) in float64, on the device of the series `x`."""
    tensor, channels = as_tensor(name, values).double().flatten(), x.shape[1]
    require(
        len(tensor) in (1, channels),
        f"{name} has {len(tensor)} numbers. Give 1, or one for each of {channels} channels.",
    )
    return tensor.expand(channels)[:, None].to(x.device)


def as_json(values: PerChannel) -> Any:
    """As JSON holds it: one number, or a list."""
    return as_tensor("a setting", values).double().flatten().squeeze().tolist()


def as_units(sizes: Tensor) -> Tensor:
    """Sizes to measure each channel in. One that is zero can't change, so any will do."""
    return torch.where(sizes > 0, sizes, 1)
