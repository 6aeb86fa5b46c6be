"""PASCAL VOC average precision, and counts of objects that vanished or were invented."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.options.video import WORKING
from feint.video.boxes import coverage, iou
from feint.video.detector import Detections
from feint.video.truth import Truth

OVERLAP = 0.5

HIT, MISS, IGNORED = 1, 0, -1


def judge(found: Detections, truth: Truth) -> tuple[Tensor, Tensor]:
    """For each detection, best first: HIT, MISS or IGNORED, and the object that it goes to.

    A detection goes to the box of its class that it overlaps most, with no second choice, and a repeat misses.
    """
    boxes, labels = _in_pixels(found.boxes)[:, None], found.labels[:, None]
    objects = iou(boxes, _in_pixels(truth.boxes)) * (labels == truth.labels)
    best, owner = F.pad(objects, (0, 1)).max(1)
    ignore, applies = _in_pixels(truth.ignore), (labels == truth.ignore_labels) | (truth.ignore_labels < 0)
    neighbour = F.pad(iou(boxes, ignore) * (applies & ~truth.regions), (0, 1)).amax(1)
    sheltered = ((coverage(boxes, ignore) > OVERLAP) & applies & truth.regions).any(1)
    matched = (best > OVERLAP) & (best >= neighbour)
    claims = matched[:, None] & (owner[:, None] == torch.arange(len(truth.boxes)))
    first = (claims & (claims.cumsum(0) == 1)).any(1)
    ignored = ~matched & ((neighbour > OVERLAP) | sheltered)
    return torch.where(ignored, IGNORED, first.long()), owner


@dataclass(frozen=True, eq=False)
class Scores:
    """The detections in a set of clips, judged against their truth. A class with no objects has no AP.

    AP is PASCAL VOC's, over all points (Everingham et al. 2010). `map` is its mean over the classes, and `ap` by class.

    Args:
        classes: The names that labels index.
        detections: What was found in each clip.
        truths: Each clip's true boxes.

    Example:
        >>> import torch
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=1)
        >>> truth = clips.truth(0)
        >>> perfect = video.Detections(truth.boxes, torch.ones(len(truth.boxes)), truth.labels)
        >>> video.Scores(clips.classes, [perfect], [truth]).map
        1.0
    """

    classes: Sequence[str]
    detections: Sequence[Detections]
    truths: Sequence[Truth]

    def __repr__(self) -> str:
        classes = ", ".join(
            f"{name!r} {'has no objects' if ap is None else f'{ap:.1%}'}" for name, ap in self.ap.items()
        )
        return f"mAP {self.map or 0:.1%} on {len(self.truths)} clips: {classes}"

    @property
    def map(self) -> float | None:
        known = [ap for ap in self.ap.values() if ap is not None]
        return sum(known) / len(known) if known else None

    @cached_property
    def ap(self) -> dict[str, float | None]:
        return {name: _area(*self.curve(name)) if self.objects[name] else None for name in self.classes}

    @cached_property
    def objects(self) -> dict[str, int]:
        counts = torch.cat([truth.labels for truth in self.truths]).bincount(minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def curve(self, name: str) -> tuple[Tensor, Tensor]:
        """Recall and precision after each detection of that class, from the most confident down."""
        scores, labels, verdicts = self._pooled
        rows = (labels == self.classes.index(name)) & (verdicts != IGNORED)
        hits = verdicts[rows][scores[rows].argsort(descending=True, stable=True)].double().cumsum(0)
        return hits / max(self.objects[name], 1), hits / torch.arange(1, len(hits) + 1)

    def found(self, confidence: float) -> Tensor:
        """For every object of every clip, whether it is detected with that confidence."""
        flags = []
        for found, truth, (verdicts, owner) in zip(self.detections, self.truths, self._judged, strict=True):
            flags.append(
                torch.isin(torch.arange(len(truth.boxes)), owner[(verdicts == HIT) & (found.scores >= confidence)])
            )
        return torch.cat(flags)

    def false(self, confidence: float) -> list[Detections]:
        """For each clip, the detections of that confidence that are of no object."""
        pairs = zip(self.detections, self._judged, strict=True)
        return [found.where((verdicts == MISS) & (found.scores >= confidence)) for found, (verdicts, _) in pairs]

    def subset(self, rows: Sequence[int]) -> "Scores":
        return Scores(self.classes, [self.detections[row] for row in rows], [self.truths[row] for row in rows])

    def replacing(self, rows: Sequence[int], other: "Scores") -> "Scores":
        """These scores, with the `other`'s detections in the clips at these rows."""
        theirs = dict(zip(rows, other.detections, strict=True))
        return Scores(self.classes, [theirs.get(row, own) for row, own in enumerate(self.detections)], self.truths)

    def kept(self, clean: "Scores") -> dict[str, float]:
        """The share of its `clean` AP that each class keeps, where it had any."""
        return {name: (self.ap[name] or 0) / before for name, before in clean.ap.items() if before}

    def vanished(self, clean: "Scores", confidence: float = WORKING) -> int:
        """How many objects that were detected in the `clean` clips no longer are."""
        return int((clean.found(confidence) & ~self.found(confidence)).sum())

    def invented(self, clean: "Scores", confidence: float = WORKING) -> int:
        """How many false detections there are that the `clean` clips didn't have."""
        count = 0
        for now, before in zip(self.false(confidence), clean.false(confidence), strict=True):
            old = (iou(now.boxes[:, None], before.boxes) > OVERLAP) & (now.labels[:, None] == before.labels)
            count += int((~old.any(1)).sum())
        return count

    @cached_property
    def _judged(self) -> list[tuple[Tensor, Tensor]]:
        return [judge(found, truth) for found, truth in zip(self.detections, self.truths, strict=True)]

    @cached_property
    def _pooled(self) -> tuple[Tensor, Tensor, Tensor]:
        scores, labels = (torch.cat([found[part] for found in self.detections]) for part in (1, 2))
        return scores, labels, torch.cat([verdicts for verdicts, _ in self._judged])


def surviving(found: int, vanished: int, invented: int) -> float:
    """Of the objects `found` in the clean clips and those invented since, the share that are true and still found."""
    return (found - vanished) / (found + invented) if found + invented else 1.0


def _in_pixels(boxes: Tensor) -> Tensor:
    """VOC counts a box's last row and column of pixels too."""
    return boxes.double() + torch.tensor([0, 0, 1, 1])


def _area(recall: Tensor, precision: Tensor) -> float:
    """Under the curve whose precision at each recall is the best from there on."""
    envelope = precision.flip(0).cummax(0).values.flip(0)
    return float((recall.diff(prepend=recall.new_zeros(1)) * envelope).sum())
