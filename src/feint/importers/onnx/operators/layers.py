"""Convolutions, products, normalisation and attention, called in the way that the tuned path swaps."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.importers.onnx.operators.table import operator
from feint.importers.onnx.operators.windows import find_padding, halve, pad_sides
from feint.importers.onnx.stacking import Stack, broadcasts, rows

CONVOLUTIONS: dict[int, Any] = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
TRANSPOSED: dict[int, Any] = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}


@operator("Conv", rule=rows())
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    kernel = weight.shape[2:]
    strides, dilations = strides or [1] * len(kernel), dilations or [1] * len(kernel)
    before, after = find_padding(x.shape[2:], kernel, strides, dilations, pads, auto_pad)
    if before != after:
        x, before = pad_sides(x, before, after), [0] * len(kernel)
    y: Tensor = CONVOLUTIONS[len(kernel)](x, weight, bias, strides, before, dilations, group)
    return y


@operator("ConvTranspose", rule=rows())
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
) -> Tensor:
    rank = x.ndim - 2
    strides, extra, pads = strides or [1] * rank, output_padding or [0] * rank, pads or [0] * 2 * rank
    y: Tensor = TRANSPOSED[rank](x, weight, None, strides, 0, 0, group, dilations or 1)
    before, after = pads[:rank], pads[rank:]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape or [size * stride for size, stride in zip(x.shape[2:], strides, strict=True)]
        totals = [size + more - want for size, more, want in zip(y.shape[2:], extra, wanted[-rank:], strict=True)]
        before, after = halve([max(total, 0) for total in totals], auto_pad)
        after = [size + min(total, 0) for size, total in zip(after, totals, strict=True)]
    y = pad_sides(y, [-size for size in before], [more - size for size, more in zip(after, extra, strict=True)])
    return y if bias is None else y + bias.view(-1, *[1] * rank)


def _multiplies(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
    """Matrices broadcast like anything else, as long as the stack's axis stays out of the product."""
    if any(value.ndim < 2 for value in args):
        return None
    return broadcasts(call, [Stack(x.apart(), x.count) if isinstance(x, Stack) else x for x in args])


def _on_last_axes(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
    """For a layer that leaves alone the axes before `axis`, however many there are."""
    x, axis = args[0], call.keywords.get("axis", -1)
    if any(isinstance(value, Stack) for value in args[1:]) or call.keywords.get("outputs", 1) > 1:
        return None
    axis = axis % x.ndim - x.ndim
    joined = x.joined and -axis < x.ndim
    keywords = {"axis": axis} if "axis" in call.keywords else {}
    return (Stack(call(x.values if joined else x.apart(), *args[1:], **keywords), x.count, joined),)


@operator("MatMul", rule=_multiplies)
def mat_mul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("feint.Linear", rule=_on_last_axes)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.linear(x, weight, bias)


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = alpha * F.linear(a.mT if transA else a, b if transB else b.mT, None)
    return y if c is None else y + beta * c


@operator("Einsum")
def einsum(*xs: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *xs)


@operator("BatchNormalization", rule=rows())
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    if training_mode:
        raise NotImplementedError("it is in training mode")
    return F.batch_norm(x, mean, variance, scale, bias, False, 0.0, epsilon)


@operator("InstanceNormalization", rule=rows())
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization", rule=rows())
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    """Before opset 21, the scale and the bias have a number for each group."""
    scale, bias = (part[:, None].expand(-1, x.shape[1] // len(part)).flatten() for part in (scale, bias))
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LayerNormalization", rule=_on_last_axes)
def layer_normalization(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    shape = x.shape[axis:]
    if all(part is None or part.shape == shape for part in (scale, bias)):
        return F.layer_norm(x, shape, scale, bias, epsilon)
    return F.layer_norm(x, shape, eps=epsilon) * (1 if scale is None else scale) + (0 if bias is None else bias)


@operator("RMSNormalization", rule=_on_last_axes)
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return F.rms_norm(x, list(x.shape[axis:]), eps=epsilon) * scale


@operator("MeanVarianceNormalization")
def mean_variance_normalization(x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3)) -> Tensor:
    deviation, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / (deviation + 1e-9)


@operator("LRN", rule=rows())
def lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    return F.local_response_norm(x.flip(1), size, alpha, beta, bias).flip(1)  # an even window leans the other way


def _attends(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
    """The mask has a batch axis only if it has four."""
    count = 4 if len(args) > 3 and getattr(args[3], "ndim", 0) == 4 else 3
    return rows(dict.fromkeys(range(count), 0))(call, args)


@operator("Attention", rule=_attends)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: float = 0.0,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 1,
) -> Tensor:
    if softcap:
        raise NotImplementedError("it has a softcap")
    if is_packed := q.ndim == 3:
        parts = (q, q_num_heads), (k, kv_num_heads), (v, kv_num_heads)
        q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x, heads in parts)
    if is_causal and mask is not None:
        allowed = q.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
        mask, is_causal = mask & allowed if mask.dtype == torch.bool else mask.where(allowed, -torch.inf), 0
    options = {"attn_mask": mask, "is_causal": bool(is_causal), "scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None and value is not False}
    y = F.scaled_dot_product_attention(q, k, v, **given)
    return y.transpose(1, 2).flatten(2) if is_packed else y
