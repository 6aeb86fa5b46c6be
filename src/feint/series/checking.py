"""New series, with or without labels, scored against a monitor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor

from feint.core.engine import on_best, seeded, to_device
from feint.core.errors import FeintError, require
from feint.core.fingerprint import fingerprint_parameters
from feint.core.progress import showing, task
from feint.core.store import load_model
from feint.options import pick, with_defaults
from feint.options.series import CheckOptions, ModelOptions, ReadOptions
from feint.report.words import abridge
from feint.series.check_result import Answer, Check, Checked, Place
from feint.series.classifier import Classifier
from feint.series.evaluation import prepare_classifier, score_clean
from feint.series.formats.records import Records, Values, in_order, lengths_of, name_of
from feint.series.formats.shape import Shape
from feint.series.loading import load_new
from feint.series.models import MODELS, Network
from feint.series.monitors.base import Monitor
from feint.series.opening import load_classifier
from feint.series.preparing import BUILT_IN
from feint.series.recipes import BUILDERS


def check(
    source: str | Path | Values,
    monitor: Any,
    model: Any = None,
    *,
    y: Values | None = None,
    classes: str | Sequence[object] | None = None,
    device: str | torch.device | None = None,
    quiet: bool = False,
    force: bool = False,
    **options: Unpack[CheckOptions],
) -> Check:
    """Scores each series of a file or an array against the monitor, and with a model classifies it too.

    Args:
        source: A file of new series, an array of them, or a recording to run along.
        monitor: A monitor, a saved file or `file.py:function`.
        model: Likewise, a classifier.
        y: An array's labels. For a file, `label="none"` says that it has none.
        classes: The names of the model's outputs.
        device: Where to run. By default the best at hand.
        quiet: Show no progress.
        force: Use a monitor that was fitted for another model.
        options: How to read the model, as for `Classifier`, and the file, as for `load`. `weights` is a safetensors
            file to load into a copy of the model.

    Example:
        >>> from feint import series
        >>> monitor = series.Custom(lambda x: x.abs().amax((1, 2)) - 5)
        >>> [checked.alarm for checked in series.check([[0.0, 1], [0, 9]], monitor, quiet=True).series]
        [False, True]
    """
    model_options, weights = pick(ModelOptions, with_defaults(CheckOptions, options)), options.get("weights")
    for name in [*model_options, *["weights"] * (weights is not None)] if classes is None else ["classes"]:
        require(model is not None, f"--{name} describes a model. Pass one with --model, or leave the option out.")
    with seeded(0), showing(quiet), task("Checking"):
        monitor = _open_monitor(monitor)
        classifier = None if model is None else Classifier.of(_open_classifier(model, weights), **model_options)
        if classifier is not None and not force:
            _check_pair(monitor, classifier.model)
        classifier = classifier and _read_as_hardened(classifier, monitor, force)
        records = load_new(source, y, _expected_shape(monitor, classifier), pick(ReadOptions, options))
        x, labels = torch.from_numpy(records.x), _read_labels(records)
        scores = on_best(device, monitor, lambda place: to_device(monitor, place).score(x))
        predicted: Sequence[Answer | None] = [None] * len(x)
        if classifier is not None:
            decisions, width = _decide(classifier, x, records.y.ndim, _split_names(classes), device)
            names = _class_names(classifier, _split_names(classes), records, width, multilabel=decisions.ndim == 2)
            predicted, labels = _name_decisions(decisions.tolist(), names), _match_labels(records, labels, names)
    ids = [None] * len(x) if records.ids is None else records.ids.tolist()
    threshold = float(monitor.threshold)
    rows = zip(ids, scores.tolist(), (scores > threshold).tolist(), predicted, labels, strict=True)
    places = zip(rows, _locate_windows(records), strict=True)
    series = tuple(Checked(number, *row, place) for number, (row, place) in enumerate(places, 1))
    name = str(source) if isinstance(source, str | Path) else records.source
    lengths = torch.from_numpy(lengths_of(records.x))
    padded, incomplete = lengths < x.shape[2], (x == x).sum((1, 2)) < lengths * x.shape[1]
    return Check(name, threshold, int(padded.sum()), int(incomplete.sum()), series)


def _locate_windows(records: Records) -> Sequence[Place | None]:
    if (windows := records.windows) is None:
        return [None] * len(records.x)
    columns = windows.recording.tolist(), windows.start.tolist(), windows.seconds.tolist(), windows.clock.tolist()
    return [
        Place(
            windows.names[recording],
            start,
            start + windows.length,
            None if math.isnan(seconds) else seconds,
            clock or None,
        )
        for recording, start, seconds, clock in zip(*columns, strict=True)
    ]


def _open_monitor(source: Any) -> Monitor:
    monitor = load_model(source, BUILDERS)
    if isinstance(monitor, Monitor):
        return monitor
    name = source if isinstance(source, str | Path) else f"The {type(source).__name__}"
    require(
        not isinstance(monitor, Network | Classifier),
        f"{name} is a classifier. Pass it as --model, and the monitor.safetensors of series harden as --monitor.",
    )
    raise FeintError(
        f"{name} isn't a monitor with a threshold. If it is a classifier, pass it as --model. If it scores series "
        "for tampering, wrap it: series.Custom(scorer).calibrate(clean_series)."
    )


def _open_classifier(source: Any, weights: str | Path | None) -> Any:
    untrained = isinstance(source, str) and source in MODELS and not Path(source).exists()
    require(not untrained, "check trains nothing. Pass a saved model, or file.py:function, as --model.")
    return load_classifier(source, weights)


def _check_pair(monitor: Monitor, model: Any) -> None:
    """Only a monitor from hardening names its model. A function in which no weights can be found is taken on trust."""
    if (wanted := monitor.recipe.get("fitted_for")) is not None:
        found = fingerprint_parameters(model)
        require(
            found == wanted or (found is None and callable(model)),
            "The monitor was fitted for another model: this one's weights differ. Pass the model that was hardened "
            "with it, or its weights with --weights. If this is that model in another form, such as half precision, "
            "pass --force.",
        )


def _read_as_hardened(classifier: Classifier, monitor: Monitor, force: bool) -> Classifier:
    """The monitor records how its model was given the series. A function is never run on the word of a file."""
    name = monitor.recipe.get("prepare")
    if name is not None and classifier.prepare is None and not force:
        require(
            str(name) in BUILT_IN,
            f"The model was hardened with --prepare {str(name)[:200]!r}. Pass that again, or --force if the model now "
            "does the same itself.",
        )
        classifier = replace(classifier, prepare=name)
    return classifier.with_signature(layout_hint=monitor.recipe.get("layout"))


def _expected_shape(monitor: Monitor, classifier: Classifier | None) -> Shape:
    """The shape that the monitor was fitted on. For the user's own monitor, that of a built-in model, if any."""
    recipes = [part.recipe for part in monitor.modules() if isinstance(part, Monitor) and "channels" in part.recipe]
    if classifier is not None and isinstance(classifier.model, Network):
        recipes.append(classifier.model.recipe)
    shapes = [Shape(recipe["channels"], recipe["length"]) for recipe in recipes] or [Shape()]
    require(
        shapes[0].channels == shapes[-1].channels,
        f"The monitor and the model are for different data, of {shapes[0].channels} and {shapes[-1].channels} "
        "channels. Pass a pair that were fitted on the same.",
    )
    return replace(shapes[0], signal=monitor.recipe.get("signal", {}))


