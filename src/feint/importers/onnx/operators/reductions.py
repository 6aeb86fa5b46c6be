"""Operators that reduce or accumulate along axes."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from feint.importers.onnx.operators.table import Int, Ints, operator
from feint.importers.onnx.stacking import counts_back

REDUCTIONS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "ReduceL1": lambda x, axes: x.abs().sum(axes, keepdim=True),
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(x, 2, axes, keepdim=True),
    "ReduceLogSum": lambda x, axes: x.sum(axes, keepdim=True).log(),
    "ReduceLogSumExp": lambda x, axes: x.logsumexp(axes, keepdim=True),
    "ReduceMax": lambda x, axes: x.amax(axes, keepdim=True),
    "ReduceMean": lambda x, axes: (x if x.is_floating_point() else x.double()).mean(axes, keepdim=True),
    "ReduceMin": lambda x, axes: x.amin(axes, keepdim=True),
    "ReduceProd": lambda x, axes: reduce(lambda y, axis: y.prod(axis, keepdim=True), axes, x),
    "ReduceSum": lambda x, axes: x.sum(axes, keepdim=True),
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes, keepdim=True),
}


def _register(name: str) -> None:
    @operator(name, rule=counts_back("axes", 1))
    def reduce_axes(x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        if not axes and (noop_with_empty_axes or x.ndim == 0):
            return reduce_axes(x[None], [0], keepdims=0)
        axes = axes or list(range(x.ndim))
        y = REDUCTIONS[name](x, axes)
        y = y if x.is_floating_point() else y.to(x.dtype)
        return y if keepdims else y.squeeze(axes)


for _name in REDUCTIONS:
    _register(_name)


@operator("ArgMax")
def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - x.flip(axis).argmax(axis, bool(keepdims))
    return x.argmax(axis, bool(keepdims))


@operator("ArgMin")
def arg_min(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return arg_max(-x.double(), axis=axis, keepdims=keepdims, select_last_index=select_last_index)


@operator("CumSum")
def cum_sum(x: Tensor, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    sums = x.flip(axis).cumsum(axis, dtype=x.dtype).flip(axis) if reverse else x.cumsum(axis, dtype=x.dtype)
    return sums - x if exclusive else sums


def _normalise(function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int | None, opset: int) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13 or axis in (-1, x.ndim - 1):
        return function(x, -1 if axis is None else axis)
    return function(x.flatten(1 if axis is None else axis), -1).reshape(x.shape)


@operator("Softmax", rule=counts_back("axis"))
def softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return _normalise(torch.softmax, x, axis, opset)


@operator("LogSoftmax", rule=counts_back("axis"))
def log_softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return _normalise(torch.log_softmax, x, axis, opset)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    return torch.nn.functional.normalize(x, p, axis, eps=1e-30)
