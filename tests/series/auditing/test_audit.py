import io
import json
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toys

import feint
from feint import FeintError, series
from feint.audit.attack import list_attacks
from feint.core.search import SearchResult
from feint.series.auditing.effort import EFFORTS

ATTACKS = list_attacks("series")
DATA = toys.data()
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
DISTANCE = LINEAR.distance(DATA.test.x, DATA.test.y, "linf")


def arrays(report):
    return dict(np.load(io.BytesIO(report.attachments["adversarial.npz"]())))


def untimed(fields):
    if isinstance(fields, dict):
        return {key: untimed(value) for key, value in fields.items() if key != "seconds"}
    return fields


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_robust_accuracy_and_its_curve_are_the_closed_form(audit, norm):
    distance = LINEAR.distance(DATA.test.x, DATA.test.y, norm)
    eps = float(distance.sort().values[19:21].mean())
    report = audit(LINEAR, DATA, eps=eps, norm=norm, limit=48, attacks="pgd,minimal")
    assert report.budget == {"norm": norm, "eps": eps} and report.robust_accuracy == 28 / 48
    assert report.classes["1"]["robust_accuracy"] == pytest.approx(
        float((distance > eps)[DATA.test.y == 1].float().mean())
    )
    for size, accuracy in report.curve:
        assert (distance > size * eps * 1.001).sum() <= round(accuracy * 48) <= (distance > size * eps * 0.99).sum()


def test_every_attack_runs_and_the_folder_tells_the_truth(audit, tmp_path):
    audit(LINEAR, DATA, attacks=list(ATTACKS), eps=0.35, limit=8, out=tmp_path)
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    stored, robust = np.load(tmp_path / "adversarial.npz"), True
    assert set(stored) == {"clean", "labels", *ATTACKS}
    for name in ATTACKS:
        fooled = LINEAR(torch.from_numpy(stored[name])).argmax(1).numpy() != stored["labels"]
        robust &= ~fooled | (np.abs(stored[name] - stored["clean"]).max((1, 2)) > 0.35 + 1e-6)
        assert saved["attacks"][name]["success"] == fooled.mean()
    assert saved["robust_accuracy"] == robust.mean() and saved["format"] == 1


def test_the_default_budget_on_gunpoint():
    from feint.series.metrics import TrainStats, default_eps

    stats = TrainStats(series.load("GunPoint").train)
    assert float(default_eps(stats, "linf")) == pytest.approx(0.1, rel=0.01)
    assert float(default_eps(stats, "l2")) == pytest.approx(0.1 * 150**0.5, rel=0.01)


def test_a_seed_repeats_and_the_trained_model_is_saved(audit, tmp_path, monkeypatch):
    monkeypatch.setitem(series.training.UPDATES, "quick", 60)
    state = torch.get_rng_state()
    first, second = (audit("patchtst", DATA, out=tmp_path, limit=8) for _ in range(2))
    assert untimed(dict(first.fields)) == untimed(dict(second.fields)) and torch.equal(state, torch.get_rng_state())
    assert series.evaluate(feint.load(tmp_path / "model.safetensors"), DATA.test).accuracy == 1


def test_a_channels_units_make_no_difference(audit):
    x, y = toys.waves(count=96)
    x = x + 0.5 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    sets = series.Data(x, y), series.Data(x * torch.tensor([[1], [1000]]), y)
    plain, scaled = (audit("patchtst", data, attacks="pgd,minimal") for data in sets)
    assert scaled.budget["eps"] == pytest.approx([plain.budget["eps"][0], 1000 * plain.budget["eps"][1]], rel=1e-3)
    assert scaled.robust_accuracy == pytest.approx(plain.robust_accuracy, abs=0.05)
    assert scaled.median_size == pytest.approx(plain.median_size, rel=0.1)


def test_a_rare_class_that_can_be_hidden_fails_the_gate(audit):
    x, y = toys.waves(count=200)
    keep = (y == 0) | (torch.arange(200) < 8)
    data = series.Data(x[keep], y[keep], x[keep] + 0.01, y[keep], classes=["normal", "fault"])
    model = toys.Wrapped(LINEAR, lambda inner, x: inner(x) + torch.tensor([5.0, 0]))
    report = audit(model, data, eps=0.3, fail_under=0.8, limit=None, attacks="pgd")
    assert report.clean_accuracy == 1 and report.robust_accuracy > 0.95
    assert (
        report.gate["failures"] == ["“fault” has a robust accuracy of 0 on 4 series"]
        and "“fault”, keeps 0%" in report.verdict
    )


