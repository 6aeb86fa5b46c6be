"""A table with a row for each time step, as one recording or as one for each id."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from feint.core.errors import FeintError, require
from feint.series.formats.advice import guess_roles, suggest_options
from feint.series.formats.cells import number
from feint.series.formats.columns import Columns, assign_roles, drop_remarks, find_columns, find_named, is_discrete
from feint.series.formats.grid import find_gaps
from feint.series.formats.header import NAMES, is_step_name, normalise_name
from feint.series.formats.options import as_list, says_unlabelled
from feint.series.formats.records import Array, Origin, name_of
from feint.series.formats.selection import find_channels
from feint.series.formats.table import Coded, Table
from feint.series.formats.times import find_rate, find_scale, read_times
from feint.series.recordings.recording import Recording

COUNTERS = {"record", "recordnumber", "sample", "samplenumber", "n", "no", "count", "counter", "frame", "seq"}
OWNERS = re.compile(
    r"(recording|run|trial|session|file|user|participant|person|device|patient|subject|subj|machine)"
    r"(id|name|no|nr|num|number|code)?"
)
CLOCKS = re.compile(r"(elapsed)?(time|timestamp)(s|ms|us|ns|sec|seconds)?|elapsed|seconds|sec|ms|millis")
TIME_WORDS = {"time", "timestamp", "date", "datetime", "elapsed", "epoch", "uptime", "seconds", "millis", "micros"}
KEY_WORDS = {"id", "code", *NAMES["label"]} - {"y"}


@dataclass(frozen=True)
class Times:
    """A column of times as floats, and its cells if they are dates or clock times."""

    values: Array
    cells: Array | None
    example: str


def read_table(table: Table, name: str, *, needs_labels: bool, index: Array | None = None) -> Iterator[Recording]:
    """The rows of an id needn't lie together. A recording also ends where the group changes.

    `index` numbers the rows of a data frame, and so shows where some were filtered out.
    """
    columns = _assign_columns(table, needs_labels)
    keys = [column for column in columns.keys if column != columns.time]
    coded, values, blocks = table.read_coded(keys, columns.values, columns.time)
    owners = [(role, at) for role, at in (("id", columns.id), ("group", columns.group)) if at is not None]
    series: Array = np.zeros(len(values), np.int8)
    for role, column in owners:
        codes, names = coded[column]
        require((names != "")[codes].all(), f"{table.origin.source}: the {role} is missing on some rows. Fill it in.")
        series = series.astype(np.int64) * len(names) + codes
    times = None if columns.time is None else _read_times(blocks, series)
    # In a lone column, a blank line may be a missing value.
    if index is None and len(table.sample) == 1:
        index = np.concatenate([np.array(origin.lines) for origin, _ in blocks])
    channels, units = zip(*map(table.describe, columns.values), strict=True) if table.header else ((), ())
    common = Recording(name, values, channels=channels, units=units, unused=columns.name_unused(table))
    for found in _find_rows(series, times):
        rows = found if times is None else _drop_repeats(found, times.values, values)
        first = rows.start if isinstance(rows, slice) else rows[0]
        own = {role: name_of(coded[column].names[coded[column].codes[first]]) for role, column in owners}
        recording = replace(common, name="/".join([name, *own.values()]), values=values[rows].T, group=own.get("group"))
        if columns.labels:
            codes, names = coded[columns.labels[0]]
            recording = _with_labels(recording, Coded(codes[rows], names), table.options.get("events") is not None)
        if times is not None and columns.time is not None:
            recording = _with_times(recording, times, rows, *table.describe(columns.time))
        elif not isinstance(places := rows if index is None else index[rows], slice):
            gaps = np.flatnonzero(np.diff(places) > 1) + 1
            if 4 * len(gaps) < len(places):  # otherwise several recordings take turns, row by row
                recording = replace(recording, gaps=gaps)
        yield recording


def _assign_columns(table: Table, needs_labels: bool) -> Columns:
    source, options = table.origin.source, table.options
    require(
        options.get("channels") or sum(map(is_step_name, table.header)) < max(2, len(table.header) / 2),
        f"{source}: its columns are named like steps, so each row is a series already. Leave --window out, or name "
        "the columns with --channels if they are channels.",
    )
    labels = find_columns(table, options.get("events")) or find_named(table, "label")
    advice = f"To read it as a recording, {suggest_options(table)}"
    require(len(labels) < 2, f"{source}: a recording has one column of labels. Choose it with --label.")
    require(labels or not needs_labels, f"{source}: no column is named as the label. {advice}")
    # Labels are settled here, so that y is a channel beside x.
    chosen = table.title(labels[0]) if labels else "none"
    try:
        columns = assign_roles(replace(table, options={**options, "label": chosen}), optional=True)
    except FeintError as error:
        raise FeintError(f"{error} {advice}") from None
    names = {column: normalise_name(table.title(column)) for column in columns.values}
    if owners := [table.title(column) for column, name in names.items() if OWNERS.fullmatch(name)]:
        require(
            columns.id is not None and columns.group is not None,
            f"{source}: the column {owners[0]!r} may tell recordings or people apart. Name it with --id, --group or "
            f"--ignore. {advice}",
        )
    columns = drop_remarks(table, replace(columns, values=[at for at in names if table.title(at) not in owners]))
    clocks = [at for at, name in names.items() if CLOCKS.fullmatch(name) or _tells_time(table, at)]
    if columns.time is None:
        columns = replace(columns, time=max(clocks, key=lambda at: len(set(table.sample[at])), default=None))
    values = [column for column in columns.values if column not in clocks]
    if as_list(options.get("channels")):
        titles = [table.describe(column)[0] for column in range(len(table.sample))]
        return replace(columns, values=find_channels(source, titles, options))
    counters = [at for at in values if COUNTERS & {names[at], *_split_title(table, at)[-1:]}]
    values = [column for column in values if not (column in counters and _counts_rows(table, column))]
    values = values if table.header else [column for column in values if any(table.sample[column])]
    require(values, f"{source}: no column is left for the values.")
    # Without names, a subject or a time would pass for a channel. So would the labels of a file to check.
    roles = guess_roles(table)
    unsure = [at for role in roles for at in roles[role] if at in values and not table.header and len(values) > 1]
    if unsure and not (says_unlabelled(options) and unsure == roles.get("label")):
        raise FeintError(
            f"{source}: column {min(unsure) + 1} doesn't look like a measurement. {advice} "
            "If it is one, list the measurements with --channels."
        )
    if keys := [table.title(column) for column in values if _is_key(table, column, labels)]:
        raise FeintError(
            f"{source}: the column {keys[0]!r} looks like labels or ids, which as a channel would give the class away. "
            "Name it with --ignore, --id or --group. If it is a measurement, list the measurements with --channels."
        )
    return replace(columns, values=values)


def _split_title(table: Table, column: int) -> list[str]:
    """The words of a name such as `seconds_elapsed` or `activityID`, in lower case."""
    name = table.describe(column)[0] if table.header else ""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _tells_time(table: Table, column: int) -> bool:
    """Whether the name speaks of time and the cells are dates, clock times or numbers that mostly rise."""
    if TIME_WORDS.isdisjoint(_split_title(table, column)):
        return False
    cells = table.sample[column]
    steps = np.diff(np.array([number(cell.replace(",", ".")) for cell in cells], float))
    return all(re.match(r"\d+[-:/]\d|\d+\.\d+\.\d", cell) for cell in cells) or 3 * sum(steps < 0) < sum(steps > 0)


def _is_key(table: Table, column: int, labels: list[int]) -> bool:
    """Whether a column of whole numbers is named as labels and ids are, or has one number for each label."""
    cells = table.sample[column]
    classes = table.sample[labels[0]] if labels else ()
    is_twin = 1 < len(set(classes)) == len(set(cells)) == len(set(zip(classes, cells, strict=False))) <= len(cells) / 4
    return (is_twin or not KEY_WORDS.isdisjoint(_split_title(table, column)[-1:])) and is_discrete(cells)


def _counts_rows(table: Table, column: int) -> bool:
    cells = table.sample[column]
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))


def _read_times(blocks: list[tuple[Origin, Array]], series: Array) -> Times:
    """Empties `blocks`, to free their memory."""
    import pandas as pd

    origins = [origin for origin, _ in blocks]
    column = pd.concat([pd.Series(cells) for _, cells in blocks], ignore_index=True)
    ends = np.cumsum([len(origin.lines) for origin in origins])
    blocks.clear()

    def where(row: int) -> str:
        block = int(np.searchsorted(ends, row, "right"))
        return origins[block].at(row - ends[block] + len(origins[block].lines))

    if (missing := column.isna().to_numpy()).any():
        raise FeintError(f"{where(int(missing.argmax()))}: the time is missing. Fill it in, or --ignore its column.")
    example = str(column.iloc[0]).strip()
    if column.dtype.kind == "M":
        return Times((column - column.min()).dt.total_seconds().to_numpy(), column.array, example)  # type: ignore[arg-type]
    if column.dtype.kind in "iu":  # nanoseconds since 1970 don't fit a float
        return Times((column - column.min()).to_numpy(float), None, example)
    if column.dtype.kind == "f":
        return Times(column.to_numpy(float), None, example)
    cells = column.astype(str).str.strip().to_numpy(object)
    return Times(read_times(where, cells, series)[1], cells, example)


def _find_rows(series: Array, times: Times | None) -> Iterator[slice | Array]:
    """Each recording's rows. They are sorted by time where many are out of order, and else a step back is a gap."""
    order = None if (series[1:] >= series[:-1]).all() else np.argsort(series, kind="stable")
    ordered = series if order is None else series[order]
    for start, stop in pairwise([0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(series)]):
        rows = slice(start, stop) if order is None else order[start:stop]
        if times is not None and 4 * (times.values[rows][1:] < times.values[rows][:-1]).sum() > stop - start:
            rows = (np.arange(start, stop) if order is None else order[start:stop])[times.values[rows].argsort()]
        yield rows


