"""Trying a classifier on a few series, to find out how it is called and what its outputs mean."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from feint.core.engine import find_backward_error, measure_batch_dependence, scoring
from feint.core.errors import FeintError, require
from feint.series import estimators
from feint.series.calling import find_calls
from feint.series.classifier import Classifier
from feint.series.formats.records import name_of
from feint.series.outputs import LastActivation, Output, as_scores, holds_labels, name_parts, select_scores, unpack
from feint.series.shapes import declared_inputs

PROBED, FEW = 32, 4
"""How many series tell the scores among several outputs, and how many are enough for all else."""

SCORES = re.compile(r"(?i)(class_|output_)?(logits?|probs?|probabilit(y|ies)|scores?)")
"""What the scores are called, where several named outputs could be them."""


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
    classifier = replace(classifier, multilabel=multilabel)
    require(
        not estimators.is_regressor(classifier.model),
        f"The model is a {type(classifier.model).__name__}, which predicts numbers. feint series needs a classifier.",
    )

    def read(way: Classifier) -> Classifier:
        return _read_outputs(way, labelled, x, y, classes, needed)

    with scoring():
        if classifier.prepare is not None:
            classifier = replace(classifier, prepare=classifier.prepare.probe(x))
        ways = find_calls(classifier, x)
    with torch.no_grad():
        classifier = _settle([*map(read, ways)], labelled, y)
    with scoring():
        classifier = classifier.with_signature(batch_sensitive=_is_batch_sensitive(classifier, x))
    if classifier.differentiable and (error := find_backward_error(classifier.logits, x[:2])):
        classifier = replace(classifier, differentiable=False).with_signature(backward_error=error)
    return classifier


def _read_outputs(
    classifier: Classifier,
    labelled: Tensor,
    x: Tensor,
    y: Tensor | None,
    classes: Sequence[str] | None,
    needed: int | None,
) -> Classifier:
    """Finds the scores in what the model returns, which classes they are for, and how the model decides."""
    estimator, multilabel = estimators.is_estimator(classifier.model), classifier.multilabel
    with scoring():
        classifier = _find_labels(classifier, labelled, classes, needed)
        if estimator and estimators.find_method(classifier.model) == "decision_function":
            classifier = replace(_find_pairs(classifier, labelled), output=classifier.output or "logits")
        classifier = classifier.with_signature(item=_find_item(classifier, labelled, y, needed))
        scores = _read_scores(classifier, x)
        width = scores.shape[1]
        if y is None and classifier.thresholds is not None and width > 1:
            classifier = replace(classifier, multilabel=True)
        if classifier.columns is None and y is not None:
            classifier = replace(classifier, columns=_match_classes(classifier, classes, needed or 0))
        known = width if classifier.columns is None else len(classifier.columns)
        require(
            y is None or (known == needed if multilabel else max(known, 2) > y.max()),
            f"{classifier.describe_input(x)} and got {tuple(scores.shape)} back, but the data has {needed} classes. "
            + ("feint needs a classifier, and a regression model is none." if width == 1 else "Is it for this data?"),
        )
        if classifier.thresholds is not None:  # they take the place of the model's own rule
            require(not classifier.signature.labels, "--thresholds needs scores, and the model only names a class.")
            require(classifier.multilabel or width == 1, "--thresholds needs one output, or several labels a series.")
            count = torch.tensor(classifier.thresholds).numel()
            require(count in (1, width), f"--thresholds needs 1 or {width} numbers.")
    # Outside `scoring`, an imported model runs in torch, which shows its last activation.
    classifier = replace(classifier, output=classifier.output or _guess_output(classifier, x, scores))
    with scoring():
        return classifier if classifier.thresholds is not None else _find_decision(classifier, labelled, width)


def _settle(ways: Sequence[Classifier], x: Tensor, y: Tensor | None) -> Classifier:
    """The one way to lay out the series that is left: all give the same answers, or the labels clearly favour it."""
    ways = [way for way in ways if way.layout == way.signature.layout_hint] or ways
    if len(ways) == 1:
        return ways[0]
    with scoring():
        answers = [way.logits(x) for way in ways]
    rights = [
        torch.zeros(len(x)) if y is None else way.agrees(a, y[: len(x)]).float()
        for way, a in zip(ways, answers, strict=True)
    ]
    best = max(range(len(ways)), key=lambda place: float(rights[place].sum()))

    def is_settled(other: int) -> bool:
        same = answers[other].shape == answers[best].shape and answers[other].allclose(answers[best], 1e-4, 1e-5, True)
        gains = rights[best] - rights[other]
        return same or bool(gains.sum() > 2 * gains.square().sum().sqrt())  # a sign test

    for other in (way for place, way in enumerate(ways) if not is_settled(place)):
        shapes = [f"({way.signature.form.name_axes(way.layout)})" for way in (ways[best], other)]
        advice = "Say which it was made for with --layout ncl or --layout nlc."
        if other.layout == ways[best].layout:
            advice = "Reshape (N, C, L) inside the model, or in a function around it."
        raise FeintError(
            f"The model runs on {shapes[0]} and on {shapes[1]}, with different answers, and no labels show which is "
            f"right. {advice}"
        )
    return ways[best]


def _read_scores(classifier: Classifier, x: Tensor) -> Tensor:
    return classifier.map_batches(
        lambda batch: select_scores(classifier.call(batch), classifier.signature.item, batch), x
    )


def _find_labels(classifier: Classifier, x: Tensor, classes: Sequence[str] | None, needed: int | None) -> Classifier:
    """For a model that answers with a class and has no scores: what it calls each class."""
    model, batch = classifier.model, classifier.split(x)[0]
    estimator = estimators.is_estimator(model) and estimators.find_method(model) == "predict"
    if classifier.signature.labels or not (estimator or declared_inputs(model)):
        return classifier
    answers = classifier.call(batch)
    if not (holds_labels(answers) or (estimator and answers.ndim == 1 and (answers == answers.round()).all())):
        return classifier
    names = classifier.own_classes or [*(classes or ())]
    labels: list[str | None] = [*names]
    if not set(map(name_of, answers.reshape(-1).tolist())) <= set(names):  # so they are indices
        require(
            needed or names,
            "The model answers with a class and has no scores, so feint can't tell how many it has. Name them with "
            "--classes.",
        )
        labels = [*map(str, range(len(names) or needed or 0)), *([] if names else [None])]
    return replace(classifier, output="logits").with_signature(labels=tuple(labels))


def _find_pairs(classifier: Classifier, x: Tensor) -> Classifier:
    """Three classes make three pairs, so there only `predict` tells a one-vs-one `decision_function` from the other."""
    model, rule = classifier.model, replace(classifier.signature.rule, pairs=False)
    plain, paired = (classifier.with_signature(rule=replace(rule, pairs=pairs)) for pairs in (False, True))
    width, count = _read_scores(plain, x).shape[1], len(getattr(model, "classes_", ()))
    if width == 1 or estimators.count_paired(width) != count:
        return plain
    if width != count:
        return paired
    chosen = rule.predict(model, classifier.as_input(x), count) if hasattr(model, "predict") else None
    if chosen is None or classifier.multilabel:
        return plain
    return max(plain, paired, key=lambda way: int(chosen.gather(1, _read_scores(way, x).argmax(1, True).cpu()).sum()))


def _find_item(classifier: Classifier, x: Tensor, y: Tensor | None, needed: int | None) -> int:
    """Which of the things that the model returns are its scores: by their width, or else by the labels."""
    batch = classifier.split(x[:2])[0]
    parts = unpack(returned := classifier.call(batch))
    items = [item for item, part in enumerate(parts) if as_scores(part, batch) is not None]
    items = [item for item in items if not holds_labels(parts[item])] or items
    require(items, f"{classifier.describe_input(batch)} and got no numbers back.")
    if len(items) == 1:
        return items[0]
    tables = {item: _read_scores(classifier.with_signature(item=item), x) for item in items}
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
    names = name_parts(returned) or [
        port.name for port in getattr(classifier.model, "outputs", ()) if declared_inputs(classifier.model)
    ]
    named = [item for item in fitting if item < len(names) and SCORES.fullmatch(names[item])]
    fitting = named or fitting
    require(
        fitting and all(torch.equal(ranks(item), ranks(fitting[0])) for item in fitting),  # as logits and their softmax
        f"The model returns a tuple in which several items, of widths {list(widths.values())}, could be its scores. "
        "Return those alone, or name them as in {'logits': scores}.",
    )
    return fitting[0]


def _match_classes(classifier: Classifier, classes: Sequence[str] | None, needed: int) -> list[int | None] | None:
    """The model's column for each of the data's classes, where it names its own. Any further ones go last."""
    if (names := classifier.own_classes) is None:
        return None
    numbers = [str(number) for number in range(needed)]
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
            far = _read_scores(classifier, factor * x + shift)
            if ((far < 0) | (far > 1)).any():
                return "logits"
    return "probabilities"


def _is_batch_sensitive(classifier: Classifier, x: Tensor) -> bool:
    """True for a model that rounds differently in each batch. One that mixes series up is refused."""
    if classifier.is_built_in:
        return False
    difference = measure_batch_dependence(partial(_read_scores, classifier), x)
    require(
        difference < 0.25,
        "The model's answer for a series depends on the others in its batch, so no figure would hold for the way it "
        "is deployed. Look for a mean over axis 0, batch norm without running statistics, or a recurrent or attention "
        "layer that lacks batch_first=True.",
    )
    return difference > 0


def _find_decision(classifier: Classifier, x: Tensor, width: int) -> Classifier:
    """Has the model's own rule decide, where it has one: an estimator's `predict`, or a file's output of labels."""
    model, signature = classifier.model, classifier.signature
    if estimators.is_estimator(model):
        asked = hasattr(model, "predict") and estimators.find_method(model) != "predict"
        batch = classifier.as_input(classifier.split(x[:FEW])[0])
        predicts = asked and signature.rule.predict(model, batch, width) is not None
        return classifier.with_signature(rule=replace(signature.rule, predicts=predicts))
    if not declared_inputs(model) or classifier.multilabel:
        return classifier
    plain, batch = replace(classifier, columns=None).with_signature(label_item=None), classifier.split(x)[0]
    for item, part in enumerate(unpack(returned := classifier.call(batch))):
        if item != signature.item and holds_labels(part) and len(part) == len(batch):
            deciding = classifier.with_signature(label_item=item)
            chosen, top = deciding.find_decisions(batch, returned, max(width, 2)), plain.logits(batch).argmax(1, True)
            # Numbers that name no class, or seldom the top one, are something else than the model's decision.
            if chosen is not None and chosen.any(1).all() and chosen.gather(1, top).float().mean() >= 0.5:
                return deciding
    return classifier
