"""Sizes and directions of batches of changes. The first axis is the batch; results keep their axes."""

from typing import Literal

import torch
from torch import Tensor

Norm = Literal["linf", "l2"]
TINY = 1e-30


def each(values: Tensor, like: Tensor) -> Tensor:
    """One value a sample, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    return each((a * b).flatten(1).sum(1), a)


def size(change: Tensor, norm: Norm = "l2") -> Tensor:
    flat = change.flatten(1)
    return each(flat.abs().amax(1) if norm == "linf" else torch.linalg.vector_norm(flat, dim=1), change)


def unit(vector: Tensor) -> Tensor:
    """`vector` at L2 length 1, or zero. Dividing by the peak first keeps tiny gradients' squares from underflowing."""
    vector = vector / size(vector, "linf").clamp_min(TINY)
    return vector / size(vector).clamp_min(TINY)


def steepest(gradient: Tensor, norm: Norm) -> Tensor:
    """The direction of size 1 along which a function with this gradient climbs fastest."""
    return gradient.sign() if norm == "linf" else unit(gradient)


def limit(change: Tensor, radius: Tensor | float, norm: Norm = "l2") -> Tensor:
    """The nearest point of the ball."""
    if norm == "linf":
        return change.clamp(min=-radius).clamp(max=radius)
    return change / (size(change) / radius).nan_to_num().clamp_min(1)


def reject(vector: Tensor, axis: Tensor) -> Tensor:
    """The part of `vector` that is orthogonal to `axis`."""
    axis = unit(axis)
    return vector - dot(vector, axis) * axis
