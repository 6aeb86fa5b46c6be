"""An ONNX graph as plain data, which can be copied, pickled and hashed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

DTYPES = {
    1: torch.float32,
    2: torch.uint8,
    3: torch.int8,
    4: torch.uint16,
    5: torch.int16,
    6: torch.int32,
    7: torch.int64,
    9: torch.bool,
    10: torch.float16,
    11: torch.float64,
    12: torch.uint32,
    13: torch.uint64,
    16: torch.bfloat16,
}
"""By their numbers in ONNX's `TensorProto.DataType`."""


def widen(dtype: torch.dtype) -> torch.dtype:
    """The type that torch computes in. Gradients would underflow in float16."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


@dataclass(frozen=True)
class Node:
    """`op` starts with its domain, unless that is ONNX's own. An input or output that is left out has the name ""."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 21

    @property
    def bodies(self) -> list["Graph"]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def captures(self) -> list[str]:
        """The values from outside that its bodies read."""
        return sorted({name for body in self.bodies for name in body.captures})

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures) if name]


@dataclass(frozen=True)
class Graph:
    """Its nodes are in an order in which they can run. Names are unique, and all bodies share one `constants`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    constants: dict[str, Tensor] = field(default_factory=dict)

    @property
    def captures(self) -> set[str]:
        made = {name for node in self.nodes for name in node.outputs}
        return {*self.outputs, *(name for node in self.nodes for name in node.reads)} - made - set(self.inputs)

    def walk(self) -> Iterator[Node]:
        """Every node, those in the bodies of loops and branches too."""
        for node in self.nodes:
            for body in node.bodies:
                yield from body.walk()
            yield node

    def find_readers(self) -> defaultdict[str, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                readers[name].append(node)
        return readers

    def substitute(self, replaced: dict[str, list[Node]]) -> "Graph":
        """With other nodes in the place of those that have these first outputs, and without what only those read."""
        nodes = tuple(new for node in self.nodes for new in replaced.get(node.outputs[0], [node]))
        return replace(self, nodes=nodes).pruned()

    def pruned(self) -> "Graph":
        """Without the nodes that no output needs."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.reads)
                kept.append(node)
        return replace(self, nodes=tuple(reversed(kept)))
