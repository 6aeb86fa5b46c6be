"""From what the user names as the model and the data to a detector and its clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feint.core.errors import choose, require
from feint.core.store import load_model
from feint.options.video import DataOptions
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.loading import DataPath, load
from feint.video.models.hub import load_hub
from feint.video.models.temporal import PRESETS
from feint.video.recipes import BUILDERS

ClipSource = Clips | DataPath | Sequence[DataPath]


def load_detector(source: Any) -> Detector:
    if isinstance(source, str) and source.startswith("hf:"):
        return Detector(load_hub(source.removeprefix("hf:")))
    if isinstance(source, str) and not Path(source).exists() and not set(source) & set("./\\:"):
        choose("preset", source, PRESETS)
    return Detector.of(load_model(source, BUILDERS))


def load_clips(source: ClipSource, detector: Detector | None, options: DataOptions) -> Clips:
    """The clips with the detector's frames and stride, and its classes where the data knows them all."""
    frames, stride, classes = options["frames"], options["stride"], options["classes"]
    require(
        detector is None or frames in (None, detector.frames),
        f"--frames is {frames}, but the detector reads {detector and detector.frames}. Leave the option out.",
    )
    if isinstance(source, Clips):
        return source.at(classes=classes, frames=frames)
    frames = detector.frames if detector else 4 if frames is None else frames
    recipe = getattr(detector and detector.model, "recipe", {})
    clips = load(source, frames=frames, stride=recipe.get("stride", 1) if stride is None else stride, classes=classes)
    own = (detector and detector.classes) or []
    known = {name.casefold() for name in own} <= {name.casefold() for name in clips.known_classes}
    return clips.at(classes=own) if classes is None and own and (known or not clips.labelled) else clips
