"""A stored cell is reused exactly when it would come out the same."""

import json
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

import feint
from feint import series
from feint.study.file import read_study
from feint.study.planner import plan_cells
from feint.study.series import attacks
from feint.study.sources import Source

SERIES = """
kind = "series"
data = ["waves.csv"]
models = [{ model = "rescnn", width = 4 }]
attacks = ["pgd"]
judges = ["outlier"]
effort = "quick"
"""
VIDEO = """
kind = "video"
data = [{ path = "synthetic@0,1", test = "synthetic@2", size = [64, 32] }]
models = [{ model = "tiny", frames = 2 }]
attacks = ["none"]
limit = 2
"""
HEAD = """
import dataclasses, os, pathlib, numpy as np, safetensors.torch, torch
from feint import series, video
HERE = pathlib.Path(__file__).parent
def hidden():
    return float(safetensors.torch.load_file(HERE / "WEIGHT".lower())["w"])  # no string names the file
"""
LINEAR = "lambda x: (x * torch.linspace(-1, 1, 16) * {}).sum((1, 2))"
DETECTOR = (
    "lambda x: (torch.tensor([0.0, 0, 9, 9]).expand(len(x), 1, 4), "
    "-(x.mean((1, 2, 3, 4)) * {}).view(-1, 1, 1).expand(-1, 1, 2))"
)
CASES = {  # the list that names it, and the body of a function that depends on a number which changes
    "closure": ("models", "w = hidden()\nreturn " + LINEAR.format("w")),
    "read at each call": ("models", "return " + LINEAR.format("hidden()")),
    "environment": ("models", "return " + LINEAR.format("float(os.environ['STUDY_W'])")),
    "import": ("models", "import study_helper\nreturn " + LINEAR.format("study_helper.W")),
    "attribute outside the state_dict": (
        "models",
        "class Net(torch.nn.Module):\n    w = hidden()\n    def forward(self, x):\n"
        "        return x.sum((1, 2)) + self.w * (x > 50).sum((1, 2))\nreturn Net()",
    ),
    "estimator": (
        "models",
        "from sklearn.ensemble import RandomForestClassifier as Forest\n"
        "x = np.random.default_rng(0).normal(size=(20, 16))\n"
        "return Forest(2, random_state=int(hidden())).fit(x, np.arange(20) % 2)",
    ),
    "attack": ("attacks", "return series.PGD(eps=hidden())"),
    "attack's factory": ("attacks", "return lambda: series.PGD(eps=hidden())"),
    "file that a search reads": (
        "attacks",
        "class Own(series.PGD):\n    def search(self, job):\n        (HERE / 'w.txt').read_text()\nreturn Own",
    ),
    "file that a search reads under a computed name": (
        "attacks",
        "class Own(series.PGD):\n    def search(self, job):\n        (HERE / f'{chr(119)}.txt').open()\nreturn Own",
    ),
    "module that a search imports": (
        "attacks",
        "class Own(series.PGD):\n    def search(self, job):\n        import study_helper\nreturn Own",
    ),
    "video closure": ("models", "w = hidden()\nreturn " + DETECTOR.format("w")),
    "video read at each call": ("models", "return " + DETECTOR.format("hidden()")),
    "video attack": ("attacks", "return lambda: video.Noise(eps=hidden() / 255)"),
}


def keys(file, **changes):
    return [cell.job.key for each in read_study(file, None, (), changes).experiments for cell in plan_cells(each)]


def write_function(folder, body):
    (folder / "mine.py").write_text(HEAD + "def load():\n    " + body.replace("\n", "\n    "))


