"""A table with a row for each time step, in any order: an id, a time, the label and a column for each channel."""

import re
from dataclasses import replace

import numpy as np

from feint.core.errors import require
from feint.series.formats.columns import Columns, read_labels
from feint.series.formats.grid import place_on_grid
from feint.series.formats.limits import MAX_STEPS, check_shape
from feint.series.formats.records import Array, Origin, Records, gather, name_of
from feint.series.formats.table import Coded, Table
from feint.series.formats.times import find_rate, read_times


def parse(table: Table, columns: Columns, time: int) -> Records:
    require_id(table, time, unless=columns.id is not None)
    require(columns.labels, f"{table.origin.source}: name the column of labels with --label.")
    return collect(table, columns, time)


def require_id(table: Table, time: int, *, unless: bool) -> None:
    advice = _if_wide(table, time)
    require(unless, f"{table.origin.source}: name the column that tells the series apart with --id. {advice}")


def collect(table: Table, columns: Columns, time: int, *, optional: bool = False) -> Records:
    """Without an id there is one series. New series, whose labels are `optional`, keep the order of the file."""
    import pandas as pd

    origin, source = table.origin, table.origin.source
    require(columns.values, f"{source}: no column is left for the values.")
    check_shape(source, 1, len(columns.values), 1)
    coded, values, _ = table.read_coded(columns.keys, columns.values)
    series: Array = np.zeros(len(values), np.intp)
    if columns.id is not None:
        codes, ids = coded[columns.id]
        origin.refuse((ids == "")[codes], "the id is missing. Fill it in on every row.")
        series, used = pd.factorize(codes)
        series = series if optional else _id_ranks(list(ids[used]))[series]
    cells = coded[time].names[coded[time].codes]
    ranks, times = read_times(origin.at, cells, series)
    order = np.lexsort((ranks, series))
    steps = _steps(origin, series, ranks, times, order)
    require(steps.any(), f"{source}: every id has a single row. {_if_wide(table, time)}")
    firsts = np.unique(series, return_index=True)[1]
    for column in columns.labels if columns.group is None else [*columns.labels, columns.group]:
        _check_constant(table, column, coded[column], firsts[series])
    shape = len(firsts), len(columns.values), int(steps.max()) + 1
    check_shape(source, *shape)
    origin.refuse(np.isinf(values).any(1), "a value is infinite or too large for float32. Rescale it, or empty it.")
    x = np.full(shape, np.nan, np.float32)
    x[series, :, steps] = values
    starts = origin.select(firsts.tolist())
    texts = {column: names[codes[firsts]] for column, (codes, names) in coded.items()}
    y, classes = read_labels(table, starts, columns, texts)
    groups = None if columns.group is None else texts[columns.group]
    channels, units = zip(*map(table.describe, columns.values), strict=True) if table.header else ((), ())
    names = None if columns.id is None else texts[columns.id]
    records = gather(starts, x, y, groups, classes=classes, channels=channels, ids=names, optional=optional)
    interval = _find_interval(series[order], steps[order], times[order])
    rate = find_rate(interval, *table.describe(time), cells[0])
    return replace(records, rate=rate, units=units if any(units) else (), unused=columns.name_unused(table))


def _find_interval(series: Array, steps: Array, times: Array) -> float | None:
    """The time from one step to the next, if it is about the same throughout. The rows are sorted."""
    same = np.diff(series) == 0
    intervals = np.diff(times)[same] / np.diff(steps)[same]
    return float(intervals.mean()) if len(intervals) and intervals.max() <= 1.6 * intervals.min() else None


def _if_wide(table: Table, time: int) -> str:
    return f"If each row is a whole series, pass --ignore {table.title(time)}."


def _id_ranks(ids: list[str]) -> Array:
    """Natural order, `s2` before `s10`, so that the order of the rows doesn't matter."""
    keys = [(re.sub(r"\d+", lambda digits: digits[0].zfill(40), name), name) for name in ids]
    return np.argsort(sorted(range(len(ids)), key=keys.__getitem__))


def _steps(origin: Origin, series: Array, ranks: Array, times: Array, order: Array) -> Array:
    """(rows,): each row's place in its series. `order` sorts the rows by series and time."""
    repeated, steps = np.zeros(len(order), bool), np.empty(len(order), np.intp)
    repeated[order[1:]] = (np.diff(series[order]) == 0) & (np.diff(ranks[order]) == 0)
    origin.refuse(
        repeated,
        "an earlier row has the same id and time. Keep one row, with a column for each channel. If the clock was put "
        "back or is too coarse, number the steps instead.",
    )
    steps[order] = place_on_grid(times[order], series[order])
    origin.refuse(
        (steps >= MAX_STEPS) & (np.bincount(series)[series] <= MAX_STEPS),
        f"the missing rows before this one take its series past {MAX_STEPS:,} steps. Start a new id after a pause.",
    )
    return steps


def _check_constant(table: Table, column: int, cells: Coded, firsts: Array) -> None:
    codes = np.unique(np.array([*map(name_of, cells.names)], object), return_inverse=True)[1][cells.codes]
    table.origin.refuse(
        codes != codes[firsts],
        f"{table.title(column)!r} differs from an earlier row with this id. "
        "Give every row of a series the same, or choose other columns with --id and --label.",
    )
