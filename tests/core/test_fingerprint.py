import importlib
import subprocess
import sys

import pytest
import torch
from torch import nn

from feint.core.fingerprint import fingerprint, fingerprint_parameters
from feint.core.importing import call_named

HELPER = "SHIFT = 1\n\ndef shift(x):\n    return x + SHIFT\n"
MODEL = """
import numpy as np, torch, shifting
from torch import nn

GAIN = 2

def squash(x, power=1):
    return x.tanh() ** power

class Base(nn.Module):
    slope = 0.1

    def finish(self, x):
        return x * self.slope

class Net(Base):
    def __init__(self, bias):
        super().__init__()
        self.first, self.second, self.drop = nn.Linear(2, 2), nn.utils.weight_norm(nn.Linear(2, 2)), nn.Dropout(0.5)
        self.options, self.table, self.act = {"names": {"a", "b", "c"}}, np.arange(3), lambda x: x + bias
        self.register_buffer("mean", torch.zeros(2), persistent=False)
        self.first.register_forward_hook(lambda module, given, output: output - 3)
        self.inner = torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.2)))

    def forward(self, x):
        return self.finish(shifting.shift(squash(GAIN * self.act(self.second(self.drop(self.first(x)))))))

def load():
    torch.manual_seed(0)
    model = Net(bias=4)
    return model
"""
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edited(old="", new=""):
        (tmp_path / "net.py").write_text(MODEL.replace(old, new))
        (tmp_path / "shifting.py").write_text(HELPER.replace(old, new))
        sys.modules.pop("shifting", None)
        importlib.invalidate_caches()
        return fingerprint(call_named(f"{tmp_path}/net.py:load"))

    return edited


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("manual_seed(0)", "manual_seed(1)"),
        ("x.tanh()", "x.sin()"),
        ("power=1", "power=3"),
        ("GAIN = 2", "GAIN = 3"),
        ("SHIFT = 1", "SHIFT = 2"),
        ("slope = 0.1", "slope = 0.2"),
        ("x * self.slope", "x / self.slope"),
        ("bias=4", "bias=5"),
        ("return model", "model.first.requires_grad_(False); return model"),
        ("return model", "model.drop.p = 0.1; return model"),
        ("return model", "model.mean += 1; return model"),
        ("return model", "model.table[0] = 7; return model"),
        ("return model", "model.first.register_forward_hook(lambda *given: -given[2]); return model"),
        (
            "return model",
            "model.inner = torch.jit.script(nn.Sequential(*model.inner.children(), nn.ReLU())); return model",
        ),
    ],
)
def test_whatever_changes_the_result_changes_the_fingerprint(edited, old, new):
    assert edited() != edited(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("GAIN = 2", "# A comment.\n\nGAIN = 2\nUNUSED = 3"),
        ("return model", "return model.eval()"),
        ("return model", "model(torch.ones(1, 2)); return model"),
    ],
)
def test_nothing_else_does(edited, old, new):
    assert edited() == edited(old, new)


def test_another_process_gets_the_same(edited, tmp_path):
    here = edited()
    code = "from feint.core import fingerprint as f, importing as i; print(f.fingerprint(i.call_named('net.py:load')))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == here


def test_parameters_are_recognised_however_the_model_is_wrapped():
    model = nn.Linear(2, 2)
    forms = [nn.Sequential(model, nn.Softmax(1)), torch.jit.script(model), lambda x: model(x)]
    assert {fingerprint_parameters(form) for form in forms} == {fingerprint_parameters(model)}
    assert fingerprint_parameters(nn.Linear(2, 2)) != fingerprint_parameters(model)
