"""A model that has been placed, frozen, probed and tuned once, for all the searches and scoring that follow."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar

import torch
from torch import Tensor, nn

from feint.core.engine.batching import in_batches
from feint.core.engine.devices import on_best, to_device
from feint.core.engine.frozen import Freezer, frozen
from feint.core.engine.graphs import Replay
from feint.core.engine.scoring import scoring
from feint.core.engine.tuning import Tuner

MOST_REPLAYS = 4
"""How many steps keep their CUDA graphs. Each holds on to the memory of a whole backward pass."""


class Adapter(Protocol):
    """What reads one kind of model: `series.Classifier` or `video.Detector`."""

    @property
    def model(self) -> Any: ...

    def with_model(self, model: Any, /) -> Self: ...

    def summary(self, x: Tensor, /) -> Tensor:
        """(N, K) differentiable outputs, by which a faster path is checked against the plain one."""


A = TypeVar("A", bound=Adapter)


class PreparedModel(Generic[A]):
    """`adapter` reads the model as it is deployed, under the user's own torch settings, and gives every verdict.

    Searches use the paths that `tuner` has checked on the `sample`. It is valid only inside `prepare`.
    """

    def __init__(self, adapter: A, sample: Tensor, freezer: Freezer) -> None:
        self.adapter, self.sample, self.device, self.freezer = adapter, sample, sample.device, freezer
        self._guides: dict[nn.Module, Tuner] = {}
        self._outputs: dict[int, tuple[Tensor, Tensor]] = {}
        self._replays: dict[Hashable, Replay] = {}

    @cached_property
    def tuner(self) -> Tuner:
        return Tuner(self.adapter.summary, self.sample)

    @cached_property
    def batch_size(self) -> int:
        """How many samples fit through the model at once."""
        return self.tuner.plain.batch_size(self.device)

    def score(self, x: Tensor, batch_size: int | None = None) -> Tensor:
        """The deployed model's `summary` of any number of samples, on their own device."""
        size = batch_size or self.batch_size
        with scoring():
            return in_batches(lambda batch: self.adapter.summary(batch.to(self.device)).to(x.device), x, size)

    def score_once(self, x: Tensor, batch_size: int | None = None) -> Tensor:
        """`score` for a tensor that never changes, such as the clean test set."""
        if id(x) not in self._outputs:
            self._outputs[id(x)] = x, self.score(x, batch_size)  # holding x keeps its id from being reused
        return self._outputs[id(x)][1]

    def tune_guide(self, guide: nn.Module) -> Tuner:
        """The paths of a monitor's `excess`, with the monitor placed and frozen for as long as the model is."""
        if guide not in self._guides:
            placed: Any = to_device(guide, self.device)
            self.freezer.freeze(placed)
            self._guides[guide] = Tuner(placed.excess, self.sample.float())
        return self._guides[guide]

    def keep_replay(self, key: Hashable, replay: Replay) -> Replay:
        """The replay that was last kept under `key`, with its CUDA graphs, or else this one."""
        self._replays[key] = self._replays.pop(key, replay)
        if len(self._replays) > MOST_REPLAYS:
            del self._replays[next(iter(self._replays))]
        return self._replays[key]


@contextmanager
def prepare(
    adapter: A, sample: Tensor, probe: Callable[[A, torch.device], A], device: str | torch.device | None
) -> Iterator[PreparedModel[A]]:
    """Prepares the model on `device`, or without one on the best that it runs on, and restores it afterwards.

    `probe` tries the placed, frozen model and returns its adapter with what that showed, or raises an error.
    """
    with frozen() as freezer:

        def prepare_on(place: torch.device) -> PreparedModel[A]:
            placed = adapter.with_model(to_device(adapter.model, place))
            freezer.freeze(placed.model)
            return PreparedModel(probe(placed, place), sample.to(place), freezer)

        yield on_best(device, adapter.model, prepare_on)
