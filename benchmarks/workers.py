"""A study of many small cells: two workers against one, each with one thread."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import row

STUDY = """
kind = "series"
data = ["GunPoint"]
models = [{{ model = "rescnn", width = 16 }}]
attacks = [{{ attack = "pgd", early_stop = false, each.eps = {sizes} }}]
seeds = [0, 1]
effort = "quick"
"""


def timed(file, out, workers):
    """The whole command, from an empty folder: starting up, training and the report included."""
    options = ["--workers", str(workers), "--threads", "1", "--device", "cpu", "--quiet"]
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "feint", "study", file, "--out", out, *options], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - began, pd.read_csv(out / "results.csv").drop(columns="seconds")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=200)
    count = parser.parse_args().cells // 2
    with TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text(STUDY.format(sizes=[round(0.2 * (n + 1) / count, 6) for n in range(count)]))
        (one, alone), (two, together) = (timed(file, Path(folder, f"out-{n}"), n) for n in (1, 2))
    row("Cells", "One worker, s", "Two workers, s", "Speed-up", "Same results")
    row(len(alone), one, two, one / two, alone.equals(together))


if __name__ == "__main__":
    main()