def test_a_targeted_audit_leaves_the_target_class_out_of_its_shares(audit):
    report = audit(LINEAR, DATA, target="0", eps=1, attacks="pgd,minimal")
    assert report.attacks["pgd"]["success"] == 1 and report.median_size < 1
    assert [row["robust_accuracy"] for row in report.classes.values()] == [1, 0]


def test_a_channel_with_no_budget_is_never_changed(audit):
    report = audit(LINEAR, DATA, eps=[0.05, 0], attacks="pgd,minimal,natural")
    assert report.conclusive and all(
        (x[:, 1] == arrays(report)["clean"][:, 1]).all() for x in arrays(report).values() if x.ndim == 3
    )


def test_a_class_without_test_series_is_not_passed_over(audit):
    report = audit(
        LINEAR,
        series.Data(DATA.train.x, DATA.train.y, DATA.test.x[::2], DATA.test.y[::2]),
        eps=0.01,
        fail_under=0.5,
        attacks="pgd",
    )
    assert "too few test series" in report.verdict and report.gate["failures"] == ["“1” has no test series"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        lambda net: torch.jit.freeze(torch.jit.trace(net.eval(), DATA.test.x)),
        lambda net: torch.ao.quantization.quantize_dynamic(net, {torch.nn.Linear}),
    ],
    ids=["frozen TorchScript", "quantised"],
)
def test_models_packed_for_deployment(audit, convert):
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
    net[1].load_state_dict({"weight": LINEAR.weight, "bias": LINEAR.bias - 3 * LINEAR.weight.sum(1)})
    report = audit(convert(net), DATA, eps=0.8, attacks="pgd", limit=6)
    assert (report.clean_accuracy, report.robust_accuracy) == (1, 0) and report.hashes["weights"]


def test_monitors_that_use_view_or_numpy(audit):
    def viewing(x):
        return torch.conv1d(x, torch.tensor([[[1.0, -1]] * 2] * 3), None).view(len(x), -1).abs().mean(1)

    monitors = [viewing, lambda x: np.abs(np.diff(x.numpy())).mean((1, 2))]
    report = audit(LINEAR, DATA, judges=monitors, guides=monitors, attacks="natural", limit=6)
    assert report.monitors["caught"]["together"] > 0.9 and report.attacks["natural"]["success"] == 1


def test_several_labels_gaps_and_padding(audit):
    x, _ = toys.waves(count=96, channels=3)
    y = (torch.rand(96, 3, generator=torch.Generator().manual_seed(0)) < 0.4).long()
    x = x + y[:, :, None]
    x[::2, :, 20:], x[::3, 1, 4] = torch.nan, torch.nan
    report = audit(
        "s4", series.Data(x, y, classes=["af", "st", "pvc"]), eps=0.5, attacks="pgd,minimal,natural,natural-blackbox"
    )
    stored = arrays(report)
    assert list(report.classes) == ["af", "st", "pvc", "(no label)"] and stored["labels"].shape == (24, 3)
    assert report.clean_accuracy > 0.9 and report.robust_accuracy < 0.5 and "af" in report.html()
    for name, row in report.attacks.items():
        assert (np.isnan(stored[name]) == np.isnan(stored["clean"])).all() and (name == "noise" or row["success"] > 0.5)


def test_swapping_in_a_real_series_of_another_class_is_no_evasion(audit):
    @dataclass(frozen=True, kw_only=True)
    class Swap(series.Attack):
        def search(self, job):
            return SearchResult(DATA.train.x[1 - job.state["label"]] - job.x, job.x[:, 0, 0])

    swap = audit(LINEAR, DATA, attacks=[Swap()]).attacks["swap"]
    assert swap["success"] == 1 and swap["detected"] < 0.6 and swap["relative_size"] >= 1 and swap["evasion"] == 0


def test_a_monitor_gets_no_credit_where_only_large_changes_win(audit):
    report = audit(LINEAR, DATA, attacks="minimal")
    assert report.attacks["minimal"]["relative_size"] > 0.5 and "too large to count" in " ".join(report.details)


