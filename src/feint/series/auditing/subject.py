"""From what the user names as the model to a classifier that fits the data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feint.core import store
from feint.core.engine import frozen, on_best, on_device
from feint.core.errors import FeintError, choose, require
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.evaluation import logits_of
from feint.series.formats.records import name_of
from feint.series.models import MODELS, Network
from feint.series.monitors.base import Monitor
from feint.series.recipes import BUILDERS
from feint.series.split import Split
from feint.series.training import train


def opened(source: Any) -> Any:
    return store.opened(source, BUILDERS)


def is_builtin(source: Any) -> bool:
    return isinstance(source, str) and source in MODELS


def obtained(source: Any, data: Data, effort: str, seed: int, device: str | torch.device | None) -> Any:
    """The model. A built-in name is trained on the spot."""
    return (
        train(source, data.train, seed=seed, effort=effort, device=device) if is_builtin(source) else open_model(source)
    )


def open_model(source: Any) -> Any:
    if isinstance(source, str) and not Path(source).exists() and not set(source) & set("./\\:"):
        choose("model", source, MODELS)
    model = opened(source)
    require(not isinstance(model, Monitor), f"{source} is a monitor. Pass a classifier as the model.")
    return model


def name_for(source: Any, classifier: Classifier) -> str:
    if isinstance(source, str | Path):
        return str(source)
    return classifier.model.name if isinstance(classifier.model, Network) else type(classifier.model).__name__


def placed(
    model: Any, rule: dict[str, Any], known: Split, device: str | torch.device | None
) -> tuple[Classifier, torch.device]:
    """The adapter and its device. Unless a device was asked for, a model that won't run on the best one stays put."""
    classifier = replace(Classifier.of(model), **{key: value for key, value in rule.items() if value is not None})

    def on(place: torch.device) -> tuple[Classifier, torch.device]:
        return _matched(replace(classifier, model=on_device(classifier.model, place)), known, place), place

    return on_best(device, classifier.model, on)


def _matched(classifier: Classifier, known: Split, device: torch.device) -> Classifier:
    """The classifier with an output for each class, in the data's order, or an error. `known` are training series."""
    classes = known.classes
    declared = getattr(classifier.model, "classes_", getattr(classifier.model, "recipe", {}).get("classes"))
    names = [] if declared is None or (known.multilabel and hasattr(classifier.model, "classes_")) else declared
    names = [name_of(name) for name in names]
    if names != classes and sorted(names) == sorted(classes):
        classifier = replace(classifier, columns=[names.index(name) for name in classes])
    elif names and not hasattr(classifier.model, "classes_"):
        require(names == classes, f"The model was trained on the classes {names}, but the data has {classes}.")
    with frozen(classifier.model):
        classifier = classifier.checked(known.x[:2].to(device), known.y)
    logits = logits_of(classifier, known.x, device)
    require(
        logits.shape[1] == len(classes),
        f"{classifier.passed(known.x)} and got scores for {logits.shape[1]} classes back, but the data has "
        f"{len(classes)}: {_listed(classes)}. Name all of the model's classes, in its order, with --classes.",
    )
    _check_order(classifier, known, classifier.predict(logits))
    return classifier


def _check_order(classifier: Classifier, known: Split, predicted: Tensor) -> None:
    """A model that keeps calling one class by another's name isn't inaccurate: its outputs are in another order."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    members, said = known.members.float(), replace(known, y=predicted).members.float()
    overlap = 2 * said.T @ members / (said.sum(0)[:, None] + members.sum(0)).clamp_min(1)
    outputs, meant = map(
        torch.from_numpy, linear_sum_assignment(overlap + 1e-3 * torch.eye(len(overlap)), maximize=True)
    )
    moved = outputs != meant
    if (
        members[:, moved].sum() >= 8
        and overlap[outputs, meant][moved].mean() >= 0.75 > 2 * overlap.diag()[moved].mean()
    ):
        order = [known.classes[index] for index in meant]
        raise FeintError(
            f"{classifier.passed(known.x)} from the training set, with the classes in the order "
            f"{_listed(known.classes)}. What came back fits the order {_listed(order)} instead. If that is the "
            f"model's order, pass --classes {','.join(order)} (in Python, classes= where the data is loaded)."
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
