import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feint import FeintError
from feint.cli import main
from feint.series.formats import read
from feint.series.formats.shape import Shape
from feint.series.loading import load, load_new

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 120
RUNS = np.arange(ROWS) // 20 % 2
SORTED = np.arange(ROWS) // 60
SENSORS = ["flow", "volts", "speed", "torque", "heat", "sway"]


def noise(columns, seed=0):
    return np.random.default_rng(seed).normal(size=(ROWS, columns))


def drift(columns):
    return noise(columns).cumsum(0)


def write(path, columns, names=None):
    """Writes the columns as a table, or as ARFF with the label last."""
    cells = [[f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in column] for column in columns]
    rows = list(zip(*cells, strict=True))
    top = [names] if names else []
    if path.suffix == ".arff":
        kinds = ["{0,1}" if name == "label" else "numeric" for name in names]
        top = [*([f"@attribute {name} {kind}"] for name, kind in zip(names, kinds, strict=True)), ["@data"]]
    delimiter = {".tsv": "\t", ".txt": " "}.get(path.suffix, ",")
    path.write_text("".join(delimiter.join(row) + "\n" for row in top + rows))
    return path


def numbered(stem, count):
    return [f"{stem}{number}" for number in range(1, count + 1)]


SECONDS = np.arange(ROWS) * 0.02
CLOCK = [f"09:{row // 60:02}:{row % 60:02}" for row in range(ROWS)]
SUBJECTS = np.arange(ROWS) // 40 + 1
SPIKY = np.where(np.arange(ROWS)[:, None] == 50, 1e5, drift(14))
RECORDINGS = {
    "one channel": ([*noise(1).T, RUNS], None),
    "one named channel": ([*noise(1).T, SORTED], ["volts", "label"]),
    "three noisy axes": ([*noise(3).T, SORTED], None),
    "noise under recurring labels": ([*noise(6).T, RUNS], None),
    "named noise": ([*noise(6).T, SORTED], [*SENSORS, "label"]),
    "numbered sensors": ([*noise(12).T, SORTED], [*numbered("ch", 12), "label"]),
    "unlike scales": ([*(noise(6) * [1, 100, 1, 0.01, 1, 5]).T, SORTED], None),
    "vibration": ([*(np.sin(np.arange(ROWS)[:, None] * 1.6 + np.arange(5)) + noise(5) / 5).T, SORTED], None),
    "drift": ([*drift(14).T, SORTED], None),
    "drift with a spike": ([*SPIKY.T, SORTED], [*numbered("V", 14), "label"]),
    "drift under changing labels": ([*drift(6).T, np.arange(ROWS) % 2], None),
    "thermometers": ([*drift(5).T, SORTED], [*numbered("T", 5), "label"]),
    "many channels": ([*drift(100).T, RUNS], None),
    "label first": ([RUNS, *drift(20).T], None),
    "seconds": ([SECONDS, *noise(20).T, SORTED], None),
    "milliseconds": ([np.arange(ROWS) * 20, *noise(6).T, SORTED], None),
    "Unix times": ([1.7e9 + SECONDS, *noise(20).T, SORTED], None),
    "a clock": ([CLOCK, *noise(6).T, SORTED], None),
    "a named time": ([SECONDS, *noise(2).T, RUNS], ["time", "a", "b", "label"]),
    "a subject": ([SUBJECTS, *noise(2).T, RUNS], ["subject", "a", "b", "label"]),
    "an id and a time": ([SUBJECTS, SECONDS, *noise(1).T, RUNS], ["id", "time", "a", "label"]),
    "no labels": (drift(6).T, None),
}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".arff"])
@pytest.mark.parametrize("case", RECORDINGS)
def test_a_recording_is_refused(tmp_path, case, suffix):
    columns, names = RECORDINGS[case]
    if suffix == ".arff" and not names:
        columns, names = [*drift(len(columns)).T, RUNS], [*numbered("att", len(columns)), "label"]
    with pytest.raises(FeintError, match="cutting into windows"):
        load(write(tmp_path / f"a{suffix}", columns, names))


def test_a_recording_is_refused_once_its_other_columns_are_settled(tmp_path):
    file = write(tmp_path / "a.csv", [CLOCK, SUBJECTS, *noise(2).T, RUNS], ["time", "subject", "a", "b", "state"])
    with pytest.raises(FeintError, match="looks like a recording"):
        load(file, ignore="time", group="subject", label="state")


