import re
import shlex
import sys
from datetime import date, time
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest
import torch
import wfdb
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat, wavfile

from feint import FeintError, series
from feint.series.formats import tabulate, text
from feint.series.formats.shape import Shape
from feint.series.loading import load_new
from feint.series.recordings import signals

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

VALUES = np.random.default_rng(0).normal(size=(400, 2)).cumsum(0).round(2)
STATES = np.array(["rest", "walk"])[np.arange(400) // 50 % 2]
FRAME = pd.DataFrame({"time": np.arange(400) / 50, "a (g)": VALUES[:, 0], "b (g)": VALUES[:, 1], "state": STATES})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cut(values, starts, length):
    return np.float32([values[start : start + length].T for start in starts])


def read(source, **options):
    return load_new(source, None, Shape(), options)


def write_record(name, order=(0, 1)):
    names, digital = [["I", "II"][place] for place in order], np.rint(VALUES[:, order] * 100).astype(int)
    wfdb.wrsamp(name, 100, ["mV"] * 2, names, d_signal=digital, fmt=["16"] * 2, adc_gain=[100] * 2, baseline=[0] * 2)
    wfdb.wrann(name, "atr", np.array([3, 50, 120, 200, 290, 395]), list("NLV+NV"))


def test_wfdb_windows_lie_round_events_and_leads_go_by_name(monkeypatch):
    monkeypatch.setattr(signals, "BLOCK_STEPS", 150)
    write_record("1"), write_record("2", (1, 0))
    options = {"test": ".@2", "events": "atr", "window": "210ms", "relabel": {"N": ["N", "L"], "V": "V"}}
    data = series.load(".@1", **options)
    assert (data.rate, data.channels, data.units, data.classes) == (100, ["I", "II"], ["mV", "mV"], ["N", "V"])
    for side, name in ((data.train, "1"), (data.test, "2")):
        assert_array_equal(side.x, cut(VALUES, [40, 110, 280], 21))
        assert (side.y.tolist(), side.starts.tolist(), side.recordings) == ([0, 1, 0], [40, 110, 280], [name] * 3)
    assert sorted(series.info(".@1", **options).left_out.values()) == [2, 4]


def test_a_recording_is_checked_in_windows_of_the_monitor_s_length():
    write_record("1")
    records = load_new("1.dat", None, Shape(1, 150), {"channels": "II"})
    assert_array_equal(records.x, cut(VALUES[:, 1:], [0, 150], 150))
    assert (records.windows.seconds.tolist(), records.channels, list(records.y)) == ([0, 1.5], ("II",), ["", ""])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": None, "window": None}, "--events atr --window 256"),
        ({"events": "qrs"}, "no 1.qrs .* atr"),
        ({"window": 401}, "longer than every recording"),
        ({"window": 0}, "one step or more"),
        ({"channels": ["V5"]}, "no channel 'V5'. It has: I, II"),
        ({"rate": 250}, "100 Hz"),
        ({"unit": "g"}, "its units are mV"),
        ({"hop": 4}, "Leave --hop out"),
        ({"relabel": {"A": ["A"]}}, "no window is left"),
        ({"relabel": {"A": ["N"], "B": ["N"]}}, "two classes"),
        ({"test": "1.hea"}, "both the training and the test"),
        ({"test": ".@7"}, "no recording '7'"),
    ],
)
def test_refusals(options, message):
    write_record("1")
    with pytest.raises(FeintError, match=message):
        series.load(".", **{"events": "atr", "window": 20} | options)


def write_edf(name, slow=False):
    channels = [edfio.EdfSignal(VALUES[:, n], 100, label=f"C{n}", physical_dimension="uV") for n in (0, 1)]
    channels += [edfio.EdfSignal(VALUES[:40, 0], 10, label="Temp")] * slow
    notes = [edfio.EdfAnnotation(0, 1.3, "awake"), edfio.EdfAnnotation(1.3, 1.6, "asleep")]
    begun = {"recording": edfio.Recording(startdate=date(2024, 1, 31)), "starttime": time(23, 59, 59)}
    edfio.Edf(channels, annotations=notes, **begun).write(name)


