"""Per-instance noise for a detector that gives no gradients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.norms import batch_view
from feint.core.search import Stepper
from feint.core.spaces import Box
from feint.core.step import Outcome, State
from feint.video.attacks.noise import InstanceNoise
from feint.video.detector import Detector

if TYPE_CHECKING:
    from feint.video.auditing.case import Case

GRAIN = 4
"""The side of the blocks that the noise is made of, in pixels."""


@register("query-noise")
@dataclass(frozen=True, eq=False, kw_only=True)
class QueryNoise(InstanceNoise):
    """Random search after Square Attack (Andriushchenko et al. 2020), with one query a step.

    Each step gives a square on one of the objects a new colour at the edge of the budget, and keeps it if that helps.
    It also takes the arguments of `InstanceNoise`.

    Args:
        steps: The queries that each clip costs.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> round(255 * float(video.QueryNoise(eps=3 / 255, steps=2)(detector, clips).values.abs().min()))
        3
    """

    objective: str = "outrank"
    steps: int = 500

    gradients = False

    @classmethod
    def audit_settings(cls, case: "Case") -> dict[str, Any]:
        return super().audit_settings(case) | {"steps": 10 * case.effort.instance}

    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        stripes = torch.randn(3, 1, -(-x.shape[4] // GRAIN), generator=generator).sign()
        return stripes.repeat_interleave(GRAIN, 2)[..., : x.shape[4]].expand(1, *x.shape[1:])

    def step(self, detector: Detector, space: Box) -> Stepper:
        plan = torch.rand(self.steps + 1, 7, generator=torch.Generator().manual_seed(self.seed))
        return _Squares(self, detector, space, plan.to(space.high))


@dataclass(frozen=True, eq=False)
class _Squares:
    attack: QueryNoise
    detector: Detector
    space: Box
    plan: Tensor

    def look(self, state: State) -> tuple[Tensor, Outcome]:
        return state["z"], self.attack.outcome(self.detector, state["z"], state)

    def __call__(self, state: State) -> tuple[State, Tensor, Outcome]:
        """The search keeps the best noise so far as the state's `change`."""
        tried, outcome = self.look(state)
        best = torch.where(batch_view(outcome.merit > state["merit"], tried), tried, state["change"])
        return {**state, "z": self._recolour(best, state)}, tried, outcome

    def _recolour(self, noise: Tensor, state: State) -> Tensor:
        pick, place, size, colour = self.plan[state["steps"].long() + 1].split([1, 2, 1, 3], 1)
        objects = (state["labels"] >= 0).sum(1, keepdim=True)
        low, high = state["boxes"].take_along_dim((pick * objects).long()[..., None], 1)[:, 0].chunk(2, 1)
        centre, reach = low + place * (high - low), GRAIN / 2 + (high - low).amin(1, keepdim=True) * size**2 / 3
        across, down = (
            (torch.arange(noise.shape[4 - k], device=noise.device) - centre[:, k, None]).abs() <= reach for k in (0, 1)
        )
        inside = (down[:, :, None] & across[:, None])[:, None, None]
        return torch.where(inside, (colour - 0.5).sign()[:, None, :, None, None] * self.space.high, noise)
