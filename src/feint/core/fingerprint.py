"""A hash of all that decides what a model computes: its weights, its settings and its code."""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from feint.core.copying import uncompile
from feint.core.state import derived_weights, digest

SCALARS = (type(None), bool, int, float, complex, str, bytes, torch.dtype)
TORCH_FIELDS = frozenset(vars(nn.Module())) | {"_compiled_call_impl"}
"""What torch keeps on every module. The few that affect the result are hashed by name."""


def fingerprint(*things: object) -> str:
    """SHA-256 of models, functions or settings, and of everything that they refer to.

    It is the same in every process, on every device and in either training mode. The user's code counts by its
    bytecode and the globals that it names, so comments don't matter. Installed code counts by its file and version.
    What a model reads from outside as it runs, such as a file, can't be seen.
    """
    running = hashlib.sha256()
    for value in walk(things):
        text = digest({"": value}) if isinstance(value, Tensor) else repr(value)
        running.update(f"{len(text)} {text}".encode())
    return running.hexdigest()


def fingerprint_parameters(model: object) -> str | None:
    """A hash of the parameters' values alone, so it survives wrapping, scripting and compiling. None without any."""
    reached = (value for value in walk(model) if isinstance(value, nn.Parameter))
    weights = model.parameters() if isinstance(model, nn.Module) else reached
    hashes = {digest({"": weight.float()}) for weight in weights if weight.is_floating_point()}
    return fingerprint(sorted(hashes)) if hashes else None


def walk(root: object) -> Iterator[object]:
    """The scalars and tensors that can be reached from `root`, in a fixed order."""
    stack: list[object] = [root]
    seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no other takes its id
    while stack:
        value = stack.pop()
        if type(value) in SCALARS:
            yield value
        elif id(value) in seen:
            yield f"object {seen[id(value)][0]}"
        else:
            if not isinstance(value, tuple | frozenset):  # whether equal constants are shared varies between runs
                seen[id(value)] = len(seen), value
            if isinstance(value, Tensor):
                yield from (value, value.requires_grad)
            else:
                parts = _parts(value)
                yield len(parts)
                stack += reversed(parts)


def _parts(value: Any) -> list[object]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, set | frozenset):
        return [*sorted(map(fingerprint, value))]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, nn.Module):
        return _module_parts(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, Path):
        return [str(value)]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(type(value), "fingerprint_parts"):  # it holds an object whose own state differs from run to run
        return list(value.fingerprint_parts())
    return _object_parts(value)


def _module_parts(module: nn.Module) -> list[object]:
    if isinstance(module, torch.jit.ScriptModule):
        return _script_parts(module)
    if isinstance(original := module._modules.get("_orig_mod"), nn.Module):  # torch.compile
        return [original]
    tensors = [dict(module._parameters), dict(module._buffers), dict(module._modules)]
    if isinstance(module, fx.GraphModule):
        return [module.code, *tensors, {name: v for name, v in vars(module).items() if isinstance(v, Tensor)}]
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values(), *module._backward_hooks.values()]
    skipped = TORCH_FIELDS | {*derived_weights(module), "_flat_weight_refs"}
    return [type(module), *tensors, hooks, sorted((k, v) for k, v in vars(module).items() if k not in skipped)]


def _script_parts(module: Any) -> list[object]:
    """TorchScript's graph also names source lines and numbers its classes, which differ from run to run."""
    if not hasattr(module, "forward"):
        return [dict(module.state_dict(keep_vars=True))]
    graph = re.sub(r"#.*|___torch_mangle_\d+\.", "", str(module.inlined_graph))
    names = sorted(set(re.findall(r'GetAttr\[name="(\w+)"', graph)) - {"training"})
    fields = [getattr(part, name, None) for part in module.modules() for name in names]
    constants = module.code_with_constants[1].const_mapping
    return [graph, constants, [field for field in fields if not isinstance(field, nn.Module)]]


def _function_parts(function: FunctionType) -> list[object]:
    if hasattr(function, "_torchdynamo_orig_callable"):
        return [uncompile(function)]
    cells = [_cell_contents(cell) for cell in function.__closure__ or ()]
    if installed := _installed_version(function.__globals__.get("__name__", "")):
        wrapped = [cell for cell in cells if isinstance(cell, FunctionType | MethodType | nn.Module)]
        return [function.__qualname__, installed, wrapped]
    names = sorted(_global_names(function.__code__))
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [value for value in (*named, *cells) if isinstance(value, ModuleType)]
    for module in modules:  # grows as it goes, to follow package.module.function
        members = [] if _installed_version(module.__name__) else [vars(module)[n] for n in names if n in vars(module)]
        modules += [member for member in members if isinstance(member, ModuleType) and member not in modules]
        named += members
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, named]


def _class_parts(kind: type) -> list[object]:
    if installed := _installed_version(kind.__module__):
        return [kind.__qualname__, installed]
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [kind.__qualname__, kind.__bases__, members]


def _object_parts(value: Any) -> list[object]:
    """What pickle would save of it, which also reaches the state of classes that are written in C."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # any object may refuse, with any error
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _installed_version(name: str) -> list[object] | None:
    """The version and source of a module of Python, feint or an installed package. None for the user's own."""
    package, file = name.partition(".")[0], Path(getattr(sys.modules.get(name), "__file__", None) or "")
    if package in sys.stdlib_module_names and (not file.name or file.is_relative_to(sys.base_prefix)):
        return [name]
    if package in ("feint", "torch") or {"site-packages", "dist-packages"} & set(file.parts):
        source = hashlib.sha256(file.read_bytes()).digest() if file.suffix == ".py" and file.is_file() else None
        return [name, str(getattr(sys.modules.get(package), "__version__", "")), source]
    return None


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _cell_contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None
