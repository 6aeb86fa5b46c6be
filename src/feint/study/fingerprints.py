"""Hashes of what the user's code depends on: the files that it names, and the state of the object that it returns."""

import ast
import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

import feint
from feint.core.state import digest

LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(feint.__file__).resolve().parent)


def hash_files(paths: Iterable[Path]) -> dict[Path, str]:
    """A file that can't be read is left out."""
    hashes = {}
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def find_code(file: Path) -> tuple[set[Path], set[str]]:
    """The file with all that it imports, libraries aside, and the strings in them. Imports inside functions count."""
    files, strings, waiting, searched = set(), set(), [file], set(sys.stdlib_module_names)
    while waiting:
        if (path := waiting.pop().resolve()) in files:
            continue
        files.add(path)
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(path.read_bytes())):
                match node:
                    case ast.Constant(value=str(text)):
                        strings.add(text)
                    case ast.ImportFrom(level=level) if level:
                        waiting += path.parents[level - 1].rglob("*.py")
                    case ast.Import() | ast.ImportFrom():
                        names = (
                            [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                        )
                        for package in {name.partition(".")[0] for name in names} - searched:
                            searched.add(package)
                            waiting += _package_files(package, file.parent)
    return files, strings


def find_files(strings: Collection[str], folder: Path) -> set[Path]:
    """The files that these strings name, in whole or by an ending such as ".pt".

    Paths start from `folder`, from the working folder, or from a folder that one of the strings names.
    """
    named = {base / path for base in (folder, Path.cwd()) for path in map(os.path.expanduser, strings)}
    endings = tuple(text.lstrip("*") for text in strings if "." in text[:-1])
    for base in {folder, Path.cwd(), *filter(os.path.isdir, named)}:
        with suppress(OSError):
            named |= {path for path in base.iterdir() if path.name.endswith(endings) or path.name in strings}
    return {path.resolve() for path in filter(os.path.isfile, named)}


def hash_state(root: object, folder: Path) -> tuple[str, set[str]]:
    """A hash of all that the object holds, and the strings among that. It doesn't change when `folder` is moved."""
    running, strings, waiting = hashlib.sha256(), set(), [root]
    seen: dict[int, tuple[int, object]] = {}  # holding each object keeps its id from being used again
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | Path):
            strings.add(str(value))
            running.update(ascii(str(value).removeprefix(str(folder))).encode())
        elif isinstance(value, bytes | int | float | complex | None):
            running.update(value if isinstance(value, bytes) else f"{value!r},".encode())
        elif id(value) in seen:
            running.update(f"@{seen[id(value)][0]}".encode())
        else:
            seen[id(value)] = len(seen), value
            try:
                parts = _parts(value)
            except Exception:  # an object that can't be pickled may raise anything
                parts = [getattr(value, "__dict__", None)]
            running.update(f"{type(value).__name__}({len(parts)})".encode())
            waiting += parts
    return running.hexdigest(), strings


def _parts(value: Any) -> list[Any]:
    """What an object is made of. Libraries' functions, classes and modules count by name."""
    match value:
        case torch.Tensor():
            return [digest({"": value})]
        case torch.jit.ScriptModule():
            return [value.state_dict(), value.code]
        case np.ndarray() if value.dtype.names:
            return [value[name] for name in value.dtype.names]
        case np.ndarray():
            return [value.shape, value.dtype.str, value.tolist() if value.dtype.hasobject else value.tobytes()]
        case dict() | list() | tuple():
            items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
            return [*items, getattr(value, "__dict__", None)]
        case set() | frozenset():
            return sorted(value, key=repr)
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            held: list[Any] = [value.__qualname__, value.__defaults__, value.__kwdefaults__, vars(value)]
            held += [cell.cell_contents for cell in value.__closure__ or ()]
            if _is_users(value.__globals__.get("__file__")):
                held += [value.__code__, *map(value.__globals__.get, _names_in(value.__code__))]
            return held
        case type() | ModuleType():
            module = sys.modules.get(value.__module__) if isinstance(value, type) else value
            members = vars(value).items() if _is_users(getattr(module, "__file__", None)) else ()
            held = [item for name, item in members if isinstance(item, FunctionType) or not name.startswith("__")]
            return [value.__name__, *held, *getattr(value, "__bases__", ())]
    reduced = value.__reduce_ex__(4)
    return [reduced] if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced]


def _names_in(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for inner in code.co_consts if type(inner) is CodeType for name in _names_in(inner))]


def _package_files(name: str, folder: Path) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := PathFinder.find_spec(name, [str(folder), *sys.path]) or importlib.util.find_spec(name):
            places = [Path(p) for p in spec.submodule_search_locations or [spec.origin or ""] if _is_users(p)]
            return [file for place in places for file in (place.rglob("*.py") if place.is_dir() else [place])]
    return []


def _is_users(file: str | None) -> bool:
    path = Path(file or "").resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, LIBRARIES))
    return bool(file) and not installed
