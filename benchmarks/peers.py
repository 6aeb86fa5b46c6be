"""Foolbox and ART at their best. Each works on its own copy of the model, on the device of the series."""

from copy import deepcopy
from itertools import cycle

import foolbox
import torch
from art.attacks.evasion import ProjectedGradientDescent, SimBA
from art.estimators.classification import PyTorchClassifier
from machine import timed
from torch import nn
from torch.nn import functional as F

STEP_SIZES = (2.5, 5, 12.5)
"""In units of eps / steps. They cost the same, so runs take them in turn and the peer is credited with the best."""


class Foolbox:
    def __init__(self, model, x, classes):
        self.model = foolbox.PyTorchModel(_copy(model, x.device), bounds=(-1e4, 1e4), device=x.device)

    def pgd(self, x, y, eps, steps, step_size, batch_size):
        attack = foolbox.attacks.LinfPGD(steps=steps, rel_stepsize=step_size / steps, random_start=False)
        return self._run(attack, x, y, batch_size, epsilon=eps)[1]

    def fmn(self, x, y, steps, step_size, batch_size):
        """Each series' smallest change, or inf."""
        attack = foolbox.attacks.LInfFMNAttack(steps=steps, max_stepsize=step_size)
        adversarial, fooled = self._run(attack, x, y, batch_size)
        return (adversarial - x).abs().amax((1, 2)).masked_fill(~fooled, torch.inf)

    def _run(self, attack, x, y, batch_size, **settings):
        batches = zip(x.split(batch_size), y.split(batch_size), strict=True)
        parts = [attack.run(self.model, *batch, **settings) for batch in batches]
        return torch.cat(parts), torch.cat([self.model(part).argmax(1) for part in parts]) != y


class ART:
    def __init__(self, model, x, classes):
        where = "gpu" if x.is_cuda else "cpu"
        self.model = PyTorchClassifier(
            _copy(model, x.device), nn.CrossEntropyLoss(), x.shape[1:], classes, device_type=where, preprocessing=None
        )

    def pgd(self, x, y, eps, steps, step_size, batch_size):
        settings = {"eps": eps, "eps_step": step_size * eps / steps, "max_iter": steps, "batch_size": batch_size}
        return self._run(ProjectedGradientDescent(self.model, verbose=False, **settings), x, y, batch_size)

    def simba(self, x, y, step_size, queries):
        """The model must give probabilities. Each iteration asks twice."""
        attack = SimBA(self.model, attack="px", max_iter=queries // 2, epsilon=step_size, verbose=False)
        return self._run(attack, x, y, len(x))

    def _run(self, attack, x, y, batch_size):
        adversarial = attack.generate(x.cpu().numpy(), F.one_hot(y, self.model.nb_classes).float().cpu().numpy())
        return torch.from_numpy(self.model.predict(adversarial, batch_size).argmax(1)).to(y.device) != y


def best_batch_size(peer, x, y, eps, steps):
    """By a short run at each size, after one to warm up."""
    sizes = {min(size, len(x)) for size in ((1024, len(x)) if x.is_cuda else (16, 32, 64, len(x)))}
    if len(sizes) == 1:
        return len(x)
    return min(sizes, key=lambda size: min(timed(peer.pgd, x, y, eps, steps, 2.5, size)[0] for _ in range(2)))


def every_series(peer, x, y, eps, steps, batch_size):
    """A function that runs PGD and says which series it fooled."""
    sizes = cycle(STEP_SIZES)
    return lambda: peer.pgd(x, y, eps, steps, next(sizes), batch_size)


def survivors(peer, model, x, y, budgets, steps, batch_size):
    """The same for rising budgets, (budgets, N). A series that is wrong already isn't attacked again."""
    sizes = cycle(STEP_SIZES)

    def run():
        with torch.no_grad():
            fooled = torch.cat([model(batch).argmax(1) for batch in x.split(batch_size)]) != y
        size, curve = next(sizes), []
        for eps in budgets:
            if len(left := (~fooled).nonzero()[:, 0]):
                fooled = fooled.index_put((left,), peer.pgd(x[left], y[left], eps, steps, size, batch_size))
            curve.append(fooled)
        return torch.stack(curve)

    return run


def _copy(model, device):
    model = deepcopy(model).to(device).eval()
    for module in model.modules():
        if isinstance(module, nn.RNNBase) and device.type == "cuda":  # cuDNN has no backward pass otherwise
            module.train().dropout = 0.0
    return model
