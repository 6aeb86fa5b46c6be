"""Operators that pick or place elements."""

from itertools import pairwise

import torch
from torch import Tensor

from feint.importers.onnx.operators.table import Int, Ints, Scalar, operator
from feint.importers.onnx.stacking import counts_back

REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _wrap(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


@operator("Slice", rule=counts_back("axes", 3))
def slice_axes(x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    count = len(starts)
    for start, end, axis, step in zip(starts, ends, axes or range(count), steps or [1] * count, strict=True):
        size = x.shape[axis]
        start, end, _ = slice(max(start, -size), end, step).indices(size)
        if step < 0:
            x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
        x = x[(*[slice(None)] * (axis % x.ndim), slice(start, end, min(step, size + 1)))]
    return x


@operator("feint.Pieces", rule=counts_back("axis"))
def pieces(x: Tensor, *, axis: int, spans: list[tuple[int, int]]) -> tuple[Tensor, ...]:
    """Slices in rising order that don't overlap."""
    edges = [0, *(min(edge, x.shape[axis]) for span in spans for edge in span), x.shape[axis]]
    sizes = [end - start for start, end in pairwise(edges)]
    kept = [place for place, size in enumerate(sizes) if size or place % 2]
    parts = x.split([sizes[place] for place in kept], axis)
    return tuple(part for place, part in zip(kept, parts, strict=True) if place % 2)


@operator("Gather", rule=counts_back("axis"))
def gather(x: Tensor, indices: Scalar, *, axis: int = 0) -> Tensor:
    if isinstance(indices, int):
        return x.select(axis, indices)
    axis %= x.ndim
    picked = x.index_select(axis, _wrap(indices, x.shape[axis]).reshape(-1))
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _wrap(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        torch.arange(size, device=x.device).view(-1, *[1] * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batches, *indices.long().unbind(-1))]


@operator("ScatterElements", "Scatter")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    indices, updates = _wrap(indices, x.shape[axis]), updates.to(x.dtype)
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, REDUCTIONS[reduction])


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    depth = indices.shape[-1]
    places = torch.zeros_like(indices[..., 0])
    for size, index in zip(x.shape, indices.unbind(-1), strict=False):
        places = places * size + _wrap(index, size)
    table = x.flatten(0, depth - 1).reshape(x.shape[:depth].numel(), -1)
    updates = updates.reshape(-1, table.shape[1])
    return scatter_elements(table, places.reshape(-1, 1).expand_as(updates), updates, reduction=reduction).view(x.shape)


@operator("TopK")
def top_k(x: Tensor, k: Int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    """A stable sort breaks ties by index, as ONNX does and `topk` doesn't."""
    indices = x.detach().argsort(dim=axis, descending=bool(largest), stable=True).narrow(axis, 0, k)
    return x.gather(axis, indices), indices


@operator("OneHot")
def one_hot(indices: Tensor, depth: Int, values: Tensor, *, axis: int = -1) -> Tensor:
    hot = _wrap(indices.long(), int(depth))[..., None] == torch.arange(int(depth), device=indices.device)
    return torch.where(hot, values[1], values[0]).movedim(-1, axis)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    x = x.movedim(time_axis, 0)
    steps = torch.arange(len(x), device=x.device)[:, None]
    order = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x.gather(0, order.view(*order.shape, *[1] * (x.ndim - 2)).expand_as(x)).movedim(0, time_axis)


@operator("NonZero", ragged=True)
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T


@operator("Compress", ragged=True)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return (x.flatten() if axis is None else x).index_select(axis or 0, condition.nonzero()[:, 0])
