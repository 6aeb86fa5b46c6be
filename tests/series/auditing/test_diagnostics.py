"""Each diagnostic fires on a model built to have its fault, and stays quiet on a sound one."""

import numpy as np
import pytest
import torch
import toys
from sklearn.neighbors import KNeighborsClassifier

from feint import series

DATA = toys.data()
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
MEDIAN = float(LINEAR.distance(DATA.test.x, DATA.test.y, "linf").median())


def failed(report):
    return {check["check"] for check in report.diagnostics if not check["passed"]} - {"discriminator"}


def wrapped(function):
    return toys.Wrapped(LINEAR, function)


def test_a_sound_model_passes_them_all(audit):
    report = audit(LINEAR, DATA, eps=MEDIAN)
    assert failed(report) == set() and report.conclusive and 0.2 < report.robust_accuracy < 0.8


def test_chance_accuracy(audit):
    report = audit(wrapped(lambda inner, x: inner(x) + torch.tensor([50.0, 0])), DATA, attacks="pgd")
    assert "accuracy" in failed(report) and not report.conclusive


@pytest.mark.parametrize(
    "model",
    [
        wrapped(lambda inner, x: inner((x * 20).round() / 20)),
        wrapped(lambda inner, x: inner(x.detach())),
        wrapped(lambda inner, x: inner(x + 0 * (x - x).sqrt())),
        wrapped(lambda inner, x: torch.eye(2)[inner(x).argmax(1)]),
        wrapped(lambda inner, x: inner(torch.from_numpy(x.numpy()))),
        wrapped(lambda inner, x: inner(x.exp().log_())),
        KNeighborsClassifier(1).fit(DATA.train.x.flatten(1), DATA.train.y),
    ],
    ids=["rounds its input", "detached", "NaN gradient", "answers 0 or 1", "NumPy", "in place", "predict_proba"],
)
def test_a_model_without_gradients_is_not_reported_as_robust(audit, model):
    report = audit(model, DATA, eps=1.6 * MEDIAN, limit=12)
    assert "gradients" in failed(report) and report.clean_accuracy == 1 and report.robust_accuracy == 0
    assert report.attacks["boundary"]["queries"] <= 1000 and report.attacks["natural-blackbox"]["success"] == 1


@pytest.mark.parametrize("mask", [None, [[True], [False]]])
def test_a_gradient_that_is_missing_on_one_channel(audit, mask):
    model = wrapped(lambda inner, x: inner(torch.cat([(x[:, :1] * 1000).round() / 1000, x[:, 1:]], 1)))
    report = audit(model, DATA, eps=0.01, mask=mask, attacks="pgd", limit=6, queries=1000)
    assert "gradients" in failed(report) and not report.conclusive


def test_a_channel_that_the_model_ignores_is_no_fault(audit):
    assert audit(wrapped(lambda inner, x: inner(x[:, [0, 0]])), DATA, attacks="pgd").conclusive


def test_random_outputs(audit):
    report = audit(wrapped(lambda inner, x: inner(torch.nn.functional.dropout(x - 3, 0.1) + 3)), DATA, attacks="pgd")
    assert "determinism" in failed(report) and not report.conclusive


def test_a_loss_that_is_still_climbing(audit):
    """A maximum gives a gradient for one value at a time, and here 22 have to come down."""
    y = torch.arange(24) % 2
    x = torch.linspace(0.85, 1.22, 38) - 2 + 2 * y[:, None] + 1e-4 * torch.arange(24.0)[:, None]
    data, peak = series.Data(x, y, x + 0.005, y), wrapped(lambda inner, x: x.amax((1, 2)) - 1)
    for short in (series.PGD(eps=0.3, steps=60), series.PGD(eps=0.3, ceiling=16)):
        report = audit(peak, data, eps=0.3, attacks=[short])
        assert "convergence" in failed(report) and not report.conclusive
    report = audit(peak, data, eps=0.3, attacks="pgd")
    assert "convergence" not in failed(report) and report.attacks["pgd"]["success"] == 0.5


