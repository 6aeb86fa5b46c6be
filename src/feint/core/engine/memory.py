"""Keeping freed memory for the next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
"""glibc's numbers for these settings of `mallopt`."""

RECYCLING = {TRIM_THRESHOLD: 1 << 30, MMAP_MAX: 0}
USUAL = {TRIM_THRESHOLD: 64 << 20, MMAP_THRESHOLD: 32 << 20, MMAP_MAX: 1 << 16}
"""Where glibc's own adjustments end up in a program that uses large arrays."""

_INSIDE = ContextVar("recycling", default=False)


@contextmanager
def recycling() -> Iterator[None]:
    """glibc gives each step's activations back to the system, and faulting them in again is slow."""
    if _INSIDE.get() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt, token = ctypes.CDLL(None).mallopt, _INSIDE.set(True)
    for setting, value in RECYCLING.items():
        mallopt(setting, value)
    try:
        yield
    finally:
        _INSIDE.reset(token)
        for setting, value in USUAL.items():
            mallopt(setting, value)
