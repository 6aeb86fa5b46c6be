"""Audit and harden models that read data over time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feint.core.errors import FeintError

if TYPE_CHECKING:
    from feint import series, study, video
    from feint.loading import load
    from feint.report.model_file import save

__all__ = ["FeintError", "load", "save", "series", "study", "video"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports torch on first use, so that `feint --help` doesn't wait for it."""
    if name in ("series", "study", "video"):
        return import_module(f"feint.{name}")
    if name in ("load", "save"):
        return getattr(import_module("feint.loading" if name == "load" else "feint.report.model_file"), name)
    raise AttributeError(f"module 'feint' has no attribute {name!r}")
