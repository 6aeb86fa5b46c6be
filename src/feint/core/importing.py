"""The user's own code, named as `file.py:function` or `package.module:function`."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from feint.core.errors import FeintError, require


def names_function(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|[\w.]+):\w+", text))


def find_named(text: str) -> Any:
    """Imports the function. Files beside it, or in this folder, can be imported."""
    return _use_named(text, lambda function: function)


def call_named(text: str) -> Any:
    """What the function returns when it is called with no arguments."""
    return _use_named(text, lambda function: function())


def _use_named(text: str, use: Callable[[Any], Any]) -> Any:
    require(names_function(text), f"{text}: expected file.py:function or package.module:function.")
    source, name = text.rsplit(":", 1)
    is_file = source.endswith(".py")
    require(not is_file or Path(source).is_file(), f"{source}: no such file.")
    folder = str(Path(source).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        function = getattr(_run(Path(source)) if is_file else importlib.import_module(source), name, None)
        require(callable(function), f"{source} has no function named {name}.")
        made = use(function)
    except FeintError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(folder)]
        where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        raise FeintError(f"{text} raised {type(error).__name__}{where}: {error}") from error
    require(made is not None, f"{text} returned nothing. End it with a return statement.")
    return made


def _run(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"feint_user_{path.stem}", path.resolve())
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
