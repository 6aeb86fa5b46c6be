import math

import pytest
import torch
from torch.nn.functional import cosine_similarity, softplus

from feint.core.directions import Harmonic, Hypercone, Nearest, Orthogonal, Sum
from feint.core.updates import Adam

A, D = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0))


def direction(way, attack=A, disguise=D, offsets=(0.0, 0.0), **settings):
    z = torch.zeros(5, 7, requires_grad=True)
    terms = [(z * slope).sum(1) + offset for slope, offset in zip((attack, disguise), offsets, strict=True)]
    return way(terms, z, {"z": z, **{name: torch.full((5,), value) for name, value in settings.items()}})


@pytest.mark.parametrize("delta", [-0.5, 0.0, 0.3, 1.0])
def test_hypercone_is_the_printed_formula(delta):
    phi, ratio = cosine_similarity(A, D).acos()[:, None], (A.norm(dim=1) / D.norm(dim=1))[:, None]
    inner = A + D * ratio * (phi.sin() * math.tan(delta) - phi.cos())
    torch.testing.assert_close(
        direction(Hypercone(), delta=delta), math.cos(delta) / phi.sin() * (delta + phi).sin() * inner
    )


@pytest.mark.parametrize("factor", [0.0, 2.0, -1.0])
def test_hypercone_follows_the_attack_where_the_gradients_span_no_plane(factor):
    torch.testing.assert_close(direction(Hypercone(), disguise=factor * A, delta=0.3), A)


@pytest.mark.parametrize(
    ("way", "settings", "formula"),
    [
        (Sum(), {"alpha": 10.0}, lambda a, d: a + 10 * d),
        (Harmonic(), {"gamma": 1e-4}, lambda a, d: 2 * a * d / (a + d + 1e-4)),
    ],
)
def test_aggregations_climb_the_papers_losses(way, settings, formula):
    z = torch.zeros(5, 7, requires_grad=True)
    formula(softplus((z * A).sum(1) - 2), -torch.sigmoid(-(z * D).sum(1) - 1).log()).sum().backward()
    torch.testing.assert_close(cosine_similarity(direction(way, offsets=(-2, 1), **settings), z.grad), torch.ones(5))


def test_harmonic_follows_a_loss_that_underflows():
    found = direction(Harmonic(), offsets=(-150, 5), gamma=1e-4)
    torch.testing.assert_close(cosine_similarity(found, A), torch.ones(5))


@pytest.mark.parametrize(("offset", "served", "spared"), [(-1, A, D), (1, D, A)])
def test_orthogonal_serves_the_unmet_aim_and_spares_the_other(offset, served, spared):
    found = direction(Orthogonal(), offsets=(offset, -1))
    assert ((found * served).sum(1) > 0).all() and (found * spared).sum(1).abs().max() < 1e-5


def test_nearest_solves_two_linear_constraints():
    found = direction(Nearest(sweeps=60), offsets=(-1, -1), reach=100.0, merit=0.0, time=0.0)
    slopes = torch.stack([A, D], 1)
    torch.testing.assert_close(found, (torch.linalg.pinv(slopes) @ torch.ones(2)), atol=1e-4, rtol=0)


def test_adam_is_torchs():
    theirs, ours, state = torch.zeros(5, 7, requires_grad=True), torch.zeros(5, 7), {"time": torch.zeros(5), "z": A}
    optimiser = torch.optim.Adam([theirs], 0.1, maximize=True)
    for slope in (A, D, A):
        theirs.grad, ours = slope, Adam(0.1)(ours, slope, None, state)
        optimiser.step()
    torch.testing.assert_close(ours, theirs.detach())
