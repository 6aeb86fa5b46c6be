"""What happens in a worker, whichever executor it belongs to."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import loky
import torch

from feint.core.engine import pick_device, seeded
from feint.core.errors import FeintError
from feint.core.progress import showing
from feint.study.jobs import Artifact

_LOCK = threading.Lock()
"""torch's random state belongs to the process, so jobs in one process take turns."""


@dataclass(frozen=True)
class Failure:
    """`retry` says that the GPU's memory was taken, so that the job may work when tried again."""

    cause: str
    trace: str
    retry: bool

    @classmethod
    def of(cls, error: BaseException) -> Self:
        cause = str(error) if isinstance(error, FeintError) else f"{type(error).__name__}: {error}"
        retry = any(isinstance(link, torch.OutOfMemoryError) for link in (error, error.__cause__))
        return cls(cause, "".join(traceback.format_exception(error)), retry)


def run_in_worker(rank: int, count: int, function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function as worker `rank` of the `count` on this host: with its share of threads, and its GPU."""
    torch.set_num_threads(max(1, loky.cpu_count() // count))
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(rank % gpus)
    return function(*args)


def run_job(
    function: Callable[..., Artifact], arguments: dict[str, Any], device: str | None, threads: int | None
) -> tuple[Artifact, dict[str, Any]] | Failure:
    """The artifact, with where it was made and how long it took."""
    with _LOCK, showing(quiet=True), seeded(0):
        share, began = torch.get_num_threads(), time.perf_counter()
        try:
            place = pick_device(device)
            torch.set_num_threads(threads or (1 if place.type == "cpu" else share))  # on a CPU they change the rounding
            artifact = function(**arguments, device=place)
            hardware = "cpu" if place.type == "cpu" else torch.cuda.get_device_name(place)
            run = {"device": hardware, "threads": torch.get_num_threads(), "torch": str(torch.__version__)}
            return artifact, run | {"seconds": time.perf_counter() - began}
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            return Failure.of(error)
        finally:
            torch.set_num_threads(share)
            torch.cuda.empty_cache()  # other workers may share the GPU
            print(end="", flush=True)  # a worker is killed when the study ends, and would lose what it had printed
