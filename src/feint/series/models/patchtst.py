"""PatchTST: Nie et al. 2023, A time series is worth 64 words."""

import torch
from torch import Tensor, nn

from feint.series.models.base import Network
from feint.series.models.encoder import build_encoder


class PatchTST(Network):
    """Each channel's overlapping patches go through one shared encoder, and a linear head reads them all.

    The forecasting model normalises each series by itself. That would hide a series' level, which is often its class.
    """

    name = "patchtst"
    rate = 1e-3

    def __init__(
        self,
        channels: int,
        length: int,
        classes: list[str],
        *,
        width: int = 128,
        layers: int = 2,
        heads: int = 4,
        hidden: int = 256,
        patch: int = 16,
        stride: int = 8,
    ) -> None:
        sizes = {"width": width, "layers": layers, "heads": heads, "hidden": hidden, "patch": patch, "stride": stride}
        super().__init__(channels, length, classes, **sizes)
        self.patch, self.stride, self.padding = patch, stride, max(stride, patch - length)
        tokens = (length + self.padding - patch) // stride + 1
        self.encoder = build_encoder(self.name, tokens, layers, width, heads, hidden)
        self.embed = nn.Linear(patch, width)
        self.position = nn.Parameter(torch.empty(tokens, width).uniform_(-0.02, 0.02))
        self.head = nn.Linear(channels * tokens * width, len(classes))

    def classify(self, x: Tensor, present: Tensor) -> Tensor:
        padded = torch.cat([x, *[x[:, :, -1:]] * self.padding], 2)  # torch's older ONNX exporter can't unfold a pad
        patches = padded.unfold(2, self.patch, self.stride)
        tokens = self.encoder(self.embed(patches.flatten(0, 1)) + self.position)
        logits: Tensor = self.head(tokens.reshape(x.shape[0], -1))
        return logits
