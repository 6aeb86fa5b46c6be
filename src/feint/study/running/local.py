"""Worker processes on this machine.

In a `ProcessPoolExecutor` one death breaks every task, and the workers outlive a parent that is killed. Here a death
fails only its own task, and a worker ends as soon as its parent does.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from feint.core.errors import FeintError
from feint.study.running.worker import Failure, cores, seated

START = f"import sys; sys.path += sys.argv[1:]; from {__name__} import serve; serve()"


class Workers(ThreadPoolExecutor):
    """Each thread hands its calls to a process, which starts when it is first needed."""

    def __init__(self, count: int, threads: int | None = None) -> None:
        super().__init__(count)
        self.workers = [_Worker(rank, count, threads or max(1, cores() // count)) for rank in range(count)]
        self.idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in reversed(self.workers):
            self.idle.put(worker)

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._call, function, *args)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, calls that are under way end too."""
        super().shutdown(not cancel_futures, cancel_futures=cancel_futures)
        for worker in self.workers:
            worker.dismiss()
        super().shutdown(wait)
        for worker in self.workers:
            worker.stop()

    def _call(self, *call: Any) -> Any:
        worker = self.idle.get()
        try:
            return worker.call(*call)
        finally:
            self.idle.put(worker)


class _Worker:
    def __init__(self, rank: int, count: int, threads: int) -> None:
        self.seat, self.threads, self.dismissed = (rank, count), threads, False
        self.process: subprocess.Popen[bytes] | None = None
        self.lock = threading.Lock()

    def call(self, *call: Any) -> Any:
        message, process = pickle.dumps((*self.seat, *call)), self._started()
        assert process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise FeintError(f"Its worker died ({_ending(self.stop())}).") from None
        if isinstance(result, Failure):  # an error on a GPU can spoil all that the process does afterwards
            self.stop()
        return result

    def dismiss(self) -> None:
        with self.lock:
            self.dismissed = True
            if self.process:
                self.process.kill()

    def stop(self) -> int:
        """Ends the process, and gives its exit status."""
        process, self.process = self.process, None
        if process is None:
            return 0
        with suppress(OSError), process:  # it ends when its pipe is closed
            pass
        return process.wait()

    def _started(self) -> "subprocess.Popen[bytes]":
        with self.lock:
            if self.dismissed:
                raise FeintError("The study has stopped.")
            if self.process is None or self.process.poll() is not None:
                self.stop()
                threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), self.threads)
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-c", START, *sys.path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **{name: str(count) for name, count in threads.items()}},
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            return self.process


def serve() -> None:
    """Answers the calls that come on standard input. What they print goes to standard error."""
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                waiting.put(pickle.load(calls))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer = seated(*pickle.loads(waiting.get()))
        sys.stdout.flush()
        pickle.dump(answer, answers)
        answers.flush()


def _ending(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    return f"signal {-status}: {signal.strsignal(-status)}" + (", often for lack of memory" if status == -9 else "")
