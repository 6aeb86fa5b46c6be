"""Audit your own PyTorch classifier: here a GRU that takes (N, L, C) and gives one logit.

From the command line: feint series audit GunPoint --model examples/own_classifier.py:load --layout nlc
"""

import torch
from torch import nn

from feint import series


class Gestures(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 16, batch_first=True)
        self.head = nn.Linear(30 * 16, 1)

    def forward(self, x):
        states, _ = self.gru(x.reshape(len(x), 30, 5))  # preprocessing belongs inside the model
        return self.head(states.flatten(1))


def load():
    """Yours would load its saved weights. This one is small enough to train here."""
    torch.manual_seed(0)
    model, train = Gestures(), series.load("GunPoint").train
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(train.x.mT)[:, 0], train.y.float()).backward()
        optimiser.step()
    return model


if __name__ == "__main__":
    report = series.audit(load(), series.load("GunPoint"), layout="nlc", effort="quick")
    print(report)
    report.save("feint-audit")