@pytest.fixture
def set_number(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def set_number(number):
        safetensors.torch.save_file({"w": torch.tensor(number)}, tmp_path / "weight")
        (tmp_path / "w.txt").write_text(str(number))
        (tmp_path / "study_helper.py").write_text(f"W = {number}")
        monkeypatch.setenv("STUDY_W", str(number))

    yield set_number
    sys.modules.pop("study_helper", None)


@pytest.mark.parametrize("name", CASES)
def test_a_key_follows_whatever_the_users_function_depends_on(name, file, tmp_path, set_number):
    key, body = CASES[name]
    file.write_text(VIDEO if name.startswith("video") else SERIES)
    write_function(tmp_path, body)
    found = []
    for number in (1.0, 2.0, 1.0):
        set_number(number)
        found.append(keys(file, **{key: ["mine.py:load"]}))
    assert found[0] == found[2] != found[1]


def test_a_model_that_keeps_a_log_is_still_reused(file, tmp_path):
    write_function(tmp_path, "with (HERE / 'log.txt').open('a') as log: log.write('x')\nreturn " + LINEAR.format(1))
    assert keys(file, models=["mine.py:load"]) == keys(file, models=["mine.py:load"])


def test_a_model_that_mentions_the_output_folder_is_still_reused(file, tmp_path):
    write_function(tmp_path, "layer = 'out'\nreturn " + LINEAR.format(1))
    before = keys(file, models=["mine.py:load"])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.csv").write_text("experiment")
    assert keys(file, models=["mine.py:load"]) == before


def test_an_edited_import_takes_effect_within_one_process(tmp_path, set_number):
    write_function(tmp_path, "import study_helper\nreturn study_helper.W")
    for number in (1.0, 2.0):
        set_number(number)
        assert Source.pin("mine.py:load", tmp_path)[1] == number


def test_weights_that_change_during_a_study_fail_its_cells(file, tmp_path, run, set_number, monkeypatch):
    set_number(1.0)
    write_function(tmp_path, "w = float((HERE / 'w.txt').read_text())\nreturn " + LINEAR.format("w"))
    start = feint.study.Schedule.run
    monkeypatch.setattr(feint.study.Schedule, "run", lambda *call: (set_number(2.0), start(*call)))
    report = run(file, tmp_path / "out", settings={"models": ["mine.py:load"]})
    assert not report.results and "has changed since the study began" in report.failures[0]["cause"]


RELEASED = json.loads(Path(__file__).with_name("released_keys.json").read_text())


@pytest.mark.parametrize("case", RELEASED, ids=lambda case: case["name"])
def test_the_keys_of_the_first_release_hold_unless_its_cells_were_wrong(case, file, tmp_path, monkeypatch):
    monkeypatch.setattr(feint, "__version__", "0.1.0")
    file.write_text({"series": SERIES, "video": VIDEO}[case["kind"]])
    (experiment,) = read_study(file, None, (), case["changes"]).experiments
    found = {job.key for cell in plan_cells(experiment) for job in cell.jobs}
    assert found.isdisjoint(case["keys"]) if case["wrong"] else found == {*case["keys"]}


@pytest.mark.parametrize("given", [{"steps": 10}, {"constant": True}, {"grid": {"steps": [10]}}], ids=str)
def test_pgd_is_what_its_settings_make_in_python(given, file, started, run, monkeypatch):
    ran, search = [], series.PGD.search
    monkeypatch.setattr(series.PGD, "search", lambda self, job: (ran.append(self.runs), search(self, job))[1])
    assert run(file, started, settings={"attacks": [{"attack": "pgd", **given}]}).complete
    assert set(ran) == {1}


@pytest.mark.parametrize(("name", "kind"), [("ifgsm+sum", series.IFGSM), ("sgm", series.SGM)])
@pytest.mark.parametrize(("given", "steps"), [({"steps": 3}, 3), ({}, 20)], ids=["steps", "cap"])
def test_candidates_are_compared_with_the_entrys_settings(name, kind, given, steps, file, started, run, monkeypatch):
    compared = []
    monkeypatch.setattr(
        attacks, "select", lambda grid, *a, **k: (compared.extend(grid), series.select(grid, *a, **k))[1]
    )
    (row,) = run(file, started, settings={"attacks": [{"attack": name, **given}]}).results
    assert len(compared) > 1 and {(type(attack), attack.steps) for attack in compared} == {(kind, steps)}
    assert row["settings"]["steps"] == steps and not row["chosen_on_test"]


def test_simba_can_use_up_an_l2_budget_within_its_queries(file, started, run):
    (row,) = run(
        file, started, settings={"attacks": [{"attack": "simba", "queries": 12, "norm": "l2", "eps": 1}]}
    ).results
    assert row["settings"]["step_size"] == pytest.approx([1 / (12 / 3) ** 0.5])


def test_a_cap_above_the_default_adds_no_updates(file):
    def model(**changes):
        (experiment,) = read_study(file, None, (), changes).experiments
        return next(plan_cells(experiment)).job.needs["model"].key

    file.write_text(SERIES)
    assert model(cap=10**6) == model() != model(cap=299)


def test_a_model_saved_over_a_stored_one_is_kept(file, started, run):
    (record,) = (path for path in started.glob("shared/*.json") if json.loads(path.read_text())["label"][:5] == "small")
    record.with_suffix(".safetensors").write_bytes(b"the user's fine-tuned model")
    assert run(file, started).complete
    assert (started / f"shared/{record.stem}.replaced-1.safetensors").read_bytes() == b"the user's fine-tuned model"


def test_a_file_in_the_place_of_a_folder_is_refused_before_any_work(file, tmp_path, run):
    (tmp_path / "cells").write_text("notes")
    with pytest.raises(feint.FeintError, match="cells is a file"):
        run(file, tmp_path)
    assert (tmp_path / "cells").read_text() == "notes" and not (tmp_path / "shared").exists()
