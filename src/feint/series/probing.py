"""Trying a classifier on a few series, to find out how it is called and what its outputs mean."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from feint.core.engine import find_backward_error, measure_batch_dependence
from feint.core.errors import FeintError, describe, require
from feint.series import estimators
from feint.series.classifier import Classifier
from feint.series.formats.records import name_of
from feint.series.outputs import LastActivation, Output, as_scores, select_scores, unpack

PROBED, FEW = 32, 4
"""How many series tell the scores among several outputs, and how many are enough for all else."""

MOST_FIXED_BATCH = 1024


def probe(classifier: Classifier, x: Tensor, y: Tensor | None, classes: Sequence[str] | None) -> Classifier:
    """The adapter, ready for series and labels like these, or an error that says what doesn't fit.

    `y` holds all the labels, of which the first belong to `x`. The `classes` are their names, where those are known.
    """
    multilabel = classifier.multilabel if y is None else y.ndim == 2
    if y is not None and multilabel:
        declared = classifier.multilabel or classifier.thresholds is not None or hasattr(classifier.model, "recipe")
        require(
            declared or len(y) < 12 or (y.sum(1) != 1).any(),
            "Every series has exactly one of its labels. If they are one-hot, give class indices: y.argmax(1). "
            "If the model decides each label by itself, say so with --thresholds 0.5.",
        )
    needed = None if y is None else y.shape[1] if multilabel else len(classes or range(max(int(y.max()) + 1, 2)))
    labelled, x = x, x[torch.linspace(0, len(x) - 1, min(len(x), FEW)).long()]
    with torch.no_grad():
        classifier = _find_signature(replace(classifier, multilabel=multilabel), x)
        classifier = classifier.with_signature(item=_find_item(classifier, labelled, y, needed))
        scores = _scores(classifier, x)
        width = scores.shape[1]
        if y is None and classifier.thresholds is not None and width > 1:
            classifier = replace(classifier, multilabel=True)
        if classifier.columns is None and y is not None:
            classifier = replace(classifier, columns=_match_classes(classifier, classes, needed or 0))
        known = width if classifier.columns is None else len(classifier.columns)
        require(
            y is None or (known == needed if multilabel else max(known, 2) > y.max()),
            f"{classifier.describe_input(x)} and got {tuple(scores.shape)} back, but the data has {needed} classes.",
        )
        if classifier.thresholds is not None:
            require(classifier.multilabel or width == 1, "--thresholds needs one output, or several labels a series.")
            count = torch.tensor(classifier.thresholds).numel()
            require(count in (1, width), f"--thresholds needs 1 or {width} numbers.")
        classifier = replace(classifier, output=classifier.output or _guess_output(classifier, x, scores))
        classifier = classifier.with_signature(batch_sensitive=_is_batch_sensitive(classifier, x))
        if estimators.is_estimator(classifier.model):
            classifier = classifier.with_signature(predicts=_decides_by_predict(classifier, x, width))
    if classifier.differentiable and (error := find_backward_error(classifier.logits, x[:2])):
        classifier = replace(classifier, differentiable=False).with_signature(backward_error=error)
    return classifier


def _find_signature(classifier: Classifier, x: Tensor) -> Classifier:
    """Finds the type and the batch sizes that the model takes, starting from the usual ones."""
    if limits := [int(limit.upper) for limit in _exported_ranges(classifier.model) if limit.upper.is_Integer]:
        classifier = classifier.with_signature(most_batch=min(limits))
    batch, usual = x[torch.arange(max(len(x), 3)) % len(x)], next(_variants(classifier, x))
    failure = _find_failure(usual, batch)
    working = (variant for variant in _variants(classifier, x, failure) if not _find_failure(variant, batch))
    if (found := usual if failure is None else next(working, None)) is None:
        other = replace(classifier, layout="nlc" if classifier.layout == "ncl" else "ncl")
        advice = "Check that the model was made for this data, and that it returns a row of scores for each series."
        if any(_gets_further(variant, batch, failure) for variant in _variants(other, x, failure)):
            advice = f"It runs with the last two axes swapped: if that is its layout, pass --layout {other.layout}."
        raise FeintError(f"{usual.describe_input(batch)} and {failure}. {advice}")
    if found.signature.fixed_batch or not _find_failure(found, x[:1]):
        return found
    # Either .squeeze() breaks a batch of one, or the batch is fixed and had the right size by chance.
    pairs = found.with_signature(least_batch=2)
    return found.with_signature(fixed_batch=len(batch)) if _find_failure(pairs, x[:1]) else pairs


def _exported_ranges(model: object) -> list[Any]:
    """The sizes that `torch.export` allows a model's dynamic axes, of which the batch is usually the only one."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [limit for module in modules for limit in (vars(module).get("range_constraints") or {}).values()]


