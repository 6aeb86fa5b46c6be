import pytest
import torch
import toys

from feint.series.attacks.spaces import Covariance, Masked, Smooth, StepGains

X = toys.waves(length=64)[0].clamp_min(3.3)


def drawn(variation, x=X):
    state = variation.start(x)
    return variation(torch.randn(state["z"].shape, generator=torch.Generator().manual_seed(0)), state)


def test_step_gains_keep_flat_stretches_flat():
    steps = drawn(StepGains(16)).diff()
    assert (X.diff() == 0).float().mean() > 0.5 and not steps[X.diff() == 0].any() and steps[X.diff() != 0].all()


def test_masked_noise_is_quiet_where_the_series_is():
    roughness = drawn(Masked(0.25), torch.nn.functional.pad(X.diff(), (0, 64))).diff().abs()
    assert roughness[..., 80:].mean() < 0.3 * roughness[..., 10:50].mean()


def test_covariance_is_the_matrix_power():
    series = torch.randn(40, 2, 3, generator=torch.Generator().manual_seed(0)) * torch.arange(1.0, 4)
    values, vectors = torch.linalg.eigh(series.flatten(1).T.cov())
    axes = Covariance.of(series, 0.25).axes.flatten(1)
    torch.testing.assert_close(axes.T @ axes, vectors * (values / values.max()).sqrt() @ vectors.T)


@pytest.mark.parametrize("variation", [Smooth(16), StepGains(16), Masked(0.15)])
def test_a_change_from_the_space_is_imitated_closely(variation):
    change = drawn(variation)
    assert (variation.imitate(change, variation.start(X), steps=40) - change).norm() < 0.35 * change.norm()
