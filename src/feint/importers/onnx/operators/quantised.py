"""Quantisation, with the gradient passed straight through the rounding (Bengio et al. 2013).

Quantised values are floats that hold whole numbers, since integers carry no gradient. Saturation keeps its true
gradient but for a `LEAK`, because quantisers drop each ReLU and leave its work to the range of the next operator.
"""

import torch
from torch import Tensor

from feint.importers.onnx.graph import DTYPES
from feint.importers.onnx.operators.table import operator
from feint.importers.onnx.stacking import broadcasts

LEAK = 1e-4
"""The slope outside the range. A confident model's logits may all saturate, and a search still needs a direction."""


def spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, for the whole tensor, an axis or blocks along one, as floats that broadcast against x."""
    values = values.float()
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    if values.numel() == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim == 1 else values


def to_codes(x: Tensor, scale: Tensor | float, zero: Tensor | float, dtype: torch.dtype) -> Tensor:
    limits = torch.iinfo(dtype)
    unrounded = x.float() / scale
    codes = unrounded.detach().round() + zero
    saturated = codes.clamp(limits.min, limits.max)
    # A range that starts at zero is a ReLU, so what lies just below it counts as outside.
    return _pass_through(saturated, unrounded, (saturated == codes) & (unrounded + zero >= limits.min))


def _pass_through(values: Tensor, x: Tensor, inside: Tensor) -> Tensor:
    """`values`, with the gradient of x."""
    y = x * torch.where(inside, 1.0, LEAK)
    y.detach().copy_(values)
    return y


@operator("QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor:
    dtype = DTYPES[output_dtype or 2] if zero is None else torch.uint8 if zero.is_floating_point() else zero.dtype
    offset = 0.0 if zero is None else spread(zero, x, axis, block_size)
    return to_codes(x, spread(scale, x, axis, block_size), offset, dtype)


@operator("DequantizeLinear")
def dequantize_linear(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    centred = x.float() if zero is None else x.float() - spread(zero, x, axis, block_size)
    return centred * spread(scale, x, axis, block_size)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The range carries no gradient, as quantising and dequantising by it cancel. Nothing lies outside it."""
    x = x.float()
    low, high = x.detach().amin().clamp_max(0), x.detach().amax().clamp_min(0)
    scale = torch.where(high > low, (high - low) / 255, 1)
    zero = (-low / scale).round()
    smooth = x / scale
    return (smooth.detach().round() + zero).clamp(0, 255) + (smooth - smooth.detach()), scale, zero


@operator("feint.FakeQuantize", rule=broadcasts)
def fake_quantize(x: Tensor, *, scale: float, low: int, high: int) -> Tensor:
    """A QuantizeLinear and the DequantizeLinear after it, with the limits counted from the zero point."""
    x = x.float()
    values = x.detach().clamp(low * scale, high * scale)
    inside = values == x if x.requires_grad else None
    values.div_(scale).round_().mul_(scale)
    return values if inside is None else _pass_through(values, x, inside)


@operator("feint.Rounded", rule=broadcasts)
def rounded(x: Tensor, values: Tensor) -> Tensor:
    """`values`, as a cast of x, which is what a classifier's last activation is followed through."""
    y = x.to(values.dtype, copy=True)
    y.detach().copy_(values.detach())
    return y


@operator("feint.Encode")
def encode(weight: Tensor, scale: Tensor, zero: Tensor, *, dtype: torch.dtype) -> Tensor:
    """A trained weight's codes. One that has left the range keeps its gradient, or it could never come back."""
    smooth = weight / scale
    return to_codes(weight.detach(), scale, zero, dtype) + (smooth - smooth.detach())
