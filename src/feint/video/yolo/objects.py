"""Finding the YOLO in an object that a user passes. It goes by attributes, so it needs none of their libraries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from feint.core.copying import copy_model
from feint.core.engine import device_of, dtype_of, freezing_callees, frozen, seeded, set_training
from feint.core.errors import FeintError, describe, require
from feint.video.detector import Detector
from feint.video.frames import Size
from feint.video.letterbox import Letterbox
from feint.video.yolo.detector import TRIAL_SIZE, USUAL_SIZE, USUAL_STRIDE, Known, Yolo, find_output
from feint.video.yolo.files import check_task, load_onnx, read_size
from feint.video.yolo.names import list_names

SHELLS = {"AutoShape", "DetectMultiBackend", "AutoBackend"}


def wrap_yolo(model: Any, head: str | None = None, classes: Sequence[str] | None = None) -> Any:
    """The model as a detector of clips if it is a YOLO on images, and otherwise as it is."""
    if hasattr(model, "frames") or not callable(model):
        return model
    layers = [model]
    while _is_shell(layers[-1]):
        layers.append(layers[-1].model)
    network, subject = layers[-1], f"The {type(model).__name__}"
    if isinstance(network, str):  # Ultralytics keeps an exported model's path until it first predicts
        require(network.endswith(".onnx"), f"{subject} holds {network}. Load its .pt or .onnx file instead.")
        return load_onnx(network, head, classes)

    def look_up(name: str) -> Any:
        return next((value for layer in layers if (value := getattr(layer, name, None)) is not None), None)

    size = Detector(model).size
    if network is model and head is None and _answer(model, (1, 1), size or TRIAL_SIZE) is not None:
        return model
    is_yolox = hasattr(getattr(network, "head", None), "decode_in_inference")
    stride = look_up("stride") if look_up("names") is not None else None
    check_task(look_up("task") if stride is not None else None, subject)
    if isinstance(network, nn.Module) and (is_yolox or stride is not None):
        network = _copy_for_gradients(network)
    # A module that was traced takes only one size, and most often the usual one.
    sizes = [size] if size else [TRIAL_SIZE, USUAL_SIZE]
    taken = next((tried for tried in sizes if find_output(_answer(network, (1,), tried)) is not None), None)
    if taken is None:
        require(len(layers) == 1, f"{subject} holds no network that answers an image as a YOLO detector does.")
        return model
    if size or is_yolox or taken == USUAL_SIZE:
        letterbox = Letterbox(size or USUAL_SIZE)
    else:  # it takes any size, so it is padded no further than it must be
        settings = [look_up("overrides"), look_up("args")]
        trained = next((read_size(s["imgsz"]) for s in settings if isinstance(s, dict) and "imgsz" in s), None)
        step = USUAL_STRIDE if stride is None else max(USUAL_STRIDE, int(torch.as_tensor(stride).max()))
        letterbox = Letterbox(trained or (None if stride is None else USUAL_SIZE), step)
    letterbox = replace(letterbox, stretch=look_up("stretch") is True)
    names = classes or list_names(look_up("names")) or list_names(getattr(network, "classes", None))
    return Yolo(network, Known(subject, letterbox, head or ("yolox" if is_yolox else None), names))


def _is_shell(model: Any) -> bool:
    """Whether it only puts a library's prediction, without gradients, round the network in its `model`."""
    if not hasattr(model, "model"):
        return False
    kind = type(model)
    overrides = isinstance(model, nn.Module) and all(
        getattr(kind, name) is not getattr(nn.Module, name) for name in ("__call__", "train")
    )
    predicts = hasattr(model, "predictor") and hasattr(model, "overrides")
    return kind.__name__ in SHELLS or predicts or (overrides and hasattr(model.model, "names"))


def _answer(model: Any, counts: tuple[int, ...], size: Size) -> Any:
    """What the model returns for grey frames (*counts, 3, H, W), or None if it raises."""
    x = torch.full((*counts, 3, *size[::-1]), 0.5).to(device_of(model, torch.device("cpu")), dtype_of(model))
    with seeded(0), frozen(model), freezing_callees(), torch.no_grad():
        try:
            return model(x)
        except Exception:  # the user's code may raise anything, and the probe shows what a clip leads to
            return None


def _copy_for_gradients(network: nn.Module) -> nn.Module:
    """These heads cache their grids, and one that has predicted holds tensors that autograd refuses."""
    try:
        with torch.inference_mode(False):
            copy = copy_model(network)
    except (TypeError, RuntimeError) as error:
        raise FeintError(
            f"feint works on a copy of a YOLO, and copy.deepcopy fails on this one with {describe(error)}. If it runs "
            "an ONNX file, pass that file as the model."
        ) from error
    set_training(copy, False)
    for module in copy.modules():
        if hasattr(module, "decode_in_inference"):  # YOLOX would decode in a search's own precision
            vars(module)["decode_in_inference"] = False
        if hasattr(module, "dynamic") and hasattr(module, "stride"):  # or a grid in that precision would be kept
            vars(module)["dynamic"] = True
    return copy
