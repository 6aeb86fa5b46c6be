"""What an audit writes down so that it can be checked and run again."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from feint.core.provenance import provenance
from feint.video.attacks.perturbations import Perturbation
from feint.video.auditing.case import Case
from feint.video.pictures import png

ARRAYS = "perturbations.npz"
PICTURES = {name: f"{name}.png" for name in ("noise", "patch", "moving-patch")}


def recorded(case: Case, **settings: Any) -> dict[str, Any]:
    subject, clips = case.subject, case.test.clips
    settings |= {"model": subject.name, "data": subject.known.name, "test": clips.name, "objective": case.objective}
    settings |= {
        "frames": clips.frames,
        "stride": clips.stride,
        "size": clips.shape,
        "match": dict(subject.detector.match),
    }
    return provenance(subject.detector.model, clips.digest(), case.seed, case.test.device, settings)


def files(perturbations: Mapping[str, Perturbation]) -> dict[str, Callable[[], bytes]]:
    saved = {name: perturbations[name] for name in PICTURES if name in perturbations}
    return {ARRAYS: partial(_arrays, saved), **{PICTURES[name]: partial(png, saved[name]) for name in saved}}


def _arrays(perturbations: Mapping[str, Perturbation]) -> bytes:
    file = io.BytesIO()
    values: dict[str, Any] = {name: perturbation.values.numpy() for name, perturbation in perturbations.items()}
    np.savez(file, **values)
    return file.getvalue()
