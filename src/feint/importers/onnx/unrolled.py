"""Speeds up the loops that an exporter has unrolled, as torch's newer one does with a plain RNN."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from feint.importers.onnx.graph import Graph, Node
from feint.importers.onnx.patterns import View


class Link(NamedTuple):
    """One step of a plain RNN: `node` makes activation(state @ weight + bias + source[time])."""

    node: Node
    state: str
    weight: str
    bias: str
    source: str
    time: int

    def follows(self, last: "Link") -> bool:
        return (self.node.op, self.bias, self.source, self.time) == (
            last.node.op,
            last.bias,
            last.source,
            last.time + 1,
        )


def reroll(graph: Graph) -> Graph:
    """Makes one node of each chain of steps."""
    view, chains = View(graph), dict[str, list[Link]]()  # by the last state of each
    for link in filter(None, (_find_link(view, node) for node in graph.nodes)):
        goes_on = link.state in chains and link.follows(chains[link.state][-1])
        chains[link.node.outputs[0]] = [*(chains.pop(link.state) if goes_on else ()), link]
    replaced: dict[str, list[Node]] = {}
    for chain in (chain for chain in chains.values() if len(chain) > 2):
        first, states = chain[0], tuple(link.node.outputs[0] for link in chain)
        whole, joined = f"{states[0]}: states", f"{states[0]}: joined"
        inputs = first.source, first.state, first.bias, *(link.weight for link in chain)
        for time, state in enumerate(states):
            replaced[state] = [Node("Gather", (whole,), (state,), {"indices": time})]
        attributes = {"start": first.time, "activation": first.node.op}
        replaced[states[0]].insert(0, Node("feint.Recurrence", inputs, (whole, joined), attributes))
        for node in graph.nodes:
            if node.op == "Concat" and node.attributes["axis"] == 0 and node.inputs[-len(states) :] == states:
                replaced[node.outputs[0]] = [replace(node, inputs=(*node.inputs[: -len(states)], joined))]
    return graph.substitute(replaced)


def merge_slices(graph: Graph) -> Graph:
    """Cuts a tensor once where an unrolled loop slices it at each step, since each slice's gradient is full size."""
    view = View(graph)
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
    return graph.substitute(replaced)


def _find_link(view: View, node: Node) -> Link | None:
    for recurrent, given in view.operands("Add", node.inputs[0]) if node.op in ("Relu", "Tanh") else ():
        squeeze = view.made_by("Squeeze", given)
        piece = squeeze and view.number(squeeze.inputs[-1]) == 0 and view.made_by("Slice", squeeze.inputs[0])
        span = piece and _find_span(view, piece)
        for product, bias in (*view.operands("Add", recurrent), (recurrent, "")):
            layer = view.made_by("MatMul", product)
            is_fixed = layer and all(name in view.constants for name in (layer.inputs[1], bias) if name)
            if piece and span and span[0] == 0 and layer and is_fixed and view.ranks.get(bias, 1) == 1:
                return Link(node, layer.inputs[0], layer.inputs[1], bias, piece.inputs[0], span[1])
    return None


def _find_span(view: View, node: Node) -> tuple[int, int, int] | None:
    """The axis, start and end of a plain slice, or of a Gather of one index."""
    match node.op, [view.number(name) for name in node.inputs[1:]]:
        case "Slice", [float(start), float(end), float(axis), *step] if 0 <= start < end and step in ([], [1]):
            return int(axis), int(start), int(end)
        case "Gather", [float(index)] if index >= 0 and view.ranks[node.inputs[1]] == 0:
            return node.attributes.get("axis", 0), int(index), int(index) + 1
    return None
