"""Whether a model's answer for a sample depends on anything but that sample."""

from collections.abc import Callable

import torch
from torch import Tensor

from feint.core.engine.devices import seeded
from feint.core.errors import require

ROUNDING = 1e-3
"""The relative difference up to which two answers are the same."""


def measure_batch_dependence(forward: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """How much the (N, K) outputs for `x` differ from those for each sample alone, or 0 if only by rounding or chance.

    It raises an error if the answer depends on the call before.
    """

    def answer(batch: Tensor, seed: int = 0) -> Tensor:
        with seeded(seed), torch.no_grad():  # torch's own randomness is no dependence, and an audit reports it
            return forward(batch)

    first, second, together, third = answer(x[:1]), answer(x[:1]), answer(x), answer(x[:1])
    # Differences are relative to the outputs' size, unless an offset or a mask makes that far more than they vary.
    usual = together.abs().sort(1).values[:, :2].nan_to_num(0, 0, 0).max().clamp_min(1e-12)
    most = 4 * (together.amax(0) - together.amin(0)).nan_to_num(0, 0, 0).max().clamp_min(2.5)

    def compare(a: Tensor, b: Tensor) -> float:
        beyond_rounding = ((a - b).abs() - 1e-6 * b.abs()).clamp_min(0)
        return float((beyond_rounding / b.abs().clamp(usual, most)).nan_to_num(0, 0, 0).max())

    require(
        max(compare(first, second), compare(second, third)) < ROUNDING,
        "The model gave two different answers for the same input, so it keeps a state from one batch to the next, or "
        "draws random numbers that torch's seed doesn't fix. Reset its state at the start of each call.",
    )
    difference = compare(torch.cat([first, *(answer(sample[None]) for sample in x[1:])]), together)
    return 0.0 if difference < ROUNDING or compare(answer(x, seed=1), together) > ROUNDING else difference
