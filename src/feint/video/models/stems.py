"""The 2D stem that reads each frame: plain convolutions, or the first stages of a pretrained ResNet."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from feint.core.errors import FeintError, require
from feint.video.models.blocks import conv_layer
from feint.video.models.hub import download_file


def build_conv_stem(layers: Sequence[tuple[int, int, int]]) -> tuple[nn.Module, int, int]:
    """The stem, its channels and its stride, from (width, kernel, stride) for each layer. Width 0 is pooling."""
    stem, channels = nn.Sequential(), 3
    for width, kernel, stride in layers:
        stem.append(conv_layer(2, channels, width, kernel, stride) if width else nn.MaxPool2d(kernel, stride))
        channels = width or channels
    return stem, channels, prod(stride for _, _, stride in layers)


class ResidualStem(nn.Module):
    """ResNet-18 down to stride 8 (He et al. 2016)."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.first = nn.Sequential(conv_layer(2, 3, 64, 7, 2), nn.MaxPool2d(3, 2, 1))
        self.blocks = nn.Sequential(_Residual(64, 64), _Residual(64, 64), _Residual(64, 128), _Residual(128, 128))

    def forward(self, frames: Tensor) -> Tensor:
        features: Tensor = self.blocks(self.first((frames - self.mean) / self.std))
        return features

    def load_pretrained(self, name: str) -> None:
        """From a ResNet-18 in the transformers layout, such as microsoft/resnet-18: a hub name, or a folder."""
        path = Path(name, "model.safetensors") if Path(name).is_dir() else download_file(name, "model.safetensors")
        try:
            weights = {key.removeprefix("resnet."): value for key, value in safetensors.torch.load_file(path).items()}
        except (OSError, SafetensorError) as error:
            raise FeintError(f"--stem: can't read {path} ({error}).") from error
        layers = {"embedder.embedder": self.first[0]}
        for index, block in enumerate(self.blocks):
            place = f"encoder.stages.{index // 2}.layers.{index % 2}"
            parts = {"layer.0": "first", "layer.1": "second", "shortcut": "shortcut"}
            layers |= {f"{place}.{theirs}": block.get_submodule(ours) for theirs, ours in parts.items()}
        for place, module in layers.items():
            for key, tensor in module.state_dict().items():
                source = f"{place}.{key.replace('0.', 'convolution.').replace('1.', 'normalization.')}"
                fits = source in weights and weights[source].shape == tensor.shape
                require(fits, f"--stem: {name} isn't a ResNet-18 like microsoft/resnet-18, as {source} doesn't fit.")
                tensor.copy_(weights[source])


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = conv_layer(2, inputs, outputs, 3, stride), conv_layer(2, outputs, outputs, 3)[:2]
        self.shortcut = conv_layer(2, inputs, outputs, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x)) + self.shortcut(x)
        return y.relu_()