def _dtypes(classifier: Classifier, x: Tensor) -> list[torch.dtype]:
    """A module takes the type of its weights. Anything else gets the series' own, if it can."""
    if isinstance(classifier.model, torch.nn.Module) and any(True for _ in classifier.model.parameters()):
        return [classifier.with_signature(dtype=None).dtype]
    return [x.dtype, torch.float32 if x.dtype == torch.float64 else torch.float64]


def _variants(classifier: Classifier, x: Tensor, failure: str | None = None) -> Iterator[Classifier]:
    """A model with a fixed batch usually names its size in the error."""
    named = [int(number) for number in re.findall(r"\b\d+\b", failure or "") if 0 < int(number) <= MOST_FIXED_BATCH]
    for size in dict.fromkeys([None, 1, *named[:8], 2, 4, 8, 16, 32, 64, 128]):
        for dtype in _dtypes(classifier, x):
            yield classifier.with_signature(dtype=dtype, fixed_batch=size, least_batch=1)


def _find_failure(classifier: Classifier, x: Tensor) -> str | None:
    """Why the model gives no row of scores for each series, as the end of a sentence."""
    batch = classifier.split(x)[0]
    try:
        parts = unpack(classifier.call(batch))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the user's code may raise anything
        return f"it raised {describe(error)}"
    if any(as_scores(part, batch) is not None for part in parts):
        return None
    shapes = [str(tuple(part.shape)) if hasattr(part, "shape") else f"a {type(part).__name__}" for part in parts]
    return f"got {', '.join(shapes[:8])} back instead of ({len(batch)}, classes)"


def _gets_further(classifier: Classifier, x: Tensor, first_failure: str | None) -> bool:
    failure = _find_failure(classifier, x)
    return failure is None or (failure.startswith("got") and str(first_failure).startswith("it raised"))


def _scores(classifier: Classifier, x: Tensor) -> Tensor:
    item = classifier.signature.item
    return torch.cat([select_scores(classifier.call(batch), item, batch) for batch in classifier.split(x)])[: len(x)]


def _find_item(classifier: Classifier, x: Tensor, y: Tensor | None, needed: int | None) -> int:
    """Which of the things that the model returns are its scores: by their width, or else by the labels."""
    batch = classifier.split(x[:2])[0]
    items = [item for item, part in enumerate(unpack(classifier.call(batch))) if as_scores(part, batch) is not None]
    if len(items) == 1:
        return items[0]
    tables = {item: _scores(classifier.with_signature(item=item), x) for item in items}
    widths = {item: scores.shape[1] for item, scores in tables.items()}

    def count_hits(scores: Tensor, labels: Tensor) -> int:
        on = scores > (0.5 if scores.min() >= 0 and scores.max() <= 1 else 0)
        said = scores.argmax(1) if scores.shape[1] > 1 and labels.ndim == 1 else on.long()
        return int((said.flatten() == labels.flatten()).sum()) if said.numel() == labels.numel() else 0

    def ranks(item: int) -> Tensor:
        return tables[item].argsort(1) if widths[item] > 1 else tables[item].argsort(0)

    wide = [item for item in items if max(widths[item], 2) >= (needed or 0)] or items
    fitting = [item for item in wide if needed in (widths[item], max(widths[item], 2))] or wide
    if y is not None and len(x) >= 8:
        hits = {item: count_hits(tables[item], y[: len(x)]) for item in wide}
        fitting = [
            item for item in wide if hits[item] > max(hits.values()) - y[: len(x)].numel() / 4 and item in fitting
        ]
    require(
        fitting and all(torch.equal(ranks(item), ranks(fitting[0])) for item in fitting),  # as logits and their softmax
        f"The model returns a tuple in which several items, of widths {list(widths.values())}, could be its scores. "
        "Return those alone, or name them as in {'logits': scores}.",
    )
    return fitting[0]


