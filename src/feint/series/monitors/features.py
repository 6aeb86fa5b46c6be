"""Statistics of a series' fine structure, (N, C, F). They are differentiable, and ignore values that are absent."""

import torch
from torch import Tensor
from torch.nn import functional as F

FLOOR = 1e-4
"""In standard deviations. Keeps the log of a flat stretch finite."""

BANDS, LAGS, TOLERANCE, WINDOWS = 8, 32, 0.2, (4, 8, 16, 32)
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)


def differences(x: Tensor) -> Tensor:
    """x[t] - x[t - 1], with NaN at the first step."""
    return x - F.pad(x[..., :-1], (1, 0), value=torch.nan)


def roughness(x: Tensor) -> Tensor:
    """Log power of the differences in 8 bands, and log quantiles of the absolute first and second differences."""
    first = differences(x)
    steps, count = _fill_absent(first)
    power = torch.view_as_real(torch.fft.rfft(steps, max(x.shape[2], 4 * BANDS))[..., 1:]).square().sum(3) / count
    bands = F.adaptive_avg_pool1d(power, BANDS)
    return torch.cat([(bands + FLOOR**2).log() / 2, _quantiles(first), _quantiles(differences(first))], 2)


def entropy(x: Tensor) -> Tensor:
    """Sample entropy and the detrended-fluctuation exponent of the differences (Abdu-Aguye et al. 2020)."""
    first = differences(x)
    steps, count = _fill_absent(first)
    centred, _ = _fill_absent(first - steps.sum(2, keepdim=True) / count)
    scaled = centred / ((centred.square().sum(2, keepdim=True) / count) + FLOOR**2).sqrt()
    return torch.stack([_sample_entropy(scaled, first == first), _fluctuation(scaled)], 2)


def _fill_absent(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values with zeros for NaN, and how many of each channel's aren't NaN."""
    return torch.where(values == values, values, 0), (values == values).sum(2, keepdim=True).clamp_min(1)


def _quantiles(values: Tensor) -> Tensor:
    magnitudes, count = _fill_absent(values)
    ordered = magnitudes.abs().sort(2, descending=True).values  # absent values, now zeros, come last
    ranks = torch.cat([((count - 1) * (1 - share)).round().long() for share in QUANTILES], 2)
    return (ordered.gather(2, ranks) + FLOOR).log()


def _sample_entropy(scaled: Tensor, present: Tensor) -> Tensor:
    """-log of the share of matching pairs of two steps that still match at the third.

    A match is soft, so that it has a gradient, and pairs are at most `LAGS` apart, so that the cost is linear.
    """

    def lagged(values: Tensor) -> Tensor:
        return F.pad(values, (0, LAGS + 2)).unfold(2, values.shape[2] + 2, 1)

    windows, there = lagged(scaled), lagged(present)
    match = torch.sigmoid(8 - 8 / TOLERANCE * (windows[:, :, 1:] - windows[:, :, :1]).abs())
    match = match * (there[:, :, 1:] & there[:, :, :1])
    twice = match[..., :-2] * match[..., 1:-1]
    return (twice.sum((2, 3)) + 1).log() - ((twice * match[..., 2:]).sum((2, 3)) + 1).log()


def _fluctuation(scaled: Tensor) -> Tensor:
    """The slope of log residual, about straight lines through windows of the running sum, against log window."""
    profile = F.pad(scaled, (0, -scaled.shape[2] % max(WINDOWS))).cumsum(2)
    logs = []
    for window in WINDOWS:
        parts = profile.unflatten(2, (-1, window))
        parts = parts - parts.mean(3, keepdim=True)
        line = F.normalize(torch.linspace(-1, 1, window, device=scaled.device), dim=0)
        residual = parts - (parts * line).sum(3, keepdim=True) * line
        logs.append((residual.square().mean((2, 3)) + FLOOR**2).log2() / 2)
    octaves = torch.arange(len(WINDOWS), device=scaled.device) - (len(WINDOWS) - 1) / 2
    return (torch.stack(logs, 2) * octaves).sum(2) / octaves.square().sum()
