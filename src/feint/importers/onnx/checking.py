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


def find_precision(graph: Graph, dtypes: Sequence[torch.dtype]) -> str:
    """The coarsest type that the graph computes in, as a key of `TOLERANCES`."""
    if any(node.op.endswith("uantizeLinear") for node in graph.walk()):
        return "int8"
    casts_down = any(node.op == "Cast" and node.attributes["to"] in (10, 16) for node in graph.walk())
    return "float16" if casts_down or any(widen(dtype) != dtype for dtype in dtypes) else "float32"


def agrees(ours: Tensor, theirs: Tensor, precision: str, ranked: bool = False) -> bool:
    """Integers are decisions, which a tie may turn, so the scores beside them speak for them.

    Where a graph has `ranked` its rows, near ties may come in either order.
    """
    if ours.shape != theirs.shape:
        return False
    if not theirs.is_floating_point():
        return True
    if ranked and ours.ndim > 1 and agrees(ours.sort(1).values, theirs.sort(1).values, precision):
        return True
    tolerance, floor = TOLERANCES[precision]
    counted = theirs.abs() < 1e8  # neither NaN, an overflow nor a masked class
    ours, theirs = ours[counted].double(), theirs[counted].double()
    return not len(theirs) or bool(_rms(ours - theirs) <= tolerance * max(_rms(theirs), floor))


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
        if not agrees(a.to(b.device), b, precision):
            return f"the operator {op} that makes {name!r}"
    return "the output"


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
