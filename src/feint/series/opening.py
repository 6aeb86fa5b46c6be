"""From what the user names as the model to a prepared classifier whose outputs are the data's classes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feint.core import store
from feint.core.errors import FeintError, require
from feint.importers import onnx
from feint.importers.keras import default_to_torch, load_keras, wrap_keras
from feint.report.words import abridge
from feint.series.classifier import Classifier
from feint.series.evaluation import PreparedClassifier, prepare_classifier, score_clean
from feint.series.models import MODELS
from feint.series.monitors.base import Monitor
from feint.series.recipes import BUILDERS
from feint.series.split import Split


def load_onnx(path: str | Path) -> onnx.OnnxModel:
    """Opens an ONNX file as a differentiable module, with the graph's own inputs and outputs.

    Args:
        path: The file. Any external data must lie in its folder.

    Example:
        >>> import onnx, torch
        >>> from feint import series
        >>> graph = "net (float[1, 2] x) => (float[1, 2] y) { y = Mul(x, x) }"
        >>> onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + graph), "net.onnx")
        >>> x = torch.tensor([[1.0, 2], [3, 4]], requires_grad=True)
        >>> torch.autograd.grad(series.load_onnx("net.onnx")(x).sum(), x)[0].tolist()
        [[2.0, 4.0], [6.0, 8.0]]
    """
    return onnx.load_onnx(path)


IMPORTERS: dict[str, Callable[[str | Path], Any]] = {
    ".onnx": load_onnx,
    **dict.fromkeys((".keras", ".h5", ".hdf5"), load_keras),
}


def load_classifier(source: Any, weights: str | Path | None = None) -> Any:
    """The model that a file or a `file.py:function` stands for, with those `weights`. An object stands for itself."""
    store.check_built_in(source, "model", MODELS)
    if isinstance(source, str | Path) and (importer := IMPORTERS.get(Path(source).suffix.lower())):
        model = importer(source)
    else:
        with default_to_torch():
            model = wrap_keras(store.load_model(source, BUILDERS))
    name = source if isinstance(source, str | Path) else "The model"
    require(not isinstance(model, Monitor), f"{name} is a monitor. Pass a classifier as the model.")
    if isinstance(model, Classifier):
        return model.with_model(store.with_weights(model.model, weights))
    return store.with_weights(model, weights)


@contextmanager
def prepare_for_data(
    model: Any, known: Split, device: str | torch.device | None, attacked: Tensor | None = None
) -> Iterator[PreparedClassifier]:
    """Also checks, on the `known` training series, that the model has the data's classes in the data's order."""
    classes = known.classes
    names = getattr(Classifier.of(model).model, "recipe", {}).get("classes", classes)
    require(
        sorted(names) == sorted(classes), f"The model was trained on the classes {names}, but the data has {classes}."
    )
    with prepare_classifier(model, known.x, known.y, classes, device, attacked) as prepared:
        classifier, logits = prepared.adapter, score_clean(prepared, known.x)
        require(
            logits.shape[1] == len(classes),
            f"{classifier.describe_input(known.x)} and got scores for {logits.shape[1]} classes back, but the data has "
            f"{len(classes)}: {abridge(classes, 20)}. Name all of the model's classes, in its order, with --classes. "
            "If those numbers are a forecast or features, it is no classifier, and feint can't audit it.",
        )
        _check_order(classifier, known, classifier.predict(logits))
        yield prepared


def _check_order(classifier: Classifier, known: Split, predicted: Tensor) -> None:
    """A model that keeps calling one class by another's name isn't inaccurate: its outputs are in another order."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    members, said = known.members.float(), replace(known, y=predicted).members.float()
    overlap = 2 * said.T @ members / (said.sum(0)[:, None] + members.sum(0)).clamp_min(1)
    assignment = linear_sum_assignment(overlap + 1e-3 * torch.eye(len(overlap)), maximize=True)
    outputs, meant = map(torch.from_numpy, assignment)
    moved = outputs != meant
    fits_better = overlap[outputs, meant][moved].mean() >= 0.75 > 2 * overlap.diag()[moved].mean()
    if members[:, moved].sum() >= 8 and fits_better:
        order = [known.classes[index] for index in meant]
        raise FeintError(
            f"{classifier.describe_input(known.x)} from the training set, with the classes in the order "
            f"{abridge(known.classes, 20)}. What came back fits the order {abridge(order, 20)} instead. "
            f"If that is the model's order, pass --classes {','.join(order)} (in Python, classes= where the data "
            "is loaded)."
        )
