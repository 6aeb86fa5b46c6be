"""Times the readers of a file against each other."""

import time
from collections.abc import Callable, Sequence

REPEATS = 3


def seconds(reader: Callable[[], object]) -> float:
    start = time.process_time()
    reader()
    return time.process_time() - start


def best(readers: Sequence[Callable[[], object]]) -> list[float]:
    """Each reader's least processor time. They take turns, so that a busy spell slows them alike."""
    times: dict[Callable[[], object], list[float]] = {reader: [] for reader in readers}
    for turn in range(REPEATS):
        for reader in reversed(readers) if turn % 2 else readers:  # each pays for the memory that the last one left
            times[reader].append(seconds(reader))
    return [min(own) for own in times.values()]