def test_the_judges_have_no_say_in_what_attacks_produce(audit):
    attacks = "natural,natural-blackbox,ifgsm+harmonic"
    first, second = (
        audit(LINEAR, DATA, attacks=attacks, judges=j, limit=8) for j in (["differences"], [lambda x: x.std((1, 2))])
    )
    assert list(first.monitors["caught"]) != list(second.monitors["caught"])
    np.testing.assert_equal(arrays(first), arrays(second))


def test_nothing_is_fitted_on_test_series(audit):
    """So the result for one test series doesn't change with the others."""
    x = torch.cat([DATA.test.x[:8], DATA.test.x[8:12].flip(2) * 1.1])
    sets = (series.Data(DATA.train.x, DATA.train.y, test, DATA.test.y[:12]) for test in (DATA.test.x[:12], x))
    first, second = (audit(LINEAR, data, attacks="natural,ifgsm+sum") for data in sets)
    assert first.budget == second.budget and first.monitors["discriminators"] == second.monitors["discriminators"]
    for name in ("natural", "ifgsm+sum"):
        assert first.attacks[name]["settings"] == second.attacks[name]["settings"]
        np.testing.assert_allclose(arrays(first)[name][:4], arrays(second)[name][:4], atol=1e-3)


def test_a_standard_audit_asks_the_informed_and_refit_questions(audit):
    report = audit(LINEAR, DATA, effort="standard", limit=12, guides=[lambda x: x.diff().abs().amax((1, 2))])
    assert list(report.attacks) == [*EFFORTS["standard"].attacks, "noise"]
    assert report.monitors["informed"]["evasion"] >= report.attacks["natural"]["evasion"]
    assert 0.5 < report.monitors["refit"]["auc"] <= 1


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        (lambda inner, x: inner(x.mT), {"layout": "nlc"}),
        (lambda inner, x: SimpleNamespace(logits=inner(x)), {}),
        (lambda inner, x: inner(x).log_softmax(1), {}),
        (lambda inner, x: inner(x.sub_(1).add_(1)), {}),
        (lambda inner, x: (inner(x).diff() + 1).sigmoid().squeeze(), {"thresholds": 0.7310586}),
    ],
    ids=["nlc", ".logits", "log-probabilities", "in place", "threshold"],
)
def test_other_kinds_of_model_get_the_same_figure(audit, function, settings):
    eps = float(DISTANCE.sort().values[19:21].mean())
    report = audit(toys.Wrapped(LINEAR, function), DATA, eps=eps, limit=48, attacks="pgd", **settings)
    assert report.robust_accuracy == 28 / 48


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda inner, x: torch.nn.LSTM(2, 4)(x), r"passed the model float32 \(4, 2, 24\).*RuntimeError.*--layout nlc"),
        (lambda inner, x: x, r"got \(4, 2, 24\) back instead of \(4, classes\)"),
        (lambda inner, x: inner(x).repeat(1, 2), "scores for 4 classes back, but the data has 2"),
        (lambda inner, x: inner(x) * torch.nan, "passed the model.*got NaN back.*division"),
        (lambda inner, x: inner(x).flip(1), "passed the model.*order 0, 1.*--classes 1,0"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(audit, function, message):
    with pytest.raises(FeintError, match=message):
        audit(toys.Wrapped(LINEAR, function), DATA)


def test_a_model_that_chokes_on_padding_is_told_to_fill_it(audit):
    x = DATA.train.x.clone()
    x[::2, :, 22:] = torch.nan
    model, data = (
        toys.Wrapped(LINEAR, lambda inner, x: inner(x) + 0 * x.sum((1, 2))[:, None]),
        series.Data(x, DATA.train.y),
    )
    with pytest.raises(FeintError, match="--fill"):
        audit(model, data)
    assert audit(model, data, fill=3, attacks="pgd").conclusive


@pytest.mark.parametrize("name", ["BasicMotions", "JapaneseVowels", "PickupGestureWiimoteZ", "ArrowHead"])
def test_real_sets_with_many_channels_classes_and_lengths(real_data, name):
    data = series.load(real_data / "series_formats" / name)
    report = series.audit("patchtst", data, effort="quick", limit=20, quiet=True)
    assert report.clean_accuracy > 0.5 and report.attacks["minimal"]["success"] == 1
    assert report.attacks["natural"]["evasion"] > report.attacks["pgd"]["evasion"]
