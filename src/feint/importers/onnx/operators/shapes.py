"""Operators that measure, make or rearrange tensors."""

from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.importers.onnx.graph import DTYPES, widen
from feint.importers.onnx.operators.table import Float, Int, Ints, operator
from feint.importers.onnx.stacking import Stack, along_axis, rows


def _measures(call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
    """A stack has the shape of each of its values."""
    return (call(*args),)


def _keeps_order(call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
    """For an operator that only reshapes: a tensor without memory shows what it makes of each value's shape."""
    x = args[0]
    shape = call(torch.empty(()).expand(x.shape), *args[1:]).shape
    return (Stack(x.values.reshape(x.count, *shape), x.count),)


@operator("Shape", rule=_measures)
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


@operator("Size", rule=_measures)
def size_of(x: Tensor) -> Tensor:
    return torch.tensor(prod(x.shape))


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Tensor | None = None) -> Tensor:
    return (torch.zeros(()) if value is None else value.reshape(())).expand(shape)


@operator("Range")
def arange(start: Tensor, limit: Float, delta: Float) -> Tensor:
    count = max(0, int(-((start.item() - limit) // delta)))
    return start + delta * torch.arange(count, dtype=start.dtype, device=start.device)


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    return x.new_ones(x.shape, dtype=x.dtype if dtype is None else widen(DTYPES[dtype])).triu(k).tril(k)


@operator("Reshape", rule=_keeps_order)
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)])


@operator("Flatten", rule=_keeps_order)
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@operator("Squeeze", rule=_keeps_order)
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    return x.squeeze(axes) if axes else x.squeeze()


@operator("Unsqueeze", rule=_keeps_order)
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    for axis in sorted([axis % (x.ndim + len(axes)) for axis in axes]):
        x = x.unsqueeze(axis)
    return x


def _transposes(call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
    x = args[0]
    order = call.keywords.get("perm") or range(x.ndim)[::-1]
    return (Stack(x.apart().permute(0, *(axis % x.ndim + 1 for axis in order)), x.count),)


@operator("Transpose", rule=_transposes)
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return x.permute(perm or list(range(x.ndim))[::-1])


@operator("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    own = [1] * (len(shape) - x.ndim) + list(x.shape)
    wanted = [1] * (x.ndim - len(shape)) + shape
    return x.expand([have if size == 1 else size for have, size in zip(own, wanted, strict=True)])


@operator("Tile")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.repeat(repeats)


@operator("Concat", rule=along_axis)
def concat(*xs: Tensor, axis: int) -> Tensor:
    return torch.cat(xs, axis)


@operator("Split", rule=along_axis)
def split(x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> Any:
    most = -(-x.shape[axis] // outputs)
    sizes = split or [max(0, min(most, x.shape[axis] - part * most)) for part in range(outputs)]
    return x.split(sizes, axis)


@operator("Pad")
def pad(
    x: Tensor, pads: Ints, value: Float | None = None, axes: Ints | None = None, *, mode: str = "constant"
) -> Tensor:
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    sides = {axis: (pads[place], pads[place + len(axes)]) for place, axis in enumerate(axes)}
    if mode == "constant":
        return F.pad(x, [size for axis in reversed(range(x.ndim)) for size in sides.get(axis, (0, 0))], value=value)
    for axis, (before, after) in sides.items():
        if before or after:
            size = x.shape[axis]
            index, period = torch.arange(-before, size + after, device=x.device), max(2 * size - 2, 1)
            if mode == "reflect":
                index = (index % period).minimum(-index % period)
            x = x.index_select(axis, index % size if mode == "wrap" else index.clamp(0, size - 1))
    return x


@operator("Trilu")
def trilu(x: Tensor, k: Int | None = None, *, upper: int = 1) -> Tensor:
    return x.triu(k or 0) if upper else x.tril(k or 0)


@operator("DepthToSpace", rule=rows())
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    by_channel = x if mode == "CRD" else x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(by_channel, blocksize)


@operator("SpaceToDepth", rule=rows())
def space_to_depth(x: Tensor, *, blocksize: int) -> Tensor:
    return torch.unflatten(F.pixel_unshuffle(x, blocksize), 1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2)
