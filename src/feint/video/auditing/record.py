"""The universal perturbations, as the files of a report."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from feint.video.attacks.perturbations import Perturbation
from feint.video.pictures import encode_png

ARRAYS = "perturbations.npz"
PICTURES = {name: f"{name}.png" for name in ("noise", "patch", "moving-patch")}


def list_files(perturbations: Mapping[str, Perturbation]) -> dict[str, Callable[[], bytes]]:
    saved = {name: perturbations[name] for name in PICTURES if name in perturbations}
    return {ARRAYS: partial(_arrays, saved), **{PICTURES[name]: partial(encode_png, saved[name]) for name in saved}}


def _arrays(perturbations: Mapping[str, Perturbation]) -> bytes:
    file = io.BytesIO()
    values: dict[str, Any] = {name: perturbation.values.numpy() for name, perturbation in perturbations.items()}
    np.savez(file, **values)
    return file.getvalue()
