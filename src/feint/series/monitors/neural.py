"""Monitors that are networks."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.step import State
from feint.core.training import fit, sample_rows
from feint.series.models import build_model
from feint.series.monitors.base import Learner
from feint.series.monitors.features import differences
from feint.series.training import batch_size


class Discriminator(Learner):
    """A built-in model that tells attacked series from clean ones. Its score is the log-odds of "tampered"."""

    name = "discriminator"
    views = 1

    def __init__(self, channels: int, length: int, model: str = "rescnn", **sizes: int) -> None:
        super().__init__(channels, length, model=model, **sizes)
        self.network = build_model(model, channels=self.views * channels, length=length, classes=["tampered"], **sizes)

    def view(self, x: Tensor) -> Tensor:
        return x

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.network(self.view(x))
        return logits[:, 0]

    def learn(self, clean: Tensor, tampered: Tensor, generator: torch.Generator, updates: int = 200) -> None:
        """Goes on from the present weights. A batch pairs series with their copies, so only the tampering differs."""

        def pairs(start: int) -> Iterator[State]:
            for rows in sample_rows(torch.ones(len(clean)), batch_size(clean) // 2, generator):
                copies = torch.randint(len(tampered), rows.shape, generator=generator)
                x = torch.cat([clean[rows], tampered[copies, rows]])
                yield {"x": x, "y": torch.arange(2.0).repeat_interleave(len(rows))}

        def loss(batch: State) -> Tensor:
            return F.binary_cross_entropy_with_logits(self(batch["x"]), batch["y"])

        self.network.standardise.fit(self.view(clean))
        fit(self, loss, pairs, updates=updates, rate=self.network.rate, description=f"Fitting {self.name}")


class Differences(Discriminator):
    """A narrow ResCNN on the series with its first and second differences."""

    name = "differences"
    views = 3

    def __init__(self, channels: int, length: int, model: str = "rescnn", width: int = 16) -> None:
        super().__init__(channels, length, model, width=width)

    def view(self, x: Tensor) -> Tensor:
        return torch.cat([x, first := differences(x), differences(first)], 1)
