import numpy as np
import pytest
import torch
import toys

import feint
from feint import FeintError, series
from feint.series.monitors import features
from feint.series.monitors.fitting import MONITORS

DATA = toys.data(count=120, length=48)
X = DATA.train.x


def noisy(x, size=0.03):
    return x + size * torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).sign()


@pytest.mark.parametrize("names", [*([name] for name in MONITORS if name != "discriminator"), ["roughness", "entropy"]])
def test_a_monitor_catches_noise_at_its_false_alarm_rate_and_survives_saving(names, tmp_path):
    monitor = series.fit_monitor(names, DATA.train, noisy(X))
    fresh = toys.waves(count=400, length=48, seed=2)[0]
    assert monitor.alarm(fresh).float().mean() < 0.11 and monitor.alarm(noisy(fresh, 0.1)).float().mean() > 0.9
    feint.save(monitor, tmp_path / "monitor.safetensors")
    loaded = feint.load(tmp_path / "monitor.safetensors")
    assert torch.equal(loaded.score(fresh), monitor.score(fresh)) and loaded.threshold == monitor.threshold


@pytest.mark.parametrize(("rate", "threshold"), [(0.05, 95), (0.2, 80), (0.001, 99)])
def test_the_threshold_is_the_conformal_quantile(rate, threshold):
    monitor = series.Custom(lambda x: x[:, 0, 0]).calibrate(torch.arange(1.0, 100)[:, None], rate)
    assert monitor.threshold == threshold
    assert monitor.alarm(torch.tensor([[threshold], [threshold + 0.1]])).tolist() == [False, True]


def test_a_panel_goes_off_when_any_of_its_members_would():
    panel, x = series.fit_monitor(["outlier", "entropy"], DATA.train), noisy(DATA.test.x, 0.002)
    apart = torch.stack([member.alarm(x) for member in panel.separate()]).any(0)
    assert 0 < apart.sum() < len(x)
    assert torch.equal(panel.alarm(x), apart) and torch.equal(series.Panel.any_of(panel.separate()).alarm(x), apart)


@pytest.mark.parametrize("describe", [features.roughness, features.entropy])
@pytest.mark.parametrize("length", [1, 2, 5, 48])
def test_features_and_their_gradients_are_finite_on_awkward_series(describe, length):
    x = X[:4, :, :length].clone()
    x[0], x[1, 0], x[2, :, length // 2 :] = 1.0, torch.nan, torch.nan
    described = describe(x.requires_grad_())
    assert described.isfinite().all() and torch.autograd.grad(described.sum(), x)[0].isfinite().all()


def test_quantiles_are_numpys_and_ignore_padding():
    x = torch.nn.functional.pad(X[:3, :, :42], (0, 9), value=torch.nan)
    expected = np.quantile(X[:3, :, :42].diff().abs().numpy(), features.QUANTILES, axis=2).transpose(1, 2, 0)
    np.testing.assert_allclose(features.roughness(x)[..., 8:13].exp() - features.FLOOR, expected, rtol=1e-4)


def test_entropy_features_have_their_textbook_values():
    noise = torch.randn(8, 1, 4000, generator=torch.Generator().manual_seed(0))
    sample_entropy, exponent = features.entropy(noise.cumsum(2)).mean((0, 1))
    assert sample_entropy == pytest.approx(2.2, abs=0.15) and exponent == pytest.approx(0.55, abs=0.1)
    assert features.entropy(noise.cumsum(2).cumsum(2))[..., 1].mean() == pytest.approx(1.5, abs=0.1)


def test_the_curriculum_weakens_the_attack_and_returns_the_last_that_passed():
    asked = []

    def attack(strength):
        asked.append(strength)
        return noisy(X, 0.2) if strength > 0.7 else X

    result = series.fit_discriminator(DATA.train, attack, width=8)
    assert asked == pytest.approx([1, 0.8, 0.64]) and (result.passed, result.rounds) == (True, 2)
    assert result.discriminator.alarm(noisy(DATA.test.x, 0.2)).all()


def test_the_curriculum_says_when_none_passed():
    result = series.fit_discriminator(DATA.train, lambda strength: X, width=4)
    assert (result.passed, result.rounds, result.accuracy) == (False, 1, 0.5)


def test_a_monitor_that_needs_attack_examples_says_so():
    with pytest.raises(FeintError, match="attacked series"):
        series.fit_monitor("roughness", DATA.train)
