"""The one interface of monitors."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from feint.core.engine import device_of, frozen, in_batches
from feint.core.errors import require
from feint.core.store import Recipe
from feint.series.tensors import as_series

FALSE_ALARMS = 0.05


class Monitor(nn.Module, ABC):
    """Scores (N, C, L) series for signs of tampering, and raises an alarm above its `threshold`.

    `centre` and `spread` describe clean series' scores, which makes monitors of different kinds comparable.

    Args:
        settings: What a subclass needs to be built again, which is saved with it.

    Example:
        >>> import torch
        >>> from feint import series
        >>> class Peak(series.Monitor):
        ...     name = "peak"
        ...     def forward(self, x):
        ...         return x.amax((1, 2))
        >>> Peak().calibrate(torch.linspace(0, 1, 40).view(40, 1, 1)).alarm([[0.5], [2.0]])
        tensor([False,  True])
    """

    name: ClassVar[str]
    threshold: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.recipe: Recipe = {"kind": "monitor", "name": self.name, **settings}
        for name, value in (("threshold", 0.0), ("centre", 0.0), ("spread", 1.0)):
            self.register_buffer(name, torch.tensor(value))

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """(N,) scores, higher where more suspect."""

    def excess(self, x: Tensor) -> Tensor:
        """Above zero where the alarm goes off."""
        return (self.forward(x) - self.threshold) / self.spread

    def score(self, x: Any) -> Tensor:
        """Scores any number of series, as deployed."""
        x = as_series(x).float()
        device, rows = device_of(self, x.device), max(1, (1 << 15) // (x.shape[2] * math.isqrt(x.shape[1])))
        with frozen(self):
            scores = in_batches(lambda batch: self(batch.to(device)).to(x.device), x, rows)
        return scores.nan_to_num(torch.inf)

    def alarm(self, x: Any) -> Tensor:
        return self.score(x) > float(self.threshold)

    def calibrate(self, clean: Any, false_alarms: float = FALSE_ALARMS) -> Self:
        """Sets the threshold from clean series that this monitor wasn't fitted on."""
        return self.calibrate_on(self.score(clean), false_alarms)

    def calibrate_on(self, scores: Tensor, false_alarms: float = FALSE_ALARMS) -> Self:
        """A new clean series tops the k-th lowest of n scores with probability 1 - k / (n + 1)."""
        require(0 < false_alarms < 1, f"The false-alarm rate must lie between 0 and 1, not {false_alarms}.")
        ordered = scores.sort().values
        self.threshold.copy_(ordered[min(math.ceil((1 - false_alarms) * (len(scores) + 1)), len(scores)) - 1])
        self.centre.copy_(ordered.median())
        self.spread.copy_((ordered.quantile(0.9) - ordered.median()).clamp_min(1e-3 * ordered.abs().mean() + 1e-6))
        return self


class Learner(Monitor):
    """A monitor that feint can fit."""

    def __init__(self, channels: int, length: int, **settings: Any) -> None:
        super().__init__(channels=channels, length=length, **settings)

    @abstractmethod
    def learn(self, clean: Tensor, tampered: Tensor, generator: torch.Generator) -> None:
        """`tampered` (V, N, C, L) holds V attacked copies of each clean series."""
