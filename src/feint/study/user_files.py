"""Finds the files that the user's code depends on: those that it imports, and those that it names."""

import ast
import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

import feint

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
