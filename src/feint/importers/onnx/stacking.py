"""Runs a graph with a fixed batch on many batches at once.

Each value that depends on the data becomes a `Stack`, with one more axis than the graph knows of. vmap runs any
operator on stacks, so the answers are those of a loop whatever sizes the file has baked in. Rules do the same for the
common operators by ordinary batched calls, which the tuned path can swap.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


class Stack:
    """`count` values of one shape. They lie along a new first axis or, if `joined`, end to end along their own."""

    def __init__(self, values: Tensor, count: int, joined: bool = False) -> None:
        self.values, self.count, self.joined = values, count, joined
        shape = tuple(values.shape)
        self.shape = (shape[0] // count, *shape[1:]) if joined else shape[1:]
        self.ndim = len(self.shape)

    @property
    def device(self) -> torch.device:
        return self.values.device

    def apart(self) -> Tensor:
        return self.values.unflatten(0, (self.count, self.shape[0])) if self.joined else self.values

    def join(self, axis: int = 0) -> Tensor:
        if axis == 0:
            return self.values if self.joined else self.values.flatten(0, 1)
        return self.apart().movedim(0, axis).flatten(axis, axis + 1)


Rule = Callable[[partial[Any], list[Any]], tuple[Any, ...] | None]
"""Makes a call on arguments of which some are stacks, or gives None to leave it to vmap."""


def map_stacks(call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
    places = [place for place, value in enumerate(args) if isinstance(value, Stack)]

    def call_one(*values: Tensor) -> Any:
        given = dict(zip(places, values, strict=True))
        return call(*(given.get(place, value) for place, value in enumerate(args)))

    results = torch.vmap(call_one)(*(args[place].apart() for place in places))
    if isinstance(results, list):
        raise NotImplementedError("a sequence for each sample")
    return tuple(Stack(result, _count(args)) for result in _as_tuple(results))


def broadcasts(call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
    """For an operator that broadcasts its inputs against each other from the last axis."""
    count, rank = _count(args), max(getattr(value, "ndim", 0) for value in args)
    stacks, tensors = [x for x in args if isinstance(x, Stack)], [x for x in args if isinstance(x, Tensor)]
    alike = all(stack.joined and stack.ndim == rank and stack.shape[0] == stacks[0].shape[0] for stack in stacks)
    if alike and all(tensor.ndim < rank or len(tensor) == 1 for tensor in tensors):
        return (Stack(call(*(x.values if isinstance(x, Stack) else x for x in args)), count, joined=True),)

    def align(stack: Stack) -> Tensor:
        return stack.apart()[(slice(None), *[None] * (rank - stack.ndim))] if stack.ndim < rank else stack.apart()

    return (Stack(call(*(align(x) if isinstance(x, Stack) else x for x in args)), count),)


def rows(inputs: Mapping[int, int] = {0: 0}, outputs: Sequence[int] = (0,)) -> Rule:
    """For an operator that has a batch axis of its own: which that is, in each input that has it and each output."""

    def rule(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
        if any(isinstance(value, Stack) and place not in inputs for place, value in enumerate(args)):
            return None
        count = _count(args)
        joined = [_join(value, count, inputs[place]) if place in inputs else value for place, value in enumerate(args)]
        return tuple(_split(y, count, axis) for y, axis in zip(_as_tuple(call(*joined)), outputs, strict=False))

    return rule


def along_axis(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
    """For an operator that works along the `axis` of all its tensors. Unless that is the first, rows don't mix."""
    if call.keywords.get("axis", 0) in (0, -args[0].ndim):
        return None
    count = _count(args)
    return tuple(_split(y, count, 0) for y in _as_tuple(call(*(_join(value, count, 0) for value in args))))


def counts_back(name: str, place: int | None = None) -> Rule:
    """For an operator on one tensor, whose axis or axes are the attribute `name` or the input at `place`.

    Counted from the last, they mean the same in a stack.
    """

    def rule(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
        x, is_input = args[0], place in range(len(args))
        given = args[place or 0] if is_input else call.keywords.get(name)
        if given in (None, []) or any(isinstance(value, Stack) for value in args[1:]):
            return None
        axes = given % x.ndim - x.ndim if isinstance(given, int) else [axis % x.ndim - x.ndim for axis in given]
        rest = [axes if index == place else value for index, value in enumerate(args)][1:]
        results = call(x.apart(), *rest, **({} if is_input else {name: axes}))
        return tuple(Stack(y, x.count) for y in _as_tuple(results))

    return rule


def _count(args: list[Any]) -> int:
    return next(value.count for value in args if isinstance(value, Stack))


def _as_tuple(results: Any) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _join(value: Any, count: int, axis: int) -> Any:
    if isinstance(value, Tensor):
        value = Stack(value.expand(count, *value.shape), count)
    return value.join(axis) if isinstance(value, Stack) else value


def _split(values: Tensor, count: int, axis: int) -> Stack:
    if axis == 0:
        return Stack(values, count, joined=True)
    return Stack(values.unflatten(axis, (count, -1)).movedim(axis, 0), count)
