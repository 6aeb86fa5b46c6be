"""Random changes to training clips. All frames of a clip change alike."""

import math
from dataclasses import replace
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.video.boxes import area, scale_boxes
from feint.video.letterbox import GREY
from feint.video.truth import Clip


def augment(clip: Clip, window: tuple[int, int], random: Random, device: torch.device) -> Clip:
    """A zoomed, shifted, perhaps mirrored and recoloured view, `window` pixels wide and high, on the 0-1 scale."""
    zoom = math.exp(random.uniform(math.log(0.6), math.log(1.8)))
    sides = [max(1, round(side / zoom / math.exp(random.uniform(-0.15, 0.15)))) for side in window]
    height, width = clip.frames.shape[2:]
    left, top = (
        round((whole - side) / 2 + random.uniform(-1, 1) * (abs(whole - side) / 2 + 0.1 * min(side, whole)))
        for whole, side in zip((width, height), sides, strict=True)
    )
    mirrored = random.random() < 0.5
    frames = F.pad(clip.frames, (-left, left + sides[0] - width, -top, top + sides[1] - height), value=GREY).to(device)
    frames = F.interpolate((frames.flip(3) if mirrored else frames).float(), window[::-1], mode="bilinear")

    def move(boxes: Tensor) -> Tensor:
        boxes = scale_boxes(boxes - torch.tensor([left, top] * 2), window[0] / sides[0], window[1] / sides[1])
        x1, y1, x2, y2 = boxes.unbind(1)
        return torch.stack([window[0] - x2, y1, window[0] - x1, y2], 1) if mirrored else boxes

    whole = move(clip.boxes)
    boxes, ignore = (part.clamp_min(0).minimum(torch.tensor(window * 2)) for part in (whole, move(clip.ignore)))
    seen = area(boxes) > 0.25 * area(whole)  # an object that is mostly out of view is ignored rather than learnt
    ignore = torch.cat([ignore, boxes[~seen]])
    frames, ignore = _recolour(frames, random), ignore[area(ignore) > 0]
    return replace(clip, frames=frames, boxes=boxes[seen], labels=clip.labels[seen], ignore=ignore, window=None)


def _recolour(frames: Tensor, random: Random) -> Tensor:
    """Another saturation, white balance, contrast and brightness. The frames come in on the 0-255 scale."""
    saturation, contrast = random.uniform(0.2, 1.5), math.exp(random.uniform(-0.5, 0.5))
    shift = 0.4 * (1 - contrast) * random.random() + random.uniform(-0.1, 0.1)
    grey = frames.sum(1, keepdim=True).mul_((1 - saturation) / 3)
    frames = torch.add(grey, frames, alpha=saturation)
    for channel in frames.unbind(1):
        channel.mul_(contrast * random.uniform(0.85, 1.15) / 255)
    return frames.add_(shift).clamp_(0, 1)
