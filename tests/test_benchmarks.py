import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def table(script, *words):
    """The cells of each line of the tables that the script prints."""
    command = [sys.executable, BENCHMARKS / script, "--toy", "--device", "cpu", *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stdout + done.stderr
    return [line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("|")]


def test_speed_times_feint_beside_its_peers(tmp_path):
    pytest.importorskip("foolbox")
    pytest.importorskip("art")
    rows, models = "pgd,freezer,foreign,robust,curve,grid,simba,noise,prepared", "rescnn,lstm,tiny"
    head, _, *lines = table("speed.py", "--repeats", "1", "--keep", tmp_path, "--rows", rows, "--models", models)
    assert [len(line) for line in lines] == [len(head)] * 9
    assert lines.pop(1)[-1].startswith("skipped: pass --ucr")
    assert all(line[head.index("Ratio")].endswith("x") for line in lines)


def test_wide_gives_each_case_a_time_and_a_peak():
    groups = ["start-up", "models", "attacks", "readers", "map"]
    lines = table("wide.py", "--only", ",".join(groups))[2:]
    assert [line[0] for line in lines] == groups
    assert all(line[2].endswith("s") and line[3].endswith("GiB") for line in lines)