def _drop_repeats(rows: slice | Array, times: Array, values: Array) -> slice | Array:
    """A logger's downloads often overlap. Rows that only repeat earlier ones could reach both sides of a split."""
    import pandas as pd

    own = times[rows]
    if not (falls := own[1:] < own[:-1]).any():
        return rows
    revisited = np.append(False, own[1:] <= np.maximum.accumulate(np.where(falls, own[:-1], -np.inf)))
    repeated = pd.DataFrame(values[rows]).assign(time=own).duplicated().to_numpy()
    # Trials whose clocks each start from zero share a few rows by chance, so a whole stretch has to repeat.
    stretches = np.append(0, falls.cumsum())
    kept = ~revisited | np.isin(stretches, stretches[revisited & ~repeated])
    return np.arange(len(times))[rows].compress(kept)


def _with_labels(recording: Recording, labels: Coded, are_events: bool) -> Recording:
    """In a column of events, empty cells and zeros are steps without one."""
    if not are_events:
        return replace(recording, labels=labels)
    events = np.flatnonzero(np.array([name_of(name) not in ("", "0") for name in labels.names])[labels.codes])
    return replace(recording, labels=Coded(labels.codes[events], labels.names), events=events)


def _with_times(recording: Recording, times: Times, rows: slice | Array, name: str, unit: str) -> Recording:
    values, cells = times.values[rows], None if times.cells is None else times.cells[rows]
    gaps, interval = find_gaps(values)
    scale = find_scale(interval, name, unit, times.example) if interval else None
    return replace(
        recording,
        gaps=gaps,
        rate=find_rate(interval, name, unit, times.example),
        seconds=(lambda steps: (values[steps] - values[0]) * scale) if scale else None,
        clock=None if cells is None else lambda steps: list(map(str, cells[steps])),
    )
