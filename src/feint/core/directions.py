"""How the gradients of an objective's terms combine into one direction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import TINY, batch_view, dot, norm, normalise, project, reject
from feint.core.step import State, gradient
from feint.core.updates import cosine


def total(terms: list[Tensor], z: Tensor, state: State) -> Tensor:
    """The gradient of the terms' sum."""
    return gradient(torch.stack(terms).sum(0), z)


@dataclass(frozen=True)
class Concealment(ABC):
    """A direction that weighs an attack's loss against its disguise.

    Both terms are log-odds: that the model is wrong, and that the guide says "clean". Their softplus gives the
    losses of the concealed-attacks paper, a = cross-entropy and d = -log D. Numeric fields reach the direction
    through the state, so that each sample of a grid can have its own.
    """

    @abstractmethod
    def __call__(self, terms: list[Tensor], z: Tensor, state: State) -> Tensor: ...


@dataclass(frozen=True)
class Aggregation(Concealment):
    """A concealment that climbs one number, g(a, d), and so can steer a search without gradients too."""

    @abstractmethod
    def combine(self, attack: Tensor, disguise: Tensor, state: State) -> Tensor: ...

    def value(self, terms: list[Tensor], state: State) -> Tensor:
        # A confident model's cross-entropy underflows in float32.
        attack, disguise = (torch.nn.functional.softplus(term.double()) for term in terms)
        return self.combine(attack, disguise, state)

    def __call__(self, terms: list[Tensor], z: Tensor, state: State) -> Tensor:
        leaves = [term.detach().double().requires_grad_() for term in terms]
        weights = normalise(torch.stack(torch.autograd.grad(self.value(leaves, state).sum(), leaves), 1))
        return gradient(weights.float() * torch.stack(terms, 1), z)


@dataclass(frozen=True)
class Sum(Aggregation):
    """g = a + alpha * d, of the attack's loss a and the disguise's d.

    Sokerin et al. 2025, Concealed adversarial attacks on neural networks for sequential data.

    Args:
        alpha: The weight of the disguise.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3)
        >>> guide = series.Custom(lambda x: x[:, 0, 0].abs() - 1)
        >>> series.PGD(eps=1.0, conceal=series.Sum(0.1), guides=[guide])(model, x, torch.tensor([1])).fooled
        tensor([True])
    """

    alpha: float = 1.0

    def combine(self, attack: Tensor, disguise: Tensor, state: State) -> Tensor:
        return attack + state["alpha"] * disguise


@dataclass(frozen=True)
class Harmonic(Aggregation):
    """g = 2ad / (a + d + gamma): follows whichever of the two losses lags.

    Sokerin et al. 2025, Concealed adversarial attacks on neural networks for sequential data.

    Args:
        gamma: Keeps the denominator above zero.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3)
        >>> guide = series.Custom(lambda x: x[:, 0, 0].abs() - 1)
        >>> series.PGD(eps=1.0, conceal=series.Harmonic(), guides=[guide])(model, x, torch.tensor([1])).fooled
        tensor([True])
    """

    gamma: float = 1e-4

    def combine(self, attack: Tensor, disguise: Tensor, state: State) -> Tensor:
        return 2 * attack * disguise / (attack + disguise + state["gamma"])


@dataclass(frozen=True)
class Hypercone(Concealment):
    """|g_a| sin(delta + phi) (sin(delta) u + cos(delta) v), with phi the angle between the two gradients.

    u is the disguise's unit gradient and v the unit part of the attack's gradient g_a orthogonal to it.
    Where the two don't span a plane, the direction is g_a.

    Sokerin et al. 2025, Concealed adversarial attacks on neural networks for sequential data.

    Args:
        delta: The angle, in radians, by which the direction leans from v towards u.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3)
        >>> guide = series.Custom(lambda x: x[:, 0, 0].abs() - 1)
        >>> series.PGD(eps=1.0, conceal=series.Hypercone(), guides=[guide])(model, x, torch.tensor([1])).fooled
        tensor([True])
    """

    delta: float = 0.3

    def __call__(self, terms: list[Tensor], z: Tensor, state: State) -> Tensor:
        attack, disguise = (gradient(term, z) for term in terms)
        u, across = normalise(disguise), reject(normalise(attack), disguise)
        phi, delta = torch.atan2(norm(across), dot(normalise(attack), u)), batch_view(state["delta"], z)
        cone = norm(attack) * (delta + phi).sin() * (delta.sin() * u + delta.cos() * normalise(across))
        return torch.where((norm(across) > 1e-4) & (norm(u) > 0), cone, attack)


@dataclass(frozen=True)
class Orthogonal(Concealment):
    """Works on whichever aim is unmet, along the part of its gradient that leaves the other alone.

    Bryniarski et al. 2022, Orthogonal Projected Gradient Descent.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model, x = lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3)
        >>> guide = series.Custom(lambda x: x[:, 0, 0].abs() - 1)
        >>> series.PGD(eps=1.0, conceal=series.Orthogonal(), guides=[guide])(model, x, torch.tensor([1])).fooled
        tensor([True])
    """

    def __call__(self, terms: list[Tensor], z: Tensor, state: State) -> Tensor:
        attack, disguise = (gradient(term, z) for term in terms)
        return torch.where(batch_view(terms[0] > 0, z), reject(disguise, attack), reject(attack, disguise))


@dataclass(frozen=True)
class Nearest:
    """The move towards the shortest z at which every term is at least zero.

    It shrinks z by a share that falls from `shrink` to zero, and projects the result onto the terms' linearised
    constraints (Hildreth's method). No move is longer than the state's `reach`, which falls in the same way
    once the search has something to show.
    """

    shrink: float = 0.2
    sweeps: int = 4

    def __call__(self, terms: list[Tensor], z: Tensor, state: State) -> Tensor:
        slopes = [gradient(term, z) for term in terms]
        with torch.no_grad():
            reach = batch_view(state["reach"], z) * torch.where(
                batch_view(state["merit"].isinf(), z), 1, cosine(state, 1, 0.1)
            )
            move = project(-z * cosine(state, self.shrink, 0), reach)
            normals = [normalise(slope) for slope in slopes]
            needs = [
                (-batch_view(term, z) / norm(slope).clamp_min(TINY)).clamp(-4 * reach, reach)
                for term, slope in zip(terms, slopes, strict=True)
            ]
            pushes = [torch.zeros_like(reach) for _ in terms]
            # The first term goes last, so that it wins where the constraints conflict.
            for index in [*reversed(range(len(terms)))] * self.sweeps:
                push = (pushes[index] + needs[index] - dot(normals[index], move)).clamp_min(0)
                move, pushes[index] = move + (push - pushes[index]) * normals[index], push
            return project(move, reach)
