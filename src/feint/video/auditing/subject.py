"""From what the user names as the model and the data to a detector and its clips."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from feint.core import store
from feint.core.errors import choose, require
from feint.video.attacks.perturbations import check_side
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.loading import DataPath, divide, load
from feint.video.models.hub import load_hub
from feint.video.models.temporal import PRESETS, TemporalDetector
from feint.video.recipes import BUILDERS
from feint.video.training import train

Footage = Clips | DataPath | Sequence[DataPath]


@dataclass(frozen=True, eq=False)
class Subject:
    """The detector, the `known` clips that things may be fitted on, and the `test` clips.

    The known clips are those of the `given` training clips that share no frame with a test clip.
    """

    name: str
    detector: Detector
    given: Clips
    known: Clips
    test: Clips
    trained_here: bool
    origin: store.Origin | None


def is_builtin(source: Any) -> bool:
    return isinstance(source, str) and source in PRESETS


def open_subject(
    model: Any,
    data: Footage,
    test: Footage | None,
    *,
    frames: int | None,
    stride: int | None,
    classes: str | Sequence[str] | None,
    match: Mapping[str, str] | None,
    patch_size: int | None,
    effort: str,
    seed: int,
    device: str | torch.device | None,
    claim: Callable[[Any, Clips], store.Origin | None],
) -> Subject:
    """Footage that is given by name is loaded with the detector's own frames and classes. A preset is trained.

    Before that, `claim` gets the model or preset and the known clips, checks the output folder and gives the origin.
    """
    detector = None if is_builtin(model) else open_detector(model)
    require(
        detector is None or frames in (None, detector.frames),
        f"--frames is {frames}, but the detector reads {detector and detector.frames}. Leave the option out.",
    )
    given = _loaded(data, detector, frames, stride, classes)
    known, tested = divide(given, test, seed)
    require(len(tested), f"{tested.name} has no clips to test on.")
    origin = claim(model if detector is None else detector.model, known)
    if detector is None:
        check_side(1 if patch_size is None else patch_size, *given.shape)  # before the training, as far as it can be
        detector = Detector(train(known, preset=model, effort=effort, seed=seed, device=device))
    detector = replace(detector, match=match or detector.match)
    given = known if test is None else given
    return Subject(_name(model, detector), detector, given, known, tested, is_builtin(model), origin)


def open_detector(source: Any) -> Detector:
    if isinstance(source, str) and source.startswith("hf:"):
        return Detector(load_hub(source.removeprefix("hf:")))
    if isinstance(source, str) and not Path(source).exists() and not set(source) & set("./\\:"):
        choose("preset", source, PRESETS)
    return Detector.of(store.opened(source, BUILDERS))


def _loaded(
    source: Footage,
    detector: Detector | None,
    frames: int | None,
    stride: int | None,
    classes: str | Sequence[str] | None,
) -> Clips:
    """Unless `classes` are given, they are the detector's where the data knows them all, and else the data's usual."""
    if isinstance(source, Clips):
        return source.at(classes=classes, frames=frames)
    frames = detector.frames if detector else 4 if frames is None else frames
    recipe = getattr(detector and detector.model, "recipe", {})
    clips = load(source, frames=frames, stride=recipe.get("stride", 1) if stride is None else stride, classes=classes)
    own = (detector and detector.classes) or []
    usable = not clips.labelled or {name.casefold() for name in own} <= {
        name.casefold() for name in clips.known_classes
    }
    return clips.at(classes=own) if classes is None and own and usable else clips


def _name(source: Any, detector: Detector) -> str:
    if isinstance(source, str | Path):
        return str(source)
    model = detector.model
    return str(model.recipe["name"]) if isinstance(model, TemporalDetector) else type(model).__name__
