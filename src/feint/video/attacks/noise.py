"""Noise within `eps` on every pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.errors import require
from feint.core.spaces import Box
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.perturbations import Added, frame_mask

if TYPE_CHECKING:
    from feint.video.auditing.case import Case

EPS = 5 / 255


def whole_levels(eps: float) -> float:
    """`eps` down to a whole number of 8-bit levels, so that rounding the frames can't pass it."""
    require(
        1 / 255 - 1e-6 <= eps <= 1,
        f"--eps must be from 1/255 to 1, since frames have 8 bits on a scale from 0 to 1, not {eps:g}. Try 5/255.",
    )
    return math.floor(eps * 255 + 1e-3) / 255


@dataclass(frozen=True, eq=False, kw_only=True)
class NoiseAttack(Attack):
    """`frames` are those that may change, counted from the oldest: all by default."""

    eps: float = EPS
    frames: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_levels(self.eps)

    @classmethod
    def audit_settings(cls, case: "Case") -> dict[str, Any]:
        return super().audit_settings(case) | {"eps": case.limits.eps, "frames": case.limits.frames}

    def space(self, x: Tensor) -> Box:
        reach = whole_levels(self.eps) * frame_mask(self.frames, x.shape[1]).to(x)
        return Box(-reach, reach)

    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return torch.nn.init.xavier_uniform_(torch.empty(x.shape[1:]), generator=generator)[None]

    def perturbation(self, values: Tensor) -> Added:
        return Added(values)

    def control(self, x: Tensor) -> Added:
        """Random signs that use the whole budget."""
        signs = self.start(x, torch.Generator().manual_seed(self.seed))[0].sign()
        return Added(signs * self.space(x).high.cpu())


@register("noise")
@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(NoiseAttack, Universal):
    """One pattern of noise for all clips. It also takes the arguments of `Attack`.

    Args:
        eps: The most that a pixel may change, on the 0-1 scale. It is rounded down to whole 8-bit levels.
        frames: The frames that may change, counted from the oldest. By default all.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> noise = video.Noise(eps=5 / 255, frames=[1], steps=1).fit(detector, clips)
        >>> bool(noise.values[0].any()), bool(noise.values[1].any())
        (False, True)
    """

    objective: str = "vanish"
    steps: int = 300
    rate: float = 0.1


@register("instance-noise")
@dataclass(frozen=True, eq=False, kw_only=True)
class InstanceNoise(NoiseAttack, PerInstance):
    """Noise that is made for each clip, and usually does the most harm. It also takes the arguments of `Attack`.

    Args:
        eps: The most that a pixel may change, on the 0-1 scale. It is rounded down to whole 8-bit levels.
        frames: The frames that may change, counted from the oldest. By default all.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> round(255 * float(video.InstanceNoise(eps=2 / 255, steps=2)(detector, clips).values.max()))
        2
    """

    objective: str = "vanish"
    steps: int = 50
    rate: float = 0.4
