"""Trying a detector on a clip or two, to check what it returns and find out how it can be called."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import find_backward_error, measure_batch_dependence, scoring
from feint.core.errors import FeintError, describe, require
from feint.video.detector import Detector

SYNONYMS = {"pedestrian": "person", "person": "pedestrian"}


def probe(detector: Detector, x: Tensor, classes: Sequence[str]) -> Detector:
    """The adapter, ready for clips like `x` with these classes, or an error that says what doesn't fit."""
    detector = replace(detector, columns=_match_classes(detector, classes, _check_outputs(detector, x[:1])))
    if not hasattr(detector.model, "recipe"):  # feint's own take any batch
        detector = replace(detector, batches=_takes_batches(detector, x[[0, -1]]))
    if detector.differentiable and (error := find_backward_error(detector.summary, x[:1])):
        detector = replace(detector, differentiable=False, backward_error=error)
    return detector


def _check_outputs(detector: Detector, x: Tensor) -> int:
    """Returns how many classes the model scores."""
    x = detector.fit(x)[0]
    passed = f"feint passed the detector float32 {tuple(x.shape)} (clips, frames, RGB, height, width)"
    try:
        with scoring():
            raw = detector.call(x)
    except Exception as error:  # the user's code may raise anything
        raise FeintError(f"{passed} and it raised {describe(error)}.") from error
    shapes = [tuple(getattr(part, "shape", ())) for part in raw[:2]] if isinstance(raw, tuple | list) else []
    require(
        [len(shape) for shape in shapes] == [3, 3] and shapes[0] == (len(x), shapes[1][1], 4),
        f"{passed} and got {shapes or type(raw).__name__} back. Return a pair: boxes ({len(x)}, A, 4) in pixels "
        f"and log-scores ({len(x)}, A, classes), before NMS.",
    )
    require(not (raw[0].isnan().any() or raw[1].isnan().any()), f"{passed} and got NaN back. Check its weights.")
    require(
        raw[1].max() <= 1e-4,
        f"{passed} and got a log-score above 0 back. Return the logarithm of each score, such as logsigmoid(z).",
    )
    return int(shapes[1][2])


def _takes_batches(detector: Detector, pair: Tensor) -> bool:
    """False for a model that fails on two clips or mixes them up. It then gets one at a time, as from a camera."""

    def sketch(x: Tensor) -> Tensor:
        """The scores by place, however many candidates there are, and away from zero."""
        return F.adaptive_max_pool1d(detector(x).log_scores.flatten(1), 256) - 10

    try:
        _check_outputs(detector, pair)
    except FeintError:
        measure_batch_dependence(sketch, pair[:1])  # still refuses a model that keeps a state
        return False
    return not measure_batch_dependence(sketch, pair)


def _match_classes(detector: Detector, classes: Sequence[str], width: int) -> list[int]:
    own = detector.classes
    require(
        len(classes if own is None else own) == width,
        f"The detector scores {width} classes. Name them, in order, in a `classes` attribute or, for an ONNX file or "
        "a YOLO, with --names A,B,C.",
    )
    known = {name.lower(): index for index, name in reversed(list(enumerate(own or classes)))}
    strangers = detector.match.keys() - {*classes}
    require(not strangers, f"--match names {', '.join(strangers)}, but the data's classes are {list(classes)}.")
    columns = []
    for name in classes:
        wanted = detector.match.get(name, name).lower()
        wanted = wanted if wanted in known else SYNONYMS.get(wanted, wanted)
        require(
            wanted in known,
            f"The detector has no class {detector.match.get(name, name)!r}. Leave it out of --classes, or pass "
            f"--match {name}=NAME with one of: {', '.join(sorted(known))}.",
        )
        columns.append(known[wanted])
    return columns
