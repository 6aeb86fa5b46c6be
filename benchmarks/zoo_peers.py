"""The attacks that feint is held against on the zoo. Each is scored by the model itself, and kept in a file."""

import math

import foolbox
import numpy as np
import torch
from art.attacks.evasion import AutoProjectedGradientDescent, SquareAttack
from art.estimators.classification import BlackBoxClassifierNeuralNetwork, PyTorchClassifier
from peers import STEP_SIZES
from torch import nn
from torch.nn import functional as F
from zoo_models import Apply

from feint.core.engine import scoring

WIDE = (-1e3, 1e3)
LONG = 1000


def probabilities(model, x):
    """As deployed, and with none of feint's adapters."""
    if isinstance(model, nn.Module):
        with scoring():
            return model(x).softmax(1)
    flat = type(model).__module__.startswith("sklearn")
    return torch.from_numpy(model.predict_proba((x.flatten(1) if flat else x).numpy()))


def foolbox_pgd(model, x, y, eps):
    """50 steps at each of three sizes."""
    wrapped = foolbox.PyTorchModel(model, WIDE)
    return [
        foolbox.attacks.LinfPGD(steps=50, rel_stepsize=size / 50)(wrapped, x, y, epsilons=eps)[1] for size in STEP_SIZES
    ]


def art_apgd(model, x, y, eps):
    """Its defaults: five runs of 100 steps. The first step is twice the budget, as in the paper."""
    classes = model(x[:2]).shape[1]
    wrapped = PyTorchClassifier(model, nn.CrossEntropyLoss(), x.shape[1:], classes, preprocessing=None)
    attack = AutoProjectedGradientDescent(wrapped, eps=eps, eps_step=2 * eps, batch_size=len(x), verbose=False)
    return [torch.from_numpy(attack.generate(x.numpy(), F.one_hot(y, classes).float().numpy()))]


def long_pgd(model, x, y, eps):
    """1,000 sign steps with momentum on the margin, easing from a quarter of the budget. It keeps the first win."""
    change, velocity, found = torch.zeros_like(x), torch.zeros_like(x), x.clone()
    left = torch.arange(len(x))
    for step in range(LONG):
        inputs = (x[left] + change[left]).requires_grad_()
        logits, own = model(inputs), y[left, None]
        lead = logits.scatter(1, own, -torch.inf).amax(1) - logits.gather(1, own)[:, 0]
        (slope,) = torch.autograd.grad(lead.sum(), inputs)
        found[left] = inputs.detach()
        velocity[left] = 0.9 * velocity[left] + slope / slope.abs().mean((1, 2), keepdim=True).clamp_min(1e-30)
        rate = eps / 4 * (0.01 + (1 + math.cos(math.pi * step / LONG)) / 2)
        change = (change + rate * velocity.sign()).clamp(-eps, eps)
        if not len(left := left[lead <= 1e-2]):
            break
    return [found]


def art_square(model, x, y, eps):
    """5,000 queries. It only takes images, so each channel is folded into a near square."""
    _, channels, length = x.shape
    height = max(side for side in range(1, math.isqrt(length) + 1) if length % side == 0)
    shape, classes = (channels, height, length // height), probabilities(model, x[:2]).shape[1]

    def predict(images):
        return probabilities(model, torch.from_numpy(images).float().flatten(2)).clamp_min(1e-30).log().numpy()

    wrapped = BlackBoxClassifierNeuralNetwork(predict, shape, classes, channels_first=True, clip_values=WIDE)
    first = min(0.8, (height - 1) ** 2 / length)  # its default, unless that square wouldn't fit
    attack = SquareAttack(wrapped, eps=eps, max_iter=5000, p_init=first, batch_size=len(x), verbose=False)
    return [torch.from_numpy(attack.generate(x.view(-1, *shape).numpy(), F.one_hot(y, classes).numpy())).flatten(2)]


WITH_GRADIENTS = {"Foolbox PGD": foolbox_pgd, "ART APGD": art_apgd, "1,000-step PGD": long_pgd}


def run_peers(model, twin, x, y, eps):
    """For each peer, which series it leaves correct. Those with gradients attack the `twin`, if there is one."""
    correct, held = probabilities(model, x).argmax(1) == y, {}
    attacks = {name: (attack, twin) for name, attack in WITH_GRADIENTS.items() if twin} | {
        "ART Square": (art_square, model)
    }
    for name, (attack, attacked) in attacks.items():
        torch.manual_seed(0)
        np.random.seed(0)
        held[name] = correct.clone()
        for found in attack(attacked, x[correct], y[correct], eps):
            inside = x[correct] + (found.detach() - x[correct]).clamp(-eps, eps)
            held[name][correct] &= probabilities(model, inside).argmax(1) == y[correct]
    return held


def smallest_sizes(model, x, y, eps):
    """By norm, the median of the better of FMN and DDN. Units are scaled, since their steps suit sizes near 0.03."""
    unit, sizes = eps / 0.03, {}
    wrapped = foolbox.PyTorchModel(nn.Sequential(Apply(lambda z: z * unit), model).eval(), (-1e7, 1e7))
    attacks = foolbox.attacks
    for norm, kinds in {"linf": [attacks.LInfFMNAttack], "l2": [attacks.L2FMNAttack, attacks.DDNAttack]}.items():
        found = [kind(steps=LONG)(wrapped, x / unit, y, epsilons=None) for kind in kinds]
        order = 2 if norm == "l2" else torch.inf
        each = [(z * unit - x).flatten(1).norm(order, 1).masked_fill(~won, torch.inf) for z, _, won in found]
        sizes[norm] = min(size.median() for size in each)
    return sizes
