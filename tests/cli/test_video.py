import json
import shlex
from pathlib import Path

import pytest
import squares

MODEL = "import squares\n\ndef load():\n    return squares.Brightness()\n\nlearner = squares.Learner\n"
AUDIT = "video audit data --model own.py:load --effort quick --attacks instance-noise"


@pytest.fixture(autouse=True)
def files(run):
    squares.footage(Path("data"))
    Path("own.py").write_text(MODEL)


def test_info(run):
    status, out, _ = run("video info data --frames 2 --json")
    assert status == 0 and json.loads(out).items() >= {"layout": "coco", "clips": 20, "boxes": {"square": 40}}.items()


def test_train_then_audit(run):
    status, out, _ = run("video train data --frames 3 --stride 2 --size 64x48 --updates 3 --out d.safetensors")
    assert status == 0 and "mAP" in out
    status, _, _ = run("video audit data --model d.safetensors --effort quick --attacks instance-patch --out out")
    settings = json.loads(Path("out/report.json").read_text())["settings"]
    assert status == 0 and (settings["frames"], settings["stride"], settings["size"]) == (3, 2, [64, 48])
    assert "holds a 'detector'" in run("series audit waves.npz --model d.safetensors")[2]


@pytest.mark.parametrize(("eps", "expected"), [("3/255", 0), ("8/255", 1)])
def test_the_gate(eps, expected, run):
    assert run(f"{AUDIT} --eps {eps} --fail-under 0.9")[0] == expected


@pytest.mark.parametrize("eps", ["3/255", "8/255"])
def test_the_suggested_command_runs(eps, run):
    out = run(f"{AUDIT} --eps {eps} --limit 2 --quiet")[1]
    suggested = next(line for line in out.splitlines() if line.strip().startswith("feint video"))
    line = " ".join(shlex.split(suggested)[1:])
    assert run(line.replace(":load", ":learner") + " --updates 2" if "harden" in line else line)[0] == 0


def damage_an_image():
    for path in Path("data").glob("*-3.png"):
        path.write_bytes(path.read_bytes()[:60])


def add_a_class():
    coco = json.loads(Path("data/coco.json").read_text())
    coco["categories"].append({"id": 9, "name": "circle"})
    Path("data/coco.json").write_text(json.dumps(coco))


def write_a_bad_label():
    for folder in ("image_02/0000", "label_02"):
        Path("kitti/training", folder).mkdir(parents=True)
    for frame in range(4):
        Path(f"kitti/training/image_02/0000/{frame:06}.png").write_bytes(Path(f"data/0-{frame}.png").read_bytes())
    Path("kitti/training/label_02/0000.txt").write_text("0 0 Car 0 0 0 1 2 three 4 1 1 1 1 1 1 1\n")


@pytest.mark.parametrize(
    ("prepare", "line", "named"),
    [
        (damage_an_image, AUDIT, "-3.png"),
        (write_a_bad_label, "video info kitti", "0000.txt, line 1"),
        (add_a_class, "video train data --classes square,circle --out d.safetensors", "'circle'"),
        (None, "video train data --classes sqare --out d.safetensors", "Did you mean 'square'"),
        (None, f"{AUDIT} --patch-size 33", "--patch-size"),
        (None, "video audit data --model tiny --patch-size 33", "--patch-size"),
        (None, f"{AUDIT} --eps 5", "--eps"),
        (None, f"{AUDIT} --fail-under 0.5", "--eps"),
        (None, f"{AUDIT} --frames 4", "--frames"),
        (None, f"{AUDIT} --match square", "--match"),
        (None, "video audit data --model tini", "Did you mean 'tiny'"),
        (None, "video audit data --model tiny --attacks nose", "Did you mean 'noise'"),
    ],
)
def test_bad_input_gets_one_message(prepare, line, named, run):
    if prepare:
        prepare()
    status, out, err = run(line + ("" if "info" in line else " --quiet"))
    assert (status, out, len(err.splitlines())) == (2, "", 1) and named in err
    assert not Path("feint-audit").exists() and not Path("d.safetensors").exists()
