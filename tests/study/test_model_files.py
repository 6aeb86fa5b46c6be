"""A study takes a deployed file with the options that say how to read it, and reuses no cell once any has changed."""

import numpy as np
import onnx
import pandas as pd
import pytest

import feint
from feint import series
from feint.study.file import read_study
from feint.study.planner import plan_cells

STUDY = """
kind = "series"
data = ["waves.csv"]
models = [{ model = "net.onnx", prepare = "front.py:scale" }, { model = "net.onnx", weights = "w.safetensors" }]
attacks = ["pgd"]
judges = ["outlier"]
effort = "quick"
cap = 5
"""


def write_model(folder, gain):
    """It tells the two classes of waves apart, and keeps its weights in a second file."""
    time = np.linspace(0, 6, 16)
    weight = gain * np.stack([np.sin(time), np.sin(time + 1)], 1).astype("float32")
    graph = "net (float[N, 16] x) => (float[N, 2] z) { z = MatMul(x, w) }"
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    (folder / "net.data").unlink(missing_ok=True)
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)


@pytest.fixture
def study(file, tmp_path):
    write_model(tmp_path, 3)
    feint.save(series.load_onnx(tmp_path / "net.onnx"), tmp_path / "w.safetensors")
    write_model(tmp_path, -1)
    (tmp_path / "front.py").write_text("def scale(x):\n    return -x\n")
    file.write_text(STUDY)
    return file


def test_a_key_follows_each_file_that_goes_into_the_model(study, tmp_path):
    def find_keys():
        return [cell.job.key for each in read_study(study, None, (), {}).experiments for cell in plan_cells(each)]

    found = [find_keys(), find_keys()]
    (tmp_path / "front.py").write_text("def scale(x):\n    return -2 * x\n")
    found.append(find_keys())
    write_model(tmp_path, 2)
    feint.save(series.load_onnx(tmp_path / "net.onnx"), tmp_path / "w.safetensors")
    write_model(tmp_path, -1)
    found.append(find_keys())
    write_model(tmp_path, -2)
    found.append(find_keys())
    changed = (np.array(found[1:]) != np.array(found[:-1])).tolist()
    assert changed == [[False, False], [True, False], [False, True], [True, True]]


@pytest.mark.slow
@pytest.mark.usefixtures("hasty_monitors")
def test_cells_read_the_model_as_its_entry_says(study, run, tmp_path):
    """Without its function or its other weights, the file gets every series wrong."""
    assert run(study, tmp_path / "out").complete
    assert pd.read_csv(tmp_path / "out/results.csv")["clean_accuracy"].tolist() == [1, 1]
