"""Pooling."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.importers.onnx.operators.table import operator
from feint.importers.onnx.operators.windows import find_padding, pad_sides
from feint.importers.onnx.stacking import rows

MAXIMA: dict[int, Any] = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
AVERAGES: dict[int, Any] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _torch_can_pad(before: list[int], after: list[int], kernel: list[int]) -> bool:
    return before == after and all(2 * size <= k for size, k in zip(before, kernel, strict=True))


@operator("MaxPool", rule=rows())
def max_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor:
    rank = len(kernel_shape)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    before, after = find_padding(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    if not _torch_can_pad(before, after, kernel_shape):
        x, before = pad_sides(x, before, after, -torch.inf), [0] * rank
    y: Tensor = MAXIMA[rank](x, kernel_shape, strides, before, dilations, ceil_mode=bool(ceil_mode))
    return y


@operator("AveragePool", rule=rows())
def average_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    rank = len(kernel_shape)
    if max(dilations or [1]) > 1:
        raise NotImplementedError("it has dilations")
    strides = strides or [1] * rank
    before, after = find_padding(x.shape[2:], kernel_shape, strides, [1] * rank, pads, auto_pad)

    def pool(x: Tensor, padding: list[int] | int = 0) -> Tensor:
        y: Tensor = AVERAGES[rank](x, kernel_shape, strides, padding, bool(ceil_mode), bool(count_include_pad))
        return y

    if _torch_can_pad(before, after, kernel_shape):
        return pool(x, before)
    y = pool(pad_sides(x, before, after))
    return y if count_include_pad else y / pool(pad_sides(torch.ones_like(x[:1, :1]), before, after))


@operator("GlobalAveragePool", rule=rows())
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(list(range(2, x.ndim)), keepdim=True)


@operator("GlobalMaxPool", rule=rows())
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(list(range(2, x.ndim)), keepdim=True)
