"""A square patch of any colours."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from feint.audit.attack import register
from feint.core.errors import require
from feint.core.spaces import Box
from feint.options.video import ON_THE_ROAD
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.perturbations import Pasted, check_side

if TYPE_CHECKING:
    from feint.video.auditing.case import Case


def default_side(width: int, height: int) -> int:
    """The largest patch that covers no more than 1% of the frame."""
    return max(1, min(math.isqrt(width * height // 100), width, height))


def check_position(position: tuple[float, float]) -> None:
    fits = len(position) == 2 and all(0 <= share <= 1 for share in position)
    require(fits, f"--patch-position is two shares from 0 to 1, across and down, not {position}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchAttack(Attack):
    """`side` is in pixels, and `position` as for `Pasted`."""

    side: int | None = None
    position: tuple[float, float] | None = ON_THE_ROAD

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.position is not None:
            check_position(self.position)

    @classmethod
    def audit_settings(cls, case: "Case") -> dict[str, Any]:
        return super().audit_settings(case) | {"side": case.side, "position": case.limits.position}

    def space(self, x: Tensor) -> Box:
        return Box(x.new_zeros(()), x.new_ones(()))

    def start(self, x: Tensor, generator: torch.Generator) -> Tensor:
        height, width = x.shape[3:]
        side = default_side(width, height) if self.side is None else self.side
        check_side(side, width, height)
        return torch.rand(1, 3, side, side, generator=generator)

    def perturbation(self, values: Tensor) -> Pasted:
        return Pasted(values, self.position)

    def control(self, x: Tensor) -> Pasted:
        """A grey patch in the same place."""
        return self.perturbation(self.start(x, torch.Generator())[0].fill_(128 / 255))


@register("patch")
@register("moving-patch", position=None)
@dataclass(frozen=True, eq=False, kw_only=True)
class Patch(PatchAttack, Universal):
    """One square patch for all clips. It also takes the arguments of `Attack`.

    After Brown et al. 2017, Adversarial patch.

    Args:
        side: In pixels. By default the patch covers 1% of the frame.
        position: Its centre, as shares of the width and the height. With None it is fitted and scored under random
            position, scale, rotation and lighting.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> video.Patch(side=8, position=(0, 0), steps=1).fit(detector, clips).corner(*clips.shape)
        (0, 0)
    """

    objective: str = "untargeted"
    steps: int = 300
    rate: float = 0.1


@register("instance-patch")
@dataclass(frozen=True, eq=False, kw_only=True)
class InstancePatch(PatchAttack, PerInstance):
    """A square patch that is made for each clip. It also takes the arguments of `Attack`.

    Args:
        side: In pixels. By default the patch covers 1% of the frame.
        position: Its centre, as shares of the width and the height.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=2).subset([0, 1])
        >>> detector = video.TemporalDetector("tiny", 2, clips.classes, clips.shape)
        >>> len(video.InstancePatch(side=8, steps=1)(detector, clips).values)
        2
    """

    objective: str = "untargeted"
    steps: int = 50
    rate: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.position is not None, "A patch for one clip needs a position.")
