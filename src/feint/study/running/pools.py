"""The executor that a study runs on: local workers, a Dask cluster, or the caller's own."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import feint
from feint.core.engine import pick_device
from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.study.running.local import Workers
from feint.study.running.worker import cores, seated

CONNECTING_SECONDS = 15
UNKNOWN_ROOM = 256
"""How many tasks to hand at once to an executor whose size isn't known."""


@dataclass(frozen=True)
class Pool:
    """`room` says how many tasks to have under way. Holding the others back keeps the study's order."""

    submit: Callable[..., Future[Any]]
    room: Callable[[], int]


@contextmanager
def opened(
    workers: int | None, scheduler: str | None, executor: Executor | None, device: str | None, threads: int | None
) -> Iterator[Pool]:
    if executor is not None:
        yield Pool(executor.submit, lambda: workers or UNKNOWN_ROOM)
    elif scheduler is not None:
        with _client(scheduler) as client:
            submit = partial(client.get_executor(pure=False).submit, _on_cluster, feint.__version__)
            yield Pool(submit, lambda: sum(client.nthreads().values()) + 1)
    else:
        count = _usual_workers(device, threads) if workers is None else workers
        local = Workers(count, threads)
        try:
            yield Pool(local.submit, lambda: count)
        finally:
            local.shutdown(cancel_futures=True)


def _usual_workers(device: str | None, threads: int | None) -> int:
    if pick_device(device).type == "cpu":
        return max(1, cores() // (threads or 1))
    return torch.cuda.device_count() if device in (None, "cuda") else 1


def _client(address: str) -> Any:
    distributed = optional("distributed", "cluster", "--scheduler")
    try:
        return distributed.Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FeintError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address "
            "as tcp://HOST:PORT."
        ) from error


def _on_cluster(version: str, *call: Any) -> Any:
    """Finds this worker's seat among those on its host."""
    import distributed

    require(version == feint.__version__, f"A worker has feint {feint.__version__}. Install {version} on every worker.")
    own = distributed.get_worker().address
    addresses = {own, *distributed.get_client().nthreads()}
    neighbours = sorted(address for address in addresses if address.rpartition(":")[0] == own.rpartition(":")[0])
    return seated(neighbours.index(own), len(neighbours), *call)
