"""Puts back together what exporters take apart, so that the graph runs about as fast as its source."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import sqrt

import torch

from feint.importers.onnx.graph import Graph, Node
from feint.importers.onnx.patterns import View
from feint.importers.onnx.unrolled import merge_slices, reroll

Pattern = Callable[[View, Node], Iterator[list[Node]]]
"""Gives the nodes that can take the place of one. Those that only it read are pruned afterwards."""

ROUNDING, RESHAPING = ("QuantizeLinear", "DequantizeLinear"), ("Flatten", "Identity", "Reshape", "Squeeze")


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


def _link_probabilities(graph: Graph) -> Graph:
    """An output that is a rounded softmax or sigmoid becomes a cast of it, so that a search can start from its logits.

    A confident model's probabilities have no slope left.
    """
    makers, replaced = View(graph).makers, {}
    for output in graph.outputs:
        chain, node = [], makers.get(output)
        while node and node.op in (*ROUNDING, *RESHAPING):
            chain.append(node)
            node = makers.get(node.inputs[0])
        rounding = [step.op for step in chain if step.op in ROUNDING]
        if node and node.op in ("Sigmoid", "Softmax") and rounding[:1] == ["DequantizeLinear"]:
            nodes, smooth = [replace(chain[0], outputs=(f"{output}: rounded",))], node.outputs[0]
            for step in (step for step in reversed(chain) if step.op in RESHAPING):
                nodes.append(replace(step, inputs=(smooth, *step.inputs[1:]), outputs=(f"{output}: {len(nodes)}",)))
                smooth = nodes[-1].outputs[0]
            replaced[output] = [*nodes, Node("feint.Rounded", (smooth, nodes[0].outputs[0]), (output,))]
    return graph.substitute(replaced)


def fuse(graph: Graph) -> Graph:
    graph = _link_probabilities(reroll(graph))
    view = View(graph)
    found = {node.outputs[0]: nodes for node in graph.nodes for pattern in PATTERNS for nodes in pattern(view, node)}
    return merge_slices(graph.substitute(found))
