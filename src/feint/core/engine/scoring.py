"""Tells a model whether its answer is a verdict or a step of a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_SCORING = ContextVar("scoring", default=False)


@contextmanager
def scoring() -> Iterator[None]:
    """Goes round the calls that decide. They need no gradient, so a model may hand them to its own runtime."""
    token = _SCORING.set(True)
    try:
        with torch.no_grad():
            yield
    finally:
        _SCORING.reset(token)


def is_scoring() -> bool:
    return _SCORING.get()
