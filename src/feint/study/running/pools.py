"""The executor that a study runs on: local workers, a Dask cluster, or the caller's own."""

import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import loky
import torch

import feint
from feint.core.engine import pick_device
from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.study.running.worker import Failure, run_in_worker

CONNECTING_SECONDS = 15
UNKNOWN_CAPACITY = 256
"""How many jobs to hand at once to an executor whose size isn't known."""


class Pool(NamedTuple):
    """`capacity` says how many jobs to have under way. Holding the others back keeps the study's order."""

    submit: Callable[..., Future[Any]]
    capacity: Callable[[], int]


@contextmanager
def open_pool(
    workers: int | None, scheduler: str | None, executor: Executor | None, device: str | None, threads: int | None
) -> Iterator[Pool]:
    if executor is not None:
        yield Pool(executor.submit, lambda: workers or UNKNOWN_CAPACITY)
    elif scheduler is not None:
        with _connect(scheduler) as client:
            submit = partial(client.get_executor(pure=False).submit, _run_on_cluster, feint.__version__)
            yield Pool(submit, lambda: sum(client.nthreads().values()) + 1)
    else:
        cores, gpus = loky.cpu_count(), torch.cuda.device_count() if device in (None, "cuda") else 1
        count = workers or (max(1, cores // (threads or 1)) if pick_device(device).type == "cpu" else gpus)
        with closing(_LocalWorkers(count, threads or max(1, cores // count))) as local:
            yield Pool(local.submit, lambda: count)


class _LocalWorkers:
    """Each worker has an executor of its own, because a process that dies breaks its whole executor."""

    def __init__(self, count: int, threads: int) -> None:
        self.count = count
        self.env = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
        self.env["PYTHONSAFEPATH"] = "1"  # or a random.py in the working folder would replace Python's
        self.executors: dict[int, Any] = {}
        self.latest: dict[int, Future[Any]] = {}

    def submit(self, *call: Any) -> Future[Any]:
        rank = next(rank for rank in range(self.count) if rank not in self.latest or self.latest[rank].done())
        call, last = (run_in_worker, rank, self.count, *call), self.latest.pop(rank, None)
        # A worker is replaced after a failure, because an error on a GPU can spoil all that its process does later.
        if last and not last.exception() and not isinstance(last.result(), Failure):
            with suppress(BrokenExecutor):  # it died while idle
                return self.latest.setdefault(rank, self.executors[rank].submit(*call))
        if last:
            self.executors[rank].shutdown(kill_workers=True)
        executor = loky.ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=self.env)
        self.executors[rank] = executor
        return self.latest.setdefault(rank, executor.submit(*call))

    def close(self) -> None:
        for executor in self.executors.values():
            executor.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    os.dup2(2, 1)  # keeps what the user's code prints out of the report on standard output


def explain_death(error: BaseException) -> BaseException:
    """Shortens loky's error for a dead worker, which gives the exit code as in {SIGKILL(-9)}."""
    if not (isinstance(error, BrokenExecutor) and (match := re.search(r"\{\w+\((-?\d+)\)\}", str(error)))):
        return error
    code = int(match[1])
    cause = f"exit status {code}" if code >= 0 else f"signal {-code}: {signal.strsignal(-code)}"
    return FeintError(f"Its worker died ({cause}{', often for lack of memory' * (code == -9)}).")


def _connect(address: str) -> Any:
    distributed = optional("distributed", "cluster", "--scheduler")
    try:
        return distributed.Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FeintError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address "
            "as tcp://HOST:PORT."
        ) from error


def _run_on_cluster(version: str, *call: Any) -> Any:
    """Finds this worker's rank among those on its host."""
    import distributed

    require(version == feint.__version__, f"A worker has feint {feint.__version__}. Install {version} on every worker.")
    own = distributed.get_worker().address
    addresses = {own, *distributed.get_client().nthreads()}
    neighbours = sorted(address for address in addresses if address.rpartition(":")[0] == own.rpartition(":")[0])
    return run_in_worker(neighbours.index(own), len(neighbours), *call)
