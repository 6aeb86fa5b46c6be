"""The temporal detector's building blocks. Features over time are (N, C, T, H, W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Conv3d(nn.Conv3d):
    """On a CPU, torch gives a lone small clip in float32 to a kernel so slow that two copies of it take far less."""

    def forward(self, x: Tensor) -> Tensor:
        is_slow = x.is_cpu and x.dtype == torch.float32 and len(x) == 1 and x.shape[:4].numel() <= 20480
        return super().forward(torch.cat([x, x]))[:1] if is_slow and self.kernel_size[1] > 1 else super().forward(x)


def conv_layer(dims: int, inputs: int, outputs: int, kernel: int | tuple[int, ...], stride: int = 1) -> nn.Sequential:
    """A convolution, batch norm and ReLU, which divide each side by `stride`."""
    convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if dims == 2 else (Conv3d, nn.BatchNorm3d)
    sides = (kernel,) * dims if isinstance(kernel, int) else kernel
    padding = tuple((side - stride + 1) // 2 for side in sides)
    return nn.Sequential(
        convolution(inputs, outputs, sides, stride, padding, bias=False),  # type: ignore[arg-type]
        norm(outputs),
        nn.ReLU(inplace=True),
    )


class DenseBlock(nn.Module):
    """Layers that each add `growth` channels to all that came before, and then a transition to `width`."""

    def __init__(self, inputs: int, layers: int, growth: int, bottleneck: int, width: int, frames: int) -> None:
        super().__init__()
        kernel = (3 if frames > 1 else 1, 3, 3)
        self.layers = nn.ModuleList(
            nn.Sequential(
                *([conv_layer(3, channels, bottleneck, 1)] if channels > bottleneck else []),
                conv_layer(3, min(channels, bottleneck), growth, kernel),
            )
            for channels in range(inputs, inputs + layers * growth, growth)
        )
        self.transition = conv_layer(3, inputs + layers * growth, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        for grow in self.layers:
            new = grow(x)
            x = torch.cat([x.to(new.dtype), new], 1)
        narrowed: Tensor = self.transition(x)
        return narrowed


class Reduction(nn.Module):
    """An Inception block that halves time, with 2x1x1 and 3x1x1 convolutions side by side.

    Time is padded at its start, so that the newest frame always ends a window.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv3d(width, width // 2, (k, 1, 1), (2, 1, 1), bias=False) for k in (2, 3))
        self.norms = nn.ModuleList(nn.BatchNorm3d(width // 2) for _ in self.branches)

    def forward(self, x: Tensor) -> Tensor:
        pads = (x.shape[2] % 2, x.shape[2] % 2 + 1)
        padded = (F.pad(x, (0, 0, 0, 0, pad, 0)) if pad else x for pad in pads)
        parts = [norm(branch(part)) for branch, norm, part in zip(self.branches, self.norms, padded, strict=True)]
        return torch.cat(parts, 1).relu_()
