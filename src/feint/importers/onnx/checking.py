"""Whether torch's answers are onnxruntime's, as far as the file's types allow, and where they part."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from feint.importers.onnx.files import import_onnx
from feint.importers.onnx.graph import Graph, widen
from feint.importers.onnx.parsing import inline_functions
from feint.importers.onnx.program import Program
from feint.importers.onnx.session import Interface, Session

TOLERANCES = {"float32": (1e-3, 1e-2), "float16": (2e-2, 0.1), "int8": (0.15, 1.0)}
"""The root mean square of the differences, as a share of the output's own or of the second number if that is more.

In int8, one value that rounds the other way moves all that follow it by a step.
"""

FAINT = -8.0
"""onnxruntime's sigmoid is right to about 1e-7, so its logarithm is rough below this."""

KEEPING = (
    *("Add", "Cast", "Clip", "Concat", "Flatten", "Gather", "Identity", "Max", "Mul", "Reshape", "Slice", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze", "feint.Pieces"),
)
"""Operators that a score may pass through between its sigmoid and its logarithm."""


def find_precision(graph: Graph, dtypes: Sequence[torch.dtype]) -> str:
    """The coarsest type that the graph computes in, as a key of `TOLERANCES`."""
    if any(node.op.endswith("uantizeLinear") for node in graph.walk()):
        return "int8"
    casts_down = any(node.op == "Cast" and node.attributes["to"] in (10, 16) for node in graph.walk())
    return "float16" if casts_down or any(widen(dtype) != dtype for dtype in dtypes) else "float32"


def agrees(ours: Tensor, theirs: Tensor, precision: str, graph: Graph) -> bool:
    """Integers are decisions, which a tie may turn, so the scores beside them speak for them."""
    if ours.shape != theirs.shape:
        return False
    if not theirs.is_floating_point():
        return True
    if _takes_log_of_sigmoid(graph):
        ours, theirs = ours.clamp_min(FAINT), theirs.clamp_min(FAINT)
    if ours.ndim > 1 and any(node.op == "TopK" for node in graph.nodes):  # near ties may come in either order
        return _are_close(ours, theirs, precision) or _are_close(ours.sort(1)[0], theirs.sort(1)[0], precision)
    return _are_close(ours, theirs, precision)


def _takes_log_of_sigmoid(graph: Graph) -> bool:
    """Also of a product of sigmoids, or of one that was first rearranged or kept away from zero."""
    scores = set[str]()
    for node in graph.nodes:
        if node.op == "Sigmoid" or (node.op in KEEPING and scores.intersection(node.inputs)):
            scores.update(node.outputs)
    return any(node.op == "Log" and node.inputs[0] in scores for node in graph.nodes)


def _are_close(ours: Tensor, theirs: Tensor, precision: str) -> bool:
    """A detector's pixels would drown its scores, so those are also compared by themselves."""
    tolerance, floor = TOLERANCES[precision]
    parts = [(theirs.abs() < 1e8, floor)]  # neither NaN, an overflow nor a masked class
    if theirs.ndim == 3 and ((theirs >= 0) & (theirs <= 1)).float().mean() > 0.15:
        parts.append((theirs.abs() <= 1, max(floor, 0.1)))
    pairs = ((ours[rows].double(), theirs[rows].double(), least) for rows, least in parts if rows.any())
    return all(_rms(a - b) <= tolerance * max(_rms(b), least) for a, b, least in pairs)


def find_parting(file: bytes, interface: Interface, graph: Graph, inputs: Sequence[Tensor], precision: str) -> str:
    """The first operator whose result differs, in words. `inputs` are all that `graph` takes."""
    onnx = import_onnx()
    model = inline_functions(onnx.load_model_from_string(file))
    made = {node.outputs[0] for node in graph.nodes if "Sequence" not in node.op}
    makers = {node.output[0]: node.op_type for node in model.graph.node if node.output[0] in made}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in makers)
    theirs = Session(model.SerializeToString(), interface)(*inputs[: len(interface.inputs)])
    ours = Program(replace(graph, outputs=tuple(makers)))(inputs, inputs[0].device)
    for (name, op), a, b in zip(makers.items(), ours, theirs, strict=True):
        if not agrees(a.to(b.device), b, precision, graph):
            return f"the operator {op} that makes {name!r}"
    return "the output"


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
