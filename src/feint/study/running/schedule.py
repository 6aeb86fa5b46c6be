"""Doing the tasks that the shelf lacks, each after those that it needs and otherwise in the study's order."""

import heapq
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from typing import Any

from feint.core.progress import task as progress
from feint.report import plain
from feint.study.running.pools import Pool
from feint.study.running.shelf import Shelf
from feint.study.running.worker import Done, Failure, failure, perform
from feint.study.tasks import Task

ATTEMPTS = 3
"""For a task that finds the GPU's memory taken."""
LOOK_AGAIN_SECONDS = 5
"""A cluster may have gained workers meanwhile."""


class Schedule:
    """`tasks` are those left to do, by key. A prerequisite is among them only if a missing cell needs it."""

    def __init__(self, cells: Iterable[Task], shelf: Shelf) -> None:
        self.shelf = shelf
        self.tasks: dict[str, Task] = {}
        self.failures: dict[str, Failure] = {}
        self._finished: set[str] = set()
        self._followers: dict[str, list[Task]] = defaultdict(list)
        self._attempts: Counter[str] = Counter()
        for cell in cells:
            self._add(cell)
        self._places = {key: place for place, key in enumerate(self.tasks)}
        self._ready = [(self._places[key], key) for key, task in self.tasks.items() if self._can_start(task)]

    def run(self, pool: Pool, device: str | None, threads: int | None, deadline: float, quiet: bool) -> None:
        """Each product is on the shelf as soon as it is made. At the `deadline`, what is under way is given up."""
        running: dict[Future[Any], Task] = {}
        with progress(f"Running {len(self.tasks)} tasks") as tick:
            try:
                while (self._ready or running) and (left := deadline - time.monotonic()) > 0:
                    for _ in range(min(pool.room() - len(running), len(self._ready))):
                        task = self.tasks[heapq.heappop(self._ready)[1]]
                        running[self._start(task, pool, device, threads)] = task
                    for future in wait(running, min(left, LOOK_AGAIN_SECONDS), FIRST_COMPLETED).done:
                        news = self._settle(running.pop(future), _outcome(future))
                        tick(1 / len(self.tasks))
                        if not quiet:
                            print(plain(news), file=sys.stderr, flush=True)
            finally:
                for future in running:
                    future.cancel()

    def has(self, tasks: Iterable[Task]) -> bool:
        return all(task.key in self._finished for task in tasks)

    def _add(self, task: Task) -> None:
        if task.key in self.tasks or task.key in self._finished:
            return
        if self.shelf.get(task) is not None:
            self._finished.add(task.key)
            return
        for need in {need.key: need for need in task.needs.values()}.values():
            self._add(need)
            self._followers[need.key].append(task)
        self.tasks[task.key] = task

    def _can_start(self, task: Task) -> bool:
        return self.has(task.needs.values())

    def _start(self, task: Task, pool: Pool, device: str | None, threads: int | None) -> Future[Any]:
        """Products travel with the call, so that workers needn't see the output folder."""
        self._attempts[task.key] += 1
        products = {name: self.shelf.get(need) for name, need in task.needs.items()}
        try:
            return pool.submit(perform, task.work, task.arguments | products, device, threads)
        except RuntimeError as error:  # the caller's executor is broken or shut down
            refused: Future[Any] = Future()
            refused.set_exception(error)
            return refused

    def _settle(self, task: Task, outcome: Done | Failure) -> str:
        if isinstance(outcome, Done):
            self.shelf.put(task, outcome.product, outcome.run)
            self._finished.add(task.key)
            for follower in filter(self._can_start, self._followers[task.key]):
                heapq.heappush(self._ready, (self._places[follower.key], follower.key))
            count = len(self._finished & self.tasks.keys())
            return f"[{count}/{len(self.tasks)}] {task.label}: {outcome.run['seconds']:.1f} s"
        if outcome.passing and self._attempts[task.key] < ATTEMPTS:
            heapq.heappush(self._ready, (self._places[task.key], task.key))
            return f"Trying again: {task.label}. {outcome.cause}"
        self.failures[task.key] = outcome
        self._give_up_after(task, replace(outcome, cause=f"It needs {task.label}, which failed. {outcome.cause}"))
        return f"Failed: {task.label}. {outcome.cause}"

    def _give_up_after(self, task: Task, reason: Failure) -> None:
        for follower in self._followers[task.key]:
            self.failures.setdefault(follower.key, reason)
            self._give_up_after(follower, reason)


def _outcome(future: Future[Done | Failure]) -> Done | Failure:
    try:
        return future.result()
    except (Exception, CancelledError) as error:  # each executor has its own for a worker that is gone
        return failure(error)
