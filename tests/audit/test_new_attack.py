"""An attack that is one new file in a task's package shows up everywhere, with no other edit."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import squares
import toys
from typer.testing import CliRunner

import feint
from feint import series, video
from feint.audit.attack import REGISTRY, Entry, list_attacks
from feint.cli import app
from feint.series.task import SeriesTask
from feint.video.task import VideoTask

FILES = {
    "series": """
from dataclasses import dataclass
from feint.audit.attack import register
from feint.core.search import SearchResult
from feint.series.attacks.base import Attack

@register("newcomer")
@dataclass(frozen=True, kw_only=True)
class Offset(Attack):
    def search(self, job):
        change = job.state["eps"].expand_as(job.x)
        return SearchResult(change, job.ask(change))
""",
    "video": """
from dataclasses import dataclass
import torch
from feint.audit.attack import register
from feint.video.attacks.noise import InstanceNoise

@register("newcomer")
@dataclass(frozen=True, kw_only=True)
class Dim(InstanceNoise):
    def start(self, x, generator):
        return -torch.ones_like(x[:1])
""",
}
PROMISES = {"series": "series/attacks/test_promises.py", "video": "video/test_attacks.py"}


@pytest.fixture(params=FILES)
def task(request, tmp_path, monkeypatch, hasty_monitors):
    package = import_module(f"feint.{request.param}.attacks")
    monkeypatch.setitem(REGISTRY, request.param, list_attacks(request.param))
    (tmp_path / "attacks").mkdir()
    (tmp_path / "attacks/newcomer.py").write_text(FILES[request.param])
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path / "attacks")])
    monkeypatch.chdir(tmp_path)
    yield request.param
    sys.modules.pop(f"{package.__name__}.newcomer", None)


@pytest.fixture(scope="module")
def series_case():
    task = SeriesTask(toys.Linear(*toys.waves()), toys.data(), {"effort": "quick"})
    guide = toys.guide()
    monitoring = SimpleNamespace(
        guides=[guide], added_guides=[], surrogates=[task.source], discriminator=lambda _: guide
    )
    with task.open_case(task.loaded, {}) as case:
        return replace(case, make_monitoring=lambda _: monitoring)


def test_it_runs_in_an_audit(task, tmp_path):
    options = {"attacks": "newcomer", "effort": "quick", "quiet": True, "limit": 4}
    if task == "series":
        report = series.audit(toys.Linear(*toys.waves()), toys.data(), eps=0.25, judges=["outlier"], **options)
        assert report.adversarial["newcomer"].size.tolist() == pytest.approx([0.25] * 4)
    else:
        report = video.audit(squares.Brightness(), squares.clips(tmp_path), eps=9 / 255, **options)
        assert report.attacks["newcomer"]["vanished"] + report.attacks["newcomer"]["invented"] > 0


def test_it_runs_in_a_study(task, tmp_path):
    np.savez("waves.npz", x=toys.waves()[0], y=toys.waves()[1])
    Path("own.py").write_text(
        "import squares, toys\nvideo = squares.Brightness\nseries = lambda: toys.Linear(*toys.waves())"
    )
    own = {"series": "data = ['waves.npz']\njudges = ['outlier']", "video": f"data = ['{squares.footage(tmp_path)}']"}
    common = f"kind = '{task}'\nmodels = ['own.py:{task}']\nattacks = ['newcomer']\neffort = 'quick'\nlimit = 2"
    Path("study.toml").write_text(f"{common}\n{own[task]}")
    with ThreadPoolExecutor(1) as pool:
        report = feint.study.run("study.toml", "out", executor=pool, quiet=True)
    assert report["complete"] and [row["attack"] for row in report.results] == ["newcomer"]


def test_it_is_in_the_help(task):
    assert "newcomer" in CliRunner().invoke(app, [task, "audit", "--help"]).output


def test_it_is_in_the_promise_tests(task):
    promises = runpy.run_path(str(Path(__file__).parents[1] / PROMISES[task]))
    assert "newcomer" in promises["ATTACKS"]


@pytest.mark.parametrize("name", list_attacks("series"))
def test_settings_fixed_under_a_name_reach_a_series_audit(name, series_case):
    entry = list_attacks("series")[name]
    count = {field.name: 7 for field in fields(entry.kind) if field.name in ("steps", "queries")}
    built = Entry(entry.kind, {**entry.fixed, **count, "seed": 99}).build(series_case)
    assert built and all(getattr(a, key) == value for a in built for key, value in {**count, "seed": 99}.items())


@pytest.mark.parametrize("name", list_attacks("video"))
def test_settings_fixed_under_a_name_reach_a_video_audit(name, tmp_path):
    task = VideoTask(squares.Brightness(), squares.clips(tmp_path), None, {"effort": "quick"})
    with task.open_case(task.loaded, {}) as case:
        (built,) = Entry(list_attacks("video")[name].kind, {"steps": 7, "objective": "fabricate"}).build(case)
    assert (built.steps, built.objective) == (7, "fabricate")


def test_an_own_attack_called_noise_leaves_the_control_alone(hasty_monitors):
    options = {"eps": 0.25, "judges": ["outlier"], "effort": "quick", "quiet": True, "limit": 8}
    model, own = toys.Linear(*toys.waves()), {"noise": series.PGD(eps=0.25)}
    report, usual = (series.audit(model, toys.data(), attacks=attacks, **options) for attacks in (own, "pgd"))
    assert list(report.attacks) == ["own-noise", "noise"]
    assert report.adversarial["noise"].adversarial.equal(usual.adversarial["noise"].adversarial)
