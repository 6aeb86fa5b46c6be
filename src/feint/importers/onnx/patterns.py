"""Looks up what makes a value, for the passes that search a graph for patterns."""

from math import isclose

from feint.importers.onnx.graph import Graph, Node


class View:
    """A graph, as patterns look at it. `ranks` holds those that are plain to see."""

    def __init__(self, graph: Graph) -> None:
        self.constants, self.ranks = graph.constants, _find_ranks(graph)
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
