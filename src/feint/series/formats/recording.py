"""Tells a recording, which has a row for each time step, from a table with a series in each row."""

import re
from collections.abc import Sequence

import numpy as np

from feint.core.errors import FeintError
from feint.options.series import ReadOptions
from feint.series.formats.header import is_step_name, stem
from feint.series.formats.records import Array, Records
from feint.series.formats.shape import Shape

MIN_ROWS = 10  # fewer rows show no pattern
MAX_ROWS, MAX_COLUMNS = 1_000, 64  # the part of a table whose values are examined
FEW_COLUMNS, MANY_COLUMNS = 8, 32  # series are seldom as short as the first, and recordings seldom wider than the last
CALENDAR = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?")
CHANNEL = re.compile(r"(ch|chan|channel|sensor|lead|axis|electrode)[\W_]*#")
SENSOR = re.compile(r"(e[cem]g|acc|accel|gyro?|mag|temp)[\W_]*#")  # these name steps too, where there are many


class RecordingError(FeintError):
    """A table of time steps, where series were expected."""

    def __init__(self, source: str, sign: str = "", advice: str = "") -> None:
        cause = f": this looks like a recording, since {sign}, so it needs cutting into windows." if sign else ""
        super().__init__(source + cause + advice)


def refuse_recording(
    records: Records,
    names: Sequence[str],
    options: ReadOptions,
    shape: Shape | None,
    advice: str = "",
    index: Sequence[str] = (),
) -> None:
    """Raises if the rows that were read as series look like time steps, unless `--rows series` says otherwise.

    `names` are the titles of the value columns, if any, and `index` has cells of a first column that was left out.
    """
    values = records.x.reshape(len(records.x), -1)
    length = shape.length if shape else None
    if not options.get("rows") and length != 1 and (sign := _find_sign(values, records.y, names, length, index)):
        raise RecordingError(records.source, sign, advice)


def _find_sign(values: Array, y: Array, names: Sequence[str], length: int | None, index: Sequence[str]) -> str | None:
    """What shows that the rows of `values` (rows, columns) are time steps. `length` is the monitor's, if any."""
    rows, columns = values.shape
    if rows < MIN_ROWS:
        return None
    if columns == 1:
        return "each row has a single value"
    labels = np.unique(y if y.ndim == 1 else y @ 2.0 ** np.arange(y.shape[1]), return_inverse=True)[1]
    if 2 * labels.max() >= rows:  # these are ids or times, not classes
        labels = np.zeros_like(labels)
    classes, runs = labels.max() + 1, np.count_nonzero(np.diff(labels)) + 1
    in_runs, fits = 4 * runs <= rows, columns == length

    head = values[:MAX_ROWS, :MAX_COLUMNS].astype(float)
    z = _standardise(head, labels[:MAX_ROWS])
    correlations = z.T @ z / len(z)
    # `across` is the correlation of neighbouring columns, and `down` that of rows one, two and three apart.
    across = float(np.diagonal(correlations, 1).mean()) if z.shape[1] > 1 else 0.0
    # Neighbouring steps are more alike than distant ones, whereas channels come in no such order.
    ordered = z.shape[1] > 3 and across - correlations[np.triu_indices(z.shape[1], 2)].mean() > 0.3
    down = [float((z[lag:] * z[:-lag]).mean()) if z.size else 0.0 for lag in (1, 2, 3)]
    chance = max(0.3, 4 * np.sqrt((correlations**2).mean() / len(z))) if z.size else 1.0
    follows, smooth = "each row carries on from the one before", _is_smooth(z)

    is_steps = bool(names) and all(is_step_name(name) or CALENDAR.fullmatch(name.casefold()) for name in names)
    # Rows sorted by an unknown class or subject resemble their neighbours too, but they don't change gradually.
    needs_smooth = is_steps or columns > MANY_COLUMNS or (classes == 1 and columns >= (length or 0))
    if down[0] > chance and 1 - down[0] < 0.7 * (1 - across) and not ordered and (smooth or not needs_smooth):
        return follows
    if is_steps:
        return None
    if has_clock(head).any():
        return "one of its columns counts the time"
    is_channels = _names_channels(names)
    if (is_channels or columns <= FEW_COLUMNS) and max(map(abs, down)) > chance and (smooth or not needs_smooth):
        return follows
    if fits or not in_runs:
        return None
    if is_channels and not ordered:
        return f"its columns ({', '.join(names[:3])}{', ...' * (columns > 3)}) are named like channels, not steps"
    if columns <= 2 * FEW_COLUMNS and index and _are_times(index):
        return "its first column holds times"
    spreads = np.log10([spread for spread in head.std(0) if spread > 0])
    if columns <= 2 * FEW_COLUMNS and (np.abs(np.diff(spreads)) > 1.5).sum() > 1:
        return "its columns differ in scale as channels do"
    if not names and (columns <= 3 or (columns <= FEW_COLUMNS and runs >= 2 * classes and 8 * runs <= rows)):
        return f"its {rows:,} rows have only {columns} values each{', and labels in long runs' * int(classes > 1)}"
    return None


def _standardise(values: Array, labels: Array) -> Array:
    """The columns that vary, without spikes or the mean of each class, at unit variance and with 0 where missing."""
    values = values[:, ~np.isnan(values).all(0)]
    low, middle, high = np.nanpercentile(values, [2, 50, 98], axis=0).reshape(3, -1)
    values = np.where(np.isnan(values), middle, values).clip(low, high) - middle
    for label in np.unique(labels):
        values[labels == label] -= values[labels == label].mean(0)
    spread = values.std(0)
    varies = spread > 1e-9 * (high - low)
    return np.asarray(values[:, varies] / spread[varies])


def _is_smooth(z: Array) -> bool:
    """Whether a row is usually much nearer to the next than to one a few rows on."""
    near, far = (np.median(((z[lag:] - z[:-lag]) ** 2).sum(1)) for lag in (1, 4))
    return bool(near < 0.6 * far)


def has_clock(values: Array) -> Array:
    """Marks one or two columns that, unlike the others, rise evenly from row to row or are as large as Unix times."""
    steps = np.nan_to_num(np.diff(values, axis=0))
    usual = np.median(steps, 0)
    even = (np.abs(steps - usual) < usual / 2).mean(0) > 0.8
    huge = (values > 1e9).all(0) & ((steps >= 0).mean(0) > 0.9)  # float32 rounds their steps away
    return np.asarray((even | huge) & ((even | huge).sum() <= min(2, values.shape[1] / 2)))


def _names_channels(names: Sequence[str]) -> bool:
    """Whether the names are those of sensors, such as ch1 and ch2, or aren't numbered in series as steps are."""
    stems = {stem(name) for name in names}
    is_sensors = all(CHANNEL.fullmatch(name) or (len(names) <= 16 and SENSOR.fullmatch(name)) for name in stems)
    return bool(names) and (is_sensors or len(stems) > max(1, len(names) / 3))


def _are_times(cells: Sequence[str]) -> bool:
    """Whether the cells are times of day, or rising numbers too far apart to count the rows."""
    if all(map(str.isdecimal, cells)):
        return bool(np.diff(np.array(cells, float)).min() >= 5)
    return all(re.search(r"\d:\d\d", cell) for cell in cells)
