"""A model's `state_dict` as plain tensors, which is all that a safetensors file can hold."""

import hashlib
import json
from collections.abc import Mapping
from copy import copy
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feint.core.errors import FeintError, require

EXTRA = "feint.extra"
"""The tensor that holds, as JSON, the entries that aren't tensors. Tensors inside them are `feint.extra.N`."""

COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


def digest(tensors: Mapping[str, Any]) -> str:
    """SHA-256 of the tensors' names, shapes, types and values. A quantised layer keeps its tensors in a tuple."""
    running = hashlib.sha256()
    for name, entry in sorted(tensors.items()):
        for tensor in (part for part in (entry if isinstance(entry, tuple) else [entry]) if isinstance(part, Tensor)):
            values = (tensor.dequantize() if tensor.is_quantized else tensor).detach().to_dense().cpu().contiguous()
            running.update(f"{name} {tuple(values.shape)} {values.dtype}".encode())
            running.update(values.reshape(-1).view(torch.uint8).numpy().data)
    return running.hexdigest()


def pack_state(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the model's state on the CPU. Tensors keep their keys, and tied ones are stored under each."""
    state, nested = model.state_dict(), list[Tensor]()
    tensors = {name: value for name, value in state.items() if isinstance(value, Tensor)}
    if extra := {name: _encode(value, nested) for name, value in state.items() if name not in tensors}:
        tensors[EXTRA] = torch.frombuffer(bytearray(json.dumps(extra).encode()), dtype=torch.uint8)
        tensors |= {f"{EXTRA}.{number}": tensor for number, tensor in enumerate(nested)}
    for name, tensor in tensors.items():
        is_dense = tensor.layout == torch.strided and not tensor.is_quantized
        require(is_dense, f"The model's {name} is quantised or sparse, which a safetensors file can't hold.")
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def unpack_state(tensors: Mapping[str, Tensor], model: nn.Module) -> dict[str, Any]:
    """The `state_dict` for `model`, or an error if it doesn't fit. Either model may have been compiled."""
    own = model.state_dict()
    keys = {name.replace("_orig_mod.", ""): name for name in own}

    def rename(name: str) -> str:
        return keys.get(name.replace("_orig_mod.", ""), name)

    state: dict[str, Any] = {rename(name): tensor for name, tensor in tensors.items() if not name.startswith(EXTRA)}
    try:
        extra = json.loads(tensors[EXTRA].numpy().tobytes()) if EXTRA in tensors else {}
        state |= {rename(name): _decode(value, own.get(rename(name)), tensors) for name, value in extra.items()}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise FeintError(f"its extra state can't be restored ({error})") from error
    for name in sorted(state.keys() | own.keys()):
        have, want = _shape(name, state), _shape(name, own)
        require(have == want, f"{name} is {have} in the file and {want} in the model")
    own.update(state)  # torch keeps the layers' versions on this dictionary
    return own


def derived_weights(module: nn.Module) -> list[str]:
    """The attributes that the older `weight_norm`, `spectral_norm` and pruning compute afresh before each call."""
    sources = (name.rpartition("_") for name in module._parameters)
    return [name for name, _, end in sources if end in ("v", "orig") and isinstance(vars(module).get(name), Tensor)]


def _shape(name: str, state: Mapping[str, Any]) -> object:
    if name not in state:
        return "absent"
    fixed = isinstance(state[name], Tensor) and not name.endswith("_extra_state")
    return tuple(state[name].shape) if fixed else "extra state"


def _encode(value: Any, nested: list[Tensor]) -> Any:
    """Data is kept whole. Code, such as a function or a class, is left for the model to supply when it is loaded."""
    if isinstance(value, Tensor):
        nested.append(value)
        return ["tensor", len(nested) - 1]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return ["array", [value.dtype.str, value.shape, value.tobytes().hex()]]
    if isinstance(value, Enum):
        return ["enum", value.name]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, Mapping):
        return ["dict", [[_encode(key, nested), _encode(item, nested)] for key, item in value.items()]]
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return [name, [_encode(item, nested) for item in value]]  # type: ignore[attr-defined]
    if hasattr(value, "__dict__") and not callable(value):
        return ["object", _encode(vars(value), nested)]
    return ["own", type(value).__name__]


def _decode(value: Any, own: Any, tensors: Mapping[str, Tensor]) -> Any:
    """`own` is the model's present value. It gives an object its class, since a file must never name code to run."""
    match value:
        case ["tensor", number]:
            return tensors[f"{EXTRA}.{number}"].to(own.device if isinstance(own, Tensor) else "cpu", copy=True)
        case ["array", [dtype, shape, data]]:
            return np.frombuffer(bytearray.fromhex(data), dtype).reshape(shape)[()]
        case ["enum", name]:
            return type(own)[name]
        case ["bytes", data]:
            return bytes.fromhex(data)
        case ["dict", pairs]:
            items = {_decode(key, None, tensors): item for key, item in pairs}
            known = own if isinstance(own, Mapping) else {}
            return {key: _decode(item, known.get(key), tensors) for key, item in items.items()}
        case [kind, items] if kind in COLLECTIONS:
            known = dict(enumerate(own)) if isinstance(own, list | tuple) else {}
            parts = [_decode(item, known.get(index), tensors) for index, item in enumerate(items)]
            return own._make(parts) if hasattr(own, "_make") else COLLECTIONS[kind](parts)
        case ["object", fields]:
            vars(restored := copy(own)).update(_decode(fields, vars(own), tensors))
            return restored
        case ["own", kind]:
            require(type(own).__name__ == kind, f"the model has no {kind} where the saved one had")
            return own
    return value
