from copy import deepcopy

import pytest
import safetensors.torch
import squares
import torch
from browser import check_page

from feint import FeintError, video
from feint.core import training
from feint.video.hardening.methods import METHODS, AdversarialLoss
from feint.video.training import TrainLoader, untrained

cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


def test_frees_two_gradients_are_those_of_two_separate_passes(streets):
    model = untrained(streets, "tiny")
    detector, weights = video.Detector(model), list(model.parameters())
    batch = next(TrainLoader(streets, detector, torch.device("cpu"), 0).batches(0))
    batch |= {"time": torch.ones(1), "chance": torch.rand(8, 6)}
    sparring = AdversarialLoss(METHODS["free"], detector, batch["x"], 5 / 255, 6)
    z, passes = sparring.z.clone().requires_grad_(), []

    attack = torch.autograd.grad(sparring.harm(detector(sparring.changed(z, batch), resize=False), batch).sum(), z)[0]
    learning = torch.autograd.grad(model.loss(model(sparring.changed(z, batch)), batch).mean(), weights)
    model.register_forward_hook(lambda *_: passes.append(1))
    together = torch.autograd.grad(sparring.free(batch), weights)

    assert len(passes) == 1 and attack.any()
    torch.testing.assert_close(together, learning)
    torch.testing.assert_close(sparring.z, (z + sparring.rates * attack.sign()).clamp(-1, 1))


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_trains_a_copy(method, device, streets, monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    model = untrained(streets, "tiny").eval()
    before = deepcopy(model.state_dict())
    hardened = video.adversarial_training(model, streets, method=method, updates=6, device=device, quiet=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(hardened.model.head[1].weight, model.head[1].weight) and not hardened.model.training


@pytest.mark.parametrize("device", ["cpu", cuda])
def test_interrupted_hardening_resumes(device, known, tmp_path, monkeypatch):
    model, settings = squares.Learner(), {"updates": 10, "quiet": True, "device": device}
    whole, update = video.adversarial_training(model, known, **settings), training.Replay.__call__
    calls = []

    def interrupted(replay, batch):
        if "z" not in batch:
            calls.append(1)
            if len(calls) == 6:
                raise KeyboardInterrupt
        return update(replay, batch)

    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    monkeypatch.setattr(training.Replay, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        video.adversarial_training(model, known, resume_in=tmp_path, **settings)
    resumed = video.adversarial_training(model, known, resume_in=tmp_path, **settings)
    assert len(calls) == 11 and resumed.fitted.scores == pytest.approx(whole.fitted.scores)
    torch.testing.assert_close(
        resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=1e-4 * (device == "cuda")
    )


def test_starting_afresh_spares_frozen_layers(known):
    model = squares.Learner()
    model.layers[0].requires_grad_(False)
    fresh = video.adversarial_training(model, known, from_scratch=True, updates=1, quiet=True).model
    assert torch.equal(fresh.layers[0].weight, model.layers[0].weight)
    assert (fresh.layers[3].weight - model.layers[3].weight).abs().max() > 0.01


def test_a_users_detector_is_hardened_and_loads_back(known, unseen, tmp_path):
    report = video.harden(squares.Learner(), known, unseen, updates=6, effort="quick", out=tmp_path, quiet=True)
    again = squares.Learner()
    again.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert video.evaluate(again, unseen).map == report.after["clean_map"]
    assert {"noise", "patch"} <= report.after["attacks"].keys() and not list(tmp_path.glob(".*"))
    assert report.before["hashes"]["weights"] != report.after["hashes"]["weights"]
    check_page(tmp_path / "report.html")


@pytest.mark.slow
def test_hardening_buys_robustness():
    clips, test = video.load("synthetic", frames=2), video.load("synthetic@100,101,102", frames=2)
    model, attack = video.train(clips, updates=300, quiet=True), video.InstanceNoise(objective="outrank", steps=10)
    hardened = video.adversarial_training(model, clips, updates=400, quiet=True).model
    assert video.evaluate(hardened, test, attack).map > video.evaluate(model, test, attack).map + 0.25


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (squares.Brightness(), {}, r"loss\(outputs, targets\)"),
        (squares.Learner(), {"method": "reuse", "threats": "noise"}, "Choose from: patch"),
        (squares.Learner(), {"method": "fre"}, "Did you mean 'free'"),
        (squares.Learner(), {"patch_size": 40}, "--patch-size"),
    ],
)
def test_what_cannot_be_hardened(model, settings, message, known, unseen):
    with pytest.raises(FeintError, match=message):
        video.harden(model, known, unseen, quiet=True, **settings)
