"""What an attack on a detector produces: noise to add, or a patch to paste."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.errors import require
from feint.core.step import State
from feint.video.batches import to_levels


@dataclass(frozen=True, eq=False)
class Perturbation(ABC):
    """A change to clips.

    Args:
        values: On the 0-1 scale. With a further first axis, they hold one perturbation for each clip.

    Example:
        >>> import torch
        >>> from feint import video
        >>> class Dimmed(video.Perturbation):
        ...     def onto(self, x, chance):
        ...         return x * self.values
        >>> Dimmed(torch.tensor(0.2)).apply(torch.ones(1, 1, 3, 2, 2)).unique()
        tensor([0.2000])
    """

    values: Tensor

    @abstractmethod
    def onto(self, x: Tensor, chance: State) -> Tensor:
        """The changed clips, differentiably."""

    def chance(self, x: Tensor, generator: torch.Generator | None) -> State:
        """Whatever is left to chance, drawn for each clip."""
        return {}

    def inside(self, x: Tensor, chance: State) -> Tensor:
        """`onto`, but where `chance` has each clip's `window`, the padding round that stays as it is."""
        if "window" not in chance:
            return self.onto(x, chance)
        left, top, width, height = chance["window"][..., None, None, None, None].unbind(1)
        across, down = (torch.arange(side, device=x.device) for side in (x.shape[4], x.shape[3]))
        rows = (top <= down[:, None]) & (down[:, None] < top + height)
        columns = (left <= across) & (across < left + width)
        return self.onto(x, chance).where(rows & columns, x)

    def apply(self, x: Tensor, generator: torch.Generator | None = None, window: Tensor | None = None) -> Tensor:
        """Clips (N, T, 3, H, W) on the 0-1 scale, changed within each one's `window` and rounded to 8 bits."""
        require(x.is_floating_point() and x.ndim == 5, "Clips must be (N, T, 3, H, W), on the 0-1 scale.")
        with torch.no_grad():
            chance = self.chance(x, generator) | ({} if window is None else {"window": window})
            return to_levels(replace(self, values=self.values.to(x)).inside(x, chance))


@dataclass(frozen=True, eq=False)
class Added(Perturbation):
    """Noise, which is added to the pixels.

    Args:
        values: (T, 3, H, W), on the 0-1 scale.

    Example:
        >>> import torch
        >>> from feint import video
        >>> video.Added(torch.full((2, 3, 4, 4), 0.2)).only([1]).apply(torch.zeros(1, 2, 3, 4, 4))[0, :, 0, 0, 0]
        tensor([0.0000, 0.2000])
    """

    def onto(self, x: Tensor, chance: State) -> Tensor:
        shape = tuple(self.values.shape[-4:])
        require(x.shape[1:] == shape, f"This noise is for clips of {shape}, not {tuple(x.shape[1:])}.")
        changed = x + self.values
        changed.detach().clamp_(0, 1)  # unseen by autograd, so a saturated pixel can still move back
        return changed

    def only(self, frames: Iterable[int]) -> Self:
        """The same noise on these frames alone, counted from the oldest."""
        return replace(self, values=self.values * frame_mask(frames, self.values.shape[-4]).to(self.values))


