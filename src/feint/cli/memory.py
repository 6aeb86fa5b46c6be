"""Keeping freed memory for the next step. It changes the whole process, so only the command line does it."""

import ctypes
import os
import platform

SETTINGS = {"MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30), "MALLOC_MMAP_MAX_": (-4, 0)}
"""By glibc's environment variable: the setting's number for `mallopt`, and its value."""


def keep_freed_memory() -> None:
    """glibc gives each step's activations back to the system, and faulting them in again is slow."""
    for variable, (number, value) in SETTINGS.items():
        if platform.libc_ver()[0] == "glibc" and variable not in os.environ:
            ctypes.CDLL(None).mallopt(number, value)
            os.environ[variable] = str(value)  # for a study's workers
