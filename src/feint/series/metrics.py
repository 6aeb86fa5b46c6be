"""The figures that an audit reports."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import Norm
from feint.series.models.base import moments
from feint.series.split import Split

SMALL = 0.5
"""The largest relative size at which a change still counts as an attack."""


def share(flags: Tensor) -> float | None:
    return int(flags.sum()) / len(flags) if len(flags) else None


def median(values: Tensor) -> float | None:
    """The midpoint of an even count. None if there are no values, or if it is infinite."""
    middle = values.sort().values[[(len(values) - 1) // 2, len(values) // 2]].mean() if len(values) else math.inf
    return float(middle) if math.isfinite(middle) else None


def interval(flags: Tensor, z: float = 1.959964) -> tuple[float, float]:
    """Wilson's 95% interval for the share of true flags."""
    hits, count = int(flags.sum()), len(flags)
    reach = z * math.sqrt(hits * (count - hits) / max(count, 1) + z**2 / 4)
    low, high = ((hits + z**2 / 2 + side * reach) / (count + z**2) for side in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def f1(y: Tensor, predicted: Tensor, classes: int) -> float:
    """Binary for two classes, with the second positive. Otherwise the mean over the classes that occur."""
    if y.ndim == 1:
        y, predicted = (labels[:, None] == torch.arange(classes == 2, classes) for labels in (y, predicted))
    hits, mentions = (y.bool() & predicted.bool()).sum(0), y.sum(0) + predicted.sum(0)
    return float((2 * hits.double() / mentions)[mentions > 0].mean().nan_to_num())


def roc(clean: Tensor, attacked: Tensor) -> tuple[Tensor, Tensor]:
    """False alarms and detections at every threshold, from the highest down."""
    cuts = torch.cat([clean, attacked]).unique().flip(0)
    first, second = (1 - torch.searchsorted(s.sort().values, cuts).double() / len(s) for s in (clean, attacked))
    return torch.cat([first.new_zeros(1), first]), torch.cat([second.new_zeros(1), second])


def auc(clean: Tensor, attacked: Tensor) -> float | None:
    if not len(clean) or not len(attacked):
        return None
    false_alarms, detections = roc(clean, attacked)
    return float(torch.trapezoid(detections, false_alarms))


@dataclass(frozen=True)
class PaperScores:
    """1 - F1 of the model, 1 - F1 of the discriminator on clean and attacked series, and their harmonic mean."""

    efficiency: float
    concealability: float
    successfulness: float


def paper_scores(y: Tensor, predicted: Tensor, classes: int, clean_alarm: Tensor, alarm: Tensor) -> PaperScores:
    efficiency = 1 - f1(y, predicted, classes)
    tampered = torch.arange(2).repeat_interleave(len(alarm))
    concealability = 1 - f1(tampered, torch.cat([clean_alarm, alarm]).long(), 2)
    both = efficiency + concealability
    return PaperScores(efficiency, concealability, 2 * efficiency * concealability / both if both else 0.0)


def distances(x: Tensor, others: Tensor) -> Tensor:
    """(N, M) L2 distances over the values that both series have, scaled up to all that the first has."""
    here, there = (series.flatten(1).double() for series in (x, others))
    has, have = (here == here).double(), (there == there).double()
    here, there = here.nan_to_num(), there.nan_to_num()
    squares = here.square() @ have.T + has @ there.square().T - 2 * here @ there.T
    squares = torch.where(squares > 1e-12 * here.square().sum(1, keepdim=True), squares, 0)
    return (squares * has.sum(1, keepdim=True) / (has @ have.T)).nan_to_num(torch.inf, torch.inf).sqrt().float()


class TrainStats:
    """Sizes measured against the training series, with each channel in its own standard deviations."""

    def __init__(self, train: Split) -> None:
        self.train = train
        self.mean, self.std = moments(train.x)

    def standardised(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std

    def nearest(self, x: Tensor, y: Tensor, *, same: bool = False, count: int = 1) -> tuple[Tensor, Tensor]:
        """(N, count): the distances to, and rows of, the nearest training series with other labels, or the `same`."""
        rows = max(1, min(1024, (1 << 21) // x[0].numel()))
        parts = zip(x.split(rows), y.split(rows), strict=True)
        found = [self._distances(*part, same, rows).topk(min(count, len(self.train)), largest=False) for part in parts]
        return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])

    def gap(self, x: Tensor, y: Tensor) -> Tensor:
        return self.nearest(x, y)[0][:, 0]

    def relative_size(self, x: Tensor, adversarial: Tensor, gap: Tensor) -> Tensor:
        """Where the gap is zero no change is small."""
        length = ((adversarial - x) / self.std).nan_to_num().flatten(1).norm(dim=1)
        return torch.where(length == 0, 0, length / gap)

    def _distances(self, x: Tensor, y: Tensor, same: bool, rows: int) -> Tensor:
        labels = self.train.y
        alike = y[:, None] == labels if y.ndim == 1 else torch.cdist(y.float(), labels.float(), p=1) == 0
        parts = [distances(self.standardised(x), self.standardised(others)) for others in self.train.x.split(rows)]
        return torch.cat(parts, 1).masked_fill(alike != same, torch.inf)


def default_eps(stats: TrainStats, norm: Norm) -> Tensor:
    """(C,). Standardised, a quarter of the median class gap spread over a series' values, and at most 0.1 on each."""
    known = stats.train[stats.train.sample(1000, torch.Generator().manual_seed(0))]
    values = float((known.x == known.x).sum((1, 2)).float().median()) ** 0.5
    gaps = stats.gap(known.x, known.y)
    level = min((median(gaps[gaps > 0]) or torch.inf) / 4 / values, 0.1)
    return stats.std[:, 0] * level * (values if norm == "l2" else 1)
