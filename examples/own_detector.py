"""Audit and harden a detector that feint doesn't ship.

From the command line, the audit is: feint video audit synthetic --model own_detector.py:load --effort quick
"""

import torch
from torch import nn
from torch.nn import functional as F

from feint import video

STRIDE = 8


class CentreDetector(nn.Module):
    """Finds cars by their centres in two stacked frames."""

    frames, classes = 2, ("car",)

    def __init__(self):
        super().__init__()
        shapes = [(6, 16, 2), (16, 32, 2), (32, 32, 2), (32, 32, 1), (32, 32, 1)]
        layers = [nn.Sequential(nn.Conv2d(a, b, 3, step, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b, step in shapes]
        self.layers = nn.Sequential(*layers, nn.Conv2d(32, 5, 1))

    def forward(self, clips):
        """All that an audit needs: (N, T, 3, H, W) on the 0-1 scale to boxes (N, A, 4) and log-scores (N, A, 1)."""
        maps = self.layers(clips.flatten(1, 2)).float()
        cells = torch.cartesian_prod(*(torch.arange(side, device=maps.device) for side in maps.shape[2:]))
        centres, values = STRIDE * (cells.flip(1) + 0.5), maps.flatten(2).mT
        reach = 12 * values[..., :4].exp()
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return boxes, F.logsigmoid(values[..., 4:] - 4), values[..., 4] - 4, centres

    def loss(self, outputs, targets):
        """Hardening needs this too. It gets what `forward` returned, and boxes that are padded with the label -1."""
        boxes, _, logits, centres = outputs
        truth, real = targets["boxes"], targets["labels"] >= 0
        nearest = ((truth[:, :, None, :2] + truth[:, :, None, 2:]) / 2 - centres).norm(dim=3).argmin(2)
        wanted = torch.zeros_like(logits).scatter_reduce(1, nearest, real.float(), "amax")
        misplaced = (boxes.take_along_dim(nearest[..., None], 1) - truth).abs().mean(2) * real
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1) + misplaced.sum(1) / 2


def load():
    """Yours would load its weights. This one learns for a few seconds."""
    torch.manual_seed(0)
    model, clips = (
        CentreDetector(),
        list(video.load("synthetic@100,101,102,103,104,105,106,107,108,109,110,111", frames=2, classes="car")),
    )
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for rows in torch.randint(len(clips), (300, 8)):
        batch = video.stacked([clips[row] for row in rows])
        model.loss(model(batch["x"]), batch).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


if __name__ == "__main__":
    report = video.harden(load(), "synthetic", threats="noise", limit=16, effort="quick", out="feint-hardened")
    print(report)
