"""Classifiers of the kinds that users deploy, written as they would write them. Each takes (N, C, L) in raw units."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


class Standardise(nn.Module):
    def __init__(self, x):
        super().__init__()
        self.register_buffer("mean", x.mean((0, 2), keepdim=True))
        self.register_buffer("std", x.std((0, 2), keepdim=True))

    def forward(self, x):
        return (x - self.mean) / self.std


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def _block(inputs, outputs, kernel, stride=1):
    return [
        nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2),
        nn.BatchNorm1d(outputs),
        nn.ReLU(),
        nn.MaxPool1d(2),
    ]


def _head(width, classes):
    return [nn.AdaptiveAvgPool1d(4), nn.Flatten(), nn.Linear(4 * width, classes)]


def convolutions(x, classes):
    return nn.Sequential(Standardise(x), *_block(x.shape[1], 16, 7), *_block(16, 32, 5), *_head(32, classes))


def wide_kernels(x, classes):
    """After Zhang et al. 2017's network for raw vibration."""
    return nn.Sequential(Standardise(x), *_block(x.shape[1], 16, 64, 16), *_block(16, 32, 3), *_head(32, classes))


def log_spectrum(x):
    return (torch.fft.rfft(x).abs() + 1e-6).log().flatten(1)


def spectrum(x, classes):
    width = log_spectrum(x[:1]).shape[1]
    return nn.Sequential(
        Apply(log_spectrum), nn.BatchNorm1d(width), nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, classes)
    )


def log_spectrogram(x):
    frames = x.unfold(2, 128, 32) * torch.hann_window(128, device=x.device)
    return (torch.fft.rfft(frames).abs().square() + 1e-10).log().mT.flatten(1, 2)


def spectrogram(x, classes):
    bins = 65 * x.shape[1]
    return nn.Sequential(
        Apply(log_spectrogram), nn.BatchNorm1d(bins), *_block(bins, 32, 3), *_block(32, 32, 3), *_head(32, classes)
    )


class Scalogram(nn.Module):
    """The log modulus of Morlet wavelets at twelve scales."""

    def __init__(self):
        super().__init__()
        time = torch.arange(-32.0, 33) / (2 ** torch.linspace(0, 4, 12))[:, None]
        wavelets = torch.exp(-(time**2) / 2 + 2.5j * time)
        wavelets = wavelets - wavelets.mean(1, keepdim=True)
        self.register_buffer("filters", torch.cat([wavelets.real, wavelets.imag])[:, None])

    def forward(self, x):
        real, imaginary = F.conv1d(x, self.filters, stride=4, padding=32).chunk(2, 1)
        return (real.square() + imaginary.square() + 1e-4).log()


def wavelets(x, classes):
    return nn.Sequential(Scalogram(), nn.BatchNorm1d(12), *_block(12, 32, 3), *_head(32, classes))


class Recurrent(nn.Module):
    def __init__(self, x, classes):
        super().__init__()
        self.standardise, self.head = Standardise(x), nn.Linear(48, classes)
        self.lstm = nn.LSTM(x.shape[1], 48, batch_first=True)

    def forward(self, x):
        return self.head(self.lstm(self.standardise(x).mT)[0][:, -1])


class Transformer(nn.Module):
    def __init__(self, x, classes):
        super().__init__()
        self.embed = nn.Sequential(Standardise(x), nn.Conv1d(x.shape[1], 32, 5, 5))
        self.position = nn.Parameter(0.02 * torch.randn(x.shape[2] // 5, 32))
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(32, 2, 64, batch_first=True) for _ in range(2)))
        self.head = nn.Linear(32, classes)

    def forward(self, x):
        return self.head(self.layers(self.embed(x).mT + self.position).mean(1))


def band_powers(x):
    """The log power in 32 bands, for arrays or tensors of flattened series."""
    library = torch if isinstance(x, torch.Tensor) else np
    power = abs(library.fft.rfft(x)[:, 1:]) ** 2
    return library.log(power.reshape(len(x), 32, -1).mean(2))


class BandTwin(nn.Module):
    """A fitted pipeline of `band_powers`, a scaler and a logistic regression, with gradients."""

    def __init__(self, pipeline):
        super().__init__()
        scaler, regression = pipeline[1], pipeline[2]
        weight = regression.coef_ / scaler.scale_
        self.register_buffer("weight", torch.tensor(weight).float())
        self.register_buffer("bias", torch.tensor(regression.intercept_ - weight @ scaler.mean_).float())

    def forward(self, x):
        return F.linear(band_powers(x.flatten(1)), self.weight, self.bias)


def statistics(x, channels):
    """The usual hand-made features of each channel of flattened series."""
    x = x.reshape(len(x), channels, -1)
    parts = x.mean(2), x.std(2), x.min(2), x.max(2), np.abs(np.diff(x)).mean(2), np.abs(x).mean(2)
    return np.concatenate(parts, 1)
