"""Puts back together what exporters take apart, so that the graph runs about as fast as its source."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import isclose, sqrt

import torch

from feint.importers.onnx.graph import Graph, Node


class View:
    """A graph, as patterns look at it. `ranks` holds those of the values that don't depend on the data."""

    def __init__(self, graph: Graph, ranks: dict[str, int]) -> None:
        self.constants, self.ranks = graph.constants, ranks
        self.makers = {name: node for node in graph.nodes for name in node.outputs}

    def made_by(self, op: str, name: str) -> Node | None:
        node = self.makers.get(name)
        return node if node and node.op == op else None

    def operands(self, op: str, name: str) -> list[tuple[str, str]]:
        """The inputs of a commutative operator that makes `name`, in both orders."""
        node = self.made_by(op, name)
        return [(node.inputs[0], node.inputs[1]), (node.inputs[1], node.inputs[0])] if node else []

    def number(self, name: str) -> float | None:
        value = self.constants.get(name)
        return float(value) if value is not None and value.numel() == 1 and value.ndim <= 1 else None

    def without(self, op: str, number: float, name: str) -> str | None:
        """The x of which `name` is x `op` number."""
        pairs = self.operands(op, name)[: 2 if op in ("Add", "Mul") else 1]
        return next((x for x, c in pairs if isclose(self.number(c) or 0, number, rel_tol=1e-3)), None)


Pattern = Callable[[View, Node], Iterator[list[Node]]]
"""Gives the nodes that can take the place of one. Those that only it read are pruned afterwards."""


def _silu(view: View, node: Node) -> Iterator[list[Node]]:
    for x, gate in view.operands("Mul", node.outputs[0]):
        if (sigmoid := view.made_by("Sigmoid", gate)) and sigmoid.inputs[0] == x:
            yield [Node("Swish", (x,), node.outputs)]


def _gelu(view: View, node: Node) -> Iterator[list[Node]]:
    """x (1 + erf(x / √2)) / 2, wherever the half stands."""
    halved = view.without("Mul", 0.5, node.outputs[0])
    pairs = view.operands("Mul", halved or "")
    for a, b in view.operands("Mul", node.outputs[0]):
        pairs += [(view.without("Mul", 0.5, a) or "", b), (a, view.without("Mul", 0.5, b) or "")]
    for x, gate in pairs:
        erf = view.made_by("Erf", view.without("Add", 1, gate) or "")
        if erf and x in (view.without("Div", sqrt(2), erf.inputs[0]), view.without("Mul", sqrt(0.5), erf.inputs[0])):
            yield [Node("Gelu", (x,), node.outputs)]


def _linear(view: View, node: Node) -> Iterator[list[Node]]:
    """A product with a matrix of weights, and the bias after it."""
    options = node.attributes
    is_plain_gemm = node.op == "Gemm" and options.get("alpha", 1) == options.get("beta", 1) == 1
    products = [(view.made_by("MatMul", y), bias) for y, bias in view.operands("Add", node.outputs[0])]
    if node.op == "MatMul" or (is_plain_gemm and not options.get("transA")):
        products = [(node, (*node.inputs, "")[2])]
    for product, bias in products:
        if product and view.ranks.get(product.inputs[1]) == 2 and (not bias or view.ranks.get(bias) == 1):
            x, weight = product.inputs[:2]
            turn = [] if options.get("transB") else [Node("Transpose", (weight,), (f"{node.outputs[0]}: weight",))]
            yield [*turn, Node("feint.Linear", (x, turn[0].outputs[0] if turn else weight, bias), node.outputs)]


def _fake_quantize(view: View, node: Node) -> Iterator[list[Node]]:
    if node.op == "DequantizeLinear" and (first := view.made_by("QuantizeLinear", node.inputs[0])):
        scale, zero = (view.number(name) for name in (*node.inputs, "")[1:3])
        if scale and zero is not None and [view.number(name) for name in first.inputs[1:]] == [scale, zero]:
            limits = torch.iinfo(view.constants[first.inputs[2]].dtype)
            attributes = {"scale": scale, "low": limits.min - zero, "high": limits.max - zero}
            yield [Node("feint.FakeQuantize", first.inputs[:1], node.outputs, attributes)]


PATTERNS: list[Pattern] = [_silu, _gelu, _linear, _fake_quantize]


def fuse(graph: Graph) -> Graph:
    view = View(graph, _find_ranks(graph))
    choices = (next((found for pattern in PATTERNS for found in pattern(view, node)), [node]) for node in graph.nodes)
    return _gather_slices(view, replace(graph, nodes=tuple(node for nodes in choices for node in nodes)).pruned())


def _gather_slices(view: View, graph: Graph) -> Graph:
    """Cuts a tensor once where an unrolled loop slices it at each step, since each slice's gradient is full size."""
    groups: defaultdict[tuple[str, int], list[tuple[int, int, Node]]] = defaultdict(list)
    for node in graph.nodes:
        if found := _find_span(view, node):
            groups[node.inputs[0], found[0]].append((*found[1:], node))
    replaced: dict[str, list[Node]] = {}
    for (source, axis), group in groups.items():
        ordered = sorted(group, key=lambda item: item[:2])
        if len(group) > 2 and all(a[1] <= b[0] for a, b in pairwise(ordered)):
            names = tuple(f"{node.outputs[0]}: piece" for *_, node in ordered)
            for name, (*_, node) in zip(names, ordered, strict=True):
                op, attributes = ("Squeeze", {"axes": [axis]}) if node.op == "Gather" else ("Identity", {})
                replaced[node.outputs[0]] = [Node(op, (name,), node.outputs, attributes)]
            cut = Node("feint.Pieces", (source,), names, {"axis": axis, "spans": [item[:2] for item in ordered]})
            replaced[group[0][2].outputs[0]].insert(0, cut)
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in replaced.get(node.outputs[0], [node])))


def _find_span(view: View, node: Node) -> tuple[int, int, int] | None:
    """The axis, start and end of a plain slice, or of a Gather of one index."""
    match node.op, [view.number(name) for name in node.inputs[1:]]:
        case "Slice", [float(start), float(end), float(axis), *step] if 0 <= start < end and step in ([], [1]):
            return int(axis), int(start), int(end)
        case "Gather", [float(index)] if index >= 0 and view.ranks[node.inputs[1]] == 0:
            return node.attributes.get("axis", 0), int(index), int(index) + 1
    return None


def _find_ranks(graph: Graph) -> dict[str, int]:
    """Those of the constants, and of what only casts, quantises or transposes one."""
    ranks = {name: value.ndim for name, value in graph.constants.items()}
    for node in graph.nodes:
        if (
            node.op in ("Cast", "DequantizeLinear", "Identity", "QuantizeLinear", "Transpose")
            and node.inputs[0] in ranks
        ):
            ranks[node.outputs[0]] = ranks[node.inputs[0]]
    return ranks