def _match_classes(classifier: Classifier, classes: Sequence[str] | None, needed: int) -> list[int | None] | None:
    """The model's column for each of the data's classes, where it names its own. Any further ones go last."""
    model = classifier.model
    own = getattr(model, "recipe", {}).get("classes")
    if own is None and not classifier.multilabel:
        own = getattr(model, "classes_", None)
    if own is None:
        return None
    names, numbers = [name_of(name) for name in own], [str(number) for number in range(needed)]
    # Without names, labels are indices of the model's outputs, unless some label is past the last of those.
    for wanted in [list(classes), numbers] if classes else [numbers] if needed > len(names) else []:
        if wanted != names and (set(names) <= set(wanted) or set(wanted) <= set(names)):
            extra = [column for column, name in enumerate(names) if name not in wanted]
            return [*(names.index(name) if name in names else None for name in wanted), *extra]
        if wanted == names:
            break
    return None


def _guess_output(classifier: Classifier, x: Tensor, scores: Tensor) -> Output:
    """Logits can lie between 0 and 1 by chance, but not for inputs far from the data as well."""
    exclusive = scores.shape[1] > 1 and not classifier.multilabel
    estimator = estimators.is_estimator(classifier.model)
    if scores.max() <= 0 and scores.min() < 0 and not exclusive:  # where classes exclude each other, logs are logits
        batch = classifier.split(x)[0]
        with LastActivation() as activation:
            scores = select_scores(classifier.call(batch), classifier.signature.item, batch)
        took_logarithm = activation.input_of(scores, activation.LOGARITHMS) is not None
        return "log-probabilities" if took_logarithm or estimator else "logits"
    if scores.min() < 0 or scores.max() > 1:
        return "logits"
    if estimator or (exclusive and (scores.sum(1) - 1).abs().max() < 1e-2):
        return "probabilities"
    for factor, shift in ((-1, 0), (300, 30), (-300, -30)):
        with suppress(IndexError, ValueError, RuntimeError):  # a model may refuse what is far outside its range
            far = _scores(classifier, factor * x + shift)
            if ((far < 0) | (far > 1)).any():
                return "logits"
    return "probabilities"


def _is_batch_sensitive(classifier: Classifier, x: Tensor) -> bool:
    """True for a model that rounds differently in each batch. One that mixes series up is refused."""
    if hasattr(classifier.model, "recipe"):  # feint's own never do either
        return False
    difference = measure_batch_dependence(partial(_scores, classifier), x)
    require(
        difference < 0.25,
        "The model's answer for a series depends on the others in its batch, so no figure would hold for the way it "
        "is deployed. Look for a mean over axis 0, batch norm without running statistics, or a recurrent or attention "
        "layer that lacks batch_first=True.",
    )
    return difference > 0


def _decides_by_predict(classifier: Classifier, x: Tensor, width: int) -> bool:
    """Thresholds that the user gives take the place of an estimator's own rule."""
    if classifier.thresholds is not None or not hasattr(classifier.model, "predict"):
        return False
    return estimators.predict(classifier.model, classifier.as_input(classifier.split(x)[0]), width) is not None
