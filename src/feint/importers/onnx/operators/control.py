"""Branches, loops and sequences of tensors."""

from typing import Any

import torch
from torch import Tensor

from feint.importers.onnx.graph import Graph
from feint.importers.onnx.operators.table import Int, Ints, evaluate, operator


def run_body(body: Graph, captured: dict[str, Any], *inputs: Any) -> list[Any]:
    values = captured | dict(zip(body.inputs, inputs, strict=True))
    for node in body.nodes:
        values |= evaluate(node, values)
    return [values[name] for name in body.outputs]


@operator("If", ragged=True)
def branch(condition: Int, *, then_branch: Graph, else_branch: Graph, captured: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(run_body(then_branch if condition else else_branch, captured))


@operator("Loop", ragged=True)
def loop(most: Int | None, go_on: Any, *state: Any, body: Graph, captured: dict[str, Any]) -> tuple[Any, ...]:
    carried, rounds = list(state), list[list[Tensor]]()
    go_on = torch.tensor(True) if go_on is None else go_on
    while go_on and (most is None or len(rounds) < most):
        go_on, *results = run_body(body, captured, torch.tensor(len(rounds)), go_on, *carried)
        carried = results[: len(state)]
        rounds.append(results[len(state) :])
    return *carried, *(torch.stack(column) for column in zip(*rounds, strict=True))


@operator("Scan")
def scan(
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
    captured: dict[str, Any],
) -> tuple[Tensor, ...]:
    count, zeros = len(inputs) - num_scan_inputs, [0] * (len(inputs) + len(body.outputs))
    ways = zip(inputs[count:], scan_input_axes or zeros, scan_input_directions or zeros, strict=False)
    state, rounds = list(inputs[:count]), []
    for items in zip(*(x.unbind(axis)[:: -1 if back else 1] for x, axis, back in ways), strict=True):
        results = run_body(body, captured, *state, *items)
        state = results[:count]
        rounds.append(results[count:])
    columns = zip(zip(*rounds, strict=True), scan_output_axes or zeros, scan_output_directions or zeros, strict=False)
    return *state, *(torch.stack(column[:: -1 if back else 1], axis) for column, axis, back in columns)


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Tensor]:
    return []


@operator("SequenceConstruct")
def sequence_construct(*xs: Tensor) -> list[Tensor]:
    return list(xs)


@operator("SequenceInsert")
def sequence_insert(xs: list[Tensor], x: Tensor, position: Int | None = None) -> list[Tensor]:
    return [*xs, x] if position is None else [*xs[:position], x, *xs[position:]]


@operator("SequenceAt")
def sequence_at(xs: list[Tensor], position: Int) -> Tensor:
    return xs[position]


@operator("SequenceLength")
def sequence_length(xs: list[Tensor]) -> Tensor:
    return torch.tensor(len(xs))


@operator("SplitToSequence")
def split_to_sequence(x: Tensor, split: Ints | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if split is None:
        return list(x.split(1, axis) if keepdims else x.unbind(axis))
    return list(x.split(split[0] if len(split) == 1 else split, axis))


@operator("ConcatFromSequence")
def concat_from_sequence(xs: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return torch.stack(xs, axis) if new_axis else torch.cat(xs, axis)
