"""The sealed entries: what every attack on a detector does before and after its own few lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, final

import torch
from torch import Tensor

from feint.core.directions import total
from feint.core.engine import fitting
from feint.core.errors import choose, require
from feint.core.progress import task
from feint.core.search import Found, Stepper, search, stream
from feint.core.spaces import Box
from feint.core.step import Outcome, State, Step
from feint.core.training import draws
from feint.core.updates import Adam
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.perturbations import Perturbation
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.stage import Stage, staged

CLIPS_A_STEP = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(ABC):
    """Adam on unsigned gradients of the `objective`, with a projection after each step.

    `rate` is a share of the range that a value may take, and eases to a tenth of itself. The search runs where the
    model is, unless `device` is given. `tuned=False` runs the model plainly, in float32.
    """

    objective: str
    steps: int
    rate: float
    seed: int = 0
    batch_size: int | None = None
    device: str | torch.device | None = None
    tuned: bool = True

    def __post_init__(self) -> None:
        choose("objective", self.objective, OBJECTIVES)
        require(self.steps >= 1, f"steps must be at least 1, not {self.steps}.")
        require(self.batch_size is None or self.batch_size >= 1, "batch_size must be at least 1.")

    @abstractmethod
    def space(self, x: Tensor) -> Box:
        """The values that are allowed, for clips like `x`."""

    @abstractmethod
    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """The first values, with a first axis of 1."""

    @abstractmethod
    def perturbation(self, values: Tensor) -> Perturbation: ...

    def outcome(self, detector: Detector, values: Tensor, state: State) -> Outcome:
        changed = self.perturbation(values).onto(state["x"], state)
        return OBJECTIVES[self.objective](detector, detector(changed), state)

    def step(self, detector: Detector, space: Box) -> Stepper:
        update = Adam(self.rate * float((space.high - space.low).max()), decay=0.1)
        return Step(space, lambda values, state: self.outcome(detector, values, state), total, update)

    def staged(self, model: Any, clips: Clips) -> AbstractContextManager[Stage]:
        return staged(model, clips, seed=self.seed, device=self.device, tuned=self.tuned)


@dataclass(frozen=True, eq=False, kw_only=True)
class Universal(Attack):
    """One perturbation for all clips. Each step takes `batch_size` of them: four, if they fit."""

    @final
    def fit(self, model: Any, clips: Clips) -> Perturbation:
        with self.staged(model, clips) as stage:
            return self.fit_on(stage)

    @final
    def fit_on(self, stage: Stage) -> Perturbation:
        generator, x = torch.Generator().manual_seed(self.seed), stage.batch([0])["x"]
        space, count = self.space(x), self.batch_size or min(CLIPS_A_STEP, stage.tuned.most(stage.device))
        start = space.project(self.start(x, generator).to(x), {})

        def batches(count: int) -> Iterator[State]:
            for rows in draws(torch.ones(len(stage.clips)), count, generator):
                batch = stage.batch(rows.tolist())
                yield batch | self.perturbation(start).chance(batch["x"], generator)

        with task(f"Fitting a universal {type(self).__name__.lower()}") as tick:
            step = self.step(stage.fast, space)
            values, _ = fitting(lambda count: stream(step, start, batches(count), self.steps, tick), count)
        return self.perturbation(values[0].cpu())


@dataclass(frozen=True, eq=False, kw_only=True)
class PerInstance(Attack):
    """A perturbation for each clip: the best that its search came across."""

    @final
    def __call__(self, model: Any, clips: Clips) -> Perturbation:
        """All clips' perturbations at once. `evaluate` takes the attack itself, and holds only a batch of them."""
        with self.staged(model, clips) as stage:
            parts = list(stage.each(lambda rows: self.search(stage, stage.batch(rows)).change.cpu(), self.batch_size))
        return self.perturbation(torch.cat(parts))

    @final
    def search(self, stage: Stage, batch: State, tick: Callable[[float], None] = lambda share: None) -> Found:
        x = batch["x"]
        space = self.space(x)
        start = space.project(self.start(x, torch.Generator().manual_seed(self.seed)).to(x), {})
        start = start.expand(len(x), *start.shape[1:])
        found = search(self.step(stage.fast, space), batch | {"z": start, "change": start}, self.steps, tick=tick)
        return replace(found, change=space.project(found.change, {}))
