"""What happens in a worker, whichever executor it belongs to."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from feint.core.engine import pick_device, seeded
from feint.core.errors import FeintError
from feint.core.progress import showing
from feint.study.tasks import Product

_TURN = threading.Lock()
"""torch's random state belongs to the process, so tasks in one process take turns."""


@dataclass(frozen=True)
class Failure:
    """`passing` says that it may well work when tried again."""

    cause: str
    trace: str = ""
    passing: bool = False


@dataclass(frozen=True)
class Done:
    """`run` says where the product was made and how long it took."""

    product: Product
    run: dict[str, Any]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def seated(rank: int, count: int, function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function as worker `rank` of the `count` on this host: with its share of threads, and its GPU."""
    torch.set_num_threads(max(1, cores() // count))
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(rank % gpus)
    return function(*args)


def perform(
    work: Callable[..., Product], arguments: dict[str, Any], device: str | None, threads: int | None
) -> Done | Failure:
    """On a CPU the number of threads changes the rounding, so there it is one unless `threads` says otherwise."""
    with _TURN, showing(quiet=True), seeded(0):
        share, began = torch.get_num_threads(), time.perf_counter()
        try:
            place = pick_device(device)
            torch.set_num_threads(threads or (1 if place.type == "cpu" else share))
            product = work(**arguments, device=place)
            hardware = "cpu" if place.type == "cpu" else torch.cuda.get_device_name(place)
            run = {"device": hardware, "threads": torch.get_num_threads(), "torch": str(torch.__version__)}
            return Done(product, run | {"seconds": time.perf_counter() - began})
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            return failure(error)
        finally:
            torch.set_num_threads(share)
            torch.cuda.empty_cache()  # other workers may share the GPU


def failure(error: BaseException) -> Failure:
    cause = str(error) if isinstance(error, FeintError) else f"{type(error).__name__}: {error}"
    crowded = any(isinstance(link, torch.OutOfMemoryError) for link in (error, error.__cause__))
    return Failure(cause, "".join(traceback.format_exception(error)), crowded)
