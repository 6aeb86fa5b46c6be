import json
import shutil

import pytest
import squares
import yolos

STUDY = """
kind = "video"
data = [{ path = "synthetic@0,1", test = "synthetic@2", size = [64, 32] }]
models = [{ model = "tiny", name = "tiny", frames = 2 }]
attacks = ["none", "noise", { attack = "noise", each.keep = [[0], [1]] }, "grey-patch"]
limit = 2
cap = 1
"""
OWN = """
from feint import video

def wide():
    return lambda levels: video.InstanceNoise(eps=levels / 255)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_cells_share_a_detector_and_its_noise_and_a_saved_detector_scores_the_same(file, run, tmp_path):
    trained = run(file, tmp_path / "out")
    assert trained.complete and trained.results[0]["map"] == trained.results[0]["clean_map"]
    shared = {json.loads(path.read_text())["label"].split()[0]: path for path in tmp_path.glob("out/shared/*.json")}
    assert len(list(tmp_path.glob("out/shared/*.json"))) == len(shared) == 2

    shutil.copy(shared["tiny"].with_suffix(".safetensors"), tmp_path / "saved.safetensors")
    (tmp_path / "own.py").write_text(OWN)
    attacks = ["none", "noise", {"attack": "own.py:wide", "levels": 8}]
    saved = run(file, tmp_path / "out", settings={"models": ["saved.safetensors"], "attacks": attacks})
    assert saved.complete
    assert [row["map"] for row in saved.results[:2]] == [row["map"] for row in trained.results[:2]]


def test_a_yolo_file_is_a_model(file, run, tmp_path):
    squares.footage(tmp_path / "data")
    yolos.export(yolos.Toy("yolov8"), tmp_path / "yolo.onnx", names=["square", "other"])
    attacks = ["none", {"attack": "instance-noise", "eps": 12 / 255, "objective": "outrank", "steps": 8}]
    settings = {"data": [{"path": "data"}], "models": ["yolo.onnx"], "attacks": attacks, "cap": 8}
    found = run(file, tmp_path / "out", settings=settings)
    assert found.complete and found.results[0]["map"] == 1 and found.results[1]["map"] < 0.05
