"""Work in batches that fit."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

from feint.core.errors import require

T = TypeVar("T")


def halve_on_oom(work: Callable[[int], T], size: int) -> tuple[T, int]:
    """`work(size)`, with the size halved for as long as a GPU runs out of memory, and the size that it ended on."""
    while True:
        try:
            return work(size), size
        except torch.OutOfMemoryError:
            require(
                size > 1, "The GPU has too little free memory for even one sample. Free some, or choose the device cpu."
            )
        size //= 2


def batched(work: Callable[[range], T], count: int, size: int) -> Iterator[T]:
    """`work` on each run of `size` rows out of `count`, or of fewer from where those don't fit."""
    start = 0

    def attempt(size: int) -> T:
        return work(range(start, start + size))

    while start < count:
        result, size = halve_on_oom(attempt, min(size, count - start))
        start += size
        yield result


def in_batches(forward: Callable[[Tensor], Tensor], x: Tensor, batch_size: int) -> Tensor:
    with torch.no_grad():
        parts = list(batched(lambda rows: forward(x[rows.start : rows.stop]), len(x), batch_size))
        return torch.cat(parts) if parts else forward(x)
