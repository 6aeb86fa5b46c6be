"""A square patch of any colours."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.errors import require
from feint.core.spaces import Box
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.perturbations import Pasted, check_side

ON_THE_ROAD = (0.5, 0.8)


def default_side(width: int, height: int) -> int:
    """The largest patch that covers no more than 1% of the frame."""
    return max(1, min(math.isqrt(width * height // 100), width, height))


def check_position(position: tuple[float, float]) -> None:
    fits = len(position) == 2 and all(0 <= share <= 1 for share in position)
    require(fits, f"--patch-position is two shares from 0 to 1, across and down, not {position}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Patchy(Attack):
    """`side` is in pixels, and `position` as for `Pasted`."""

    side: int | None = None
    position: tuple[float, float] | None = ON_THE_ROAD

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.position is not None:
            check_position(self.position)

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Patch(Patchy, Universal):
    objective: str = "untargeted"
    steps: int = 300
    rate: float = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class InstancePatch(Patchy, PerInstance):
    objective: str = "untargeted"
    steps: int = 50
    rate: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.position is not None, "A patch for one clip needs a position.")
