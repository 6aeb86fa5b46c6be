"""Numbers and times as files spell them."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from feint.core.errors import FeintError
from feint.series.formats.records import NUMBER, Array

MISSING = {"", "?", "nan", "na", "n/a", "#n/a", "null", "none"}
OTHER_MARK = {".": ",", ",": "."}
# "1,234" is a thousand or little more than one, whereas "0,234" and "1,23" can only be fractions.
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(\1\d{3})*(?!\1)([.,]\d*)?")
CLOCK = r"\d{1,6}:\d\d:\d\d(?:\.\d{1,9})?"


def number(cell: str, decimal: str = ".", *, certain: bool = False) -> float | None:
    """The cell's value: NaN if missing, None if text. `1,234` is a thousand only if the mark `.` is `certain`."""
    if decimal == "." and NUMBER.fullmatch(cell):
        return float(cell)
    cell = cell.strip().replace("−", "-")
    if cell.lower() in MISSING:
        return math.nan
    match = GROUPED.fullmatch(cell)
    if match and match[1] != decimal and (certain or match[3] or not (match[1] == " " or EITHER_WAY.fullmatch(cell))):
        cell = cell.replace(match[1], "")
    if OTHER_MARK[decimal] in cell:
        return None
    cell = cell.replace(",", ".")
    return float(cell) if NUMBER.fullmatch(cell) or cell.lower().lstrip("+-") in ("inf", "infinity") else None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_text(cell: str) -> bool:
    return number(cell, ".") is None and number(cell, ",") is None


def is_number(cell: str) -> bool:
    return not is_missing(cell) and not is_text(cell)


def comma_separated(where: str, text: str) -> Array:
    """(L,): the values of one channel, with `?` for a missing one."""
    with suppress(ValueError):
        if text.strip():
            return np.loadtxt([text.replace("?", "nan")], np.float32, comments=None, delimiter=",", ndmin=1)
    cells = text.split(",")
    values = [number(cell) for cell in cells]
    if None in values:
        raise FeintError(f"{where}: {cells[values.index(None)][:40]!r} isn't a number. Write ? for a missing value.")
    return np.array(values)


def time_ranks(cells: Sequence[str], where: Callable[[int], str]) -> Array:
    """(T,): each cell's place among the distinct times, which are numbers, durations or dates."""
    prefix = re.sub(r"\d+$", "", cells[0]) if re.fullmatch(r"[A-Za-z_]+\d+", cells[0]) else ""  # as in t0, t1, ...
    values = [number(cell.removeprefix(prefix)) for cell in cells]
    numeric = np.array([value is not None and math.isfinite(value) for value in values])
    readings = [(numeric, np.array(values, float))] if numeric[0] else _calendar_readings(cells)
    if all(map(str.isdecimal, cells)) and max(map(len, cells)) < 20:
        readings = [(numeric, np.array(cells, np.uint64))]  # nanoseconds since 1970 don't fit a float
    ranks = [np.unique(times, return_inverse=True)[1] for valid, times in readings if valid.all()]
    advice = "Write times as numbers, or as in 2024-01-31 13:00:00."
    if not ranks:
        row = max(int(valid.argmin()) for valid, _ in readings)
        raise FeintError(f"{where(row)}: {cells[row][:40]!r} can't be read as a time. {advice}")
    if (doubt := ranks[0] != ranks[-1]).any():
        row = int(doubt.argmax())
        raise FeintError(f"{where(row)}: {cells[row]!r} may have the day or the month first. {advice}")
    return ranks[0]


def _calendar_readings(cells: Sequence[str]) -> list[tuple[Array, Array]]:
    """For each way to read the cells: which of them it fits, and their times."""
    import pandas as pd

    texts = pd.Series(cells, dtype=object)
    if re.fullmatch(CLOCK, cells[0]):
        durations = pd.to_timedelta(texts.where(texts.str.fullmatch(CLOCK)), errors="coerce")
        return [(durations.notna().to_numpy(), durations.to_numpy())]
    layouts = [("ISO8601", False)] if re.match(r"\d{4}\D", cells[0]) else [(None, False), (None, True)]
    with warnings.catch_warnings(action="ignore"):  # pandas warns of the very doubt that the caller checks
        dates = [pd.to_datetime(texts, errors="coerce", utc=True, format=f, dayfirst=d) for f, d in layouts]
    return [(date.notna().to_numpy(), date.dt.tz_localize(None).to_numpy()) for date in dates]
