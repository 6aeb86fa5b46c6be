"""Spaces whose changes look like real variation. All work in standardised units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from feint.core.norms import TINY, dot
from feint.core.step import State, gradient
from feint.series.monitors.features import differences


class Variation(ABC):
    """A linear map from white parameters to changes, which may depend on the series."""

    @abstractmethod
    def start(self, x: Tensor) -> State:
        """`z` for no change, and whatever the map needs to know about each series."""

    @abstractmethod
    def __call__(self, z: Tensor, state: State) -> Tensor: ...

    def imitate(self, change: Tensor, state: State, steps: int = 12) -> Tensor:
        """A change of this kind that resembles `change`: a few steps of least squares from zero."""
        z, made = torch.zeros_like(state["z"], requires_grad=True), torch.zeros_like(change)
        with torch.enable_grad():
            image = self(z, state)
            for _ in range(steps):
                move = self(gradient(image * (change - made), z), state)
                made = made + move * dot(move, change - made) / dot(move, move).clamp_min(TINY)
        return made


@dataclass(frozen=True)
class Smooth(Variation):
    """Noise that turns about `wiggles` times over the series. Above that its spectrum falls with the power `order`."""

    wiggles: float
    order: float = 1.0

    def start(self, x: Tensor) -> State:
        return {"z": x.new_zeros(*x.shape[:2], 2 * x.shape[2])}  # twice as long, so that the two ends aren't tied

    def __call__(self, z: Tensor, state: State) -> Tensor:
        return self.curve(z)[..., : z.shape[2] // 2]

    def curve(self, z: Tensor) -> Tensor:
        turns = torch.arange(z.shape[2] // 2 + 1, device=z.device)
        curve: Tensor = torch.fft.irfft(torch.fft.rfft(z) / (1 + (turns / self.wiggles) ** 2) ** (self.order / 2))
        return curve


@dataclass(frozen=True, eq=False)
class Covariance(Variation):
    """z Σ^power, where Σ is the covariance of the training series, held as its weighted axes (rank, C, L)."""

    axes: Tensor

    @classmethod
    def of(cls, series: Tensor, power: float) -> Self:
        centred = (series - series.nanmean(0)).nan_to_num().flatten(1)
        _, values, axes = torch.linalg.svd(centred, full_matrices=False)
        weights = (values / values[0].clamp_min(1e-12)) ** (2 * power) * (values > 1e-5 * values[0])
        return cls((weights[:, None] * axes).unflatten(1, series.shape[1:]))

    def start(self, x: Tensor) -> State:
        return {"z": x.new_zeros(len(x), 1, len(self.axes))}

    def __call__(self, z: Tensor, state: State) -> Tensor:
        return (z @ self.axes.flatten(1)).view(len(z), *self.axes.shape[1:])


class StepGains(Smooth):
    """Scales each step x[t+1] - x[t] by a gain, and adds an offset, so flat stretches stay flat.

    The change is a smooth function of the distance that the series has travelled, and its slope is the gain. Unlike
    gains that are summed up, it doesn't drift, so the shortest z is also a short change.
    """

    def start(self, x: Tensor) -> State:
        travelled = differences(x).nan_to_num().abs().cumsum(2)
        return super().start(x) | {"place": travelled / travelled[..., -1:].clamp_min(1e-12) * (x.shape[2] - 1)}

    def __call__(self, z: Tensor, state: State) -> Tensor:
        knot = state["place"].long()
        curve = self.curve(z).expand(len(knot), -1, -1)
        return curve.gather(2, knot).lerp(curve.gather(2, knot + 1), state["place"] - knot)


@dataclass(frozen=True)
class Masked(Variation):
    """Noise that hides under the series: in each octave, loud only where the series itself is loud."""

    power: float

    def start(self, x: Tensor) -> State:
        length = x.shape[2]
        level = differences(x).nan_to_num().cumsum(2)
        mirrored = torch.fft.rfft(torch.cat([level, level.flip(2)], 2))[:, :, None]
        octaves, blurs = _octaves(length, x.device)
        energy = torch.fft.irfft(mirrored * octaves * (torch.arange(length + 1, device=x.device) > 0)).square()
        loudness = torch.fft.irfft(torch.fft.rfft(energy) * blurs).clamp_min(0) / octaves.mean(1, keepdim=True)
        loudness = loudness / loudness.amax((1, 2, 3), keepdim=True).clamp_min(1e-20)
        return {"z": x.new_zeros(*x.shape[:2], 2 * length), "loudness": loudness[..., :length] ** self.power}

    def __call__(self, z: Tensor, state: State) -> Tensor:
        length = z.shape[2] // 2
        octaves, _ = _octaves(length, z.device)
        bands: Tensor = torch.fft.irfft(torch.fft.rfft(z)[:, :, None] * octaves)[..., :length]
        return (bands * state["loudness"]).sum(2)


def _octaves(length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Band filters that sum to 1, and for each a blur of about its wavelength, over 2 * length steps."""
    turns = torch.arange(length + 1, device=device)
    count = max(min(length.bit_length() - 1, 8), 1)
    octave = torch.arange(count, device=device)[:, None]
    place = (length / turns.clamp_min(1e-3)).log2().clamp(0, count - 1)
    bands = (1 - (place - octave).abs()).clamp_min(0).mul(torch.pi / 2).sin().square()
    return bands, torch.exp(-((turns * 2**octave * 6 / length) ** 2))
