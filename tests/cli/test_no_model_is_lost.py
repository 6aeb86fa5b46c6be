"""Files appear whole or not at all, and no trained model or monitor is ever lost by leaving out an option."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import toys
from fixtures.make import FOLDER
from test_docs import commands

import feint
from feint import FeintError, series, video
from feint.audit.advice import Invocation, rerun
from feint.core import training
from feint.core.provenance import make_origin
from feint.core.store import serialise
from feint.report import Report
from feint.series.auditing.effort import EFFORTS

DATA = toys.data()
STUDY = 'kind = "series"\ndata = ["waves.npz"]\nmodels = ["mine.py:load"]\nattacks = ["pgd"]\nlimit = 2\n'
CLIPS = "synthetic@0,1 --frames 1"
CALLS = {
    "demo": "--out H",
    "series train": "waves.npz --out H/model.safetensors",
    "series audit": "waves.npz --out H",
    "series harden": "waves.npz --out H",
    "video train": f"{CLIPS} --out H/model.safetensors",
    "video audit": f"{CLIPS} --model tiny --out H",
    "video harden": f"{CLIPS} --model tiny --out H",
    "study": "study.toml --out H --stop-after 0",
}
WRITERS = [" ".join(path) for path, command in commands() if "out" in (option.name for option in command.params)]
TRAINERS = [name for name in WRITERS if name != "study"]


class Started(BaseException):
    pass


@pytest.fixture
def no_training(monkeypatch):
    def start(*_):
        raise Started

    monkeypatch.setattr(training._Run, "__init__", start)


def hardened_folder(released):
    """What hardening leaves, as this version writes it or as the first release did."""
    origin = make_origin("harden", method="trades", seed=7)
    saved = {"model.safetensors": FOLDER / "rescnn.safetensors", "monitor.safetensors": FOLDER / "panel.safetensors"}
    made = {
        name: path.read_bytes if released else lambda path=path: serialise(feint.load(path), origin)
        for name, path in saved.items()
    }
    Report("", "Helped", [], [], {"method": "trades", "seed": 7}, made).save("H")
    if released:
        index = json.loads(Path("H/report.json").read_text())
        Path("H/report.json").write_text(json.dumps({k: v for k, v in index.items() if k != "sha256"}, indent=2))
    return contents()


def contents(pattern="*"):
    return {path.name: path.read_bytes() for path in Path("H").glob(pattern) if path.is_file()}


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("command", WRITERS)
def test_no_command_replaces_a_hardened_model_or_its_monitor(command, released, run, no_training):
    Path("study.toml").write_text(STUDY)
    before = hardened_folder(released)
    status, _, err = run(f"{command} {CALLS[command]}")
    if command in TRAINERS:
        assert status == 2 and "hardened model" in err and "--force" in err and contents() == before
        with pytest.raises(Started):
            run(f"{command} {CALLS[command]} --force")
    else:
        assert status == 1, err
        assert contents("m*").items() <= before.items() and len(contents("m*")) == 2


def test_the_demo_checks_its_second_folder_before_any_work(run, no_training):
    hardened_folder(released=False)
    Path("out").mkdir()
    Path("H").rename("out/video")
    status, _, err = run("demo --out out")
    assert status == 2 and "hardened model" in err and [path.name for path in Path("out").iterdir()] == ["video"]


@pytest.mark.parametrize("command", [name for name in WRITERS if "train" not in name])
def test_no_command_replaces_an_edited_report(command, run, no_training):
    Path("study.toml").write_text(STUDY)
    Report("", "Fine", [], [], {"accuracy": 0.5}).save("H")
    Path("H/report.json").write_text(Path("H/report.json").read_text().replace("0.5", "0.6"))
    before = contents()
    status, _, err = run(f"{command} {CALLS[command]}")
    assert status == 2 and "edited" in err and contents() == before


@pytest.mark.parametrize("edit", [("\n}", ',\n  "note": 1\n}'), ('"verdict": "', '"verdict": "Checked. '), ("\n ", "")])
def test_edits_to_a_released_report_are_noticed(edit, tmp_path):
    index = shutil.copytree(FOLDER / "report", tmp_path / "out") / "report.json"
    index.write_text(index.read_text().replace(*edit))
    with pytest.raises(FeintError, match="edited"):
        Report("", "", [], [], {}).save(index.parent)


def test_training_repeats_but_takes_force_to_replace_anything_else(tmp_path):
    def train(**changes):
        return series.train("patchtst", DATA.train, **{"updates": 1, "quiet": True, "out": path} | changes)

    path = tmp_path / "m.safetensors"
    train(), train()
    for change in ({"seed": 1}, {"updates": 2}, {"width": 8}):
        with pytest.raises(FeintError, match="force=True"):
            train(**change)
    with pytest.raises(FeintError, match="force=True"):
        feint.save(toys.guide(), path)
    feint.save(toys.guide(), path, force=True)
    with pytest.raises(FeintError, match="holds a monitor"):
        train()
    assert torch.equal(train(force=True)(DATA.test.x), feint.load(path)(DATA.test.x))
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_a_released_model_that_may_be_a_repeat_is_kept_beside_the_new_one(tmp_path):
    path = Path(shutil.copy(FOLDER / "rescnn.safetensors", tmp_path))
    series.train("rescnn", DATA.train, updates=1, quiet=True, out=path, width=2)
    (kept,) = tmp_path.glob("rescnn.replaced-*.safetensors")
    assert kept.read_bytes() == (FOLDER / "rescnn.safetensors").read_bytes() != path.read_bytes()


def test_saving_again_keeps_the_earlier_weights(tmp_path):
    first, second, path = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), tmp_path / "m.safetensors"
    for model in (first, first, second):
        feint.save(model, path)
    (kept,) = tmp_path.glob("m.replaced-*")
    assert torch.equal(feint.load(kept, into=second).weight, first.weight)
    with pytest.raises(FeintError, match="force=True"):
        feint.save(torch.nn.Linear(2, 3), path)


def test_a_report_saved_later_is_held_to_the_same_rule_and_force_takes_the_old_monitor_too(run):
    before, model = hardened_folder(released=False), feint.load(FOLDER / "s4.safetensors")
    report = Report("", "", [], [], {}, {"model.safetensors": lambda: serialise(model, make_origin("audit"))})
    with pytest.raises(FeintError, match="force=True"):
        report.save("H")
    assert contents() == before
    report.save("H", force=True)
    assert contents().keys() == {"report.json", "report.html", "model.safetensors"}


@pytest.mark.parametrize("model", ["H/model.safetensors", "own.py:load"])
def test_hardening_never_replaces_the_weights_that_it_starts_from(model, run, no_training):
    before = hardened_folder(released=True)
    Path("own.py").write_text(
        "import feint, torch\n\ndef load():\n    return torch.nn.Sequential(feint.load('H/model.safetensors'))\n"
    )
    status, _, err = run(f"series harden waves.npz --model {model} --out H --force")
    assert status == 2 and "would replace the original" in err and contents() == before


def test_advice_to_train_otherwise_names_another_folder():
    called = Invocation(["DATA"], {"out": ["--out", "H"], "force": ["--force"]})
    advice = rerun(called, "series", "harden", method="trades")
    assert advice == type(advice)("feint series harden DATA --method trades --out H-trades")


@pytest.mark.slow
def test_hardening_repeats_and_its_monitor_serves_its_own_model_alone(run, monkeypatch, hasty_monitors):
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], attacks=("pgd",)))
    monkeypatch.setattr("feint.series.hardening.guard.JUDGES", ["outlier"])
    harden = "series harden waves.npz --model mine.py:load --updates 2 --effort quick --limit 2 --out H"
    assert [run(line)[0] for line in (harden, harden, f"{harden} --eps 0.01")] == [0, 0, 2]
    assert contents("*.safetensors").keys() == {"model.safetensors", "monitor.safetensors"}
    check = "series check waves.npz --monitor H/monitor.safetensors --model mine.py:load"
    assert "fitted for another model" in run(check)[2] and run(f"{check} --force")[0] == 0
    hardened = feint.load("H/model.safetensors", into=toys.Linear(*toys.waves()))
    feint.save(feint.load("H/monitor.safetensors"), "copy.safetensors")
    assert len(series.check(DATA.test.x, "copy.safetensors", hardened, quiet=True).series) == len(DATA.test)
    with pytest.raises(FeintError, match="another model"):
        series.check(DATA.test.x, "copy.safetensors", toys.Linear(*toys.waves()), quiet=True)


@pytest.mark.slow
def test_a_detectors_commands_repeat(run, monkeypatch):
    monkeypatch.setitem(video.training.UPDATES, "quick", 2)
    for command, more in (
        ("train", ""),
        ("audit", "--limit 1 --attacks patch"),
        ("harden", "--limit 1 --threats noise"),
    ):
        line = f"video {command} {CALLS[f'video {command}']} --effort quick {more}"
        assert [run(line)[0], run(line)[0], run(f"{line} --seed 1")[0]] == [0, 0, 2]
        shutil.rmtree("H")


def exported_folder(seed):
    """What hardening an ONNX file leaves."""
    origin = make_origin("harden", method="pgd", seed=seed)
    made = {"model.safetensors": lambda: serialise(torch.nn.Linear(1, 1), origin), "model.onnx": lambda: bytes([seed])}
    Report("", "Helped", [], [], {"method": "pgd", "seed": seed}, made).save("H")


def test_a_hardened_onnx_file_outlives_an_audit_and_another_hardening(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported_folder(1)
    exported_folder(1)
    Report("", "Holds", [], [], {}).save("H")
    with pytest.raises(FeintError, match="would be lost"):
        exported_folder(2)
    assert [path.read_bytes() for path in Path("H").glob("*.onnx")] == [bytes([1])]


def test_a_hardened_onnx_file_is_kept_once_its_weights_file_is_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported_folder(1)
    Path("H/model.safetensors").unlink()
    exported_folder(2)
    assert sorted(path.read_bytes() for path in Path("H").glob("*.onnx")) == [bytes([1]), bytes([2])]
