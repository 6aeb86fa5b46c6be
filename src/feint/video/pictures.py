"""Frames and perturbations as images."""

import io
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from feint.video.attacks.perturbations import Added, Perturbation


def to_image(frame: Tensor) -> NDArray[Any]:
    """(3, H, W) on the 0-1 scale as (H, W, 3) bytes."""
    return np.asarray((frame.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu())


def visualise(perturbation: Perturbation) -> NDArray[Any]:
    """A patch as it is. Noise is stretched to the full range, with its frames one above the other."""
    values = perturbation.values
    if isinstance(perturbation, Added):
        values = torch.cat(tuple(0.5 + values / (2 * values.abs().max()).clamp_min(1e-9)), 1)
    return to_image(values)


def encode_png(perturbation: Perturbation) -> bytes:
    file = io.BytesIO()
    Image.fromarray(visualise(perturbation)).save(file, "PNG")
    return file.getvalue()
