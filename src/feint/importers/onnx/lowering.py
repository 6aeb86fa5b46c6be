"""Brings a graph into the form in which its weights can be found.

Each operator on integers becomes the float operator between DequantizeLinear and QuantizeLinear, and a loop reads what
it never changes from outside.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from feint.importers.onnx.graph import Graph, Node

ONE = "feint: one"
FIRST_CHANNELS, LAST_CHANNELS = [0, 3, 1, 2], [0, 2, 3, 1]


class Builder:
    """Collects the nodes that take the place of one. Its `inputs` go on past the last with those left out."""

    def __init__(self, node: Node) -> None:
        self.node, self.inputs = node, node.inputs + ("",) * 12
        self.op = node.op.rpartition(".")[2].removeprefix("QLinear")
        self.nodes: list[Node] = []

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.node.outputs[0]}: step {len(self.nodes)}"
        self.nodes.append(Node(op, inputs, (name,), attributes))
        return name

    def dequantize(self, start: int, axis: int = 1) -> str:
        """The input at `start`, which its scale and zero point follow."""
        return self.add("DequantizeLinear", *self.inputs[start : start + 3], axis=axis)

    def dequantize_bias(self, place: int) -> str:
        """A bias is counted in units of the input's scale times the weight's."""
        bias, inputs = self.inputs[place], self.inputs
        return bias and self.add("DequantizeLinear", bias, self.add("Mul", inputs[1], inputs[4]), axis=-1)

    def quantize(self, y: str, start: int) -> None:
        if self.inputs[start]:
            self.add("QuantizeLinear", y, *self.inputs[start : start + 2])


def _conv(b: Builder) -> None:
    b.quantize(b.add("Conv", b.dequantize(0), b.dequantize(3, 0), b.dequantize_bias(8), **b.node.attributes), 6)


def _gemm(b: Builder) -> None:
    weight = b.dequantize(3, 0 if b.node.attributes.get("transB") else 1)
    attributes = b.node.attributes | {"beta": b.node.attributes.get("alpha", 1.0)}
    b.quantize(b.add("Gemm", b.dequantize(0), weight, b.dequantize_bias(6), **attributes), 7)


def _binary(b: Builder) -> None:
    b.quantize(b.add(b.op, b.dequantize(0, -2), b.dequantize(3, -1)), 6)


def _unary(b: Builder) -> None:
    attributes = dict(b.node.attributes)
    opset, turned = attributes.pop("opset", 21), attributes.pop("channels_last", 0)
    x = b.add("Transpose", b.dequantize(0), perm=FIRST_CHANNELS) if turned else b.dequantize(0)
    y = b.add(b.op, x, **attributes)
    b.nodes[-1] = replace(b.nodes[-1], opset=opset)
    b.quantize(b.add("Transpose", y, perm=LAST_CHANNELS) if turned else y, 3)


def _concat(b: Builder) -> None:
    parts = [b.dequantize(start) for start in range(2, len(b.node.inputs), 3)]
    b.quantize(b.add("Concat", *parts, **b.node.attributes), 0)


def _where(b: Builder) -> None:
    b.quantize(b.add("Where", b.inputs[0], b.dequantize(1), b.dequantize(4)), 7)


def _integer(b: Builder) -> None:
    x, weight, x_zero, weight_zero = b.inputs[:4]
    x = b.add("DequantizeLinear", x, ONE, x_zero, axis=-2)
    weight = b.add("DequantizeLinear", weight, ONE, weight_zero, axis=0 if b.op == "ConvInteger" else -1)
    b.add(b.op.removesuffix("Integer"), x, weight, **b.node.attributes)


def _dynamic_lstm(b: Builder) -> None:
    """onnxruntime also rounds the input and each hidden state. That is left out, so that torch's kernel can run."""

    def restore(weight: str, scale: str, zero: str) -> str:
        scale, zero = (b.add("Unsqueeze", b.add("Flatten", part), axes=[1]) for part in (scale, zero))
        return b.add("Transpose", b.add("DequantizeLinear", weight, scale, zero), perm=[0, 2, 1])

    w, r = restore(b.inputs[1], *b.inputs[8:10]), restore(b.inputs[2], *b.inputs[10:12])
    b.add("LSTM", b.inputs[0], w, r, *b.inputs[3:8], **b.node.attributes)


UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")

LOWERINGS: dict[str, Callable[[Builder], None]] = {
    "ConvInteger": _integer,
    "MatMulInteger": _integer,
    "QLinearConv": _conv,
    "QLinearMatMul": _binary,
    "com.microsoft.DynamicQuantizeLSTM": _dynamic_lstm,
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.QLinearAdd": _binary,
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearMul": _binary,
    "com.microsoft.QLinearWhere": _where,
    **{f"com.microsoft.QLinear{name}": _unary for name in UNARY},
}


def lower(graph: Graph) -> Graph:
    return replace(_lower_nodes(graph), constants=graph.constants | {ONE: torch.ones(())})


def _lower_nodes(graph: Graph) -> Graph:
    read = {*graph.outputs, *graph.find_readers()}
    nodes = (_hoist_invariants(node, read) if node.op == "Loop" else node for node in graph.nodes)
    return replace(graph, nodes=tuple(part for node in nodes for part in _lower_node(node)))


def _hoist_invariants(loop: Node, read: set[str]) -> Node:
    """tf2onnx hands a recurrent layer's weights from each round to the next. A dummy takes their place."""
    body: Graph = loop.attributes["body"]
    copies = {node.outputs[0]: node.inputs[0] for node in body.nodes if node.op == "Identity"}
    given, inputs, outputs, captures = list(loop.inputs), list(body.inputs), list(body.outputs), []
    for place, name in enumerate(body.inputs[2:], 2):
        result = outputs[place - 1]
        while result in copies:
            result = copies[result]
        if result == name and read.isdisjoint(loop.outputs[place - 2 : place - 1]):
            captures.append(Node("Identity", (given[place],), (name,)))
            given[place] = ONE
            inputs[place] = outputs[place - 1] = f"{name}: dummy"
    body = Graph(tuple(inputs), tuple(outputs), (*captures, *body.nodes)).pruned()
    return replace(loop, inputs=tuple(given), attributes={"body": body})


def _lower_node(node: Node) -> Iterator[Node]:
    if node.op in LOWERINGS:
        LOWERINGS[node.op](builder := Builder(node))
        yield from builder.nodes[:-1]
        yield replace(builder.nodes[-1], outputs=node.outputs)
    else:
        bodies = {name: _lower_nodes(value) for name, value in node.attributes.items() if isinstance(value, Graph)}
        op = node.op.removeprefix("com.microsoft.") if node.op.endswith("uantizeLinear") else node.op
        yield replace(node, op=op, attributes=node.attributes | bodies)
