"""Finds how far along a direction the decision boundary lies, from yes-or-no answers alone."""

from collections.abc import Callable

import torch
from torch import Tensor

from feint.core.norms import each


def crossing(crossed: Callable[[Tensor], Tensor], change: Tensor, *, stride: float, tries: int) -> Tensor:
    """For each sample, the smallest multiple of `change` that was seen to cross, or inf.

    It starts at 1, steps by `stride` and then by its square, and so on, until the answer flips, and then bisects.
    """
    factor = change.new_ones(len(change))
    short, past = torch.zeros_like(factor), torch.full_like(factor, torch.inf)
    for _ in range(tries):
        answer = crossed(change * each(factor, change))
        short, past = torch.where(answer, short, factor), torch.where(answer, factor, past)
        bracketing = torch.where(short == 0, past / stride, short * stride)
        factor = torch.where((short > 0) & past.isfinite(), (short * past).sqrt(), bracketing)
        stride = min(stride**2, 4.0)
    return past
