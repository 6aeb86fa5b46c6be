"""A borrowed detector and its clips, ready to be attacked and scored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import torch

from feint.core.engine import Tuned, batched, device_of, frozen, on_device, pick_device, seeded, tune
from feint.core.errors import require
from feint.core.step import State
from feint.video.batches import read, stacked
from feint.video.clips import Clip, Clips
from feint.video.detector import Detections, Detector
from feint.video.metrics import WORKING

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Stage:
    """`detector` is the model as deployed, which scores everything. `fast` is the same on its tuned path, for searches.

    In clips without labels, what the detector finds with at least `confidence` stands for the truth.
    """

    detector: Detector
    clips: Clips
    device: torch.device
    confidence: float
    tuning: Callable[[], Tuned]
    guesses: dict[int, Detections] = field(default_factory=dict)

    @property
    def tuned(self) -> Tuned:
        return self.tuning()

    @cached_property
    def fast(self) -> Detector:
        return replace(self.detector, kernels=self.tuned.kernels)

    def on(self, clips: Clips) -> "Stage":
        """The same detector, with other clips of the same classes."""
        return replace(self, clips=clips.at(size=self.clips.shape, frames=self.clips.frames), guesses={})

    def read(self, rows: Sequence[int]) -> list[Clip]:
        clips = read(self.clips, rows)
        return clips if self.clips.labelled else [self._guessed(*pair) for pair in zip(rows, clips, strict=True)]

    def batch(self, rows: Sequence[int]) -> State:
        return stacked(self.read(rows), self.device)

    def each(self, work: Callable[[range], T], batch_size: int | None = None) -> Iterator[T]:
        """`work` on the rows of each batch."""
        return batched(work, len(self.clips), batch_size or self.tuned.batch_size(self.device))

    def detect(self, x: torch.Tensor) -> list[Detections]:
        with torch.no_grad():
            return self.detector.detections(self.detector(x))

    def _guessed(self, row: int, clip: Clip) -> Clip:
        if row not in self.guesses:
            (found,) = self.detect(stacked([clip], self.device)["x"])
            self.guesses[row] = found.where(found.scores >= self.confidence)
        return replace(clip, boxes=self.guesses[row].boxes, labels=self.guesses[row].labels)


def suited(clips: Clips, detector: Detector) -> Clips:
    """The clips with the frames that the detector reads, at the size that it reads them."""
    require(isinstance(clips, Clips), "Clips must come from video.load(...).")
    require(len(clips), f"{clips.name} has no clips.")
    if not clips.classes:
        require(detector.classes, "Neither the clips nor the detector name their classes. Pass --classes.")
        clips = clips.at(classes=list(dict.fromkeys(detector.classes or ())))
    return clips.at(size=detector.size or clips.shape, frames=detector.frames)


@contextmanager
def staged(
    model: Any,
    clips: Clips,
    *,
    seed: int = 0,
    device: str | torch.device | None = None,
    tuned: bool = True,
    confidence: float = WORKING,
) -> Iterator[Stage]:
    """The model runs where it is, unless `device` is given, and is left as it was found."""
    with seeded(seed):
        detector = Detector.of(model)
        place = pick_device(device or device_of(detector.model, torch.device("cpu")))
        detector = replace(detector, model=on_device(detector.model, place))
        clips = suited(clips, detector)
        with frozen(detector.model):
            x = stacked(read(clips, [0]), place)["x"]
            detector = detector.checked(x, clips.classes)
            yield Stage(detector, clips, place, confidence, cache(partial(tune, detector.summary, x, plain=not tuned)))
