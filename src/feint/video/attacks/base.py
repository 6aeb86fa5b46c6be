"""The base classes of attacks on detectors, which do all that comes before and after an attack's own few lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, final

import torch
from torch import Tensor

from feint.audit import attack as shared
from feint.core.directions import total
from feint.core.engine import halve_on_oom, repeatable
from feint.core.errors import choose
from feint.core.progress import task
from feint.core.search import SearchResult, Stepper, make_replay, search, stream
from feint.core.spaces import Box
from feint.core.step import Outcome, State, Step
from feint.core.training import sample_rows
from feint.core.updates import Adam
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.perturbations import Perturbation
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.job import Job, has_gradient, open_job

if TYPE_CHECKING:
    from feint.video.auditing.case import Case

CLIPS_A_STEP = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(shared.Attack, ABC):
    """Adam on unsigned gradients of the `objective`, with a projection after each step.

    After *Adversarial Vulnerability of Temporal Feature Networks for Object Detection*. A new attack is `Universal`
    or `PerInstance`, and implements `space`, `start` and `perturbation`. One that needs gradients raises an error
    on a detector that gives none.

    Args:
        objective: `vanish`, `untargeted`, `fabricate`, `mislabel` or `outrank`.
        steps: How many steps Adam takes.
        rate: Its first rate, as a share of the range that a value may take. It eases to a tenth of itself.
        seed: Seeds the first values and the order of the clips.
        batch_size: How many clips a step takes.
        device: Where to search. By default, where the model is.
        tuned: False runs the model plainly, in float32.

    Example:
        >>> from feint import video
        >>> isinstance(video.Noise(objective="fabricate", steps=100), video.Attack)
        True
    """

    objective: str
    steps: int
    rate: float

    task = "video"

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("objective", self.objective, OBJECTIVES)

    @classmethod
    def for_audit(cls, case: "Case", **fixed: Any) -> Sequence[Self]:
        """One aimed at AP itself, and then one with the paper's objective, unless an objective is named."""
        attack, named = cls(**cls.audit_settings(case) | fixed), fixed.get("objective", case.objective)
        objectives = [named] if named else dict.fromkeys(["outrank", attack.objective])
        return [replace(attack, objective=objective) for objective in objectives]

    @classmethod
    def audit_settings(cls, case: "Case") -> dict[str, Any]:
        steps = case.effort.universal if issubclass(cls, Universal) else case.effort.instance
        return {"steps": steps, "seed": case.seed}

    @abstractmethod
    def space(self, x: Tensor) -> Box:
        """The values that are allowed, for clips like `x`."""

    @abstractmethod
    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """The first values, with a first axis of 1."""

    @abstractmethod
    def perturbation(self, values: Tensor) -> Perturbation: ...

    def outcome(self, detector: Detector, values: Tensor, state: State) -> Outcome:
        changed = self.perturbation(values).inside(state["x"], state)
        return OBJECTIVES[self.objective](detector, detector(changed), state)

    def step(self, detector: Detector, space: Box) -> Stepper:
        update = Adam(self.rate * float((space.high - space.low).max()), decay=0.1)
        return Step(space, lambda values, state: self.outcome(detector, values, state), total, update)

    def open_job(self, model: Any, clips: Clips) -> AbstractContextManager[Job]:
        return open_job(model, clips, seed=self.seed, device=self.device)

    def _begin(self, job: Job, x: Tensor, generator: torch.Generator) -> tuple[Stepper, Box, Tensor]:
        """The step, its space and the first values, for clips like `x`."""
        space = self.space(x)
        start = space.project(self.start(x, generator).to(x), {})
        if self.gradients:
            job.require_gradient()
        return self.step(job.searched(self.tuned), space), space, start


@dataclass(frozen=True, eq=False, kw_only=True)
class Universal(Attack):
    """An attack that fits one perturbation for all clips. It takes the arguments of `Attack`.

    Args:
        batch_size: How many clips a step takes. By default four, if they fit.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> video.Patch(side=8, steps=1).fit(detector, clips).values.shape
        torch.Size([3, 8, 8])
    """

    @final
    def fit(self, model: Any, clips: Clips) -> Perturbation:
        with self.open_job(model, clips) as job:
            return self.fit_on(job)

    @final
    def fit_on(self, job: Job) -> Perturbation:
        generator = torch.Generator().manual_seed(self.seed)
        step, _, start = self._begin(job, job.batch([0])["x"], generator)
        size = self.batch_size or min(CLIPS_A_STEP, job.model.tuner.plain.max_batch_size(job.model.device))

        def fit_with(count: int) -> Tensor:
            batches = (job.batch(rows.tolist()) for rows in sample_rows(torch.ones(len(job.clips)), count, generator))
            placed = (batch | self.perturbation(start).chance(batch["x"], generator) for batch in batches)
            return stream(step, start, placed, self.steps, tick)

        with task(f"Fitting a universal {type(self).__name__.lower()}") as tick, repeatable():
            values, _ = halve_on_oom(fit_with, job.limit_batch(size))
        return self.perturbation(values[0].cpu())


@dataclass(frozen=True, eq=False, kw_only=True)
class PerInstance(Attack):
    """An attack that finds a perturbation for each clip: the best that its search came across.

    It takes the arguments of `Attack`. Calling it gives all clips' perturbations at once; `evaluate` takes the attack
    itself, and holds only a batch of them.

    Args:
        batch_size: How many clips to search at once. By default, as many as fit.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> video.InstancePatch(side=8, steps=1)(detector, clips).values.shape
        torch.Size([2, 3, 8, 8])
    """

    @final
    def __call__(self, model: Any, clips: Clips) -> Perturbation:
        with self.open_job(model, clips) as job:
            parts = list(job.map_batches(lambda rows: self.search(job, job.batch(rows)).change.cpu(), self.batch_size))
        return self.perturbation(torch.cat(parts))

    @final
    def search(self, job: Job, batch: State, tick: Callable[[float], None] = lambda share: None) -> SearchResult:
        x = batch["x"]
        step, space, start = self._begin(job, x, torch.Generator().manual_seed(self.seed))
        start = start.expand(len(x), *start.shape[1:])
        replay = job.model.keep_replay(id(self), make_replay(step))
        with repeatable():
            found = search(step, batch | {"z": start, "change": start}, self.steps, advance=replay, tick=tick)
        # A search that ran to its end without moving may have had no gradient to follow.
        stuck = (found.change == start).flatten(1).all(1) & (found.notes["steps"] == self.steps) & self.gradients
        if stuck.any():
            frames = x.clone().requires_grad_()
            stuck &= ~has_gradient(job.detector.summary(frames).amax(1), frames)
            job.require_gradient(bool(stuck.any()))
        return SearchResult(space.project(found.change, {}), found.merit, found.notes | {"stuck": stuck})
