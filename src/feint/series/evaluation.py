"""Preparing a classifier, and its answers on clean series."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from feint.core.engine import PreparedModel, device_of, in_batches, prepare, seeded
from feint.core.errors import FeintError
from feint.series.classifier import Classifier
from feint.series.metrics import f1
from feint.series.probing import PROBED, probe
from feint.series.split import Split

PreparedClassifier = PreparedModel[Classifier]


@dataclass(frozen=True)
class Scores:
    accuracy: float
    f1: float


def evaluate(model: Any, data: Split) -> Scores:
    """The model's accuracy and F1 on clean series. With several labels, a series is correct when all of them are.

    Args:
        model: A classifier, which runs where it is.
        data: Labelled series, such as `data.test`.

    Example:
        >>> from feint import series
        >>> data = series.Data([[-1.0], [1.0]], ["low", "high"], [[-2.0], [3.0]], ["low", "high"], classes="low,high")
        >>> series.evaluate(lambda x: x[:, 0, 0], data.test)
        Scores(accuracy=1.0, f1=1.0)
    """
    classifier = Classifier.of(model)
    device = device_of(classifier.model, data.x.device)
    with seeded(0), prepare_classifier(classifier, data.x, data.y, data.classes, device) as prepared:
        logits = score_clean(prepared, data.x)
    accuracy = int(prepared.adapter.agrees(logits, data.y).sum()) / len(data)
    return Scores(accuracy, f1(data.y, prepared.adapter.predict(logits), len(data.classes)))


def prepare_classifier(
    model: Any,
    x: Tensor,
    y: Tensor | None,
    classes: Sequence[str] | None,
    device: str | torch.device | None,
    attacked: Tensor | None = None,
) -> AbstractContextManager[PreparedClassifier]:
    """Prepares the model for series like `x`. The labels, and their names, say which outputs to expect.

    The faster paths are checked on the series that will be `attacked`, if those aren't `x`.
    """
    # Files are often sorted by class, so the probed series are spread over all of them.
    rows = torch.linspace(0, len(x) - 1, min(len(x), PROBED)).long()
    labels = None if y is None else torch.cat([y[rows], y[~torch.isin(torch.arange(len(y)), rows)]])

    classifier = Classifier.of(model)
    if classifier.prepare is not None:
        padded = any(bool(part[..., -1].isnan().any()) for part in (x, attacked) if part is not None)
        classifier = replace(classifier, prepare=replace(classifier.prepare, padded=padded))

    def probe_on(classifier: Classifier, place: torch.device) -> Classifier:
        return probe(classifier, x[rows].to(place), None if labels is None else labels.to(place), classes)

    return prepare(classifier, (x if attacked is None else attacked)[:8], probe_on, device)


def score(model: PreparedClassifier, x: Tensor, batch_size: int | None = None) -> Tensor:
    """The logits that the deployed model gives."""
    return model.score(x, _choose_batch_size(model, batch_size))


@torch.no_grad()
def score_as_searched(model: PreparedClassifier, x: Tensor) -> Tensor:
    """The logits that gradients are taken of. Another runtime gives only probabilities, which may have saturated."""
    size = _choose_batch_size(model, None) or model.batch_size
    return in_batches(lambda batch: model.adapter.logits(batch.to(model.device)).to(x.device), x, size)


def score_clean(model: PreparedClassifier, x: Tensor, batch_size: int | None = None) -> Tensor:
    """`score` for series that never change and have to get an answer, so it is kept, and NaN is an error."""
    classifier = model.adapter
    logits = model.score_once(x, _choose_batch_size(model, batch_size))
    if (broken := logits.isnan().any(1)).any():
        advice = "Look for a division by zero or a log of a negative number in it, and check its weights."
        if classifier.fill is None and x[broken].isnan().any():
            advice = "Missing values and padding are NaN: pass --fill with the number that it expects for them."
        raise FeintError(f"{classifier.describe_input(x)} and got NaN back for {int(broken.sum())} series. {advice}")
    return logits


def _choose_batch_size(model: PreparedClassifier, asked: int | None) -> int | None:
    """A model that rounds by the batch is asked a series at a time."""
    return 1 if model.adapter.signature.batch_sensitive else asked
