"""Puts rows in order by their times, which may be numbers, clock times, durations or dates."""

import math
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from feint.core.errors import FeintError
from feint.series.formats.cells import number
from feint.series.formats.grid import find_gaps
from feint.series.formats.records import Array
from feint.series.windows import SECONDS

Where = Callable[[int], str]  # names a row in a message

CLOCK = re.compile(r"(\d{1,6})(?::([0-5]?\d)(?::(\d\d?))?([.,]\d+)?|(?=\s*[ap]))\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
HOUR, DAY = 3600, 86400
# How far a clock falls back when summer time ends, or when AM and PM, the date or the year is left out.
SETBACKS = np.array([HOUR, 12 * HOUR, DAY, 365 * DAY, 366 * DAY])
WORDS = {"second": "s", "sec": "s", "millisecond": "ms", "milli": "ms", "minute": "min", "hour": "h", "day": "d"}
ADVICE = "Write times as numbers that rise, or in full, as in 2024-01-31 13:00:00+01:00."


def read_times(where: Where, cells: Array, series: Array, *, unwrap: bool = True) -> tuple[Array, Array]:
    """Whole numbers (rows,) that sort the rows of each of the `series` (rows,) by time, and the times as floats.

    Clock times may pass midnight where the rows are in order and `unwrap` is on. An order in doubt is an error.
    """
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    texts, firsts = list(distinct), np.unique(codes, return_index=True)[1]
    is_number = _as_numbers(texts[:1])[0].all()
    is_clock = not is_number and CLOCK.fullmatch(texts[0]) is not None
    readings = [_as_numbers(texts)] if is_number else [_as_clock(texts)] if is_clock else _as_dates(texts)
    times, ranks = _agreed_reading(where, texts, firsts, readings)
    period = _period(texts, times) if is_clock else math.inf

    order = np.argsort(series, kind="stable")
    values, ranks, same = times[codes[order]], ranks[codes[order]], np.diff(series[order]) == 0
    steps = np.where(same, np.diff(values), 0)
    back, usual = steps < 0, np.median(steps[steps > 0]) if (steps > 0).any() else 0
    if is_number:
        doubt = _counter_restarts(values, series[order], back, usual)
    elif unwrap and back.any() and _resumes(steps[back], period, usual).all():
        days = np.append(0, back.cumsum())
        days -= days[np.searchsorted(series[order], series[order])]
        ranks, values = ranks + len(texts) * days, values + period * days
        doubt = np.zeros_like(back)
    else:
        # In shuffled rows a few steps back fit by chance, so every one of them has to.
        fits = _resumes(steps[back, None], SETBACKS, usual).any(1) | (steps[back] < -period / 2)
        doubt = back & fits.all()
        if is_clock and not doubt.any():
            _check_gaps(where, order, values, series[order], period, shuffled=bool(back.any()))
    if doubt.any():
        before, row = order[doubt.argmax() :][:2]
        raise FeintError(
            f"{where(row)}: the time falls from {cells[before]!r} to {cells[row]!r}, as at midnight or when a "
            f"clock is put back. {ADVICE} If the rows are only out of order, sort them."
        )
    rows = np.argsort(order)
    return ranks[rows], values[rows]


def find_rate(interval: float | None, name: str, unit: str, cell: str) -> float | None:
    """Steps a second, from the `interval` between rows of a column of times and one of its cells."""
    if not interval or (scale := find_scale(interval, name, unit, cell)) is None:
        return None
    rate = 1 / (interval * scale)
    return float(round(rate)) if abs(rate - round(rate)) < 2e-4 * rate else float(f"{rate:.9g}")


def find_scale(interval: float, name: str, unit: str, cell: str) -> float | None:
    """The seconds in one unit of the times. Whole numbers may count anything, unless they are Unix times."""
    valid, values = _as_numbers([cell])
    if not valid[0]:
        return 1 / 60 if re.fullmatch(r"\d+:\d+[.,]\d+", cell) else 1.0  # 59:58.5 is in minutes and seconds
    word = (unit or re.split(r"[\W_]", name)[-1]).lower()
    if scale := SECONDS.get(WORDS.get(word.removesuffix("s"), word)):
        return scale
    if not unit and 30_000 < values[0] < 60_000 and interval < 1:  # a spreadsheet counts dates in days since 1900
        return DAY if "date" in name.lower() else None
    unix = (scale for scale in (1.0, 1e-3, 1e-6, 1e-9) if 1e9 < values[0] * scale < 2e9 and interval * scale <= HOUR)
    return next(unix, 1.0 if interval < 1 and not unit else None)


def _resumes(steps: Array, setback: Array | float, usual: float) -> Array:
    """Whether steps back in time would be ordinary steps forward, had the clock not fallen by `setback`."""
    forward = steps + setback
    return np.asarray((forward > 0) & (forward <= 2 * usual) & (forward < setback / 2))


def _counter_restarts(values: Array, series: Array, back: Array, usual: float) -> Array:
    """(rows - 1,): where numbers start again near zero, as in 22, 23, 0, 1, in a file that is otherwise in order."""
    rows = np.flatnonzero(back)
    first = values[np.searchsorted(series, series[rows])]
    last = values[np.searchsorted(series, series[rows], "right") - 1]
    near_zero = np.abs(values[rows + 1]) <= np.maximum(2 * usual, values[rows] / 100)
    # A series whose two ends meet may just be out of order, unless every series is turned round in that way.
    whole_cycles = len(rows) == len(np.unique(series)) > 1 and len(values) >= 6 * len(rows)
    restarts = near_zero & (first - last > (0 if whole_cycles else 2 * usual))
    return back & bool(restarts.all() and usual > 0 and len(set(series[rows])) == len(rows))


def _check_gaps(where: Where, rows: Array, times: Array, series: Array, period: float, *, shuffled: bool) -> None:
    """Refuses a series that lies close to both ends of the day, with a long gap between, if its rows don't tell."""
    order = np.lexsort((times, series))
    times = times[order]
    span = times[np.searchsorted(series, series, "right") - 1] - times[np.searchsorted(series, series)]
    gaps = np.where(np.diff(series) == 0, np.diff(times), 0)
    if (doubt := gaps > np.maximum(3 * (period - span[1:]), period / (4 if shuffled else 2))).any():
        raise FeintError(
            f"{where(rows[order[doubt.argmax() + 1]])}: the clock may pass midnight or start again within this "
            f"series, and the order of the rows doesn't settle it. {ADVICE}"
        )


def _agreed_reading(
    where: Where, texts: list[str], rows: Array, readings: list[tuple[Array, Array]]
) -> tuple[Array, Array]:
    """The times as floats and their ranks, if every reading that fits all the texts gives one order."""
    fitting = [times for valid, times in readings if valid.all()]
    if not fitting:
        bad = max(int(valid.argmin()) for valid, _ in readings)
        raise FeintError(f"{where(rows[bad])}: {texts[bad][:40]!r} can't be read as a time. {ADVICE}")
    ranks = np.array([np.unique(times, return_inverse=True)[1] for times in fitting])
    if (doubt := (ranks != ranks[0]).any(0)).any():
        bad = int(doubt.argmax())
        raise FeintError(f"{where(rows[bad])}: {texts[bad]!r} may have the year, the day or the month first. {ADVICE}")
    if fitting[0].dtype.kind != "M":
        return fitting[0].astype(float), ranks[0]
    # With the day taken for the month, 01/03 to 09/03 keep their order, but a month passes each midnight.
    return min(map(_count_from_first, fitting), key=lambda times: len(find_gaps(np.unique(times))[0])), ranks[0]


def _count_from_first(dates: Array) -> Array:
    """Seconds since the earliest date. Daily values with none on a weekend are taken for working days."""
    days = dates.astype("M8[D]")
    if (days == dates).all() and np.is_busday(days).all() and len(days) > 5 and np.median(np.diff(np.sort(days))) == 1:
        return np.asarray(np.busday_count(days.min(), days) * float(DAY))
    return np.asarray((dates - dates.min()) / np.timedelta64(1, "s"))


def _as_numbers(texts: Sequence[str]) -> tuple[Array, Array]:
    """Which texts are numbers, and their values. All may have one name in front, as t0 and t1 do."""
    if all(map(str.isdecimal, texts)) and max(map(len, texts)) < 20:
        return np.ones(len(texts), bool), np.array(texts, np.uint64)  # nanoseconds since 1970 don't fit a float
    prefix = re.sub(r"\d+$", "", texts[0]) if re.fullmatch(r"[A-Za-z_]+\d+", texts[0]) else ""
    values = np.array([number(text.removeprefix(prefix)) for text in texts], float)
    return np.isfinite(values), values


def _as_clock(texts: Sequence[str]) -> tuple[Array, Array]:
    """Which texts are clock times or durations, and their seconds. Minutes and seconds count as hours and minutes."""
    matches = [CLOCK.fullmatch(text) for text in texts]
    values = np.array([_seconds(*match.groups("")) if match else math.nan for match in matches])
    return np.isfinite(values), values


def _seconds(hours: str, minutes: str, seconds: str, fraction: str, half: str) -> float:
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    part = float(f"0{fraction}".replace(",", ".")) * (1 if seconds else 60)
    return hour * HOUR + int(minutes or 0) * 60 + int(seconds or 0) + part


def _period(texts: Sequence[str], times: Array) -> float:
    """After how long the clock starts again: at 12 or 24 hours, at 60 minutes, or never for a long duration."""
    if times.min() >= HOUR and times.max() < 13 * HOUR and texts[0][-1].isdigit():
        return 12 * HOUR
    if times.max() <= DAY:
        return DAY
    return 60 * HOUR if times.max() < 60 * HOUR and texts[0].count(":") == 1 else math.inf


def _as_dates(texts: Sequence[str]) -> list[tuple[Array, Array]]:
    """For each way to read the texts as dates: which of them it fits, and their times."""
    import pandas as pd

    def read(layout: str | None, *, dayfirst: bool = False, yearfirst: bool = False) -> Array:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the ambiguity that the caller checks
            dates = pd.to_datetime(pd.Series(texts, dtype=object), "coerce", dayfirst, yearfirst, True, layout)
        return dates.dt.tz_localize(None).to_numpy()

    readings = [read("ISO8601")] if re.match(r"\d{4}\D", texts[0]) else [read(None), read(None, dayfirst=True)]
    if re.match(r"\d\d?[-/.]\d\d?[-/.]", texts[0]):
        # pandas swaps the day and the month of any one date that needs it, which would mix the two readings.
        leading = pd.Series(texts).str.extract(r"^(\d+)")[0].astype(float).to_numpy()
        readings[0] = np.where(pd.DatetimeIndex(readings[0]).month == leading, readings[0], np.datetime64("NaT"))
        readings[1] = np.where(pd.DatetimeIndex(readings[1]).day == leading, readings[1], np.datetime64("NaT"))
    if re.match(r"\d\d[-/.]\d\d[-/.]\d\d\b", texts[0]):
        # 24/01/31 may have the year first, which is plausible only if it brings the dates closer together.
        year_first = read("mixed", yearfirst=True)
        if not any(np.ptp(dates) <= np.ptp(year_first) for dates in readings):
            readings.append(year_first)
    return [(~np.isnat(dates), dates) for dates in readings]
