"""Ordinary ways of building a model, each of which must harden, save and load back."""

from dataclasses import dataclass

import numpy as np
import pytest
import squares
import torch
import toys
from torch import nn
from torch.nn.utils import parametrizations

import feint
from feint import FeintError, series, video
from feint.core import training
from feint.core.copying import copy_model, reset_weights

DATA = toys.data(count=24)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@dataclass
class Settings:
    gain: float


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.state = {"settings": Settings(1.0), "seen": (torch.ones(2), np.arange(3), {1: None}), "act": torch.tanh}

    def forward(self, x):
        return x * self.state["settings"].gain

    def get_extra_state(self):
        return self.state

    def set_extra_state(self, state):
        self.state = state


def tied(layer):
    twin = copy_model(layer)
    twin.weight = layer.weight
    layer.twin = twin
    layer.register_forward_hook(lambda module, given, output: output + module.twin(*given))
    return layer


def compiled_method(layer):
    layer.forward = torch.compile(layer.forward, backend="aot_eager")
    return layer


NORMS = {
    "old weight norm": nn.utils.weight_norm,
    "weight norm": parametrizations.weight_norm,
    "old spectral norm": nn.utils.spectral_norm,
    "spectral norm": parametrizations.spectral_norm,
}
FORMS = NORMS | {
    "scripted": torch.jit.script,
    "compiled": lambda layer: torch.compile(layer, backend="aot_eager"),
    "compiled method": compiled_method,
    "extra state": lambda layer: nn.Sequential(layer, Stateful()),
    "tied": tied,
}
WHOLE = {
    "wholly scripted": torch.jit.script,
    "traced": lambda model: torch.jit.trace(model, DATA.train.x[:2]),
    "wholly compiled": FORMS["compiled"],
    "exported": lambda model: torch.export.export(
        model, (DATA.train.x[:2],), dynamic_shapes=({0: torch.export.Dim("rows")},)
    ).module(),
}


def classifier(form, seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Flatten(), FORMS.get(form, lambda layer: layer)(nn.Linear(48, 2)))
    return WHOLE.get(form, lambda model: model)(model)


def detector(form, seed=0):
    torch.manual_seed(seed)
    model = squares.Learner()
    model.layers[0] = FORMS[form](model.layers[0])
    return model


def check_round_trip(build, harden, x, tmp_path):
    model = build()
    hardened, again = harden(model), harden(build())
    assert again.checkpoint == hardened.checkpoint and again.checkpoint.path.exists()
    for before, after, untouched in zip(*(m.parameters() for m in (build(), hardened.model, model)), strict=True):
        assert torch.equal(before, untouched) and untouched.grad is None and not torch.equal(before, after)
    feint.save(again.model, tmp_path / "m.safetensors")
    loaded = feint.load(tmp_path / "m.safetensors", into=toys.deployed(build(seed=1)))
    with torch.no_grad():
        torch.testing.assert_close(loaded(x), hardened.model(x))


@pytest.fixture(autouse=True)
def one_check(monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))


@pytest.mark.parametrize("form", FORMS | WHOLE)
def test_a_classifier_hardens_resumes_and_loads_back(form, tmp_path):
    def harden(model):
        return series.adversarial_training(model, DATA.train, updates=3, quiet=True, resume_in=tmp_path)

    check_round_trip(lambda seed=0: classifier(form, seed), harden, DATA.test.x, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_detector_hardens_resumes_and_loads_back(form, tmp_path):
    clips = squares.clips(tmp_path / "clips")

    def harden(model):
        return video.adversarial_training(model, clips, threats="noise", updates=2, quiet=True, resume_in=tmp_path)

    check_round_trip(lambda seed=0: detector(form, seed), harden, clips[0].frames[None] / 255, tmp_path)


@pytest.mark.parametrize("form", NORMS)
def test_normalised_weights_are_drawn_afresh(form):
    model = classifier(form)
    reset_weights(fresh := copy_model(model))
    assert not any(map(torch.equal, model.parameters(), fresh.parameters()))


def test_a_model_that_cannot_be_reset_is_not_passed_off_as_trained_from_scratch():
    with pytest.raises(FeintError, match="reset_parameters"):
        series.adversarial_training(classifier("traced"), DATA.train, from_scratch=True, updates=1, quiet=True)


def test_extra_state_comes_back_whole(tmp_path):
    model = Stateful()
    model.state |= {"settings": Settings(2.5), "seen": (torch.arange(5), np.eye(2), {2: "b"})}
    feint.save(model, tmp_path / "m.safetensors")
    state = feint.load(tmp_path / "m.safetensors", into=Stateful()).state
    assert (state["settings"], state["act"], state["seen"][2]) == (Settings(2.5), torch.tanh, {2: "b"})
    assert (state["seen"][0].tolist(), state["seen"][1].tolist()) == ([0, 1, 2, 3, 4], [[1, 0], [0, 1]])


def test_a_compiled_models_file_fits_the_plain_model(tmp_path):
    feint.save(classifier("wholly compiled"), tmp_path / "m.safetensors")
    loaded = feint.load(tmp_path / "m.safetensors", into=classifier("plain", seed=1))
    assert torch.equal(loaded[1].weight, classifier("plain")[1].weight)
