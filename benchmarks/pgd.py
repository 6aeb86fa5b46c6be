"""50 PGD steps on every GunPoint test series, beside Foolbox and ART. Run it on a quiet machine."""

import statistics
import time

import foolbox
import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from common import arguments, pairs, row

from feint import series
from feint.series.auditing.case import default_eps
from feint.series.metrics import Yardstick

STEPS, REPEATS, BATCH_SIZES = 50, 5, (16, 32, 64, 150)


def contenders(model, test, eps):
    """For each side, a function from a batch size and a number of steps to the share of series fooled."""
    wrapped = foolbox.PyTorchModel(model, bounds=(-1e4, 1e4), device="cpu")
    estimator = PyTorchClassifier(
        model, torch.nn.CrossEntropyLoss(), test.x.shape[1:], len(test.classes), device_type="cpu"
    )

    def ours(batch_size, steps):
        return float(series.PGD(eps=eps, steps=steps, early_stop=False)(model, test.x, test.y).fooled.float().mean())

    def with_foolbox(batch_size, steps):
        attack = foolbox.attacks.LinfPGD(steps=steps, rel_stepsize=2.5 / steps)
        batches = zip(test.x.split(batch_size), test.y.split(batch_size), strict=True)
        return float(torch.cat([attack(wrapped, x, y, epsilons=eps)[2] for x, y in batches]).float().mean())

    def with_art(batch_size, steps):
        settings = {"eps": eps, "eps_step": 2.5 * eps / steps, "max_iter": steps, "batch_size": batch_size}
        adversarial = ProjectedGradientDescent(estimator, verbose=False, **settings).generate(
            test.x.numpy(), test.y.numpy()
        )
        return float(np.mean(estimator.predict(adversarial).argmax(1) != test.y.numpy()))

    return {"feint": ours, "Foolbox": with_foolbox, "ART": with_art}


def timed(function, *given):
    start = time.perf_counter()
    result = function(*given)
    return time.perf_counter() - start, result


def main():
    row("Model", "Data", "Side", "Batch size", "First call, s", "Median, s", "Fooled", "Time over feint's")
    for name, data, model in pairs(arguments(__doc__, ["rescnn"], ["GunPoint"])):
        sides = contenders(model, data.test, float(default_eps(Yardstick(data.train), "linf")))
        best = {side: min(BATCH_SIZES, key=lambda size: timed(sides[side], size, 5)[0]) for side in ("Foolbox", "ART")}
        runs = [{side: timed(run, best.get(side), STEPS) for side, run in sides.items()} for _ in range(REPEATS + 1)]
        medians = {side: statistics.median(run[side][0] for run in runs[1:]) for side in sides}
        for side, median in medians.items():
            first, fooled = runs[0][side]
            row(name, data.name, side, best.get(side, "its own"), first, median, fooled, median / medians["feint"])


if __name__ == "__main__":
    main()
