"""Keras chooses its backend once, from the environment, when it is first imported."""

import os
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from feint.core.extras import optional

BACKEND = "KERAS_BACKEND"


def import_keras() -> Any:
    """Keras on its torch backend, unless the user has already imported it on another."""
    with _choosing_torch():
        return optional("keras", "keras", "A Keras model")


def default_to_torch() -> AbstractContextManager[None]:
    """Goes round the user's code, which may import Keras. Code that could be written for another backend keeps that."""
    chosen = BACKEND in os.environ or find_spec("tensorflow") or find_spec("jax")
    return nullcontext() if chosen else _choosing_torch()


@contextmanager
def seeding_keras(seed: int) -> Iterator[None]:
    """Keras draws the seeds of new layers from Python's own generator, whose state belongs to the user."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextmanager
def _choosing_torch() -> Iterator[None]:
    saved = {name: os.environ.get(name) for name in (BACKEND, "TF_FORCE_GPU_ALLOW_GROWTH")}  # Keras sets the second
    os.environ[BACKEND] = "torch"
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
