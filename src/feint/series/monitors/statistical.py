"""Monitors on hand-made features."""

from typing import ClassVar

import torch
from torch import Tensor

from feint.core.engine import in_batches
from feint.series.models.base import Standardise
from feint.series.monitors import features
from feint.series.monitors.base import Learner


class _OnFeatures(Learner):
    width: ClassVar[int] = features.BANDS + 2 * len(features.QUANTILES)
    describe = staticmethod(features.roughness)
    mean: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(channels, length)
        self.standardise = Standardise(channels)
        self.register_buffer("mean", torch.zeros(channels, self.width))

    def features(self, x: Tensor) -> Tensor:
        return self.describe(self.standardise(x)) - self.mean

    def tabulate(self, x: Tensor) -> Tensor:
        rows = max(1, (1 << 17) // x[0].numel())
        return in_batches(lambda batch: self.features(batch.to(self.mean.device)).cpu(), x, rows)

    def fit_scales(self, clean: Tensor) -> Tensor:
        """Fits the scales to the clean series, and returns their features."""
        self.standardise.fit(clean)
        table = self.tabulate(clean)
        self.mean += table.mean(0).to(self.mean.device)
        return table - table.mean(0)


class Roughness(_OnFeatures):
    """Logistic regression on roughness features."""

    name = "roughness"
    weight: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(channels, length)
        self.register_buffer("weight", torch.zeros(channels, self.width))

    def forward(self, x: Tensor) -> Tensor:
        return (self.features(x) * self.weight).sum((1, 2))

    def learn(self, clean: Tensor, tampered: Tensor, generator: torch.Generator) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import

        table = torch.cat([self.fit_scales(clean), self.tabulate(tampered.flatten(0, 1))]).flatten(1).double()
        scale, labels = table.std(0).clamp_min(1e-3), torch.arange(len(table)) >= len(clean)
        fitted = LogisticRegression(class_weight="balanced", max_iter=1000).fit((table / scale).numpy(), labels.numpy())
        self.weight.copy_((torch.from_numpy(fitted.coef_[0]) / scale).view_as(self.weight))


class Outlier(_OnFeatures):
    """The log Mahalanobis distance of roughness features from those of clean series. It needs no attack examples."""

    name = "outlier"
    whiten: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(channels, length)
        self.register_buffer("whiten", torch.zeros(channels, self.width, self.width))

    def forward(self, x: Tensor) -> Tensor:
        return (self.features(x)[..., None] * self.whiten).sum(2).square().mean((1, 2)).log1p()

    def learn(self, clean: Tensor, tampered: Tensor, generator: torch.Generator) -> None:
        """A covariance for each channel, shrunk towards its diagonal by as much as the series are few."""
        table = self.fit_scales(clean).double().transpose(0, 1)
        covariance = table.mT @ table / len(clean)
        diagonal = (covariance.diagonal(dim1=1, dim2=2) + 1e-4).diag_embed()
        variances, axes = torch.linalg.eigh(covariance.lerp(diagonal, self.width / (self.width + 4 * len(clean))))
        self.whiten.copy_(axes / variances.sqrt()[:, None])


class Entropy(Outlier):
    """The same distance for sample entropy and detrended fluctuation."""

    name = "entropy"
    width = 2
    describe = staticmethod(features.entropy)
