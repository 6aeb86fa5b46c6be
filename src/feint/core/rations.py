"""Limits on the work that a file's recipe can ask for, whatever kind of model it builds."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch.nn.modules import module as modules

from feint.core.errors import require

MOST_DEPTH = 32
MOST_COUNT = 1 << 22
"""No size in a recipe is larger, which keeps a list or an array of that length small."""

_PARTS: ContextVar[Iterator[int] | None] = ContextVar("parts", default=None)


def check_recipe(setting: Any, depth: int = 0) -> None:
    require(depth <= MOST_DEPTH, "they are nested too deeply")
    if isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            check_recipe(item, depth + 1)
    elif isinstance(setting, int):
        require(abs(setting) <= MOST_COUNT, f"one is a number above {MOST_COUNT:,}")


@contextmanager
def rationed(tensors: int) -> Iterator[None]:
    """Stops this thread once it has made more layers, parameters and buffers than so many tensors could belong to.

    The ration is generous, since containers and activations have no tensors, and some are registered twice.
    """
    _watch()
    token = _PARTS.set(iter(range(1, 10 * tensors + 200)))
    try:
        yield
    finally:
        _PARTS.reset(token)


@cache
def _watch() -> None:
    """The hooks stay, since removing one would trip up a thread that is running through them."""
    modules.register_module_module_registration_hook(_spend)
    modules.register_module_parameter_registration_hook(_spend)
    modules.register_module_buffer_registration_hook(_spend)


def _spend(*_: object) -> None:
    if torch.compiler.is_compiling():  # a user's model may set a buffer as it runs, and ContextVar can't be traced
        return
    parts = _PARTS.get()
    require(parts is None or next(parts, None), "they ask for far more layers than the file has weights for")