def test_a_recording_whose_rows_end_in_semicolons_is_refused(tmp_path):
    file = write(tmp_path / "a.csv", [SUBJECTS, RUNS, 5 * 10**7 * np.arange(ROWS), *noise(3).T])
    file.write_text(file.read_text().replace("\n", ";\n"))
    with pytest.raises(FeintError, match="counts the time"):
        load(file, label="2")


@pytest.mark.parametrize("length", [6, 50, None])
@pytest.mark.parametrize(("file", "names"), [("a.csv", None), ("a.tsv", SENSORS), ("a.arff", numbered("att", 6))])
def test_a_new_recording_is_refused(tmp_path, file, names, length):
    with pytest.raises(FeintError, match="cutting into windows"):
        load_new(write(tmp_path / file, drift(6).T, names), None, Shape(1, length), {})


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("columns", [[*noise(1).T], [SECONDS, *noise(1).T], [*noise(3).T], [*drift(3).T, RUNS]])
def test_a_new_recording_is_refused_whatever_the_monitor_s_channels(tmp_path, columns, channels):
    with pytest.raises(FeintError, match="into windows"):
        load_new(write(tmp_path / "a.csv", columns), None, Shape(channels, 50), {})


def tables(steps, seed):
    """Tables with a series a row, sorted by class."""
    time, random, offset = np.linspace(0, 6, steps), noise(steps, seed), 3 * SORTED[:, None]
    yield random + offset
    yield random.cumsum(1) + offset
    yield np.sin(time + offset) + random / 50
    yield np.sin(time + noise(1, seed)) * (1 + offset)
    yield noise(steps, seed + 1)[SORTED] + random / 10
    yield random / 10 + noise(1, seed + 1)
    if steps > 8:
        yield np.sin(time) + drift(1) + random / 5  # days that follow one another
        yield np.sin(time + np.arange(ROWS)[:, None] / 20)
        yield np.lib.stride_tricks.sliding_window_view(noise(9, seed).cumsum(), steps)[:ROWS]
        yield np.sort(random.cumsum(1), 0)


@pytest.mark.parametrize("rows", [12, ROWS])
@pytest.mark.parametrize("steps", [4, 8, 15, 24, 200])
@pytest.mark.parametrize(("file", "stem"), [("a.tsv", None), ("a.csv", "t"), ("a.arff", "att")])
def test_a_table_with_a_series_a_row_is_read(tmp_path, file, stem, steps, rows):
    names = stem and numbered(stem, steps)
    for x in tables(steps, seed=steps):
        x, y = x[:: ROWS // rows], SORTED[:: ROWS // rows]
        [records] = read(write(tmp_path / file, [*x.T, y], names and [*names, "label"]), {})
        np.testing.assert_allclose(records.x[:, 0], x, atol=1e-4)
        new = load_new(write(tmp_path / file, x.T, names), None, Shape(1, steps), {"label": "none"})
        assert_array_equal(new.x, records.x)


def test_months_are_steps(tmp_path):
    names = ["January", "February", "March", "April", "label"]
    assert read(write(tmp_path / "a.csv", [*noise(4).T, SORTED], names), {})[0].x.shape == (ROWS, 1, 4)


@pytest.mark.parametrize("file", ["a.csv", "a.arff"])
def test_the_option_in_the_message_reads_the_rows_as_series(tmp_path, monkeypatch, capsys, file):
    path = write(tmp_path / file, [*drift(6).T, RUNS], [*SENSORS, "label"])
    with pytest.raises(FeintError, match="--rows series"):
        load(path)
    monkeypatch.setattr(sys, "argv", ["feint", "series", "info", str(path), "--rows", "series", "--json"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert json.loads(capsys.readouterr().out)["series"] == ROWS
    with pytest.raises(FeintError, match="--rows can only be 'series'"):
        load(path, rows="steps")


def test_real_tables_are_read_and_real_recordings_refused(real_data):
    for path in real_data.glob("ucr/*/*.tsv"):
        assert_array_equal(read(path, {})[0].x[:, 0], np.loadtxt(path, np.float32)[:, 1:])
    for path in real_data.glob("skab/*.csv"):
        with pytest.raises(FeintError, match="cutting into windows"):
            load(path, label="anomaly", ignore="datetime,changepoint")
