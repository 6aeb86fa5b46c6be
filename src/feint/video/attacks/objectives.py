"""What an attack on a detector climbs. Each is written on boxes and log-scores, so it works for any detector."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.errors import require
from feint.core.step import Outcome, State
from feint.video.boxes import coverage, iou
from feint.video.detector import CONFIDENCE, Detector, Outputs

Aim = Callable[[Detector, Outputs, State], Outcome]

GONE = math.log(CONFIDENCE / 2)
"""A log-score so low that rounding can't bring the detection back."""

CONTENDERS = 2048
"""How many of the highest-scoring candidates are compared with the true boxes."""


def vanish(detector: Detector, outputs: Outputs, targets: State) -> Outcome:
    """Descends on the loss for an empty label, -Σ log(1 - p). Its logarithm never flattens."""
    term = -_absence(outputs.log_scores).sum((1, 2)).clamp_min(1e-20).log()
    return Outcome([term], term, outputs.log_scores.amax((1, 2)) < GONE)


def untargeted(detector: Detector, outputs: Outputs, targets: State) -> Outcome:
    """Ascends on the training loss, or on a cross-entropy in its place where the detector has none."""
    if detector.has_loss:
        term = detector.loss(outputs, targets)
    else:
        match = _Match(outputs, targets)
        term = (_absence(match.log_scores) * match.false).sum((1, 2)) - (match.best(match.own) * match.real).sum(1)
    return Outcome([term], term)


def fabricate(detector: Detector, outputs: Outputs, targets: State) -> Outcome:
    """Raises the expected number of detections where there is no object (Chow et al. 2020)."""
    term = _Match(outputs, targets).invented()
    return Outcome([term], term)


def mislabel(detector: Detector, outputs: Outputs, targets: State) -> Outcome:
    """Keeps each object detected, but as another class (Chow et al. 2020)."""
    require(outputs.rivals.shape[2] > 1, "--objective mislabel needs a detector with more than one class.")
    match = _Match(outputs, targets)
    top = outputs.rivals.take_along_dim(match.rows, 1).topk(2).values[:, None]
    other = torch.where(match.own < top[..., 0], top[..., 0], top[..., 1])
    term = ((match.best(other) - F.softplus(match.best(match.own) - GONE)) * match.real).sum(1)
    return Outcome([term], term)


def outrank(detector: Detector, outputs: Outputs, targets: State) -> Outcome:
    """Climbs a smooth count of the false detections that outscore each object's best one, which is what AP counts.

    It gains from hiding an object, from pushing its box off it, and from inventing others.
    """
    match = _Match(outputs, targets)
    true = match.best(_odds(match.own)).clamp_min(2 * GONE)
    above = (_odds(match.log_scores)[:, None] - true[..., None, None]).sigmoid() * match.false[:, None]
    losses = (above.sum((2, 3)) + 0.01).log() - 0.25 * F.softplus(true - GONE)
    term = (losses * match.real).sum(1) / match.real.sum(1).clamp_min(1)
    # AP ranks all clips' detections together, so false ones in an empty clip count against the others' objects.
    occupied = match.real.any(1)
    return Outcome(
        [term := term.where(occupied, match.invented())], term, ((true < GONE) | ~match.real).all(1) & occupied
    )


OBJECTIVES: dict[str, Aim] = {aim.__name__: aim for aim in (vanish, untargeted, fabricate, mislabel, outrank)}


class _Match:
    """The leading A candidates against the G true boxes.

    `fit` (N, G, A) is a smooth log-indicator of IoU above 0.5, and `own` the log-score for that box's class.
    `false` (N, A, K) is near 1 for a detection that would count against the detector.
    """

    def __init__(self, outputs: Outputs, targets: State) -> None:
        peaks = outputs.log_scores.detach().amax(2)
        self.rows = peaks.topk(min(CONTENDERS, peaks.shape[1]), sorted=False).indices[..., None]
        boxes, self.log_scores = (part.take_along_dim(self.rows, 1) for part in (outputs.boxes, outputs.log_scores))
        labels = targets["labels"]
        self.real = labels >= 0
        self.fit = F.logsigmoid((iou(targets["boxes"][:, :, None], boxes[:, None]) - 0.5) / 0.04)
        self.own = self.log_scores.mT.take_along_dim(labels.clamp_min(0)[..., None], 1)
        kinds = labels[..., None] == torch.arange(self.log_scores.shape[2], device=labels.device)
        claimed = (self.fit.exp()[..., None] * kinds[:, :, None]).amax(1)
        sheltered = coverage(boxes.detach()[:, None], targets["ignore"][:, :, None]).amax(1) > 0.5
        self.false = (1 - claimed) * ~sheltered[..., None]

    def invented(self) -> Tensor:
        """(N,): the log of the expected number of false detections."""
        return (self.log_scores + self.false.clamp_min(1e-9).log()).logsumexp((1, 2))

    def best(self, values: Tensor) -> Tensor:
        """(N, G): a soft maximum of `values` over the candidates that fit each box."""
        return (2 * (values + self.fit)).logsumexp(2) / 2


def _absence(log_scores: Tensor) -> Tensor:
    """-log(1 - p). At p = 1 in float32 the gradient still passes."""
    certain = log_scores - (log_scores + 1e-7).clamp_min(0).detach()
    return torch.where(log_scores < -9, log_scores.exp(), -(-certain.expm1()).clamp_min(1e-8).log())


def _odds(log_scores: Tensor) -> Tensor:
    return log_scores + _absence(log_scores)
