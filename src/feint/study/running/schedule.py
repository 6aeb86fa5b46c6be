"""Runs the jobs that the cache lacks, each after those that it needs and otherwise in the study's order."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from itertools import islice
from typing import Any

from feint.core.progress import task as progress
from feint.report import printable
from feint.study.cache import ResultCache
from feint.study.jobs import Hashed, Job
from feint.study.running.pools import Pool, explain_death
from feint.study.running.worker import Failure, run_job

ATTEMPTS = 3
"""For a job that finds the GPU's memory taken."""
POLL_SECONDS = 5
"""How often to see whether a cluster has gained workers."""


class Schedule:
    """`jobs` are those to run, by key and prerequisites first. A prerequisite runs only if a missing cell needs it."""

    def __init__(self, wanted: Iterable[Job], cache: ResultCache) -> None:
        self.cache = cache
        self.jobs: dict[str, Job] = {}
        self.failures: dict[str, Failure] = {}
        self._finished: set[str] = set()
        self._attempts: Counter[str] = Counter()
        self._add(wanted)
        self._pending = dict(self.jobs)

    def run(self, pool: Pool, device: str | None, threads: int | None, deadline: float, quiet: bool) -> None:
        """Each artifact is stored as soon as it is made. At the `deadline`, what is under way is given up."""
        running: dict[Future[Any], Job] = {}
        with progress(f"Running {len(self.jobs)} jobs") as tick:
            try:
                while self._pending and (left := deadline - time.monotonic()) > 0:
                    waiting = (job for job in self._pending.values() if job not in running.values())
                    ready = (job for job in waiting if self.is_finished(job.needs.values()))
                    for job in islice(ready, max(pool.capacity() - len(running), 0)):
                        running[self._submit(job, pool, device, threads)] = job
                    for future in wait(running, min(left, POLL_SECONDS), FIRST_COMPLETED).done:
                        message = self._record(running.pop(future), future)
                        tick(1 / len(self.jobs))
                        if not quiet:
                            print(printable(message), file=sys.stderr, flush=True)
            finally:
                for future in running:
                    future.cancel()

    def is_finished(self, jobs: Iterable[Job]) -> bool:
        return all(job.key in self._finished for job in jobs)

    def _add(self, jobs: Iterable[Job]) -> None:
        for job in (job for job in jobs if job.key not in self.jobs and job.key not in self._finished):
            if self.cache.get(job):
                self._finished.add(job.key)
            else:
                self._add(job.needs.values())
                self.jobs[job.key] = job

    def _submit(self, job: Job, pool: Pool, device: str | None, threads: int | None) -> Future[Any]:
        """Artifacts travel with the call, so that workers need no access to the output folder."""
        self._attempts[job.key] += 1
        arguments = {name: value.value if isinstance(value, Hashed) else value for name, value in job.arguments.items()}
        arguments |= {name: self.cache.get(need) for name, need in job.needs.items()}
        try:
            return pool.submit(run_job, job.function, arguments, device, threads)
        except RuntimeError as error:  # the caller's executor is broken or shut down
            refused: Future[Any] = Future()
            refused.set_exception(error)
            return refused

    def _record(self, job: Job, future: Future[Any]) -> str:
        """Stores the job's result or its failure, and returns a line for the log."""
        try:
            outcome = future.result()
        except (Exception, CancelledError) as error:  # each executor has its own error for a worker that is gone
            outcome = Failure.of(explain_death(error))
        if isinstance(outcome, Failure) and outcome.retry and self._attempts[job.key] < ATTEMPTS:
            return f"Trying again: {job.label}. {outcome.cause}"
        del self._pending[job.key]
        if not isinstance(outcome, Failure):
            self.cache.put(job, *outcome)
            self._finished.add(job.key)
            count = len(self._finished & self.jobs.keys())
            return f"[{count}/{len(self.jobs)}] {job.label}: {outcome[1]['seconds']:.1f} s"
        self.failures[job.key] = outcome
        inherited = replace(outcome, cause=f"It needs {job.label}, which failed. {outcome.cause}")
        for key, other in list(self._pending.items()):
            if any(need.key in self.failures for need in other.needs.values()):
                self.failures[key] = inherited
                del self._pending[key]
        return f"Failed: {job.label}. {outcome.cause}"
