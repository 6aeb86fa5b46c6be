import json
from copy import deepcopy
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
import toys
from browser import check_page
from torch import nn

import feint
from feint import FeintError, series
from feint.audit.comparison import Comparison, Measure
from feint.core import training
from feint.series.hardening.methods import METHODS

EPS = 0.1
cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


def tempting(count, seed):
    """One step tells the classes apart by far more than the budget, and all the others by less."""
    generator, y = torch.Generator().manual_seed(seed), torch.arange(count) % 2
    x = (2 * y - 1)[:, None, None] * torch.tensor([0.5, *[0.05] * 23]) + 0.02 * torch.randn(
        count, 1, 24, generator=generator
    )
    return x, y


DATA = series.Data(*tempting(64, 0), *tempting(40, 1))


def fragile():
    model = nn.Sequential(nn.Flatten(), nn.Linear(24, 2, bias=False))
    model[1].weight.data = torch.tensor([[-0.02], [0.02]]).repeat(1, 24)
    return model


def robust_accuracy(model, **limits):
    return 1 - float(series.PGD(eps=EPS, **limits)(model, DATA.test.x, DATA.test.y).fooled.float().mean())


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_robust_feature(method, device):
    model = fragile().requires_grad_(False)
    hardened = series.adversarial_training(
        model, DATA.train, method=method, eps=EPS, updates=300, device=device, quiet=True
    )
    assert (robust_accuracy(model), robust_accuracy(hardened.model)) == (0, 1)
    assert torch.equal(model[1].weight, fragile()[1].weight) and not hardened.model[1].weight.requires_grad


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("name", ["rescnn", "rnn-attention", "patchtst", "s4"])
def test_built_in_models_train_from_scratch_with_gaps_and_several_labels(name, device, monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    x, y = toys.waves(24)
    x[::3, :, -4:] = torch.nan
    data = series.Split(x, torch.stack([y, 1 - y, torch.arange(24) % 3 == 0], 1), ["a", "b", "c"])
    hardened = series.adversarial_training(name, data, method="trades", norm="l2", updates=5, device=device, quiet=True)
    assert hardened.model(x).isfinite().all() and hardened.model.recipe["name"] == name


def test_the_best_checkpoint_is_kept():
    model, scores, seen = nn.Linear(1, 1), iter([0.2, 0.9, 0.9, 0.5, 0.1]), []

    def score():
        seen.append(deepcopy(model.state_dict()))
        return next(scores)

    def batches(start):
        return iter(lambda: {"x": torch.ones(1, 1)}, None)

    fitted = training.fit(model, lambda batch: model(batch["x"]).sum(), batches, updates=20, rate=0.1, score=score)
    assert fitted.chosen == 14 and fitted.scores == {8: 0.2, 11: 0.9, 14: 0.9, 17: 0.5, 20: 0.1}
    torch.testing.assert_close(model.state_dict(), seen[2])


def test_an_interrupted_run_resumes_and_leaves_nothing_behind(tmp_path, monkeypatch):
    settings, update, calls = {"eps": EPS, "updates": 20, "quiet": True, "device": "cpu"}, training._Run.update, []
    whole = series.adversarial_training(fragile(), DATA.train, **settings)

    def interrupted(run, batch):
        calls.append(run.taken)
        if len(calls) == 13:
            raise KeyboardInterrupt
        return update(run, batch)

    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    monkeypatch.setattr(training._Run, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        series.adversarial_training(fragile(), DATA.train, resume_in=tmp_path, **settings)
    other = series.adversarial_training(fragile(), DATA.train, resume_in=tmp_path, **settings | {"eps": 0.2})
    resumed = series.adversarial_training(fragile(), DATA.train, resume_in=tmp_path, **settings)
    assert calls == [*range(13), *range(20), *range(12, 20)] and other.checkpoint != resumed.checkpoint
    assert torch.equal(resumed.model[1].weight, whole.model[1].weight) and resumed.fitted.scores == whole.fitted.scores


@pytest.mark.parametrize("change", ["code", "frozen", "layout"])
def test_a_checkpoint_is_not_resumed_once_the_model_has_changed(change, tmp_path):
    def checkpoint(change=None):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(24, 4), nn.Dropout(0.5 * (change == "code")), nn.Linear(4, 2))
        model[1].requires_grad_(change != "frozen")
        adapter = series.Classifier(model, layout="nlc" if change == "layout" else "ncl")
        return series.adversarial_training(adapter, DATA.train, updates=1, quiet=True, resume_in=tmp_path).checkpoint

    assert checkpoint() == checkpoint() != checkpoint(change)


@pytest.fixture(scope="module")
def hardened(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return series.harden(fragile(), DATA, eps=EPS, updates=300, effort="quick", out=out, quiet=True), out


@pytest.mark.slow
def test_the_report_compares_two_audits(hardened):
    report, out = hardened
    fields = json.loads((out / "report.json").read_text())
    assert (fields["before"]["robust_accuracy"], fields["after"]["robust_accuracy"]) == (0, 1)
    assert fields["method"] == "pgd" and fields["seconds"] > 0 and report.verdict.startswith("Hardening helped")
    assert not list(out.glob(".*"))
    check_page(out / "report.html")


@pytest.mark.slow
def test_the_files_load_back(hardened):
    report, out = hardened
    model, monitor = fragile(), feint.load(out / "monitor.safetensors")
    model.load_state_dict(safetensors.torch.load_file(out / "model.safetensors"))
    assert robust_accuracy(model) == 1
    assert report["monitor"]["false_alarms"] == pytest.approx(float(monitor.alarm(DATA.test.x).float().mean()))
    assert report["monitor"]["false_alarms"] < 0.25
    tampered = series.IFGSM(step_size=0.02)(model, DATA.test.x, DATA.test.y).adversarial
    assert series.check(tampered, out / "monitor.safetensors", quiet=True).alarms > 35


def test_only_modules_can_be_hardened():
    with pytest.raises(FeintError, match=r"needs an nn\.Module"):
        series.harden(lambda x: x.flatten(1)[:, :2], DATA, quiet=True)


@pytest.mark.parametrize(
    ("clean", "robust", "opening"),
    [
        (1.0, 0.9, "Hardening helped:"),
        (1.0, 0.3, "Hardening made things worse"),
        (0.5, 0.5, "Hardening made things worse"),
        (0.8, 0.8, "Hardening helped, at a high price"),
        (1.0, 0.41, "Hardening made little difference"),
    ],
)
def test_the_verdict(clean, robust, opening):
    measures = Measure("clean", 1, clean), Measure("robust", 0.4, robust)
    assert (
        Comparison(SimpleNamespace(), None, {}, {"conclusive": True}, *measures, [], []).verdict().startswith(opening)
    )
