"""Tells a graph's weights, which training may change, from its other constants."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.importers.onnx.graph import Graph, Node
from feint.importers.onnx.lowering import ONE
from feint.importers.onnx.operators import evaluate
from feint.importers.onnx.operators.quantised import spread

LEARNED = {
    "BatchNormalization": (1, 2),
    "Conv": (1, 2),
    "ConvTranspose": (1, 2),
    "Einsum": (0, 1),
    "GRU": (1, 2, 3),
    "Gemm": (0, 1, 2),
    "GroupNormalization": (1, 2),
    "InstanceNormalization": (1, 2),
    "LSTM": (1, 2, 3, 7),
    "LayerNormalization": (1, 2),
    "MatMul": (0, 1),
    "PRelu": (1,),
    "RMSNormalization": (1,),
    "RNN": (1, 2, 3),
}
"""The inputs that each layer learns."""

PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul")
CARRIERS = (
    *("Cast", "Concat", "DequantizeLinear", "Expand", "Flatten", "Gather", "Identity", "QuantizeLinear"),
    *("Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
)
"""Operators through whose first input a weight may pass on the way to its layer. For Concat, any input."""


@dataclass(frozen=True)
class Weight:
    """A constant that the file holds as `dtype`. An integer one is trained as (code - zero) * scale."""

    name: str
    dtype: torch.dtype
    scale: Tensor | None = None
    zero: Tensor | None = None

    def decode(self, stored: Tensor) -> Tensor:
        if self.scale is None or self.zero is None:
            return stored
        return (stored.float() - self.zero.to(stored.device)) * self.scale.to(stored.device)

    def encode(self, values: Tensor) -> Tensor:
        """What the file would hold of the values, in the type that torch computes in."""
        if self.scale is None or self.zero is None:
            return values.to(self.dtype).to(torch.promote_types(self.dtype, torch.float32))
        limits = torch.iinfo(self.dtype)
        codes = (values.float() / self.scale.to(values.device)).round() + self.zero.to(values.device)
        return codes.clamp(limits.min, limits.max).to(self.dtype)


def find_weights(graph: Graph, stored: dict[str, torch.dtype]) -> list[Weight]:
    """The `stored` constants that layers learn. One that is also read as anything else is left alone."""
    nodes = list(graph.walk())
    readers, fixed = replace(graph, nodes=tuple(nodes)).find_readers(), set(graph.constants)
    layered, casts = set[str](), set[str]()  # what comes straight from a product, so that a constant added is its bias
    for node in nodes:
        if fixed.issuperset(node.reads):
            fixed.update(node.outputs)
        elif node.op in PRODUCTS or (node.op in CARRIERS and node.inputs[0] in layered):
            layered.update(node.outputs)
            casts.update(node.outputs if node.op == "Cast" else ())
        elif node.op == "Mul" and casts.intersection(node.inputs):  # the scales of dynamic quantisation
            layered.update(node.outputs)
    learned = set[str]()

    def learns(node: Node, name: str) -> bool:
        places = {place for place, given in enumerate(node.inputs) if given == name}
        if node.op == "Add":
            return bool(layered.intersection(node.inputs))
        if node.op in CARRIERS and fixed.issuperset(node.outputs) and (places == {0} or node.op == "Concat"):
            return all(output in learned for output in node.outputs if readers[output])
        return places <= set(LEARNED.get(node.op, ()))

    for name in [*(name for node in reversed(nodes) for name in node.outputs), *graph.constants]:
        uses = [node for node in readers[name] if node.op != "Shape" and name in node.inputs]
        if name in fixed and uses and all(learns(node, name) for node in uses):
            learned.add(name)
    found = (_describe(graph, name, dtype, readers[name]) for name, dtype in stored.items() if name in learned)
    return [weight for weight in found if weight]


def as_inputs(graph: Graph, weights: list[Weight]) -> Graph:
    """The graph without its weights, whose values it now reads under their names. Integers are rounded first."""
    constants, rounding = dict(graph.constants), []
    for weight in weights:
        del constants[weight.name]
        if weight.scale is not None and weight.zero is not None:
            names = f"{weight.name}: values", f"{weight.name}: scale", f"{weight.name}: zero"
            constants |= {names[1]: weight.scale, names[2]: weight.zero}
            rounding.append(Node("feint.Encode", names, (weight.name,), {"dtype": weight.dtype}))
    return replace(graph, nodes=(*rounding, *graph.nodes), constants=constants)


def input_name(weight: Weight) -> str:
    return weight.name if weight.scale is None else f"{weight.name}: values"


def _describe(graph: Graph, name: str, dtype: torch.dtype, readers: list[Node]) -> Weight | None:
    values = graph.constants[name]
    if dtype.is_floating_point:
        return None if _is_by_design(values, readers) else Weight(name, dtype)
    node = readers[0]
    if node.op != "DequantizeLinear":
        return None
    scale, zero = (_fold(graph, part) for part in (_find_scale(graph, node), (*node.inputs, "")[2]))
    if scale is None or not (scale > 0).all():
        return None
    place = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
    weight = Weight(name, dtype, *(spread(torch.zeros(()) if p is None else p, values, *place) for p in (scale, zero)))
    return weight if torch.equal(weight.encode(weight.decode(values)), values) else None  # int32 may outgrow float32


def _is_by_design(values: Tensor, readers: list[Node]) -> bool:
    """A mask, a lone number that is added, or a kernel of whole numbers, such as a difference or YOLOv8's bins."""
    if values.numel() == 0 or not values.abs().max() < 1e4:
        return True
    is_kernel = values.ndim > 1 and readers[0].op in PRODUCTS
    is_whole = bool(values.any()) and torch.equal(values, values.round())
    return (is_kernel and is_whole) or (readers[0].op == "Add" and values.ndim == 0)


def _find_scale(graph: Graph, node: Node) -> str:
    """Dynamic quantisation multiplies whole numbers, then casts, and only then multiplies by both scales' product."""
    if node.inputs[1] != ONE:
        return node.inputs[1]
    readers, makers = graph.find_readers(), {name: maker for maker in graph.nodes for name in maker.outputs}
    for _ in range(4):
        node = next(iter(readers[node.outputs[0]]), node)
        products = [makers[name] for name in node.inputs if name in makers and makers[name].op == "Mul"]
        if node.op == "Mul" and products:
            return next((name for name in products[0].inputs if name in graph.constants), "")
    return ""


def _fold(graph: Graph, name: str) -> Tensor | None:
    """A scale or zero point, if it is a constant or what `lowering` makes of constants."""
    if not name or name in graph.constants:
        return graph.constants.get(name)
    node = next((node for node in graph.walk() if name in node.outputs), None)
    if node is None or node.op not in ("Flatten", "Mul", "Unsqueeze") or ": step " not in name:
        return None
    inputs = {part: _fold(graph, part) for part in node.inputs}
    is_small = all(part is not None and (part.ndim <= 1 or node.op != "Mul") for part in inputs.values())
    return evaluate(node, inputs)[name] if is_small else None
