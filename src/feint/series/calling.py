"""Finding out how a classifier takes its series: their shape, their type, their lengths and the batch's size."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from feint.core.errors import FeintError, describe, require
from feint.series import estimators
from feint.series.classifier import Classifier
from feint.series.outputs import as_scores, holds_labels, unpack
from feint.series.shapes import Form, check_declared, find_lengths, find_series_input, list_forms

MOST_FIXED_BATCH = 1024


def find_calls(classifier: Classifier, x: Tensor) -> list[Classifier]:
    """The adapter for each way of calling the model that works. There are several where the layout is still open."""
    model, batch = classifier.model, x[torch.arange(max(len(x), 3)) % len(x)]
    if limits := [int(limit.upper) for limit in _exported_ranges(model) if limit.upper.is_Integer]:
        classifier = classifier.with_signature(most_batch=min(limits))
    try:
        classifier = classifier.with_signature(lengths=None if estimators.is_estimator(model) else find_lengths(model))
    except FeintError:
        if _find_variant(classifier, batch) is None:  # a hook or a decorator may supply the other arguments
            raise
    ways = _list_expected(classifier, x)
    if working := [found for way in ways if (found := _find_variant(way, batch))]:
        return [_find_least_batch(way, batch) for way in working]
    usual = next(_variants(ways[0], x))
    failure = _find_failure(usual, batch)
    advice = "Check that the model was made for this data, and that it returns a row of scores for each series."
    if find_series_input(model) is None:
        other = replace(usual, layout="nlc" if usual.layout == "ncl" else "ncl")
        swapped = _find_variant(other, batch) is not None
        if not swapped and (working := list(_try_other_forms(classifier, batch))):
            return [_find_least_batch(way, batch) for way in working]
        if swapped or any(_gets_further(variant, batch, failure) for variant in _variants(other, x, failure)):
            advice = f"It runs with the last two axes swapped: if that is its layout, pass --layout {other.layout}."
    elif str(failure).startswith("got"):
        advice = "feint series needs a classifier, not a detector, a forecaster or another regression model."
    raise FeintError(f"{usual.describe_input(batch)} and {failure}. {advice}")


def _list_expected(classifier: Classifier, x: Tensor) -> list[Classifier]:
    """The layouts that an imported model declares. Any other takes (N, C, L), unless it is known to take another."""
    model, prepared = classifier.model, classifier.apply_preparation(x)
    if (port := find_series_input(model)) is None or not port.shape or prepared.ndim != 3:
        return [
            replace(classifier, layout=classifier.layout or ("nlc" if estimators.is_from("tslearn", model) else "ncl"))
        ]
    ways = check_declared(port, prepared, classifier.layout)
    if getattr(model, "channels_last", False) and len(port.shape) == 3:
        ways = [way for way in ways if way[0] == "nlc"] or ways
    require(
        len({layout for layout, _ in ways}) == 1 or len(port.shape) == 2 or prepared.shape[1] != prepared.shape[2],
        f"The series have {prepared.shape[1]} channels and as many steps, so the model's shape doesn't tell which it "
        "takes first. Pass --layout ncl for channels first, or --layout nlc.",
    )
    return [replace(classifier, layout=layout).with_signature(form=form) for layout, form in ways]


def _try_other_forms(classifier: Classifier, x: Tensor) -> Iterator[Classifier]:
    """(N, L), (N, C·L), and the ways to add an axis for a two-dimensional convolution.

    torch's layers also take one sample without a batch's axis, so only an exported model is tried in other batches.
    """
    if (prepared := classifier.apply_preparation(x)).ndim != 3:
        return
    exported = isinstance(classifier.model, torch.fx.GraphModule)
    for layout, form in list_forms(prepared, classifier.layout, (2, 4)):
        way = _find_variant(replace(classifier, layout=layout).with_signature(form=form), x, any_batch=exported)
        # A model of one channel and any length would also run on several channels put end to end.
        if way and not (form == Form(flat=True) and prepared.shape[1] > 1 and not _find_failure(way, x[:, 1:])):
            yield way


def _find_variant(classifier: Classifier, x: Tensor, any_batch: bool = True) -> Classifier | None:
    """Finds the type and the batch size that the model takes, starting from the usual ones."""
    usual = next(_variants(classifier, x))
    if (failure := _find_failure(usual, x)) is None:
        return usual
    variants = (way for way in _variants(classifier, x, failure) if any_batch or not way.signature.fixed_batch)
    return next((variant for variant in variants if not _find_failure(variant, x)), None)


def _find_least_batch(classifier: Classifier, x: Tensor) -> Classifier:
    if classifier.signature.fixed_batch or not _find_failure(classifier, x[:1]):
        return classifier
    # Either .squeeze() breaks a batch of one, or the batch is fixed and had the right size by chance.
    pairs = classifier.with_signature(least_batch=2)
    return classifier.with_signature(fixed_batch=len(x)) if _find_failure(pairs, x[:1]) else pairs


def _exported_ranges(model: object) -> list[Any]:
    """The sizes that `torch.export` allows a model's dynamic axes, of which the batch is usually the only one."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [limit for module in modules for limit in (vars(module).get("range_constraints") or {}).values()]


def _dtypes(classifier: Classifier, x: Tensor) -> list[torch.dtype]:
    """A module takes the type of its weights. Anything else gets the series' own, if it can."""
    if port := find_series_input(classifier.model):  # it rounds to its own type, where that is narrower
        return [torch.promote_types(port.dtype, torch.float32)]
    if isinstance(classifier.model, torch.nn.Module) and any(True for _ in classifier.model.parameters()):
        return [classifier.with_signature(dtype=None).dtype]
    return [x.dtype, torch.float32 if x.dtype == torch.float64 else torch.float64]


def _variants(classifier: Classifier, x: Tensor, failure: str | None = None) -> Iterator[Classifier]:
    """A model with a fixed batch usually names its size in the error."""
    named = [int(number) for number in re.findall(r"\b\d+\b", failure or "") if 0 < int(number) <= MOST_FIXED_BATCH]
    signature = classifier.signature
    ways = [classifier]
    if signature.lengths and x.is_cuda:  # pack_padded_sequence takes them only on the CPU
        ways.append(classifier.with_signature(lengths=replace(signature.lengths, on_cpu=True)))
    if hasattr(classifier.model, "n_features_in_"):  # which doesn't always mean that it takes the series flat
        ways.append(classifier.with_signature(rule=replace(signature.rule, whole=True)))
    for size in dict.fromkeys([None, 1, *named[:8], 2, 4, 8, 16, 32, 64, 128]):
        for way, dtype in product(ways, _dtypes(classifier, x)):
            yield way.with_signature(dtype=dtype, fixed_batch=size, least_batch=1)


def _find_failure(classifier: Classifier, x: Tensor) -> str | None:
    """Why the model gives no row of scores for each series, as the end of a sentence."""
    batch = classifier.split(x)[0]
    try:
        parts = unpack(classifier.call(batch))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the user's code may raise anything
        return f"it raised {describe(error)}"
    if any(as_scores(part, batch) is not None or (holds_labels(part) and part.size == len(batch)) for part in parts):
        return None
    shapes = [str(tuple(part.shape)) if hasattr(part, "shape") else f"a {type(part).__name__}" for part in parts]
    return f"got {', '.join(shapes[:8])} back instead of ({len(batch)}, classes)"


def _gets_further(classifier: Classifier, x: Tensor, first_failure: str | None) -> bool:
    failure = _find_failure(classifier, x)
    return failure is None or (failure.startswith("got") and str(first_failure).startswith("it raised"))
