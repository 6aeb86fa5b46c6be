import json
from pathlib import Path

import pytest
import squares
from yolos import Around, Toy, export

MODEL = "import yolos\n\ndef load():\n    return yolos.Toy('yolox')\n"
AUDIT = "video audit data --effort quick --attacks instance-noise --eps 12/255 --quiet --model"


@pytest.fixture(autouse=True)
def files(run):
    squares.footage(Path("data"))
    Path("own.py").write_text(MODEL)
    export(Around(Toy("yolov5"), lambda network, x: network(x)[:, :100]), "odd.onnx")
    Path("cut.onnx").write_bytes(Path("odd.onnx").read_bytes()[:900])


@pytest.mark.parametrize("model", ["odd.onnx --head yolov5", "own.py:load"])
def test_a_yolo_without_names(model, run):
    status, out, _ = run(f"{AUDIT} {model} --names square,other")
    report = json.loads(Path("feint-audit/report.json").read_text())
    assert status == 0 and report["clean_map"] == 1 and report["attacked_map"] < 0.05 and report["conclusive"]
    assert "feint video harden" not in out and f"read as a {report['settings']['head']} head" in out


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{AUDIT} cut.onnx", "cut off"),
        (f"{AUDIT} odd.onnx", "--head"),
        (f"{AUDIT} odd.onnx --head yolov5", "--names"),
        (f"{AUDIT} tiny --head yolov5", "--head and --names are for"),
        ("video harden data --model odd.onnx --head yolov5 --quiet", "audited but not hardened"),
    ],
)
def test_bad_input_gets_one_message(line, named, run):
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and named in err and not list(Path().glob("feint-*"))
