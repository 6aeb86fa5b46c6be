import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, hasty_monitors):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_own_classifier(run, capsys):
    report = run("own_classifier")["report"]
    assert report.clean_accuracy > 0.85 and report.robust_accuracy < report.clean_accuracy
    assert "taken to be new" in " ".join(report.details) and Path("feint-audit/report.html").exists()


def test_csv_export(run):
    report = run("csv_export")["report"]
    assert report.classes["fault"]["robust_accuracy"] < 0.5 and report.classes["normal"]["robust_accuracy"] > 0.9


def test_ci_gate(run):
    with pytest.raises(SystemExit) as stopped:
        run("ci_gate")
    assert stopped.value.code == 0


def test_new_attack(run, capsys):
    run("new_attack")
    name, success, *_ = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("drift")).split()
    assert name == "drift" and int(success.removesuffix("%")) > 0


@pytest.mark.slow
def test_own_detector(run):
    report = run("own_detector")["report"]
    assert report.before["clean_map"] > 0.4 and report.before["attacked_map"] < report.before["clean_map"] / 2
    assert Path("feint-hardened/model.safetensors").exists()
