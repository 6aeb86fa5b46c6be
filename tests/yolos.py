"""Small networks with each YOLO's head, and their usual pre- and post-processing in NumPy."""

import warnings

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional as F

STRIDES, HEADS = (8, 16), ("yolov5", "yolov8", "yolox")


class Toy(nn.Module):
    """Each cell's box is the cell. Its first class's logit is `gain` times the levels by which its red exceeds 124.

    With `noise`, every output also depends on all three colours, at random.
    """

    def __init__(self, head, classes=2, gain=2.0, noise=0.0, decoded=False, in_place=False):
        super().__init__()
        self.kind, self.decoded, self.in_place = head, decoded, in_place
        self.anchors, extra = 3 if head == "yolov5" else 1, 4 + (head in ("yolov5", "yolox"))
        level, red = (1, 2) if head == "yolox" else (255, 0)
        self.layers, generator = nn.ModuleList(), torch.Generator().manual_seed(0)
        for stride in STRIDES:
            weight = noise * torch.randn(self.anchors, extra + classes, 3, generator=generator) * level / 255
            bias = torch.tensor([0.0] * 4 + [6.0] * (extra - 4) + [-12.0] * classes).repeat(self.anchors, 1)
            if noise:
                bias = -0.45 * 255 / level * weight.sum(2) - (torch.arange(extra + classes) >= 4) * 1.0
            elif stride == 8:
                weight[0, extra, red], bias[0, extra] = gain * level, -124 * gain
            self.layers.append(layer := nn.Conv2d(3, bias.numel(), 1))
            layer.weight.data, layer.bias.data = weight.view(-1, 3, 1, 1), bias.flatten()

    def forward(self, images):
        rows = torch.cat(
            [self.decode(layer(F.avg_pool2d(images, s)), s) for layer, s in zip(self.layers, STRIDES, strict=True)], 1
        )
        if self.kind == "yolov10":
            scores, places = rows[..., 4:].flatten(1).topk(20)
            count = rows.shape[2] - 4
            centres, sides = rows[..., :4].gather(1, (places // count)[..., None].expand(-1, -1, 4)).chunk(2, 2)
            return torch.cat(
                [centres - sides / 2, centres + sides / 2, scores[..., None], (places % count)[..., None].float()], 2
            )
        return rows.transpose(1, 2) if self.kind == "yolov8" else rows

    def decode(self, maps, stride):
        count, _, height, width = maps.shape
        rows = maps.reshape(count, self.anchors, -1, height * width).transpose(2, 3).flatten(1, 2)
        cells = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), 2).to(maps)
        cells = cells.view(-1, 2).repeat(self.anchors, 1)
        if self.kind == "yolox":
            centres, sides = rows[..., :2] + 0.5, rows[..., 2:4]
            if self.decoded:
                centres, sides = (centres + cells) * stride, sides.exp() * stride
            return torch.cat([centres, sides, rows[..., 4:].sigmoid()], 2)
        rows = rows.sigmoid()
        centres, sides = (rows[..., :2] * 2 - 0.5 + cells) * stride, (rows[..., 2:4] * 2) ** 2 * stride
        if self.in_place:
            rows[..., :2], rows[..., 2:4] = centres, sides
            return rows
        return torch.cat([centres, sides, rows[..., 4:]], 2)


class Around(nn.Module):
    """`function(network, *inputs)` as a module."""

    def __init__(self, network, function):
        super().__init__()
        self.network, self.function = network, function

    def forward(self, x):
        return self.function(self.network, x)


def export(network, path, example=None, dynamic=False, **metadata):
    """For images of 48x48, unless there is an `example`."""
    example = torch.zeros(1, 3, 48, 48) if example is None else example
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (example,), path, input_names=["images"], dynamic_axes=axes, dynamo=False)
    onnx.helper.set_model_props(model := onnx.load(path), {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def predict(session, head, frame):
    """Rows of x1, y1, x2, y2, score and class, best first, for an RGB frame (H, W, 3) of thrice the input's width.

    At that ratio OpenCV's bilinear resize takes the middle pixel of every nine.
    """
    small, side = frame[1::3, 1::3], session.get_inputs()[0].shape[2]
    top = 0 if head == "yolox" else (side - len(small)) // 2
    canvas = np.full((side, side, 3), 114, np.float32)
    canvas[top : top + len(small)] = small
    image = canvas[..., ::-1] if head == "yolox" else canvas / 255
    rows = session.run(None, {"images": np.ascontiguousarray(image.transpose(2, 0, 1)[None])})[0][0]
    rows = rows.T if head == "yolov8" else rows
    if head == "yolox":
        cells = np.array([(x, y, s) for s in STRIDES for y in range(side // s) for x in range(side // s)])
        rows[:, :2], rows[:, 2:4] = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:]
    scores = rows[:, 4:] if head == "yolov8" else rows[:, 4:5] * rows[:, 5:]
    boxes = (np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]) - [0, top, 0, top]) * 3
    kept = []
    for row in np.argsort(-scores.max(1), kind="stable"):
        box, label = boxes[row], scores[row].argmax()
        rivals = (overlap(box, other[:4]) for other in kept if other[5] == label)
        if scores[row, label] > 0.01 and max(rivals, default=0) <= (0.7 if head == "yolov8" else 0.45):
            kept.append(np.array([*box, scores[row, label], label]))
    found = np.array(kept)
    if head != "yolox":
        found[:, :4] = found[:, :4].clip(0, frame.shape[1::-1] * 2)
    return found


def overlap(a, b):
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)
