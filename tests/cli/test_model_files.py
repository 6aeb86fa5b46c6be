"""A deployed file goes in, and a hardened file of the same kind comes out, with `--prepare` and `--weights`."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toys
from onnx_graphs import build

from feint.audit.advice import Invocation, rerun
from feint.audit.comparison import Comparison
from feint.core import training
from feint.importers.keras.backend import import_keras
from feint.report.folder import write_folder
from feint.series.auditing.effort import EFFORTS, Effort

pytestmark = [pytest.mark.usefixtures("hasty_monitors"), pytest.mark.filterwarnings("ignore:__array__ implementation")]

QUICK = "--eps 0.05 --updates 2 --limit 4 --effort quick --quiet --out h"


@pytest.fixture(autouse=True)
def hasty_hardening(monkeypatch):
    """It runs PGD alone, and advises as if it had helped."""
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], attacks=["pgd"]))
    monkeypatch.setattr(Effort, "scaled", lambda self, count: max(2, count // 20))
    monkeypatch.setattr(Comparison, "helped", True)


def follow_advice(run, printed):
    (command,) = (line for line in printed.splitlines() if "feint series check" in line)
    return run(" ".join(shlex.split(command)[1:]).replace("NEW_SERIES", "waves.npz") + " --json --quiet")


@pytest.mark.slow
def test_a_keras_file_is_hardened_and_checked_as_it_was_prepared(run):
    keras, (x, y) = import_keras(), toys.waves()
    x = (x - x.mean(2, keepdim=True)) / x.std(2, correction=0, keepdim=True)
    linear, head = toys.Linear(x + 3, y), keras.layers.Dense(2, "softmax")
    model = keras.Sequential([keras.Input((48,)), head])
    head.set_weights([linear.weight.detach().view(2, 2, 24).mT.flatten(1).T.numpy(), linear.bias.detach().numpy()])
    model.save("net.keras")
    status, printed, _ = run(f"series harden waves.npz --model net.keras --prepare zscore {QUICK}")
    assert status == 0 and "--model h/model.keras" in printed and "--prepare zscore" in printed
    settings = json.loads(Path("h/report.json").read_text())["after"]["settings"]
    assert (settings["prepare"], settings["layout"]) == ("zscore", "nlc")
    hardened = keras.saving.load_model("h/model.keras")
    assert not np.array_equal(hardened.get_weights()[0], model.get_weights()[0])
    expected = [str(label) for label in hardened.predict_on_batch(x.mT.flatten(1).numpy()).argmax(1)]
    check = "series check waves.npz --monitor h/monitor.safetensors --json --quiet --model"
    for _, checked, _ in (follow_advice(run, printed), run(f"{check} h/model.keras")):
        assert [row["predicted"] for row in json.loads(checked)["series"]] == expected
    assert "fitted for another model" in run(f"{check} net.keras")[2]


@pytest.mark.slow
def test_the_users_function_and_weights_carry_over_from_harden_to_check(run):
    Path("front.py").write_text("def shift(x):\n    return x + 0.01\n")
    harden = f"series harden waves.npz --model mine.py:load --prepare front.py:shift {QUICK}"
    status, printed, _ = run(harden)
    assert status == 0 and "--weights h/model.safetensors" in printed and follow_advice(run, printed)[0] == 0
    check = "series check waves.npz --monitor h/monitor.safetensors --model mine.py:load"
    assert "fitted for another model" in run(check)[2]
    assert "--prepare 'front.py:shift'" in run(f"{check} --weights h/model.safetensors")[2]
    Path("front.py").write_text("def shift(x):\n    return x - 0.125\n")
    assert "would be lost" in run(harden)[2]


def test_a_cut_off_file_gives_one_message_and_status_2(run):
    for name in ("net.onnx", "net.keras"):
        Path(name).write_bytes(b"PK\x03\x04" if "keras" in name else b"\x08\x09\x3a\xff\x01")
        status, _, error = run(f"series audit waves.npz --model {name}")
        assert status == 2 and error.startswith(f"Error: {name}") and error.count("\n") == 1


@pytest.mark.parametrize(
    ("given", "out"),
    [
        ({"model": "net.onnx"}, "hardened"),
        ({"model": "hardened/model.onnx"}, "hardened-again"),
        ({"model": "own.py:load", "weights": "./hardened/model.safetensors"}, "hardened-again"),
    ],
)
def test_the_advice_never_hardens_a_model_into_its_own_folder(given, out):
    called = Invocation(["waves.npz"], {name: [f"--{name}", value] for name, value in given.items()})
    assert rerun(called, "series", "harden", out="hardened").text.endswith(f"--out {out}")


def test_not_even_force_hardens_a_file_over_itself(run):
    Path("h").mkdir()
    file = build("f = Flatten(x) y = MatMul(f, w)", (1, 2, 24), w=(48, 2)).SerializeToString()
    write_folder(Path("h"), {"verdict": "Hardened."}, {"report.html": b"", "model.onnx": file})
    status, _, error = run(f"series harden waves.npz --model h/model.onnx --force {QUICK}")
    assert status == 2 and "would replace the original, h/model.onnx" in error
    assert Path("h/model.onnx").read_bytes() == file
