"""A model's answers on clean series."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feint.core.engine import device_of, frozen, in_batches, seeded, tune
from feint.series.classifier import Classifier
from feint.series.metrics import f1
from feint.series.split import Split


@dataclass(frozen=True)
class Scores:
    accuracy: float
    f1: float


def evaluate(model: Any, data: Split) -> Scores:
    """With several labels a series, one counts as correct when all its labels are."""
    classifier = Classifier.of(model)
    device = device_of(classifier.model, data.x.device)
    with seeded(0), frozen(classifier.model):
        classifier = classifier.checked(data.x[:2].to(device), data.y)
        logits = logits_of(classifier, data.x, device)
    accuracy = int(classifier.agrees(logits, data.y).sum()) / len(data)
    return Scores(accuracy, f1(data.y, classifier.predict(logits), len(data.classes)))


def plain_batch_size(classifier: Classifier, x: Tensor, device: torch.device) -> int:
    """How many series like `x` fit through the frozen, untuned model at once."""
    return tune(classifier.logits, x[:2].to(device), plain=True).batch_size(device)


def logits_of(classifier: Classifier, x: Tensor, device: torch.device) -> Tensor:
    """The model's own answers, as deployed, on the CPU."""
    with frozen(classifier.model):
        rows = plain_batch_size(classifier, x, device)
        return in_batches(lambda batch: classifier.verified(batch.to(device)).cpu(), x, rows)
