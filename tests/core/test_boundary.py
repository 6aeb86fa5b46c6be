import pytest
import torch

from feint.core.boundary import TRIES, Walk


def test_a_slip_on_the_unchanged_input_does_not_end_the_walk():
    """The model is fooled where the change's mean is over 0.5, and by anything at all in its first few answers."""
    generator, asked = torch.Generator().manual_seed(0), []

    def ask(change):
        asked.append(change)
        return change.mean((-2, -1)) - 0.5 + (len(asked) <= TRIES)

    walk = Walk(ask, lambda count: torch.randn(count, 1, 1, 8, generator=generator), "linf", torch.ones(1, 1, 1))
    *_, (change, won, _) = walk([torch.zeros(1, 1, 8), torch.ones(1, 1, 8)], 100)
    assert all(change.isfinite().all() for change in asked)
    assert won.item() and change.abs().max().item() == pytest.approx(0.5, rel=0.01)
