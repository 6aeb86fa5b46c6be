"""From what the user names as the model and the data to a detector and its clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feint.core.errors import require
from feint.core.store import check_built_in, load_model, with_weights
from feint.options.video import DataOptions
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.loading import DataPath, load
from feint.video.models.hub import load_hub
from feint.video.models.temporal import PRESETS
from feint.video.recipes import BUILDERS
from feint.video.yolo.files import load_onnx
from feint.video.yolo.names import split_names
from feint.video.yolo.objects import wrap_yolo

ClipSource = Clips | DataPath | Sequence[DataPath]

NOT_A_YOLO = (
    "--head and --names are for an ONNX file, or for a model that takes images (N, 3, H, W) and returns a YOLO's "
    "predictions. This one doesn't. Pass them to load_onnx if your function calls that, and give a YOLO that takes "
    "only one size a `size` attribute."
)


def load_detector(
    source: Any, head: str | None = None, names: str | Sequence[str] | None = None, weights: str | Path | None = None
) -> Detector:
    """`head` and `names` are for an ONNX file, or for a YOLO that isn't a detector of clips yet."""
    if is_onnx(source):
        return Detector(with_weights(load_onnx(source, head, names), weights))
    given = Detector.of(_load_object(source))
    given = given.with_model(with_weights(given.model, weights))
    model = wrap_yolo(given.model, head, split_names(names))
    require(model is not given.model or not (head or names), NOT_A_YOLO)
    return given.with_model(model)


def is_onnx(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".onnx"


def _load_object(source: Any) -> Any:
    if isinstance(source, str) and source.startswith("hf:"):
        return load_hub(source.removeprefix("hf:"))
    check_built_in(source, "preset", PRESETS)
    return load_model(source, BUILDERS)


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
