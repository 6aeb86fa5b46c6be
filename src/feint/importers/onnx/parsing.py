"""Turns ONNX's messages into a `Graph` and its `Port`s."""

from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from feint.core.errors import require
from feint.importers.base import Port
from feint.importers.onnx.files import MOST_BYTES, find_messages, import_onnx, name_prefix, name_tensors
from feint.importers.onnx.graph import DTYPES, Graph, Node, widen

if TYPE_CHECKING:
    from onnx import ModelProto

STRING = 8


def inline_functions(model: "ModelProto") -> "ModelProto":
    return import_onnx("onnx.inliner").inline_local_functions(model) if model.functions else model


def parse_ports(model: "ModelProto") -> tuple[list[Port], list[Port]]:
    """The inputs that have no default, and the outputs. ZipMap's dictionaries count as a table, and text as numbers."""
    given = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in given]
    require(inputs, "it takes no input")
    for value in inputs:
        require(value.type.tensor_type.elem_type in DTYPES, f"its input {value.name!r} isn't a tensor of numbers")
    return [_parse_port(value) for value in inputs], [_parse_port(value) for value in model.graph.output]


def parse_class_labels(model: "ModelProto") -> list[str] | list[int] | None:
    """The classes of a classifier from ai.onnx.ml, in the order of its scores."""
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    return next((_decode(_read(a)) for a in attributes if a.name.startswith("classlabels_")), None)


def check_sizes(model: "ModelProto") -> None:
    """Refuses a graph that would compute more from its constants alone than a file can hold."""
    onnx = import_onnx()
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    varying = {value.name for value in inferred.input} - {tensor.name for tensor in inferred.initializer}
    for node in inferred.node:
        reads = (name for inner in find_messages(node, onnx.NodeProto) for name in inner.input)
        if node.op_type != "Shape" and varying.intersection(reads):
            varying.update(name for name in node.output if name)
    ports = [_parse_port(value) for value in (*inferred.value_info, *inferred.output) if value.name not in varying]
    total = sum(port.dtype.itemsize * prod(size or 1 for size in port.shape) for port in ports)
    require(total <= MOST_BYTES, f"its constants would take {total / 2**30:,.0f} GiB, and the limit is 2 GiB")


def parse_stored_types(model: "ModelProto") -> dict[str, torch.dtype]:
    """The type in which the file holds each constant that can be written back."""
    return {name: DTYPES[t.data_type] for name, t in name_tensors(model).items() if t.data_type in DTYPES}


def parse_graph(model: "ModelProto") -> Graph:
    parser = _Parser({entry.domain or "ai.onnx": entry.version for entry in model.opset_import}.get("ai.onnx", 1))
    graph = parser.parse(model.graph, {})
    inputs = tuple(name for name in graph.inputs if name not in parser.constants)
    return Graph(inputs, graph.outputs, graph.nodes, parser.constants)


class _Parser:
    """Gathers the constants of the graph and all its bodies."""

    def __init__(self, opset: int) -> None:
        self.opset, self.numbers = opset, count()
        self.constants: dict[str, Tensor] = {}

    def parse(self, graph: Any, outer: dict[str, str]) -> Graph:
        prefix = name_prefix(next(self.numbers))
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        own = [*tensors, *(value.name for value in graph.input), *(name for node in graph.node for name in node.output)]
        names = outer | {name: prefix + name for name in own} | {"": ""}
        self.constants |= {names[name]: _parse_tensor(tensor) for name, tensor in tensors.items()}
        nodes = [self.parse_node(node, names) for node in graph.node]
        for node in nodes:
            if node.op == "Constant":
                self.constants[node.outputs[0]] = torch.as_tensor(*node.attributes.values())
        inputs, outputs = (tuple(names[value.name] for value in values) for values in (graph.input, graph.output))
        return Graph(inputs, outputs, tuple(node for node in nodes if node.op != "Constant"))

    def parse_node(self, node: Any, names: dict[str, str]) -> Node:
        domain = "" if node.domain == "ai.onnx" else node.domain
        inputs, outputs = (tuple(names[name] for name in side) for side in (node.input, node.output))
        attributes = {attribute.name: self.parse_attribute(attribute, names) for attribute in node.attribute}
        return Node(f"{domain}.{node.op_type}" if domain else node.op_type, inputs, outputs, attributes, self.opset)

    def parse_attribute(self, attribute: Any, names: dict[str, str]) -> Any:
        if attribute.type == attribute.GRAPH:
            return self.parse(attribute.g, names)
        if attribute.type in (attribute.TENSOR, attribute.SPARSE_TENSOR):
            return _parse_tensor(_read(attribute))
        return _decode(_read(attribute))


def _read(attribute: Any) -> Any:
    return import_onnx().helper.get_attribute_value(attribute)


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _parse_tensor(tensor: Any) -> Tensor:
    if hasattr(tensor, "indices"):
        values, indices, dims = _parse_tensor(tensor.values), _parse_tensor(tensor.indices), tuple(tensor.dims)
        dense = values.new_zeros(dims)
        (dense.view(-1) if indices.ndim == 1 else dense)[tuple(indices.reshape(len(values), -1).T)] = values
        return dense
    onnx = import_onnx()
    if tensor.data_type not in DTYPES:
        raise NotImplementedError(f"tensors of type {onnx.TensorProto.DataType.Name(tensor.data_type)}")
    array = onnx.numpy_helper.to_array(tensor)
    dtype = DTYPES[tensor.data_type]
    return torch.from_numpy(array.astype(np.float32) if widen(dtype) != dtype else array.copy())


def _parse_port(value: Any) -> Port:
    if not value.type.HasField("tensor_type"):
        return Port(value.name, torch.float32, (None, None))
    kind = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
    return Port(
        value.name, torch.int64 if kind.elem_type == STRING else DTYPES.get(kind.elem_type, torch.float32), shape
    )
