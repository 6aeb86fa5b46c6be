"""Packages that only some users need."""

from importlib import import_module
from types import ModuleType

from feint.core.errors import FeintError


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """The module, or an error with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise FeintError(f"{purpose} needs {error.name}. In feint's folder, run: pip install '.[{extra}]'") from error