def _decide(
    classifier: Classifier, x: Tensor, y_ndim: int, classes: list[str] | None, device: str | torch.device | None
) -> tuple[Tensor, int]:
    """The model's decisions, (N,) or (N, K), and its number of classes."""
    multilabel = y_ndim == 2 or classifier.multilabel or getattr(classifier.model, "recipe", {}).get("multilabel")
    classifier = replace(classifier, multilabel=bool(multilabel), differentiable=False)
    with prepare_classifier(classifier, x, None, classes, device) as model:
        logits = score_clean(model, x)
    return model.adapter.predict(logits), logits.shape[1]


def _split_names(given: str | Sequence[object] | None) -> list[str] | None:
    return None if given is None else [*map(name_of, given.split(",") if isinstance(given, str) else given)]


def _class_names(
    classifier: Classifier, names: list[str] | None, records: Records, width: int, *, multilabel: bool
) -> list[str]:
    """The name of each output: as the model knows it, else as given, else as the labels show if all of them occur."""
    known = replace(classifier, multilabel=multilabel).own_classes or []
    numbers = [str(number) for number in range(width)]
    if known and classifier.columns is not None:
        known = [known[column] for column in classifier.columns if column is not None]
    if names is None:
        found = list(records.classes) or in_order(label for label in records.y if label)
        require(
            known or len(found) in (0, width),
            f"{records.source}: the model has {width} classes, but the labels are {abridge(found)}. "
            "Name all of the model's classes, in its order, with --classes. If these aren't labels, use --ignore.",
        )
        return known or found or numbers
    require(len(set(names)) == len(names) == width, f"--classes needs {width} different names, not {abridge(names)}.")
    if sorted(names) == sorted(known):
        return known
    require(known in ([], numbers), f"The model's classes are {abridge(known)}. Leave --classes out.")
    return names


def _name_decisions(decisions: list[Any], names: Sequence[str]) -> list[Answer]:
    return [
        names[row] if isinstance(row, int) else tuple(name for name, on in zip(names, row, strict=True) if on)
        for row in decisions
    ]


def _read_labels(records: Records) -> Sequence[Answer | None]:
    if records.classes:
        return _name_decisions(records.y.tolist(), records.classes)
    return [label or None for label in records.y]


def _match_labels(records: Records, labels: Sequence[Answer | None], names: list[str]) -> Sequence[Answer | None]:
    """The labels as the model's class names. As in training, those that count from 0 may stand for its classes."""
    found = set(records.classes or records.y) - {""}
    keys = names if found <= set(names) else [str(number) for number in range(len(names))]
    if keys != names and all(name.lstrip("-").isdecimal() for name in names):
        keys = names  # with the classes 1 and 2, a label 0 is unknown and doesn't mean the first
    require(
        found <= set(keys) and len(records.classes) in (0, len(names)),
        f"{records.source}: the labels are {abridge(in_order(found))}, but the model's classes are {abridge(names)}. "
        "Correct them, name their column with --label or --id, or pass --label none.",
    )
    if records.classes:
        return _name_decisions(records.y[:, [records.classes.index(key) for key in keys]].tolist(), names)
    return [None if label is None else names[keys.index(str(label))] for label in labels]
