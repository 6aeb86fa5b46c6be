"""Attacked frames beside their perturbations."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import safetensors.numpy

from feint.report import Figure, plain
from feint.study.tasks import Product
from feint.video.metrics import WORKING

if TYPE_CHECKING:
    import matplotlib.figure

WIDTH = 7.5


def gallery(model: str, examples: Mapping[str, Product]) -> Figure:
    """A row for each attack on one model."""
    height, width, _ = safetensors.numpy.load(next(iter(examples.values())).tensors)["frame"].shape
    caption = (
        f"{model}. Left: a test clip's last frame, with the detections of confidence {WORKING} or more. Right: the "
        "patch, or the noise stretched to the full range of colours."
    )
    size = WIDTH, len(examples) * (0.3 + WIDTH / 2 * height / width)
    return Figure(partial(_draw, examples), caption, size, photo=True)


def _draw(examples: Mapping[str, Product], figure: "matplotlib.figure.Figure") -> None:
    rows = figure.subplots(len(examples), 2, squeeze=False)
    for (left, right), (attack, example) in zip(rows, examples.items(), strict=True):
        images = safetensors.numpy.load(example.tensors)
        left.imshow(images["frame"])
        left.set(title=plain(attack), autoscale_on=False)
        for x1, y1, x2, y2 in example.figures["boxes"]:
            left.plot([x1, x2, x2, x1, x1], [y1, y1, y2, y2, y1], color="lime", linewidth=0.8)
        if "change" in images:
            right.imshow(images["change"], interpolation="nearest")
        left.axis("off")
        right.axis("off")
