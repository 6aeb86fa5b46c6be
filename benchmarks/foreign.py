"""Classifiers that feint doesn't ship, written as a user would write them."""

import torch
from torch import nn


class Inception(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.bottleneck = nn.Conv1d(inputs, width, 1, bias=False)
        self.branches = nn.ModuleList(nn.Conv1d(width, width, k, padding=k // 2, bias=False) for k in (39, 19, 9))
        self.pooled = nn.Sequential(nn.MaxPool1d(3, 1, 1), nn.Conv1d(inputs, width, 1, bias=False))
        self.norm = nn.BatchNorm1d(4 * width)

    def forward(self, x):
        narrow = self.bottleneck(x)
        return self.norm(torch.cat([*(branch(narrow) for branch in self.branches), self.pooled(x)], 1)).relu()


class Residual(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.body = nn.Sequential(*(Inception(size, width) for size in (inputs, 4 * width, 4 * width)))
        self.shortcut = nn.Sequential(nn.Conv1d(inputs, 4 * width, 1, bias=False), nn.BatchNorm1d(4 * width))

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu()


class InceptionTime(nn.Module):
    """One network of the ensemble of Ismail Fawaz et al. 2020."""

    def __init__(self, channels, classes, width=32):
        super().__init__()
        self.body = nn.Sequential(Residual(channels, width), Residual(4 * width, width))
        self.head = nn.Linear(4 * width, classes)

    def forward(self, x):
        return self.head(self.body(x).mean(2))


class LSTM(nn.Module):
    def __init__(self, channels, classes, width=128):
        super().__init__()
        self.recurrent = nn.LSTM(channels, width, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, x):
        return self.head(self.recurrent(x.transpose(1, 2))[0].mean(1))


FOREIGN = {"inceptiontime": InceptionTime, "lstm": LSTM}
