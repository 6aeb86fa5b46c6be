import json

import pytest
from typer.testing import CliRunner

import feint
from feint.cli import app


def study(*arguments):
    return CliRunner().invoke(app, ["study", *map(str, arguments)], catch_exceptions=False)


def test_options_change_the_file_and_a_finished_study_needs_no_worker(file, out, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "waves.csv").rename(tmp_path / "data/waves.csv")
    changes = ["--set", 'attacks=["pgd"]', "--set", "main.norm=linf", "--only", "main", "--data", tmp_path / "data"]
    done = study(file, "--out", out, *changes)
    assert done.exit_code == 0 and "one cell is finished" in done.stdout
    assert study(file, "--out", out, *changes, "--seed", 5, "--stop-after", 0).exit_code == 1
    assert json.loads((out / "report.json").read_text())["settings"]["experiments"]["main"]["seeds"] == [5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "limit"], "Write it like"),
        (["--set", "models=[s4]"], "Put text in quotes"),
        (["--workers", 0], "at least 1"),
        (["--workers", 2, "--scheduler", "nowhere"], "not both"),
        (["--only", "table1"], "Unknown experiment"),
        (["--data", "no-such-folder"], "no such folder"),
    ],
)
def test_a_bad_option_is_explained(options, message, file, tmp_path):
    with pytest.raises(feint.FeintError, match=message):
        study(file, "--out", tmp_path / "out", *options)
