"""Footage of bright squares, and a detector for them whose answer under any noise is known in closed form."""

import json

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from feint import video

CELL, WIDTH, HEIGHT, DARK, BRIGHT = 8, 48, 32, 120, 128


def footage(folder, videos=4, length=6, seed=0):
    """A COCO file. Each video has two squares that stand still, eight levels brighter than the ground."""
    random, images, boxes = np.random.default_rng(seed), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(videos):
        places = [(CELL * int(column), CELL * int(random.integers(3))) for column in random.choice(6, 2, replace=False)]
        for frame in range(length):
            pixels = np.full((HEIGHT, WIDTH, 3), DARK, np.uint8)
            pixels[-1, 0] = DARK - frame, DARK - number, DARK - seed  # so that no two frames are the same
            for left, top in places:
                pixels[top : top + CELL, left : left + CELL] = BRIGHT
                boxes.append({"id": len(boxes), "image_id": len(images), "category_id": 7, "bbox": [left, top, 8, 8]})
            Image.fromarray(pixels).save(folder / (name := f"{number}-{frame}.png"))
            images.append({"id": len(images), "file_name": name, "video_id": number, "frame_id": frame})
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 7, "name": "square"}]}
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder / "coco.json"


def clips(folder, **settings):
    return video.load(footage(folder, **settings), frames=2)


class Brightness(nn.Module):
    """The logit of each cell is `gain` times the levels by which its mean over the clip exceeds `middle`."""

    frames, classes = 2, ("square",)

    def __init__(self, gain=2.0, middle=124.0):
        super().__init__()
        self.gain, self.middle, self.drop = nn.Parameter(torch.tensor(gain)), middle, nn.Dropout(0.5)

    def logits(self, clips):
        return self.gain * (self.drop(F.avg_pool2d(clips.mean((1, 2)), CELL).flatten(1) * 255 - self.middle))

    def forward(self, clips):
        rows, columns = (torch.arange(0, side, CELL, device=clips.device) for side in clips.shape[3:])
        corner = torch.cartesian_prod(rows, columns).flip(1).float()
        boxes = torch.cat([corner, corner + CELL], 1).expand(len(clips), -1, 4)
        return boxes, F.logsigmoid(self.logits(clips))[..., None]


class Learner(nn.Module):
    """A small detector of a user's own, with a loss."""

    frames, classes = 2, ("square",)
    forward = Brightness.forward

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(6, 4, CELL, CELL), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 1, 1))

    def logits(self, clips):
        return self.layers(clips.flatten(1, 2)).flatten(1)

    def loss(self, outputs, targets):
        centres = (outputs[0][:, :, None, :2] + CELL / 2).unbind(3)
        x1, y1, x2, y2 = targets["boxes"][:, None].unbind(3)
        inside = ((x1 < centres[0]) & (centres[0] < x2) & (y1 < centres[1]) & (centres[1] < y2)).any(2)
        return (outputs[1][..., 0].exp() - inside.float()).square().sum(1)


def wrapped(function):
    """`Brightness`, called through `function(forward, clips)`."""

    class Wrapped(Brightness):
        def forward(self, clips):
            return function(super().forward, clips)

    return Wrapped()