@dataclass(frozen=True, eq=False)
class Pasted(Perturbation):
    """A square patch in the same place on every frame.

    Args:
        values: (3, S, S), on the 0-1 scale.
        position: Its centre, as shares of the width and the height. Where that is None, each clip gets it at a random
            position, scale, rotation and lighting.

    Example:
        >>> import torch
        >>> from feint import video
        >>> video.Pasted(torch.ones(3, 2, 2), (0.5, 0.5)).apply(torch.zeros(1, 1, 3, 4, 4))[0, 0, 0, 1]
        tensor([0., 1., 1., 0.])
    """

    position: tuple[float, float] | None

    def chance(self, x: Tensor, generator: torch.Generator | None) -> State:
        return {} if self.position else {"chance": torch.rand(len(x), 6, generator=generator).to(x)}

    def onto(self, x: Tensor, chance: State) -> Tensor:
        side, (height, width) = self.values.shape[-1], x.shape[3:]
        check_side(side, width, height)
        picture = self.values.expand(len(x), 3, side, side)
        if self.position is None or "window" in chance:
            drawn = self._place_in_windows(chance, width, height) if "window" in chance else chance["chance"]
            canvas, cover = _place_at_random(picture, drawn, width, height)
            return torch.addcmul(canvas[:, None], x, 1 - cover[:, None])
        left, top = self.corner(width, height)
        changed = x.clone()
        changed[..., top : top + side, left : left + side] = picture[:, None]
        return changed

    def corner(self, width: int, height: int) -> tuple[int, int]:
        """The left and top pixel, moved in if the patch would stick out of the frame."""
        assert self.position is not None
        side, pairs = self.values.shape[-1], zip(self.position, (width, height), strict=True)
        left, top = (min(max(round(share * length - side / 2), 0), length - side) for share, length in pairs)
        return left, top

    def _place_in_windows(self, chance: State, width: int, height: int) -> Tensor:
        """The chance that puts the patch on each clip's picture, since it would be lost on the padding."""
        side, (starts, sides) = self.values.shape[-1], chance["window"].chunk(2, 1)
        room = (sides - side).clamp_min(0)
        if self.position is None:
            offsets = chance["chance"][:, :2] * room
        else:
            centres = torch.stack([sides[:, 0] * self.position[0], sides[:, 1] * self.position[1]], 1)
            offsets = (centres - side / 2).round().clamp_min(0).minimum(room)
        left, top = (starts + offsets).unbind(1)
        exact = exact_placement(left, top, side, width, height)
        return exact if self.position else torch.cat([exact[:, :2], chance["chance"][:, 2:]], 1)


def frame_mask(frames: Iterable[int] | None, count: int) -> Tensor:
    """(T, 1, 1, 1): 1 for the chosen frames, or for all. Negative numbers count back from the newest."""
    chosen = list(range(count) if frames is None else frames)
    fits = chosen and all(-count <= frame < count for frame in chosen)
    require(fits, f"--only-frames must be from 0 (the oldest) to {count - 1} for this detector, not {chosen}.")
    return torch.zeros(count).index_fill(0, torch.tensor(chosen) % count, 1).view(-1, 1, 1, 1)


def check_side(side: int, width: int, height: int) -> None:
    require(
        1 <= side <= min(width, height),
        f"--patch-size must be from 1 to {min(width, height)} pixels for frames of {width}x{height}, not {side}.",
    )


def exact_placement(left: Tensor, top: Tensor, side: int, width: int, height: int) -> Tensor:
    """The chance that puts a patch without a position on exactly these pixels, unscaled, upright and plainly lit."""
    neutral = [torch.full_like(left, value, dtype=torch.float32) for value in (0.5, 0.5, 0.6, 0.5)]
    return torch.stack([left / max(width - side, 1), top / max(height - side, 1), *neutral], 1)


def _place_at_random(picture: Tensor, chance: Tensor, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Frames that hold only the patch, and how far it covers each pixel.

    It lands anywhere, at 0.8 to 1.25 times its size, turned by up to 20 degrees, with 0.7 to 1.2 times its contrast
    and up to 0.1 more or less brightness.
    """
    across, down, scale, turn, contrast, light = chance[..., None, None].unbind(1)
    side = picture.shape[-1]
    lit = (0.5 + (picture - 0.5) * (0.7 + 0.5 * contrast[:, None]) + 0.2 * (light[:, None] - 0.5)).clamp(0, 1)
    reach, angle = side / 2 * 1.25 ** (2 * scale - 1), math.radians(20) * (2 * turn - 1)
    u = (torch.arange(width, device=chance.device) + 0.5 - side / 2 - across * (width - side)) / reach
    v = (torch.arange(height, device=chance.device)[:, None] + 0.5 - side / 2 - down * (height - side)) / reach
    grid = torch.stack([u * angle.cos() + v * angle.sin(), v * angle.cos() - u * angle.sin()], -1)
    frames = F.grid_sample(F.pad(lit, (0, 0, 0, 0, 0, 1), value=1), grid, align_corners=False)
    return frames[:, :3], frames[:, 3:]
