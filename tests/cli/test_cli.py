import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feint


def test_help_does_not_load_torch():
    code = "import sys, feint.cli; assert 'torch' not in sys.modules; feint.cli.main()"
    assert (
        "series"
        in subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.slow
def test_demo(run):
    status, out, err = run("demo --out out")
    report = json.loads(Path("out/report.json").read_text())
    assert status == 0 and "easily fooled" in out and "Training" in err and "Training" not in out
    assert report["clean_accuracy"] > 0.9 and report["conclusive"] and report["monitors"]["caught"]["together"] >= 0.9
    assert report["attacks"]["natural"]["evasion"] > 0.55 and report["attacks"]["pgd"]["evasion"] < 0.1
    assert {path.name for path in Path("out").iterdir()} == {"report.json", "video", *report["files"]}
    detector = json.loads(Path("out/video/report.json").read_text())
    assert detector["clean_map"] > 0.7 and detector["attacked_map"] < 0.3
    assert "http" not in Path("out/report.html").read_text().replace("base64,", "\0").split("\0")[0]


def test_info(run):
    status, out, _ = run("series info GunPoint --json")
    summary = json.loads(out)
    assert (status, summary["series"], summary["length"], summary["classes"]) == (
        0,
        200,
        [150, 150],
        {"1": 100, "2": 100},
    )
    assert "'1': 100" in run("series info GunPoint")[1]


def test_train_then_gate(run, hasty_monitors):
    assert run("series train waves.npz --model patchtst --effort quick --out m.safetensors --quiet")[::2] == (0, "")
    assert feint.load("m.safetensors").classes == ["0", "1"]
    audit = "series audit waves.npz --model m.safetensors --effort quick --attacks pgd --judge outlier --fail-under 0.9"
    assert [run(f"{audit} --eps {eps}")[0] for eps in ("1/100", "1")] == [0, 1]


def test_quiet_is_silent_even_when_the_audit_trains(run, hasty_monitors, monkeypatch):
    monkeypatch.setitem(feint.series.training.UPDATES, "quick", 60)
    assert run("series audit waves.npz --model patchtst --effort quick --attacks pgd --judge outlier --quiet")[::2] == (
        0,
        "",
    )


def test_limits_reach_the_attacks(run, hasty_monitors):
    limits = "--eps 1.5,0.1 --quantum 0.25 --bounds 2,4.5 --only-channels 0 --only-steps 2:20 --target 1"
    assert run(f"series audit waves.npz --model mine.py:load --effort quick --attacks pgd {limits} --out out")[0] == 0
    stored = np.load("out/adversarial.npz")
    change = stored["pgd"] - stored["clean"]
    assert change[stored["labels"] == 0].any((1, 2)).all() and not change[stored["labels"] == 1].any()
    assert not change[:, 1].any() and not change[..., 20:].any() and stored["pgd"].max() <= 4.5
    np.testing.assert_allclose(change * 4, (change * 4).round(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere/x.csv", "no such file"),
        ("empty.tsv", "empty"),
        ("single.tsv", "two classes"),
        ("waves.npz --model damaged.safetensors", "damaged"),
        ("waves.npz --model old.pt", "def load():"),
        ("waves.npz --model rescn", "Did you mean 'rescnn'"),
        ("waves.npz --model mine.py", "mine.py:load"),
        ("waves.npz --model mine.py:other", "no function named other"),
        ("waves.npz --model mine.py:broken", "ZeroDivisionError at mine.py, line 7"),
        ("waves.npz --eps -0.1", "eps must be 0 or more, not -0.1"),
        ("waves.npz --eps big", "--eps can't be 'big'"),
        ("waves.npz --attacks pdg", "Unknown attack 'pdg'"),
        ("waves.npz --fail-under 0.5", "needs --eps"),
        ("waves.npz --limit 0", "at least 1"),
        ("waves.npz --bounds 0,1", "outside the bounds"),
        ("waves.npz --only-channels 2", "no channel 2"),
        ("waves.npz --target 7", "Unknown class '7'"),
        ("waves.npz --out mine.py/out", "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(run, options, message):
    Path("empty.tsv").touch()
    Path("single.tsv").write_text("".join(f"1\t{row}.5\t0.{row}\t{row}.25\n" for row in range(9)))
    Path("damaged.safetensors").write_bytes(b"not a model")
    before = set(Path().iterdir())
    status, out, err = run(f"series audit {options}")
    assert (status, out) == (2, "") and err.startswith("Error: ") and message in err
    assert set(Path().iterdir()) - {Path("__pycache__")} == before
