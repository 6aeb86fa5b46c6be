from copy import deepcopy
from dataclasses import replace

import pytest
import safetensors.torch
import squares
import torch
from browser import check_page
from torch import nn
from torch.nn import functional as F

from feint import FeintError, video
from feint.core import training
from feint.core.engine import seeded
from feint.video.hardening.methods import METHODS, AdversarialLoss, Method
from feint.video.training import TrainLoader, init_detector

cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


class Tinted(squares.Brightness):
    """Also adds `tint` times the levels by which a cell is more red than blue.

    The footage is grey, so that changes no clean answer, and only an attack can teach it that the best `tint` is 0.
    """

    loss = squares.Learner.loss

    def __init__(self, tint):
        super().__init__(gain=0.5)
        self.drop, self.tint = nn.Identity(), nn.Parameter(torch.tensor(tint / 2000))  # for a fine-tuning rate to move

    def logits(self, clips):
        self.seen = clips.detach()
        red, _, blue = F.pad(clips[..., :-1, :], (0, 0, 0, 1)).mean(1).unbind(1)  # the last row has a coloured mark
        redness = F.avg_pool2d(red - blue, squares.CELL).flatten(1) * 255
        return super().logits(clips) + self.gain * 2000 * self.tint * redness


def trained_on(method, clips, eps=0.0, side=0, **extra):
    """Eight clean clips, the change in levels that the method's fourth update trains on, and that update's loss."""
    model, batch = Tinted(0.0), video.stacked([clips[row] for row in range(8)]) | {"time": torch.ones(1)} | extra
    with seeded(0):
        objective = AdversarialLoss(METHODS[method], video.Detector(model), batch["x"], eps, side)
        losses = [objective(batch) for _ in range(4)]
    return batch, 255 * (model.seen - batch["x"]), losses[-1]


@pytest.mark.parametrize(
    ("method", "least", "mean", "most"),
    [
        ("pgd", 1, 1, 1),
        ("free", 1.4, 1.4, 1.4),
        ("rfgsm", 0.25, 1 - 0.75**2 / 4, 1),  # min(U(-1, 1) + 1.25, 1)
        ("fast", -1, 1, 3),  # U(-2, 2) + 1
    ],
)
def test_the_noise_that_a_method_trains_on_is_the_closed_form(method, least, mean, most, known):
    """The worst noise dims the squares and brightens the ground. The figures are in budgets, along that direction."""
    batch, change, loss = trained_on(method, known, eps=2 / 255)
    worst = torch.where(batch["x"] > 124 / 255, -2, 2)
    along, noisy = change / worst, torch.arange(8) % 4 != 3
    assert not change[~noisy].any()
    found = [float(figure(along[noisy])) for figure in (torch.min, torch.mean, torch.max)]
    assert found == pytest.approx([least, mean, most], abs=0.01)
    model = Tinted(0.0)
    clean, attacked = (model.loss(model(batch["x"] + share * change / 255), batch).mean() for share in (0, 1))
    assert attacked > 2 * clean and loss.item() == pytest.approx(attacked.item(), rel=1e-3)


@pytest.mark.parametrize("method", ["pgd", "free", "rfgsm", "fast"])
def test_the_patch_that_a_method_trains_on_is_a_square_that_stands_still(method, known):
    _, change, _ = trained_on(method, known, side=4)
    covered = change.abs().amax((1, 2)) > 0.01
    assert covered.sum((1, 2)).tolist() == [16, 0, 16, 16] * 2
    assert covered.any(1).sum(1).tolist() == covered.any(2).sum(1).tolist() == [4, 0, 4, 4] * 2
    torch.testing.assert_close(change[:, 0, :, :-1], change[:, 1, :, :-1], atol=0.01, rtol=0)


def test_reuse_pastes_the_pools_patches_on_some_clips(known):
    pool = torch.eye(3)[:2, :, None, None].expand(2, 3, 8, 8)  # a red one and a green one
    _, change, _ = trained_on("reuse", known, side=8, pool=pool)
    patched = change.flatten(1).any(1)
    assert 0 < patched.sum() < 8 and set(change[patched].sum((1, 3, 4)).argmax(1).tolist()) == {0, 1}
    assert change.any(1).any(1).sum((1, 2)).max() <= (1.25 * 8 + 2) ** 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "threat"), [(name, threat) for name, method in METHODS.items() for threat in method.threats]
)
def test_each_method_removes_a_weakness_that_plain_training_leaves(method, threat, known, unseen, monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    monkeypatch.setattr("feint.video.training.augment", lambda clip, *_: clip)  # it would tint the footage
    monkeypatch.setitem(METHODS, "plain", Method(lambda self, batch: self._loss(batch["x"], batch)))
    attack = video.InstanceNoise(eps=2 / 255, steps=10) if threat == "noise" else video.InstancePatch(side=1, steps=10)
    settings = {"threats": threat, "eps": 2 / 255, "patch_size": 1, "updates": 30, "quiet": True}
    plain, hardened = (
        video.adversarial_training(Tinted(3.0), known, method=name, **settings).model for name in ("plain", method)
    )
    before, after = (
        video.evaluate(model, unseen, replace(attack, objective="outrank")).map for model in (plain, hardened)
    )
    assert before < 0.7 and after == 1


def test_frees_two_gradients_are_those_of_two_separate_passes(streets):
    model = init_detector(streets, "tiny")
    detector, weights = video.Detector(model), list(model.parameters())
    batch = next(TrainLoader(streets, detector, torch.device("cpu"), 0).batches(0))
    batch |= {"time": torch.ones(1), "chance": torch.rand(8, 6)}
    loss = AdversarialLoss(METHODS["free"], detector, batch["x"], 5 / 255, 6)
    z, passes = loss.z.clone().requires_grad_(), []

    attack = torch.autograd.grad(loss.attack_loss(detector(loss.perturb(z, batch), resize=False), batch).sum(), z)[0]
    learning = torch.autograd.grad(model.loss(model(loss.perturb(z, batch)), batch).mean(), weights)
    model.register_forward_hook(lambda *_: passes.append(1))
    together = torch.autograd.grad(loss.free(batch), weights)

    assert len(passes) == 1 and attack.any()
    torch.testing.assert_close(together, learning)
    torch.testing.assert_close(loss.z, (z + loss.rates * attack.sign()).clamp(-1, 1))


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_trains_a_copy(method, device, streets, monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    model = init_detector(streets, "tiny").eval()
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
