import numpy as np
import pytest

from feint import FeintError

pytestmark = pytest.mark.filterwarnings("error")


def table(times, order=None):
    """Two series whose values count their steps, with their rows interleaved."""
    rows = [f"{id};{times[step]};{step};{id}\n" for step in order or range(len(times)) for id in "ab"]
    return "id;time;volts;label\n" + "".join(rows)


def hours(start, count):
    return [f"{(start + hour) % 24:02}:00" for hour in range(count)]


@pytest.mark.parametrize(
    "times",
    [
        ["23:59:58", "23:59:59", "00:00:00", "00:00:01"],
        ["23:59:59,5", "0:00:00,0", "0:00:00,5"],
        ["23:58", "23:59", "0:00"],
        ["11:59:58 PM", "11:59:59 PM", "12:00:00 AM", "12:00:01 AM"],
        ["11:30 a.m.", "12:30 p.m.", "1:30 p.m."],
        ["10pm", "11pm", "12am", "1am"],
        ["12:59:58", "12:59:59", "01:00:00"],
        ["59:58.5", "59:59.5", "00:00.5"],
        ["59:59", "60:00", "100:00"],
        ["23:00:00", "24:00:00", "25:00:00"],
        ["06:00", "20:00"],
        hours(12, 24),
        hours(0, 60),
        ["1/31/2024 11:59:00 PM", "2/1/2024 12:00:00 AM", "2/1/2024 1:00:00 PM"],
        ["2024-10-27 02:40+02:00", "2024-10-27 02:55+02:00", "2024-10-27 02:10+01:00"],
    ],
    ids=lambda times: times[0],
)
def test_rows_in_order_stay_in_order(parse, times):
    assert parse("a.csv", table(times)).x[:, 0].tolist() == [list(range(len(times)))] * 2


@pytest.mark.parametrize(
    "times",
    [
        hours(0, 24),
        [f"9:59:{second}" for second in range(40, 60)],
        ["11:00 AM", "11:30 AM", "12:00 PM", "12:30 PM", "1:00 PM"],
        [str(step) for step in range(12)],
        [f"t{step}" for step in range(12)],
        [f"2024-01-01 {hour}" for hour in hours(0, 24)],
        [f"{day}/01/24" for day in range(13, 30)],
    ],
    ids=lambda times: times[0],
)
def test_rows_may_be_shuffled_reversed_or_sorted_as_text(parse, times):
    steps = list(range(len(times)))
    for order in (np.random.default_rng(0).permutation(steps).tolist(), steps[::-1], np.argsort(times).tolist()):
        assert parse("a.csv", table(times, order)).x[:, 0].tolist() == [steps] * 2


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["00:00:00", "00:00:01", "23:59:58", "23:59:59"], "midnight"),
        (["00:00:01", "00:00:00", "23:59:59", "23:59:58"], "midnight"),
        (["23:59:59", "00:00:00"], "midnight"),
        (["22:00", "22:01", "06:00", "06:01"], "midnight"),
        (["23:59:58Z", "23:59:59Z", "00:00:00Z"], "midnight"),
        (["235958", "235959", "000000", "000001"], "midnight"),
        (["86398.5", "86399.5", "0.5"], "midnight"),
        ([str(hour % 24) for hour in range(12, 36)], "midnight"),
        (["02:41", "02:52", "02:03", "02:14"], "put back"),
        (
            [f"2024-10-27 {time}" for time in ("02:30", "02:41", "02:52", "02:03", "02:14", "02:25", "02:36")],
            "put back",
        ),
        ([f"2024-10-27 {time}" for time in ("02:00", "02:30", "02:00", "02:30")], "put back"),
        ([f"2024-01-01 {time}" for time in ("12:58", "12:59", "01:00")], "falls from"),
        (["Dec 30", "Dec 31", "Jan 1"], "falls from|can't be read"),
        (["24/01/30", "24/01/31", "24/02/01"], "the year, the day or the month first"),
        (["01/02/24", "02/01/24"], "the day or the month first"),
    ],
    ids=lambda value: value[0],
)
def test_an_order_in_doubt_is_refused(parse, times, message):
    with pytest.raises(FeintError, match=message):
        parse("a.csv", table(times))


def test_the_channels_of_a_ts_file_pass_midnight_together(parse):
    channel = "(23:59:58,1),(23:59:59,2),(00:00:00,3)"
    assert parse("a.ts", f"@data\n{channel}:{channel}:a").x.tolist() == [[[1, 2, 3]] * 2]
    with pytest.raises(FeintError, match="midnight"):
        parse("a.ts", f"@data\n{channel}:(00:00:00,3):a")


@pytest.mark.parametrize("names", [["0.5s", "10.5s", "2.5s"], ["10:00", "11:00", "9:00"], ["att1", "att10", "att2"]])
def test_steps_sorted_as_text_are_refused(parse, names):
    with pytest.raises(FeintError, match="out of order"):
        parse("a.csv", f"{','.join(names)},label\n1.5,0.5,3.5,a\n", header=True)
    with pytest.raises(FeintError, match="out of order"):
        parse("a.arff", "".join(f"@attribute {name} real\n" for name in names) + "@attribute c {a}\n@data\n1,2,3,a")


@pytest.mark.parametrize("missing", [[0], [3], [3, 4], [0, 2, 9]])
@pytest.mark.parametrize(
    "times",
    [
        [str(step) for step in range(12)],
        [f"{step / 360:.3f}" for step in range(60)],
        [str(1_700_000_000_000_000_000 + 20_000_000 * step) for step in range(12)],
        hours(18, 12),
        [f"2024-{month:02}-01" for month in range(1, 13)],
        [str(day) for day in np.busday_offset("2024-01-01", range(12))],
    ],
    ids=lambda times: times[1],
)
def test_a_missing_row_is_nan_at_its_step(parse, times, missing):
    text = table(times)
    for step in missing:
        text = text.replace(f"b;{times[step]};{step};b\n", "")
    expected = np.tile(np.arange(len(times), dtype=float), (2, 1))
    expected[1, missing] = np.nan
    np.testing.assert_array_equal(parse("a.csv", text).x[:, 0], expected)


@pytest.mark.parametrize("times", [[0, 1, 2, 3, 6, 12], [0, 0.7, 1.1, 2.9, 3.3, 5], [0, 3, 4, 9, 11, 18]])
def test_irregular_times_have_a_step_for_each_row(parse, times):
    assert parse("a.csv", table(times)).x[:, 0].tolist() == [list(range(6))] * 2


def test_series_may_differ_in_rate_and_start(parse):
    clocks = ("a", 0, 1), ("b", 0, 2), ("c", 3, 1)
    rows = [f"{id},{start + pace * step},{step},{id}\n" for id, start, pace in clocks for step in range(6)]
    assert parse("a.csv", "id,time,v,label\n" + "".join(rows)).x[:, 0].tolist() == [list(range(6))] * 3


def test_a_missing_time_in_a_ts_file_is_nan(parse):
    np.testing.assert_array_equal(parse("a.ts", "@data\n(0,1),(1,2),(2,3),(4,5):a").x, [[[1, 2, 3, np.nan, 5]]])
