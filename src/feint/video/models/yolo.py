"""A head in the manner of YOLOv2 (Redmon and Farhadi 2017): anchors, decoding and the training loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feint.core.step import State
from feint.video.boxes import corners, coverage, generalised_iou, iou

ANCHORS, POSITIVES = 8, 6


class Candidates(NamedTuple):
    """For each anchor of each cell: the box (N, A, 4), the log-scores (N, A, K), their two factors, and the anchor."""

    boxes: Tensor
    log_scores: Tensor
    objectness: Tensor
    log_classes: Tensor
    priors: Tensor


class Head(nn.Sequential):
    def __init__(self, hidden: nn.Module, channels: int, classes: int) -> None:
        last = nn.Conv2d(channels, ANCHORS * (5 + classes), 1)
        nn.init.normal_(last.weight, std=0.01)
        # Nearly every candidate is background, so objectness starts low, which saves the first updates.
        last.bias = nn.Parameter(torch.tensor([0.0, 0, 0, 0, -6, *[0] * classes]).repeat(ANCHORS))
        super().__init__(hidden, last)


def cluster_anchors(sides: Tensor, generator: torch.Generator) -> Tensor:
    """(8, 2) anchors for boxes with these widths and heights: k-means with 1 - IoU as the distance, smallest first."""
    tries = [_k_means(sides, generator) for _ in range(10)]
    centres = min(tries, key=lambda centres: float(_distances(sides, centres).amin(1).mean()))
    return centres[centres.prod(1).argsort()]


def _k_means(sides: Tensor, generator: torch.Generator) -> Tensor:
    centres = sides[:1]
    while len(centres) < ANCHORS:  # k-means++
        chances = _distances(sides, centres).amin(1).square() + 1e-9
        centres = torch.cat([centres, sides[chances.multinomial(1, generator=generator)]])
    for _ in range(20):
        members = F.one_hot(_distances(sides, centres).argmin(1), ANCHORS).float().T
        centres = torch.where(members.any(1, keepdim=True), members @ sides / members.sum(1, keepdim=True), centres)
    return centres


def _distances(sides: Tensor, centres: Tensor) -> Tensor:
    return 1 - iou(F.pad(sides, (2, 0))[:, None], F.pad(centres, (2, 0)))


def decode(maps: Tensor, anchors: Tensor, stride: int) -> Candidates:
    """A box is its anchor, moved by a share of its sides and scaled. A score is objectness times class probability."""
    height, width = maps.shape[2:]
    raw = maps.permute(0, 2, 3, 1).float().reshape(len(maps), height * width * ANCHORS, -1)
    shift, growth, objectness, classes = raw.split([2, 2, 1, raw.shape[2] - 5], 2)
    across, down = (stride * (torch.arange(count, device=maps.device) + 0.5) for count in (width, height))
    cells = torch.stack(torch.meshgrid(across, down, indexing="xy"), -1).view(-1, 1, 2)
    centres, sides = (part.expand(len(cells), ANCHORS, 2).flatten(0, 1) for part in (cells, anchors))
    boxes = corners(centres + shift * sides / 2, sides * growth.clamp(-4, 4).exp())
    log_classes = classes - classes.logsumexp(2, keepdim=True)
    log_scores = F.logsigmoid(objectness) + log_classes
    return Candidates(boxes, log_scores, objectness[..., 0], log_classes, corners(centres, sides))


def loss(found: Candidates, targets: State) -> Tensor:
    """(N,). Each box trains its six best-overlapping anchors, by generalised IoU and cross-entropy.

    Objectness learns the IoU that was reached, by a focal loss that skips candidates in ignored boxes.
    """
    truth, labels = targets["boxes"][:, :, None], targets["labels"]
    real = (labels >= 0)[..., None]
    chosen = iou(truth, found.priors).topk(POSITIVES, sorted=False).indices
    boxes, log_classes = (
        part.take_along_dim(chosen.flatten(1)[..., None], 1).unflatten(1, chosen.shape[1:])
        for part in (found.boxes, found.log_classes)
    )
    named = log_classes.take_along_dim(labels.clamp_min(0)[..., None, None], 3)[..., 0]
    positive = ((2 * (1 - generalised_iou(boxes, truth)) - named / 2) * real).sum((1, 2))
    reached = iou(boxes.detach(), truth).clamp_min(0.05) * real
    aim = torch.zeros_like(found.objectness).scatter_reduce(1, chosen.flatten(1), reached.flatten(1), "amax")
    skipped = (coverage(found.boxes.detach()[:, None], targets["ignore"][:, :, None]).amax(1) > 0.5) & (aim == 0)
    entropy = F.binary_cross_entropy_with_logits(found.objectness, aim, reduction="none")
    focal = (entropy * (found.objectness.sigmoid() - aim).square() * ~skipped).sum(1)
    return torch.add(positive, focal, alpha=2) / (4 * POSITIVES)
