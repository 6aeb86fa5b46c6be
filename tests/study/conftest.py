import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import feint

STUDY = """
kind = "series"
data = ["waves.csv"]
models = [{ model = "rescnn", width = 4, name = "small" }]
attacks = ["pgd", { attack = "own.py:fragile", name = "own" }, "ifgsm+harmonic"]
judges = ["outlier"]
effort = "quick"
cap = 20
"""


def write_waves(path):
    """Forty short series in two classes."""
    labels = np.arange(40) % 2
    x = np.sin(np.linspace(0, 6, 16) + labels[:, None]) + 0.2 * np.random.default_rng(0).normal(size=(40, 16))
    header = ",".join(["label", *(f"t{step}" for step in range(16))])
    np.savetxt(path, np.column_stack([labels, x]), "%.4g", ",", header=header, comments="")


def write_study(folder):
    write_waves(folder / "waves.csv")
    shutil.copy(Path(__file__).with_name("own.py"), folder)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


@pytest.fixture
def file(tmp_path):
    """A toy study, with its data and the user's own attack beside it."""
    return write_study(tmp_path)


@pytest.fixture(scope="session")
def run():
    """Runs a study in this process, which saves starting a worker."""

    def run(file, out, **options):
        with ThreadPoolExecutor(1) as executor:
            return feint.study.run(file, out, executor=executor, **{"quiet": True, "device": "cpu", **options})

    return run


@pytest.fixture(scope="session")
def finished(tmp_path_factory, run):
    """The output folder of the toy study, run once without a hitch."""
    folder = tmp_path_factory.mktemp("study")
    assert run(write_study(folder), folder / "out").complete
    return folder / "out"


@pytest.fixture
def out(finished, tmp_path):
    """A copy of that folder."""
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture
def started(out):
    """An output folder with the model and the monitors, but no cell."""
    shutil.rmtree(out / "cells")
    return out
