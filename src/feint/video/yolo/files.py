"""Detectors in ONNX files."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feint.core.copying import copy_model
from feint.core.errors import FeintError, describe, require
from feint.importers import onnx
from feint.video.frames import Size, check_size
from feint.video.letterbox import Letterbox
from feint.video.yolo.detector import USUAL_SIZE, USUAL_STRIDE, Known, Yolo
from feint.video.yolo.names import list_names, split_names

LONGEST_LITERAL = 1 << 20
"""The most characters of a metadata entry that are parsed."""


class ImageGraph(nn.Module):
    """A graph on images or clips with their channels first, wherever the file has them. `scale` makes them bytes."""

    def __init__(self, graph: nn.Module, channels_last: bool, scale: int) -> None:
        super().__init__()
        self.graph, self.channels_last, self.scale = graph, channels_last, scale

    def forward(self, x: Tensor) -> Any:
        x = x if self.scale == 1 else x * self.scale
        return self.graph(x.movedim(-3, -1) if self.channels_last else x)


class PairDetector(nn.Module):
    """A graph that returns boxes and log-scores itself. Without `frames` it takes images, and gets the last one."""

    def __init__(self, graph: ImageGraph, frames: int | None, size: Size | None, classes: list[str] | None) -> None:
        super().__init__()
        self.graph, self.on_images = graph, frames is None
        self.frames, self.size, self.classes = frames or 1, size, classes

    def forward(self, clips: Tensor) -> Any:
        return self.graph(clips[:, -1] if self.on_images else clips)


def load_onnx(path: str | Path, head: str | None = None, classes: str | Sequence[str] | None = None) -> nn.Module:
    """Loads a YOLO, or a graph that returns boxes and log-scores, from an ONNX file. It needs the `onnx` extra.

    Args:
        path: The file.
        head: `yolov5`, `yolov8`, `yolov10` or `yolox`. By default it is told from the file's output.
        classes: The names of its classes, in order. By default those in the file, or COCO's if it scores 80.

    Returns:
        A detector that `audit`, `evaluate` and the attacks take. onnxruntime gives its scores, and torch its gradients.

    Example:
        >>> import tempfile
        >>> import onnx
        >>> from feint import video
        >>> graph = '''<ir_version: 9, opset_import: ["": 17]>
        ... detector (float[1, 3, 32, 32] image) => (float[1, 6, 512] output) {
        ...     shape = Constant<value_ints = [1, 6, 512]>()
        ...     output = Reshape(image, shape)
        ... }'''
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     onnx.save(onnx.parser.parse_model(graph), f"{folder}/yolo.onnx")
        ...     video.load_onnx(f"{folder}/yolo.onnx", head="yolov8", classes=["car", "van"]).classes
        ['car', 'van']
    """
    graph = onnx.load_onnx(path)
    check_task(graph.metadata.get("task"), str(path))
    shapes = [port.shape for port in graph.inputs]
    require(
        len(shapes) == 1 and len(shapes[0]) in (4, 5) and 3 in (shapes[0][-3] or 3, shapes[0][-1]),
        f"{path} takes {_describe_ports(graph.inputs)}, so it isn't a detector that feint reads. That has one input: "
        "colour images (N, 3, H, W) or (N, H, W, 3), or clips of them. For a series, use feint series.",
    )
    shape, channels_last = shapes[0], shapes[0][-1] == 3 and shapes[0][-3] != 3
    height, width = shape[-3:-1] if channels_last else shape[-2:]
    size = (width, height) if width and height else None
    check_size(path, size or USUAL_SIZE)
    network = ImageGraph(graph, channels_last, 255 if graph.inputs[0].dtype == torch.uint8 and head != "yolox" else 1)
    names = split_names(classes) or list_names(_read_literal(graph.metadata, "names"))
    ranks = [len(port.shape) for port in graph.outputs]
    if ranks[:2] == [3, 3] and graph.outputs[0].shape[2] in (4, None):
        require(head is None, f"{path} returns boxes and scores apart, as no YOLO head does. Leave out --head.")
        return PairDetector(network, (shape[1] or 1) if len(shape) == 5 else None, size, names).eval()
    require(
        len(shape) == 4 and ranks[0] in (0, 3) and all(rank > 3 for rank in ranks[1:]),
        f"{path} returns {_describe_ports(graph.outputs)}, so it isn't a detector that feint reads. That returns a "
        "YOLO's predictions (N, A, C) or (N, C, A), or boxes (N, A, 4) and log-scores (N, A, K).",
    )
    letterbox = Letterbox(size) if size else _choose_letterbox(graph.metadata)
    try:
        detector = Yolo(network, Known(str(path), letterbox, head, names))
    except RuntimeError as error:
        raise FeintError(f"{path} fails on a test picture with {describe(error)}.") from error
    network.scale = 1 if detector.head.name == "yolox" else network.scale  # Yolo scales that one's input itself
    return copy_model(detector).eval()  # a copy checks itself against onnxruntime anew, so on the user's frames


def check_task(task: object, subject: str) -> None:
    """Ultralytics' other tasks put masks, key points or angles after the scores."""
    require(task in (None, "detect"), f"{subject} is for the task {task!r:.40}, but feint audits only detectors.")


def read_size(size: Any) -> Size | None:
    """Ultralytics' `imgsz`: a side, or a height and a width."""
    sides = list(size) if isinstance(size, list | tuple) else [size]
    fits = len(sides) in (1, 2) and all(isinstance(side, int) and 0 < side <= 8000 for side in sides)
    return (sides[-1], sides[0]) if fits else None


def _choose_letterbox(metadata: Mapping[str, str]) -> Letterbox:
    """For a file that takes any size."""
    stride, size = (read_size(_read_literal(metadata, key)) for key in ("stride", "imgsz"))
    return Letterbox(size or (stride and USUAL_SIZE), max(USUAL_STRIDE, *stride or (0,)))


def _read_literal(metadata: Mapping[str, str], key: str) -> object:
    """The entry as a Python literal, which runs no code. None if it is anything else."""
    try:
        return ast.literal_eval(metadata.get(key, "")[:LONGEST_LITERAL])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _describe_ports(ports: Sequence[onnx.Port]) -> str:
    return " and ".join(f"({', '.join(str(side or '?') for side in port.shape)})" for port in ports) or "nothing"
