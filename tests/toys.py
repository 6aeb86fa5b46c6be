"""Small data and models whose right answers are known."""

from functools import cache

import torch
from torch import nn

from feint import series


def waves(count=48, channels=2, length=24, classes=2, seed=0):
    """Smooth series in which each class has a bump in a place of its own."""
    generator = torch.Generator().manual_seed(seed)
    y, time = torch.arange(count) % classes, torch.linspace(0, 1, length)
    bumps = torch.exp(-(((time - (y[:, None, None] + 1) / (classes + 1)) / 0.12) ** 2))
    phase, gain = torch.rand(2, count, channels, 1, generator=generator)
    noise = torch.randn(count, channels, length, generator=generator)
    return 3 + bumps + 0.3 * gain * torch.sin(6.3 * (time + phase)) + 0.003 * noise, y


def data(**settings):
    return series.Data(*waves(**settings), *waves(**settings | {"seed": 1}))


class Linear(nn.Module):
    """Names the nearest class mean, with NaN read as 3."""

    def __init__(self, x, y, gain=2.0):
        super().__init__()
        means = torch.stack([x[y == label].nan_to_num(3).flatten(1).mean(0) - 3 for label in y.unique()])
        self.weight = nn.Parameter(gain * means)
        self.bias = nn.Parameter(-gain * means.square().sum(1) / 2)

    def forward(self, x):
        return (x.nan_to_num(3) - 3).flatten(1) @ self.weight.T + self.bias

    def distance(self, x, y, norm):
        """The closed form: the margin to each rival over the dual norm of the weights' difference."""
        logits, rivals = self(x).detach(), (self.weight[y][:, None] - self.weight).detach()
        distances = (logits.gather(1, y[:, None]) - logits) / rivals.norm(1 if norm == "linf" else 2, dim=2)
        return distances.nan_to_num(torch.inf).amin(1).clamp_min(0)


class Wrapped(nn.Module):
    """`function(inner, x)` as a module."""

    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def forward(self, x):
        return self.function(self.inner, x)


class Layered(nn.Module):
    """Batch norm, dropout and a recurrent layer, a buffer that counts calls, and a train() that isn't torch's."""

    def __init__(self, x, y):
        super().__init__()
        self.linear = Linear(x, y)
        self.front = nn.Sequential(nn.Conv1d(x.shape[1], 4, 3), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.5))
        self.rnn = nn.GRU(4, 2, num_layers=2, dropout=0.5, batch_first=True)
        self.register_buffer("calls", torch.zeros(()))

    def train(self, *data):
        raise AssertionError("this would start a training run")

    def forward(self, x):
        self.calls += 1
        return self.linear(x) + 0.3 * self.rnn(self.front(x.nan_to_num(3)).mT)[0][:, -1]


def deployed(model):
    for module in model.modules():
        module.training = False
    return model


@cache
def guide():
    return series.fit_monitor("outlier", data().train, folds=1)
