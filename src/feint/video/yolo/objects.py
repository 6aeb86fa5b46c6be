"""Finding the YOLO in an object that a user passes. It goes by attributes, so it needs none of their libraries."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from feint.core.copying import copy_model
from feint.core.engine import device_of, dtype_of, freezing_callees, frozen, seeded, set_training
from feint.core.errors import FeintError, require
from feint.video.detector import Detector
from feint.video.letterbox import Letterbox
from feint.video.yolo.detector import USUAL_SIZE, USUAL_STRIDE, Known, Yolo, find_output
from feint.video.yolo.files import check_task, load_onnx, read_size
from feint.video.yolo.names import list_names

SHELLS = {"AutoShape", "DetectMultiBackend", "AutoBackend"}


def wrap_yolo(model: Any, head: str | None = None, classes: Sequence[str] | None = None) -> Any:
    """The model as a detector of clips if it is a YOLO on images, and otherwise as it is."""
    if isinstance(model, Yolo) or hasattr(model, "recipe"):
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

    is_yolox = hasattr(getattr(network, "head", None), "decode_in_inference")
    stride = look_up("stride") if look_up("names") is not None else None
    try:
        size = Detector(network).size if len(layers) == 1 else read_size(vars(model).get("size"))
    except FeintError:  # it means something else, and the probe will say so
        return model
    if len(layers) == 1 and not _reads_images(network, size or (256, 256), head is not None):
        return model
    check_task(look_up("task") if stride is not None else None, subject)
    if size or is_yolox:
        letterbox = Letterbox(size or USUAL_SIZE, stretch=look_up("stretch") is True)
    else:  # it takes any size, so it is padded no further than it must be
        settings = [look_up("overrides"), look_up("args")]
        trained = next((read_size(s["imgsz"]) for s in settings if isinstance(s, dict) and "imgsz" in s), None)
        step = USUAL_STRIDE if stride is None else max(USUAL_STRIDE, int(torch.as_tensor(stride).max()))
        letterbox = Letterbox(trained or (None if stride is None else USUAL_SIZE), step)
    if isinstance(network, nn.Module) and (is_yolox or stride is not None):
        network = _copy_for_gradients(network)
    names = classes or list_names(look_up("names")) or list_names(getattr(network, "classes", None))
    return Yolo(network, Known(subject, letterbox, head or ("yolox" if is_yolox else None), names))


def _is_shell(model: Any) -> bool:
    """Whether it only puts a library's prediction, without gradients, round the network in its `model`."""
    if not hasattr(model, "model") or hasattr(model, "frames"):
        return False
    kind = type(model)
    overrides = isinstance(model, nn.Module) and all(
        getattr(kind, name) is not getattr(nn.Module, name) for name in ("__call__", "train")
    )
    predicts = hasattr(model, "predictor") and hasattr(model, "overrides")
    return kind.__name__ in SHELLS or predicts or (overrides and hasattr(model.model, "names"))


def _reads_images(model: Any, size: tuple[int, int], named: bool) -> bool:
    """Whether it answers an image as a YOLO does. Unless the user has `named` a head, a clip is tried first."""
    if not callable(model) or getattr(model, "frames", 1) != 1:
        return False
    image = torch.full((1, 3, size[1], size[0]), 0.5).to(device_of(model, torch.device("cpu")), dtype_of(model))

    def answer(x: Tensor) -> Any:
        try:
            return model(x.clone())
        except Exception:  # the user's code may raise anything, and the probe shows what a clip leads to
            return None

    with seeded(0), frozen(model), freezing_callees(), torch.no_grad():
        return (named or answer(image[None]) is None) and find_output(answer(image)) is not None


def _copy_for_gradients(network: nn.Module) -> nn.Module:
    """These heads cache their grids, and one that has predicted holds tensors that autograd refuses."""
    with torch.inference_mode(False):
        copy = copy_model(network)
    set_training(copy, False)
    for module in copy.modules():
        if hasattr(module, "decode_in_inference"):  # YOLOX would decode in a search's own precision
            vars(module)["decode_in_inference"] = False
        if hasattr(module, "dynamic") and hasattr(module, "stride"):  # or a grid in that precision would be kept
            vars(module)["dynamic"] = True
    return copy
