"""What an earlier version saved still opens, and still gives the same answers."""

import json
import shutil

import pytest
from fixtures.make import FOLDER, outputs

from feint.report import Report
from feint.series.models import MODELS

SAVED = sorted(FOLDER.glob("*.safetensors"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_file_gives_its_recorded_outputs(path):
    record = path.with_suffix(".json")
    assert record.exists(), "Record its outputs: PYTHONPATH=tests python tests/fixtures/make.py"
    recorded = json.loads(record.read_text())
    assert recorded and outputs(path) == pytest.approx(recorded, rel=1e-3, abs=1e-4)


def test_every_classifier_has_a_fixture():
    assert {path.stem for path in SAVED} >= MODELS.keys()


def test_a_saved_report_is_known_for_feints_own(tmp_path):
    folder = shutil.copytree(FOLDER / "report", tmp_path / "out")
    Report("Title", "Verdict", [], [], {}).save(folder)
    assert {path.name for path in folder.iterdir()} == {"report.json", "report.html"}
