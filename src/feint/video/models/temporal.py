"""A late slow-fusion detector, reconstructed from the outline of Weber et al.'s temporal feature network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feint.core.engine import device_of, frozen
from feint.core.errors import choose, require
from feint.core.step import State
from feint.video.detector import Detections, Detector
from feint.video.models import yolo
from feint.video.models.blocks import DenseBlock, Reduction, conv_layer
from feint.video.models.stems import ResidualStem, build_conv_stem


@dataclass(frozen=True)
class Preset:
    """Frames are shrunk to fit within `largest`. `stem` lists (width, kernel, stride), and ends at stride 4 or 8.

    Each of the dense `blocks` has that many layers and ends in a transition to at most `width` channels, after which
    the frame is halved, down to stride 32.
    """

    largest: tuple[int, int]
    stem: tuple[tuple[int, int, int], ...]
    blocks: tuple[int, ...]
    growth: int
    bottleneck: int
    width: int


PRESETS = {
    "tiny": Preset((640, 288), ((32, 4, 4), (32, 3, 2)), (1, 2, 2), growth=32, bottleneck=32, width=64),
    "small": Preset((640, 360), ((32, 3, 2), (32, 3, 2), (64, 3, 1), (0, 2, 2)), (2, 4, 4), 32, 96, 128),
    "paper": Preset((1224, 576), ((64, 3, 2), (64, 3, 1), (128, 3, 1), (0, 2, 2)), (6, 8, 8, 8), 48, 192, 384),
}
STRIDE, DEEPEST = 8, 32


class TemporalDetector(nn.Module):
    """Clips (N, T, 3, H, W) on the 0-1 scale to candidates for the last frame. `detect` gives finished detections.

    A 2D stem reads each frame, and 3D dense blocks mix them. The blocks' outputs meet at stride 8, where reduction
    blocks halve time until one step is left for the head.

    Args:
        name: The preset: `tiny`, `small` or `paper`.
        frames: How many frames a clip has.
        classes: The names of what it detects.
        size: The (width, height) at which it reads frames.
        residual: Whether the stem is that of a ResNet-18.
        stride: The step between the frames that it learnt from.

    Example:
        >>> import torch
        >>> from feint import video
        >>> boxes, scores = video.TemporalDetector("tiny", 2, ["car", "van"], (64, 32))(torch.rand(1, 2, 3, 32, 64))[:2]
        >>> boxes.shape[2], scores.shape[2]
        (4, 2)
    """

    anchors: Tensor
    stretch = True  # it was trained on frames that were scaled to its size, whatever their shape

    def __init__(
        self,
        name: str,
        frames: int,
        classes: Sequence[str],
        size: Sequence[int],
        residual: bool = False,
        stride: int = 1,
    ) -> None:
        super().__init__()
        preset = choose("preset", name, PRESETS)
        require(1 <= frames <= 32, f"--frames must be from 1 to 32, not {frames}.")
        require(len(size) == 2 and min(size) >= 1 and size[0] * size[1] <= 64e6, f"A frame can't be {size} pixels.")
        self.frames, self.classes, self.size = frames, list(classes), (int(size[0]), int(size[1]))
        self.recipe: dict[str, Any] = {"kind": "detector", "name": name, "frames": frames, "classes": self.classes}
        self.recipe |= {"size": list(self.size), "residual": residual, "stride": stride}
        self.stem, channels, self.stem_stride = (ResidualStem(), 128, 8) if residual else build_conv_stem(preset.stem)
        self.blocks = nn.ModuleList()
        for layers in preset.blocks[1:] if residual and len(preset.blocks) > 3 else preset.blocks:
            self.blocks.append(DenseBlock(channels, layers, preset.growth, preset.bottleneck, preset.width, frames))
            channels = preset.width
        self.reductions = nn.Sequential(*(Reduction(channels) for _ in range((frames - 1).bit_length())))
        self.head = yolo.Head(conv_layer(2, channels, channels, 3), channels, len(classes))
        self.register_buffer("anchors", torch.ones(yolo.ANCHORS, 2))

    def forward(self, clips: Tensor) -> yolo.Candidates:
        fits = clips.ndim == 5 and clips.shape[1:3] == (self.frames, 3)
        require(fits, f"This detector takes (N, {self.frames}, 3, H, W), not {tuple(clips.shape)}")
        height, width = clips.shape[3:]
        frames = clips.flatten(0, 1)
        if width % STRIDE or height % STRIDE:
            frames = F.pad(frames, (0, -width % STRIDE, 0, -height % STRIDE), value=0.5)
        x, stride, levels = self.stem(frames).unflatten(0, clips.shape[:2]).transpose(1, 2), self.stem_stride, []
        for block in self.blocks:
            x = block(x)
            levels += [x] if stride >= STRIDE else []
            if stride < DEEPEST:
                x, stride = _per_frame(F.max_pool2d, x, 2, ceil_mode=True), 2 * stride
        for level in reversed(levels[:-1]):
            x = level + _per_frame(F.interpolate, x, level.shape[3:])
        return yolo.decode(self.head(self.reductions(x)[:, :, 0]), self.anchors, STRIDE)

    def loss(self, outputs: yolo.Candidates, targets: State) -> Tensor:
        return yolo.loss(outputs, targets)

    def detect(self, clips: Tensor) -> list[Detections]:
        """Boxes in the clips' own pixels, with scores above 0.01, after NMS. Clips of another size are resized."""
        require(clips.is_floating_point(), "Clips must be on the 0-1 scale: divide them by 255.")
        require(clips.ndim == 5, f"Clips must be (N, {self.frames}, 3, H, W), not {tuple(clips.shape)}.")
        detector = Detector(self)
        with torch.no_grad(), frozen(self):
            return detector.detections(detector(clips.to(device_of(self, clips.device), torch.float32)))


def _per_frame(function: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """A 2D function on each step of (N, C, T, H, W). Channels-last this moves no memory, and is faster."""
    frames: Tensor = function(x.transpose(1, 2).flatten(0, 1), *args, **kwargs)
    return torch.unflatten(frames, 0, (len(x), -1)).transpose(1, 2)
