"""The adapter for detectors. Nothing else looks at a detector's raw output."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import Kernels, Untouched, dtype_of, freezing_callees
from feint.core.errors import FeintError, describe, require
from feint.core.step import State
from feint.video.boxes import nms
from feint.video.letterbox import GREY, Letterbox, Placement
from feint.video.yolo.names import list_names

CONFIDENCE, OVERLAP, CANDIDATES = 0.01, 0.5, 1000
"""The lowest score that is detected, the IoU above which a box suppresses another, and how many boxes compete."""

FLOOR = -1e4
"""Stands in for a log-score of minus infinity."""


class Detections(NamedTuple):
    """What was found in one clip's last frame, best first.

    Args:
        boxes: (K, 4) as x1 y1 x2 y2, in pixels.
        scores: (K,) from 0 to 1.
        labels: (K,) indices into the data's classes.

    Example:
        >>> import torch
        >>> from feint import video
        >>> found = video.Detections(torch.zeros(2, 4), torch.tensor([0.9, 0.2]), torch.tensor([1, 0]))
        >>> found.where(found.scores > 0.5).labels
        tensor([1])
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor

    def where(self, rows: Tensor) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])


@dataclass(frozen=True, eq=False)
class Outputs:
    """Candidates before NMS: `boxes` (N, A, 4) in the clips' pixels, and `log_scores` (N, A, K) for the data's classes.

    `all_log_scores` (N, A, R) are those of all the model's classes. `raw` is what the model itself returned, for
    frames that were placed in its input as `place` says.
    """

    boxes: Tensor
    log_scores: Tensor
    all_log_scores: Tensor
    raw: Any
    place: Placement

    @property
    def rivals(self) -> Tensor:
        return self.all_log_scores.clamp_min(FLOOR)


