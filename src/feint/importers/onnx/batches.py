"""Any number of samples through a graph that takes a fixed number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from feint.importers.onnx.stacking import Stack

BAKED_SIZES = (1, 2, 3, 4, 8, 16, 32, 64)


def find_baked_batch(run: Callable[..., list[Tensor]], inputs: Sequence[Tensor]) -> int:
    """The only batch size that works, or 0 if any does.

    Many files declare a batch of any size, though the size that they were traced with is baked into a Reshape.
    """

    @cache
    def works(size: int) -> bool:
        rows = torch.arange(size) % len(inputs[0])
        try:
            outputs = run(*(x[rows] if x.shape[:1] == inputs[0].shape[:1] else x for x in inputs))
        except RuntimeError:
            return False
        return size == 1 or any(size in y.shape for y in outputs)

    return 0 if works(2) and works(3) else next(filter(works, BAKED_SIZES), 0)


@dataclass(frozen=True)
class Batches:
    """The inputs, cut into batches of `size` along their first axis. Those not as long as the first are shared."""

    inputs: Sequence[Tensor]
    size: int

    @property
    def samples(self) -> int:
        return len(self.inputs[0])

    @property
    def count(self) -> int:
        return -(-self.samples // self.size)

    def run_each(self, run: Callable[..., list[Tensor]]) -> list[Tensor]:
        stacks = self._stack()
        parts = [x.values.split(self.size) if isinstance(x, Stack) else [x] * self.count for x in stacks]
        columns = zip(*(run(*batch) for batch in zip(*parts, strict=True)), strict=True)
        return [
            self._unstack(torch.stack(column)) if len({y.shape for y in column}) == 1 else torch.cat(column)
            for column in columns
        ]

    def run_together(self, run: Callable[..., list[Any]]) -> list[Tensor]:
        outputs = run(*self._stack())
        return [self._unstack(y.apart() if isinstance(y, Stack) else y.expand(self.count, *y.shape)) for y in outputs]

    def _stack(self) -> list[Tensor | Stack]:
        missing = self.count * self.size - self.samples

        def fill(x: Tensor) -> Tensor:
            return torch.cat([x, x[-1:].detach().expand(missing, *x.shape[1:])]) if missing else x

        return [Stack(fill(x), self.count, True) if x.shape[:1] == (self.samples,) else x for x in self.inputs]

    def _unstack(self, y: Tensor) -> Tensor:
        """An output that has no batch axis, as after a squeeze, gets one."""
        return y.flatten(0, 1)[: self.samples] if y.shape[1:2] == (self.size,) else y
