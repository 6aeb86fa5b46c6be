"""Sizes and directions of batches of changes. The first axis is the batch; results keep their axes."""

from typing import Literal

import torch
from torch import Tensor

Norm = Literal["linf", "l2"]
TINY = 1e-30


def batch_view(values: Tensor, like: Tensor) -> Tensor:
    """One value a sample, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    return batch_view((a * b).flatten(1).sum(1), a)


def norm(change: Tensor, p: Norm = "l2") -> Tensor:
    flat = change.flatten(1)
    return batch_view(flat.abs().amax(1) if p == "linf" else torch.linalg.vector_norm(flat, dim=1), change)


def normalise(vector: Tensor) -> Tensor:
    """`vector` at L2 length 1, or zero. Dividing by the peak first keeps tiny gradients' squares from underflowing."""
    vector = vector / norm(vector, "linf").clamp_min(TINY)
    return vector / norm(vector).clamp_min(TINY)


def steepest(gradient: Tensor, p: Norm) -> Tensor:
    """The direction of norm 1 along which a function with this gradient climbs fastest."""
    return gradient.sign() if p == "linf" else normalise(gradient)


def project(change: Tensor, radius: Tensor | float, p: Norm = "l2") -> Tensor:
    """The nearest point of the ball."""
    if p == "linf":
        return change.clamp(min=-radius).clamp(max=radius)
    return change / (norm(change) / radius).nan_to_num().clamp_min(1)


def reject(vector: Tensor, axis: Tensor) -> Tensor:
    """The part of `vector` that is orthogonal to `axis`."""
    axis = normalise(axis)
    return vector - dot(vector, axis) * axis
