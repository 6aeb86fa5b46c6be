"""What attacks and scoring work on: a prepared detector, and clips read as it takes them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch

from feint.audit.attack import explain_missing_gradient
from feint.core.engine import PreparedModel, batched, device_of, prepare, scoring, seeded
from feint.core.errors import require
from feint.core.step import State
from feint.options.video import WORKING
from feint.video.batches import read_clips, stacked
from feint.video.clips import Clips
from feint.video.detector import CONFIDENCE, Detections, Detector
from feint.video.probing import probe
from feint.video.truth import Clip
from feint.video.yolo.objects import wrap_yolo

T = TypeVar("T")

MOST_PIXELS = 1920 * 1200
"""Larger frames are attacked at a YOLO's own scale, since a search holds some thirty copies of a frame."""


@dataclass(frozen=True, eq=False)
class Job:
    """In clips without labels, what the detector finds with at least `confidence` stands for the truth.

    A `strict` job refuses a gradient attack on a detector without gradients. An audit reports that instead.
    """

    model: PreparedModel[Detector]
    clips: Clips
    confidence: float = WORKING
    strict: bool = True
    guesses: dict[int, Detections] = field(default_factory=dict)

    @property
    def detector(self) -> Detector:
        """The model as deployed, which scores everything."""
        return self.model.adapter

    def searched(self, tuned: bool) -> Detector:
        """The same on the path that searches take."""
        return replace(self.detector, kernels=self.model.tuner.path(tuned=tuned).kernels)

    def on(self, clips: Clips) -> "Job":
        """The same detector, with other clips of the same classes."""
        letterbox, shape = self.detector.letterbox, self.clips.shape
        clips = clips.within(shape) if letterbox and not letterbox.stretch else clips.at(size=shape)
        clips = replace(clips.at(frames=self.clips.frames), antialias=self.clips.antialias)
        return replace(self, clips=clips, guesses={})

    def subset(self, rows: Sequence[int]) -> "Job":
        """The same detector, with only these of the clips."""
        kept = {place: self.guesses[row] for place, row in enumerate(rows) if row in self.guesses}
        return replace(self, clips=self.clips.subset(rows), guesses=kept)

    def read(self, rows: Sequence[int]) -> list[Clip]:
        clips = read_clips(self.clips, rows)
        return clips if self.clips.labelled else [self._guess(*pair) for pair in zip(rows, clips, strict=True)]

    def batch(self, rows: Sequence[int]) -> State:
        return stacked(self.read(rows), self.model.device)

    def map_batches(self, work: Callable[[range], T], batch_size: int | None = None) -> Iterator[T]:
        """`work` on the rows of each batch."""
        return batched(work, len(self.clips), self.limit_batch(batch_size or self.model.batch_size))

    def limit_batch(self, size: int) -> int:
        return size if self.detector.batches else 1

    def detect(self, x: torch.Tensor) -> list[Detections]:
        with scoring():
            return self.detector.detections(self.detector(x))

    def lacks_gradient(self, row: int, labels: Sequence[int] | None = None) -> bool:
        """Whether the gradient of any of these classes' scores on this clip is missing, zero or NaN.

        By default they are the classes that score high enough to be detected, or else the likeliest one.
        """
        x = self.batch([row])["x"].requires_grad_()
        log_scores = self.detector(x).log_scores
        totals, detected = log_scores.logsumexp(1), log_scores[0].amax(0).exp() > CONFIDENCE
        labels = labels or detected.nonzero()[:, 0].tolist() or [int(totals.argmax())]
        return not all(has_gradient(totals[:, label], x).all() for label in labels)

    def require_gradient(self, stuck: bool = False) -> None:
        """`stuck` says that a search had no gradient for some clip."""
        require(
            not (self.strict and (stuck or self.blind)),
            f"{explain_missing_gradient(self.detector.backward_error)}, which isn't robustness, and this attack needs "
            "one. Use video.QueryNoise, which only queries the detector, or video.audit, which falls back on it.",
        )

    @cached_property
    def blind(self) -> bool:
        """Goes by the first and the last clip."""
        return any(self.lacks_gradient(row) for row in {0, len(self.clips) - 1})

    def _guess(self, row: int, clip: Clip) -> Clip:
        if row not in self.guesses:
            (found,) = self.detect(stacked([clip], self.model.device)["x"])
            self.guesses[row] = found.where(found.scores >= self.confidence)
        return replace(clip, boxes=self.guesses[row].boxes, labels=self.guesses[row].labels)


def has_gradient(term: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """(N,): whether each clip's gradient is finite, and not zero throughout."""
    if not term.requires_grad:
        return x.new_zeros(len(x), dtype=torch.bool)
    slope = torch.autograd.grad(term.sum(), x, retain_graph=True, materialize_grads=True)[0].flatten(1)
    return slope.isfinite().all(1) & slope.any(1)


def adapt_clips(clips: Clips, detector: Detector) -> Clips:
    """The clips with the frames that the detector reads, at the size at which they are attacked."""
    require(isinstance(clips, Clips), "Clips must come from video.load(...).")
    require(len(clips), f"{clips.name} has no clips.")
    if not clips.classes:
        require(detector.classes, "Neither the clips nor the detector name their classes. Pass --classes.")
        clips = clips.at(classes=list(dict.fromkeys(detector.classes or ())))
    clips, letterbox = clips.at(frames=detector.frames), detector.letterbox
    if letterbox is None or letterbox.stretch:
        return clips.at(size=detector.size or clips.shape)
    # Padding is added after the attack. A YOLO resizes after it too, as deployed, unless the frames must be scaled now.
    sizes = clips.list_sizes()
    if detector.size or len(sizes) > 1 or math.prod(clips.shape) > MOST_PIXELS:
        sizes = {letterbox.place(size).content for size in sizes}
    if not (detector.size or clips.size):
        clips = replace(clips, antialias=False)
    return clips.within((max(width for width, _ in sizes), max(height for _, height in sizes)))


@contextmanager
def open_job(
    model: Any, clips: Clips, *, seed: int = 0, device: str | torch.device | None = None, best: bool = False
) -> Iterator[Job]:
    """Prepares the detector on `device`. Without one it runs where it is, or with `best` on the best device."""
    with seeded(seed):
        detector = Detector.of(model)
        detector = detector.with_model(wrap_yolo(detector.model))
        clips = adapt_clips(clips, detector)
        x = stacked(read_clips(clips, sorted({0, len(clips) - 1})))["x"]
        device = device or (None if best else device_of(detector.model, x.device))
        with prepare(detector, x[:1], lambda d, place: probe(d, x.to(place), clips.classes), device) as prepared:
            yield Job(prepared, clips)
