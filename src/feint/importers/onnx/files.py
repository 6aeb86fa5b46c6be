"""Reads an ONNX file into one self-contained message, and writes it back with other weights."""

import os
from collections.abc import Iterator, Mapping
from functools import cache
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from feint.core.errors import FeintError, require
from feint.core.extras import optional

if TYPE_CHECKING:
    from onnx import ModelProto

MOST_BYTES = (1 << 31) - 1
"""Protobuf's limit on a message, and so on a self-contained file."""

MOST_NODES = 1_000_000
"""Functions that call each other twice over let a small file stand for a graph of any size."""


def import_onnx(module: str = "onnx") -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime reports each model that it loads to its makers
    return optional(module, "onnx", "An ONNX model")


def read_file(path: Path) -> "ModelProto":
    """The model, with its external data inside it."""
    onnx = import_onnx()
    require(path.is_file(), f"There is no file at {path}.")
    too_large = f"{path} holds more than 2 GiB of weights, which is the most that feint reads from an ONNX model."
    require(path.stat().st_size <= MOST_BYTES, too_large)
    damaged = (
        f"{path} isn't a whole ONNX model: it is cut off, damaged or another kind of file. Export or copy it again."
    )
    try:
        model: ModelProto = onnx.load_model_from_string(path.read_bytes())
    except import_onnx("google.protobuf.message").DecodeError as error:
        raise FeintError(damaged) from error
    except OSError as error:
        raise FeintError(f"{path} can't be read: {error.strerror}.") from error
    require(model.graph.output and model.opset_import, damaged)
    require(count_nodes(model) <= MOST_NODES, f"{path} has more than {MOST_NODES:,} nodes, counting its functions'.")
    sparse = sum(4 * prod(map(abs, tensor.dims)) for tensor in find_messages(model, onnx.SparseTensorProto))
    room = MOST_BYTES - path.stat().st_size - sparse
    require(room >= 0, too_large)
    for tensor in find_messages(model, onnx.TensorProto):
        if tensor.data_location == tensor.EXTERNAL:
            room -= _load_external(tensor, path, room)
            require(room >= 0, too_large)
    return model


def write_file(file: bytes, weights: Mapping[str, Tensor]) -> bytes:
    """The `file` with new values for these initializers and Constant nodes, each in the type that it had."""
    onnx = import_onnx()
    model = onnx.load_model_from_string(file)
    tensors = name_tensors(model)
    for name, values in weights.items():
        tensor = tensors[name]
        array = values.numpy(force=True).astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        for field in ("float_data", "double_data", "int32_data"):
            tensor.ClearField(field)
        tensor.raw_data = onnx.numpy_helper.from_array(array).raw_data
    return bytes(model.SerializeToString())


def name_tensors(model: "ModelProto") -> dict[str, Any]:
    """The initializers and Constant nodes' values, by the names that the parsed graph has for them.

    Those in local functions are left out, and so are those in bodies where inlining may have renumbered them.
    """
    graphs = [model.graph] if model.functions else find_messages(model.graph, import_onnx().GraphProto)
    tensors = {}
    for number, graph in enumerate(graphs):
        constants = [(node.output[0], node.attribute[0].t) for node in graph.node if node.op_type == "Constant"]
        for name, tensor in (*((tensor.name, tensor) for tensor in graph.initializer), *constants):
            tensors[name_prefix(number) + name] = tensor
    return tensors


def name_prefix(graph: int) -> str:
    """Graphs are numbered as they are met, from the outermost. Two bodies may use the same names."""
    return f"body {graph}: " if graph else ""


def find_messages(message: Any, kind: type) -> Iterator[Any]:
    """Every message of this kind inside another, wherever it lies."""
    if isinstance(message, kind):
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            present = ([value] if message.HasField(field.name) else []) if hasattr(value, "ListFields") else value
            for part in present:
                yield from find_messages(part, kind)


def _load_external(tensor: Any, path: Path, room: int) -> int:
    """Reads a tensor's bytes into it if there is `room` for them, and counts them."""
    onnx, entries = import_onnx(), {entry.key: entry.value for entry in tensor.external_data}
    location, folder = entries.get("location", ""), path.parent.resolve()
    try:
        source = (folder / location).resolve()
        inside = source.is_relative_to(folder)
        if inside and source.is_file():
            size = int(entries.get("length", source.stat().st_size - int(entries.get("offset", 0))))
            if size <= room:
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.data_location = tensor.DEFAULT  # before 1.24, onnx leaves the tensor pointing at the file
                tensor.ClearField("external_data")
            return size
    except (OSError, ValueError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise FeintError(f"{path} keeps weights in {location!r}, which can't be read: {error}") from error
    problem = "is missing" if inside else "lies outside its folder"
    raise FeintError(f"{path} keeps weights in {location!r}, which {problem}. Keep that file beside the model.")


def count_nodes(model: "ModelProto") -> int:
    """How many nodes the graph has once each call of a local function is replaced by its body."""
    functions = {(function.domain, function.name, function.overload): function for function in model.functions}

    @cache
    def count_call(key: tuple[str, str, str]) -> int:
        return count(functions[key]) if key in functions else 1

    def count(graph: Any) -> int:
        nodes = find_messages(graph, import_onnx().NodeProto)
        return 1 + sum(count_call((node.domain, node.op_type, node.overload)) for node in nodes)

    try:
        return count(model.graph)
    except RecursionError:  # a function that calls itself
        return MOST_NODES + 1