def test_gradients_that_mislead(audit):
    report = audit(wrapped(lambda inner, x: inner(2 * x.detach() - x)), DATA, eps=1.6 * MEDIAN, limit=12)
    assert "blackbox" in failed(report) and not report.conclusive and report.robust_accuracy == 0


def test_an_unbounded_attack_that_fails(audit):
    constant = wrapped(lambda inner, x: torch.tensor([3.0, 0]) + x.sin().mean((1, 2))[:, None] * torch.tensor([1, 0]))
    assert "unbounded" in failed(audit(constant, DATA, attacks="pgd"))


def test_test_series_that_were_trained_on(audit):
    x = torch.cat([DATA.train.x[:4], DATA.test.x[4:]])
    report = audit(LINEAR, series.Data(DATA.train.x, DATA.train.y, x, DATA.test.y), attacks="pgd", limit=48)
    assert failed(report) == {"leakage"} and report.conclusive and "4 of the 48" in " ".join(report.details)


@pytest.mark.parametrize(
    "attack", ["ifgsm", series.PGD(eps=0.001), series.Minimal(norm="l2"), series.Minimal(target=0)]
)
def test_attacks_that_do_not_search_the_budget(audit, attack):
    report = audit(LINEAR, DATA, attacks=[attack])
    assert "coverage" in failed(report) and not report.conclusive


def test_a_judge_that_never_fires(audit):
    assert failed(audit(LINEAR, DATA, attacks="pgd", judges=[lambda x: x[:, 0, 0] * 0])) == {"judges"}


def banded(**options):
    """Two of 100 series lie 0.1 from a narrow band of the other class, which one long step jumps over."""
    y = torch.arange(140) % 2
    x = 0.02 * torch.randn(140, 1, 12, generator=torch.Generator().manual_seed(1))
    x[:, 0, 0] += 4 * y - 2
    x[[51, 77], 0, 3] = 2.9
    model = wrapped(lambda _, x: x[:, 0, 0] - 6 * torch.exp(-(((x[:, 0, 3] - 3) / 0.05) ** 2)))
    options = {"eps": 0.3, "attacks": [series.PGD(eps=0.3, steps=1)], "fail_under": 1.0, "limit": None, **options}
    return model, series.Data(x[:40], y[:40], x[40:], y[40:]), options


@pytest.mark.parametrize("limits", [{}, {"bounds": (-9, 9)}, {"only_steps": [(0, 6)]}, {"target": "0"}], ids=str)
def test_the_few_wins_of_a_check_count_and_are_saved(audit, limits, tmp_path):
    model, data, options = banded(**limits)
    report, saved = audit(model, data, out=tmp_path, **options), np.load(tmp_path / "adversarial.npz")
    assert report.attacks["pgd"]["success"] == 0 and report.robust_accuracy == 0.98 and not report.gate["passed"]
    assert ((model(torch.from_numpy(saved["checks"])) > 0).numpy() != saved["labels"]).nonzero()[0].tolist() == [11, 37]
    assert np.abs(saved["checks"] - saved["clean"]).max() <= 0.3


@pytest.mark.parametrize("limits", [{"bounds": (0, 9)}, {"only_channels": [0]}, {"target": "0"}], ids=str)
def test_a_search_that_is_stuck_is_noticed_under_limits_too(audit, limits):
    model = wrapped(lambda inner, x: inner(2 * x.detach() - x))
    assert "unbounded" in failed(audit(model, DATA, eps=0.01, attacks="pgd,minimal", limit=12, **limits))


def test_limits_that_forbid_any_win_are_no_fault(audit):
    assert audit(LINEAR, DATA, attacks="pgd", bounds=(2.5, 4.5), only_steps=[(0, 1)], limit=12).conclusive