@dataclass(frozen=True, eq=False)
class Detector:
    """A model from clips (N, T, 3, H, W) on the 0-1 scale to boxes (N, A, 4) and log-scores (N, A, K).

    The model may have `frames` (1), `size` (any), `stretch` (False), `classes` (the data's), `loss(outputs, targets)`
    and `postprocess(outputs)`. Wrap one in a `Detector` only to give it a `match`; feint finds the rest by trying it.

    Args:
        model: A module or a function.
        match: The model's name for a class of the data, where they differ.
        columns: The model's output for each of the data's classes.
        differentiable: False keeps feint from asking the model for gradients.
        backward_error: What its backward pass raised, if it did.
        batches: Whether it can take several clips at once.
        kernels: The path that it runs on.

    Example:
        >>> import torch
        >>> from feint import video
        >>> detector = video.Detector(lambda x: (torch.tensor([[[0.0, 0, 4, 4]]]), torch.tensor([[[0.9]]]).log()))
        >>> detector.detections(detector(torch.zeros(1, 1, 3, 8, 8)))[0].scores
        tensor([0.9000])
    """

    model: Any
    match: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[int] | None = None
    differentiable: bool = True
    backward_error: str | None = None
    batches: bool = True
    kernels: Kernels = field(default_factory=Untouched)

    def __post_init__(self) -> None:
        require(callable(self.model), f"A {type(self.model).__name__} is no detector. Pass an nn.Module.")

    @classmethod
    def of(cls, model: Any) -> Self:
        return model if isinstance(model, cls) else cls(model)

    def with_model(self, model: Any) -> Self:
        return replace(self, model=model)

    @property
    def frames(self) -> int:
        frames = getattr(self.model, "frames", 1)
        require(
            isinstance(frames, Integral) and int(frames) >= 1,
            _explain_misuse("frames", "how many frames it reads", frames),
        )
        return int(frames)

    @property
    def size(self) -> tuple[int, int] | None:
        size = getattr(self.model, "size", None)
        size = (size, size) if isinstance(size, Integral) else size
        fits = isinstance(size, Sequence) and len(size) == 2 and all(isinstance(side, Integral) for side in size)
        require(size is None or fits, _explain_misuse("size", "the (width, height) that it reads", size))
        return None if size is None else (int(size[0]), int(size[1]))

    @property
    def stretches(self) -> bool:
        return getattr(self.model, "stretch", False) is True

    @property
    def letterbox(self) -> Letterbox | None:
        """How frames are fitted to the model's input, by this adapter or by a YOLO itself."""
        if self.size:
            return Letterbox(self.size, stretch=self.stretches)
        return own if isinstance(own := getattr(self.model, "letterbox", None), Letterbox) else None

    @property
    def classes(self) -> list[str] | None:
        """None where the model doesn't name them, as when it only counts them."""
        return list_names(getattr(self.model, "classes", None))

    @property
    def has_loss(self) -> bool:
        """A loss layer that the model merely holds isn't the method that feint asks for."""
        loss = getattr(self.model, "loss", None)
        return callable(loss) and not type(loss).__module__.startswith("torch.nn.")

    def call(self, x: Tensor) -> Any:
        """Whatever the model returns. It gets a copy in its weights' own type, since it may work in place."""
        with freezing_callees():
            return self.model(x.to(dtype_of(self.model), copy=not hasattr(self.model, "recipe")))

    def fit(self, x: Tensor, *, resize: bool = True) -> tuple[Tensor, Placement]:
        """The clips as the model reads them. Without `resize`, one that stretches frames gets them as they are."""
        x, frame = x[:, -self.frames :], (x.shape[4], x.shape[3])
        size = self.size if resize or not self.stretches else None
        place = Letterbox(size, stretch=self.stretches).place(frame)
        if place.content != frame:
            resized = F.interpolate(x.flatten(0, 1), place.content[::-1], mode="bilinear", antialias=True)
            x = resized.unflatten(0, x.shape[:2])
        return place.pad(x, GREY / 255), place

    def __call__(self, x: Tensor, *, resize: bool = True) -> Outputs:
        x, place = self.fit(x if self.differentiable else x.detach(), resize=resize)
        raw = self.kernels.run(self.call, x)
        boxes, rivals = (torch.as_tensor(part, device=x.device).float() for part in raw[:2])
        ours = rivals if self.columns is None else rivals.index_select(2, _index(tuple(self.columns), x.device))
        return Outputs(place.to_frame(boxes), ours.clamp_min(FLOOR), rivals, raw, place)

    def summary(self, x: Tensor, *, resize: bool = True) -> Tensor:
        """(N, K): the log of each class's total score, shifted away from zero. For the engine's checks."""
        return self(x, resize=resize).log_scores.logsumexp(1) - 10

    def loss(self, outputs: Outputs, targets: State) -> Tensor:
        """The model's own training loss, given the targets in its own pixels and class numbers."""
        labels = targets["labels"]
        for ours, theirs in enumerate(self.columns or ()):
            labels = labels.masked_fill(targets["labels"] == ours, theirs)
        boxes = {name: outputs.place.to_canvas(targets[name]) for name in ("boxes", "ignore")}
        with _explaining_errors(
            "loss(outputs, targets) should return one tensor, with a loss for each clip or for all"
        ):
            loss: Tensor = self.model.loss(outputs.raw, {**boxes, "labels": labels}).float().expand(len(labels))
        return loss

    def detections(self, outputs: Outputs) -> list[Detections]:
        """After the model's own post-processing, or else NMS. On the CPU."""
        if not callable(own := getattr(self.model, "postprocess", None)):
            return [_select_best(*clip) for clip in zip(outputs.boxes, outputs.log_scores, strict=True)]
        with _explaining_errors("postprocess(outputs) should return boxes, scores and labels for each clip"):
            named = [Detections(**f) if isinstance(f, Mapping) else Detections(*f) for f in own(outputs.raw)]
            return [self._translate(found, outputs) for found in named]

    def _translate(self, found: Detections, outputs: Outputs) -> Detections:
        boxes, scores, labels = (torch.as_tensor(part).detach().cpu() for part in found)
        columns = torch.tensor(self.columns or range(outputs.all_log_scores.shape[2]))
        rows, ours = ((labels[:, None] == columns) & (scores[:, None] > CONFIDENCE)).nonzero().T
        found = Detections(outputs.place.to_frame(boxes[rows].float()), scores[rows].float(), ours)
        return found.where(found.scores.argsort(descending=True, stable=True))


@cache
def _index(columns: tuple[int, ...], device: torch.device) -> Tensor:
    """Made once, since a step that is captured as a CUDA graph can't copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor(columns, device=device)


def _explain_misuse(name: str, meaning: str, value: object) -> str:
    return f"feint takes a detector's `{name}` for {meaning}, but this one's is {value!r:.60}. Rename it, or wrap it."


@contextmanager
def _explaining_errors(expected: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise FeintError(f"The detector's {expected}, but it led to {describe(error)}.") from error


def _select_best(boxes: Tensor, log_scores: Tensor) -> Detections:
    flat = log_scores.detach().flatten().nan_to_num(-torch.inf)
    scores, places = flat.topk(min(CANDIDATES, len(flat)))
    found = Detections(boxes.detach()[places // log_scores.shape[1]], scores.exp(), places % log_scores.shape[1])
    found = found.where(found.scores > CONFIDENCE)
    return Detections(*(part.cpu() for part in found.where(nms(found.boxes, found.labels, OVERLAP))))
