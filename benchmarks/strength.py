"""Clean F1 on the whole test set, then PGD and Minimal beside Foolbox's attacks on 40 test series."""

import foolbox
import torch
from common import arguments, pairs, row

from feint import series
from feint.series.metrics import TrainStats, default_eps

BOUNDS = (-1e4, 1e4)
PEERS = {
    "linf": [foolbox.attacks.LInfFMNAttack()],
    "l2": [foolbox.attacks.L2FMNAttack(), foolbox.attacks.DDNAttack()],
}


class Times(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def median_ratio(model, test, norm):
    """Our median size over the best of the peers', on the series that the model gets right."""
    # Foolbox's step sizes assume inputs near 1, so it gets the series in standard deviations.
    std, theirs = float(model.standardise.std), []
    scaled = torch.nn.Sequential(Times(std), model).eval()
    for attack in PEERS[norm]:
        adversarial, _, fooled = attack(foolbox.PyTorchModel(scaled, BOUNDS), test.x / std, test.y, epsilons=None)
        adversarial = adversarial * std
        sizes = (adversarial - test.x).flatten(1).norm(2 if norm == "l2" else torch.inf, dim=1)
        theirs.append(sizes.masked_fill(~fooled, torch.inf).median())
    return float(series.Minimal(norm=norm, steps=25)(model, test.x, test.y).size.median() / min(theirs))


def main():
    row("Model", "Data", "F1", "Left by pgd", "Left by Foolbox", "minimal / best peer, L∞", "L2")
    for name, data, model in pairs(arguments(__doc__, ["patchtst", "rescnn", "s4", "rnn-attention"])):
        test = data.test[data.test.sample(40, torch.Generator().manual_seed(0))]
        test = test[model(test.x).argmax(1) == test.y]
        peer, eps = foolbox.PyTorchModel(model, BOUNDS), float(default_eps(TrainStats(data.train), "linf"))
        torch.manual_seed(0)
        ours = int((~series.PGD(eps=eps, steps=50)(model, test.x, test.y).fooled).sum())
        attacks = [foolbox.attacks.LinfPGD(steps=50, rel_stepsize=size) for size in (0.05, 0.25)]
        theirs = min(int((~attack(peer, test.x, test.y, epsilons=eps)[2]).sum()) for attack in attacks)
        ratios = (median_ratio(model, test, norm) for norm in PEERS)
        row(name, data.name, series.evaluate(model, data.test).f1, ours, theirs, *ratios)


if __name__ == "__main__":
    main()
