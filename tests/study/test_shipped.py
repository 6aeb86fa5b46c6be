"""Every file in studies/ runs at toy size, with its own attacks, methods and tables."""

import re
import tomllib
from pathlib import Path

import pytest

from feint.study.file import read_study
from feint.study.planner import plan_cells

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "studies").glob("*.toml"))
TOY = {
    "series": {
        "data": [{"path": "waves.csv", "name": "PowerCons"}],
        "models": [{"model": "rescnn", "width": 4, "name": "rescnn"}],
        "judges": ["outlier"],
        "effort": "quick",
        "limit": 4,
        "cap": 2,
    },
    "video": {
        "data": [{"path": "synthetic@0,1", "test": "synthetic@2", "size": [96, 72]}],
        "models": [{"model": "tiny", "name": "4 frames"}],
        "limit": 1,
        "cap": 1,
    },
}
each_file = pytest.mark.parametrize("study", FILES, ids=lambda path: path.name)


def toy(study):
    return TOY[tomllib.loads(study.read_text())["kind"]]


@pytest.fixture(scope="module")
def shared_out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@each_file
def test_its_own_models_can_be_built(study, file):
    for experiment in read_study(study, file.parent, (), {"data": toy(study)["data"]}).experiments:
        assert list(plan_cells(experiment))


@pytest.mark.slow
@each_file
def test_it_runs_at_toy_size(study, file, shared_out, run):
    report = run(study, shared_out, data=file.parent, settings=toy(study))
    assert report.complete, report.failures[0]["traceback"]
    assert "In brackets, as published" in (shared_out / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "folder"), [("series-reduced", "ucr"), ("detector-reduced", ".")])
def test_the_reduced_studies_find_the_real_data(name, folder, real_data, run, tmp_path):
    report = run(ROOT / "studies" / f"{name}.toml", tmp_path, data=real_data / folder, stop_after=0)
    assert report.cells["left"] == report.cells["planned"] > 100


def test_the_files_in_the_manual_are_valid(file, tmp_path):
    blocks = re.findall(r"```(toml|python)\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.S)
    (tmp_path / "mine.py").write_text(next(code for language, code in blocks if "def " in code))
    for text in (code for language, code in blocks if language == "toml"):
        file.write_text(text)
        for experiment in read_study(file, None, (), {"data": toy(file)["data"]}).experiments:
            assert list(plan_cells(experiment))
