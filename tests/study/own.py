"""A user's attack that goes wrong in whichever way a file beside this one asks for."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from feint import series


def flag(name):
    """Names are given in capitals, since a file that this one spelled out would change its cell's key."""
    return Path(__file__).with_name(name.lower())


@dataclass(frozen=True, eq=False, kw_only=True)
class Fragile(series.PGD):
    def search(self, job):
        print(f"searching with {torch.get_num_threads()} threads")
        if flag("RAISE").exists():
            raise RuntimeError("out of luck")
        if flag("DIE").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if flag("HANG").exists():
            flag("HANG").write_text(str(os.getpid()))
            flag("HANG").rename(flag("HANGING"))
            time.sleep(120)
        return super().search(job)


def fragile():
    return Fragile


def ready_made():
    return series.PGD(eps=0.25, steps=3)


def scaled():
    return lambda eps, times: series.PGD(eps=times * eps, steps=3)


def no_attack():
    return 3


def linear():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 2))