def test_edf_spans_label_the_steps():
    write_edf("a.edf", slow=True)
    with pytest.raises(FeintError, match="--channels 'C0,C1'"):
        read("a.edf", window="1s")
    records = read("a.edf", window="1s", channels="C0,C1")
    assert_allclose(records.x, cut(VALUES, range(0, 400, 100), 100), atol=1e-3)
    assert (list(records.y), records.units) == (["awake", "asleep", "asleep", ""], ("uV", "uV"))
    assert records.windows.clock[1] == "2024-02-01 00:00:00"
    assert read("a.edf", window=20, channels="C0", events="annotations").windows.start.tolist() == [120]


WRITERS = {
    "npy": np.save,
    "mat": lambda file, x: savemat(file, {"fs": 50, f"{file.stem}_DE": x[:, 0], f"{file.stem}_FE": x[:, 1]}),
    "wav": lambda file, x: wavfile.write(file, 50, x.astype(np.float32)),
    "csv": lambda file, x: pd.DataFrame(x, columns=["DE", "FE"]).to_csv(file, index=False),
    "parquet": lambda file, x: pd.DataFrame(x, columns=["DE", "FE"]).to_parquet(file),
    "xlsx": lambda file, x: pd.DataFrame(x, columns=["DE", "FE"]).to_excel(file, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_folder_for_each_class(suffix):
    for number, place in enumerate(["train/ball", "train/normal", "test/ball", "test/normal"]):
        Path(place).mkdir(parents=True)
        WRITERS[suffix](Path(place, f"X{number % 2}.{suffix}"), VALUES[100 * number :][:100])
    options = {"rate": 50, "unit": "g", "channels": "DE,FE" if suffix == "mat" else None}
    data = series.load(".", window="1s", **options)
    assert_array_equal(torch.cat([data.train.x, data.test.x]), cut(VALUES, range(0, 400, 50), 50))
    assert (data.classes, data.test.y.tolist(), data.units) == (["ball", "normal"], [0, 0, 1, 1], ["g", "g"])
    assert series.load("train", window=10, **options).test.starts.tolist() == [70, 80, 90] * 2
    assert_array_equal(series.load(".", **options).train.x, cut(VALUES, [0, 100], 100))


def test_whole_numbers_in_a_wav_are_scaled():
    wavfile.write("a.wav", 8000, np.int16([0, 16384, -32768, 0]))
    assert read("a.wav", window=4).x.tolist() == [[[0, 0.5, -1, 0]]]


@pytest.mark.parametrize("file", ["1.dat", "1.atr", "a.edf", *(f"a.{suffix}" for suffix in WRITERS if suffix != "csv")])
def test_a_file_that_is_cut_off(file):
    write_record("1"), write_edf("a.edf")
    if (path := Path(file)).suffix[1:] in WRITERS:
        WRITERS[path.suffix[1:]](path, VALUES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4 * 2])
    with pytest.raises(FeintError, match=r"cut short|can't be unpacked"):
        read("1.hea", window=4, events="atr") if file[0] == "1" else read(file, window=4)


def test_a_missing_extra_gives_the_command(monkeypatch):
    write_record("1")
    monkeypatch.setitem(sys.modules, "wfdb", None)
    with pytest.raises(FeintError, match=r"pip install '.\[signals\]'"):
        read("1.hea", window=4)


DATES = pd.date_range("2024-01-31 23:59:56", periods=400, freq="20ms")
TABLES = {
    "frame": lambda: FRAME,
    "dates as the index": lambda: FRAME.drop(columns="time").set_axis(DATES),
    "durations": lambda: FRAME.assign(time=DATES - DATES[0]),
    "shuffled": lambda: FRAME.sample(frac=1, random_state=0),
    "remarks": lambda: FRAME.assign(operator=["oil changed, twice", None, None, None] * 100),
    "milliseconds": lambda: FRAME.assign(time=np.arange(400) * 20).rename(columns={"time": "time_ms"}),
    "Unix times": lambda: FRAME.assign(time=DATES.as_unit("ns").astype(int)),
    "AM and PM": lambda: FRAME.assign(time=DATES.strftime("%I:%M:%S.%f %p")),
}
SAVERS = {
    "": None,
    "a.csv": lambda frame, index: frame.to_csv("a.csv", index=index, index_label="time" * index or None),
    "a.txt": lambda frame, index: frame.to_csv(
        "a.txt", sep=";", decimal=",", index=index, index_label="time" * index or None
    ),
    "a.parquet": lambda frame, index: frame.to_parquet("a.parquet", index=index),
    "a.xlsx": lambda frame, index: frame.to_excel(
        "a.xlsx", index=index, index_label="time" * index or None, startrow=2
    ),
}


@pytest.mark.parametrize("file", SAVERS)
@pytest.mark.parametrize("case", TABLES)
def test_a_table_with_a_row_a_step(file, case, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(tabulate, "BLOCK_ROWS", 150)
    frame = TABLES[case]()
    if file and case == "durations":
        frame = frame.assign(time=frame.time.astype(str).str.removeprefix("0 days "))
    if file:
        SAVERS[file](frame, case == "dates as the index")
    records, starts = read(file or frame, window="0.8s", hop=30, label="state"), range(0, 361, 30)
    assert_array_equal(records.x, cut(VALUES, starts, 40))
    assert list(records.y) == [pd.Series(STATES[start : start + 40]).mode()[0] for start in starts]
    assert (records.rate, records.channels, records.units) == (50, ("a", "b"), ("g", "g"))
    assert_allclose(records.windows.seconds, np.array(starts) / 50, atol=1e-6)


def test_windows_never_span_a_gap_or_two_recordings():
    records = read(FRAME.drop(range(130, 140)), window=50, label="state")
    assert records.windows.seconds.tolist() == pytest.approx([0, 1, 3.2, 4.2, 5.2, 6.2])
    assert records.left_out == {"across a gap": 1, "past an end": 1}
    turns = FRAME.drop(columns="time").assign(who=np.arange(400) // 130 % 2)
    assert_array_equal(read(turns, window=100, label="state", group="who").x, cut(VALUES, [0, 130], 100))
    Path("a.csv").write_text("flow rate\n" + "1.5\n" * 6 + "\n" + "2.5\n" * 6)
    assert read("a.csv", window=4).x[:, 0].tolist() == [[1.5] * 4, [2.5] * 4]


def test_a_rounded_clock_has_no_gaps():
    clock = pd.Timestamp("2024-01-01") + pd.to_timedelta((np.arange(400) * 1.05).astype(int), "s")
    records = read(FRAME.assign(time=clock), window=100, label="state")
    assert (len(records.x), records.rate) == (4, pytest.approx(1 / 1.05, rel=0.01))


def test_whole_numbers_as_times_give_no_rate():
    with pytest.raises(FeintError, match="rate isn't known"):
        read(FRAME.assign(time=np.arange(400) * 20), window="1s", label="state")


def test_a_spreadsheet_counts_dates_in_days():
    frame = FRAME.assign(time=45_000 + np.arange(400) / 86_400)
    assert read(frame, window=4, label="state").rate is None
    assert read(frame.rename(columns={"time": "date"}), window=4, label="state").rate == 1


@pytest.mark.parametrize("name", ["seconds_elapsed", "Timestamp UTC", "loggingTime"])
def test_times_under_any_name_give_the_gaps_and_are_no_channel(name):
    frame = FRAME.drop(index=range(105, 110)).reset_index(drop=True)
    times = pd.Timestamp("2024-01-31") + pd.to_timedelta(frame.time, "s") if "UTC" in name else frame.time
    both = frame.assign(**{name: times, "Log date": "2024-01-31"})
    for table in both, both.drop(columns="time"):
        records = read(table, label="state", window=50)
        assert (records.rate, records.channels) == (50, ("a", "b"))
        assert_array_equal(records.x, cut(VALUES, [0, 50, 155, 205, 255, 305], 50))


@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_dates_that_fit_either_way_have_no_gap_at_midnight(layout):
    frame = FRAME.assign(time=pd.date_range("2024-03-01", periods=400, freq="30min").strftime(layout))
    assert_array_equal(read(frame, label="state", window="25h").x, cut(VALUES, range(0, 400, 50), 50))


def test_downloads_that_overlap_are_read_once_but_trials_are_all_read():
    overlapping = pd.concat([FRAME[:330], FRAME[210:]], ignore_index=True)
    for frame in overlapping, FRAME.assign(time=np.arange(400) % 100 / 50):
        assert_array_equal(read(frame, label="state", window=50).x, cut(VALUES, range(0, 400, 50), 50))


@pytest.mark.parametrize("name", ["frame", "PacketCounter"])
def test_a_counter_is_no_channel(name):
    assert read(FRAME.assign(**{name: range(400)}), label="state", window=50, channels=[]).channels == ("a", "b")


@pytest.mark.parametrize("name", ["y", "labels"])
def test_a_file_of_labels_is_no_recording(name):
    Path("ann").mkdir()
    np.save("ann/x.npy", VALUES[:, 0]), np.save(f"ann/{name}.npy", STATES == "walk")
    with pytest.raises(FeintError, match=rf"{name}\.npy: this seems to hold labels"):
        series.info(".", window=50)


def test_a_measured_time_is_a_channel():
    assert read(FRAME.assign(reaction_time=VALUES[:, 0]), label="state", window=50).channels[2] == "reaction_time"


@pytest.mark.parametrize("name", ["activity", "activityID", "label"])
def test_labels_in_a_second_column_are_never_a_channel(name):
    frame = FRAME.assign(**{name: (STATES == "walk") + (np.arange(400) // 100 if name != "activity" else 0)})
    with pytest.raises(FeintError, match=f"'{name}' looks like labels or ids"):
        series.load(frame, label="state", window=50)
    assert series.load(frame, label="state", window=50, ignore=name).channels == ["a", "b"]
    assert series.load(frame, label="state", window=50, channels=["a", name]).channels == ["a", name]


def test_a_numbered_patient_is_never_a_channel():
    with pytest.raises(FeintError, match="'Patient Nr' may tell recordings or people apart"):
        series.load(FRAME.assign(**{"Patient Nr": np.arange(400) // 100}), label="state", window=50)


def test_rows_filtered_out_of_a_frame_leave_a_gap():
    frame = FRAME.drop(columns="time", index=range(105, 110))
    assert_array_equal(read(frame, label="state", window=50).x, cut(VALUES, [0, 50, 155, 205, 255, 305], 50))


@pytest.mark.parametrize("name", ["label", "y"])
def test_labels_in_a_mat_file_are_no_channel(name):
    savemat("run.mat", {"X": VALUES, name: (STATES == "walk") * 1.0})
    records = read("run.mat", window=50)
    assert_array_equal(records.x, cut(VALUES, range(0, 400, 50), 50))
    assert records.y.tolist() == ["0", "1"] * 4
    savemat("axes.mat", {"x": VALUES[:, 0].round(), "y": VALUES[:, 1].round()})
    assert read("axes.mat", window=50).channels == ("x", "y")


def test_variables_named_after_their_files_get_advice_that_works():
    for name in "X097", "X098":
        savemat(f"{name}.mat", {f"{name}_DE_time": VALUES[:, 0], f"{name}_FE_time": VALUES[:, 1]})
    with pytest.raises(FeintError, match=r"--channels DE_time,FE_time$"):
        read(".", window=400)
    assert_array_equal(read(".", window=400, channels="DE_time,FE_time").x, cut(VALUES, [0, 0], 400))


@pytest.mark.parametrize("names", [("train", "val"), ("Training", "Testing")])
def test_the_folders_of_a_split_are_no_classes(names):
    for side, values in zip(names, (VALUES[:300], VALUES[300:]), strict=True):
        for label in "ok", "worn":
            Path(side, label).mkdir(parents=True)
            np.save(Path(side, label, "run.npy"), values)
    data = series.load(".", window=100)
    assert data.classes == ["ok", "worn"] and len(data.train) == 6
    assert_array_equal(data.test.x, cut(VALUES, [300, 300], 100))


def test_folders_and_annotations_are_never_mixed_as_classes():
    for label, notes in ("ill", [edfio.EdfAnnotation(0, 1, "artefact")]), ("well", []):
        Path(label).mkdir()
        edfio.Edf([edfio.EdfSignal(VALUES[:, 0], 100)], annotations=notes).write(f"{label}/night.edf")
    with pytest.raises(FeintError, match=r"has labels of its own.*--label folder"):
        series.load(".", window=50)
    assert series.load(".", window=50, label="folder").classes == ["ill", "well"]


def test_a_column_of_runs_is_never_a_channel():
    with pytest.raises(FeintError, match="'run' may tell recordings"):
        read(FRAME.assign(run=np.arange(400) // 100), window=10, label="state")


ROWS = [f"{a},{b}" for a, b in VALUES]
AS_RECORDED = {
    "logger.csv": '"TOA5","Barn","CR300","7","Std.1","CPU:a","12","Fast"\n"TIMESTAMP","RECORD","a","b"\n'
    '"TS","RN","V","m/s"\n"","","Smp","Avg"\n' + "".join(f'"{DATES[n]}",{n},{ROWS[n]}\n' for n in range(400)),
    "phone.txt": "".join(f"{n // 200 + 3},{STATES[n]},{5 * 10**7 * (n + 9**6)},{ROWS[n]};\n" for n in range(400)),
    "scalp.arff": "@attribute F3 real\n@attribute 'O 1' real\n@attribute state {rest,walk}\n@data\n"
    + "".join(f"{ROWS[n]},'{STATES[n]}' % checked\n" for n in range(400)),
    "pump.csv": FRAME.assign(alarm=np.arange(400) // 390).to_csv(index=False),
}


@pytest.mark.parametrize("file", AS_RECORDED)
def test_the_first_message_gives_the_options_that_read_a_recording(file):
    Path(file).write_text(AS_RECORDED[file])
    with pytest.raises(FeintError, match="window") as error:
        series.load(file)
    words = shlex.split(re.search(r"pass (--window.*?) \(", str(error.value))[1])
    options = {name[2:]: value for name, value in zip(words[::2], words[1::2], strict=True)}
    records, length = read(file, **options), int(options["window"])
    starts = [s for first in (0, 200) for s in range(first, first + 201 - length, length)]
    starts = starts if file == "phone.txt" else range(0, 401 - length, length)
    assert_array_equal(records.x, cut(VALUES, starts, length))
    assert set(records.y) == ({""} if file == "logger.csv" else {"rest", "walk"})
    assert records.units == {"logger.csv": ("V", "m/s"), "pump.csv": ("g", "g")}.get(file, ())


@pytest.mark.parametrize("file", SAVERS)
def test_series_in_any_table_with_remarks(file):
    x = np.random.default_rng(0).normal(size=(40, 20)).round(3)
    frame = pd.DataFrame(x).add_prefix("t").assign(state=["007", "NA"] * 20, checked=["by Ana", None] * 20)
    if file:
        SAVERS[file](frame, False)
    records = read(file or frame, label="state")
    assert_array_equal(records.x[:, 0], np.float32(x))
    assert (list(records.y), records.unused) == (["007", "NA"] * 20, ("checked",))


def test_a_workbook_with_several_sheets_needs_a_name():
    with pd.ExcelWriter("a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="May", index=False), FRAME[:100].to_excel(book, sheet_name="June", index=False)
    with pytest.raises(FeintError, match=r"a.xlsx@May"):
        read("a.xlsx", window=10)
    assert len(series.load("a.xlsx@May", test="a.xlsx@June", window=10, label="state").test) == 10


def test_values_and_labels_in_two_files():
    x, y = VALUES.reshape(40, 20), np.arange(40) % 2 + 1
    Path("activity_labels.txt").write_text("1 WALKING\n2 SITTING\n")
    for side, rows in (("train", slice(30)), ("test", slice(30, 40))):
        Path(side).mkdir()
        for name, values in (("X", x), ("y", y), ("subject", np.arange(40) // 10)):
            np.savetxt(f"{side}/{name}_{side}.txt", values[rows], " %.7e" if name == "X" else "%d")
    data = series.load(".")
    assert_array_equal(torch.cat([data.train.x, data.test.x])[:, 0], np.float32(x))
    assert (data.classes, data.test.y[:2].tolist(), len(data.train.groups.unique())) == (
        ["SITTING", "WALKING"],
        [1, 0],
        3,
    )
    np.save("x.npy", x), np.save("y.npy", y), np.save("long.npy", VALUES), np.save("states.npy", STATES)
    assert series.info("x.npy", relabel={"two": [2]}).classes == {"two": 20}
    assert list(read("long.npy", labels="states.npy", window=50).y) == ["rest", "walk"] * 4
    with pytest.raises(FeintError, match="40 series need 40 labels"):
        series.load("x.npy", labels="states.npy")


def test_real_beats_equal_those_cut_with_wfdb(real_data):
    classes = {"N": ["N", "L", "R"], "V": ["V", "E"]}
    options = {"events": "atr", "window": 256, "channels": ["MLII"], "relabel": classes}
    data = series.load(f"{real_data}/mitdb@101,106", test=f"{real_data}/mitdb@100,200", **options)
    for side, names in ((data.train, (101, 106)), (data.test, (100, 200))):
        x, y = [], []
        for record in (f"{real_data}/mitdb/{name}" for name in names):
            signal, notes = wfdb.rdrecord(record, channel_names=["MLII"]).p_signal, wfdb.rdann(record, "atr")
            for step, symbol in zip(notes.sample, notes.symbol, strict=True):
                if symbol in "NLRVE" and 128 <= step <= len(signal) - 128:
                    x.append(signal[step - 128 : step + 128].T), y.append(symbol in "VE")
        assert_array_equal(side.x, np.float32(x))
        assert_array_equal(side.y, y)


def test_real_windows_equal_those_cut_with_pandas_and_numpy(real_data):
    data = series.load(
        real_data / "watch.parquet", window="2s", hop="1s", id="recording", label="exercise", group="subject"
    )
    expected = {}
    for (number, subject), rows in pd.read_parquet(real_data / "watch.parquet").groupby(["recording", "subject"]):
        for start in range(0, len(rows) - 99, 50):
            expected[f"watch/{number}/{subject}", start] = rows[start : start + 100]
    assert len(data.train) + len(data.test) == len(expected)
    for side in (data.train, data.test):
        for x, y, place in zip(side.x, side.y, zip(side.recordings, side.starts.tolist(), strict=True), strict=True):
            assert_array_equal(x, expected[place].iloc[:, 4:].T)
            assert data.classes[y] == expected[place].exercise.iloc[0]
    data = series.load(real_data / "cwru/train", test=real_data / "cwru/test", window=1024, rate=12000, unit="g")
    for side, name in ((data.train, "train"), (data.test, "test")):
        recordings = [np.load(file) for file in sorted(real_data.glob(f"cwru/{name}/*/*.npy"))]
        assert_array_equal(
            side.x[:, 0], np.concatenate([x[: len(x) // 1024 * 1024].reshape(-1, 1024) for x in recordings])
        )


@pytest.mark.parametrize(("row", "message"), [("1,2", "2 cells"), ("1,2,3,4,5", "5 cells"), ("6,x,2,rest", "'x' in")])
@pytest.mark.parametrize("line", range(300, 306))
def test_damage_late_in_a_long_file_is_found_at_its_line(monkeypatch, row, message, line):
    monkeypatch.setattr(text, "BLOCK_BYTES", 90)
    lines = FRAME.to_csv(index=False).splitlines()
    Path("a.csv").write_text("\n".join([*lines[: line - 1], row, *lines[line:]]))
    with pytest.raises(FeintError, match=f"line {line}: {message}"):
        read("a.csv", window=10, label="state")
