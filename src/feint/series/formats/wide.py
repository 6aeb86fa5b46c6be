"""A table with a row for each series."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from feint.core.errors import FeintError, require
from feint.series.formats.cells import is_text
from feint.series.formats.columns import Columns, drop_remarks, has_few_values, is_discrete, read_labels
from feint.series.formats.header import LAST_NUMBER, check_step_order, is_step_name, stem
from feint.series.formats.limits import check_shape
from feint.series.formats.recording import refuse_recording
from feint.series.formats.records import Array, Records, gather, lengths_of
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table

SUMMARIES = {"total", "totals", "sum", "mean", "average"}
IF_LONG = "If each row is a time step, name the columns with --id and --time."


def parse(table: Table, columns: Columns) -> Records:
    columns = without_index(table, columns)
    if not columns.labels:
        columns = drop_remarks(table, _with_label(table, columns))
    return collect(table, columns)


def collect(table: Table, columns: Columns, shape: Shape | None = None) -> Records:
    """The series, once every column has its role. With a `shape` they need no labels."""
    require(columns.values, f"{table.origin.source}: no column is left for the values.")
    channels = _channels(table, columns.values) if table.header else {"": columns.values}
    check_shape(table.origin.source, len(table), len(channels), len(columns.values) // len(channels))
    texts, values = table.read(columns.keys, columns.values)
    _check_rows(table, columns, texts)
    y, classes = read_labels(table, table.origin, columns, texts)
    x = values.reshape(len(values), len(channels), -1)
    if not table.header and np.isnan(x[:, :, -1]).all():  # a delimiter that ends every line isn't a step
        x = x[:, :, : lengths_of(x).max()]
    groups = None if columns.group is None else texts[columns.group]
    ids, names = (
        None if columns.id is None else texts[columns.id],
        [name.replace("#", "").strip("_-. ") for name in channels] if len(channels) > 1 else [],
    )
    records = gather(table.origin, x, y, groups, classes=classes, channels=names, ids=ids, optional=shape is not None)
    titles = [table.title(column) for column in columns.values] if table.header else []
    refuse_recording(records, titles, table.options, shape, index=() if 0 in columns.values else table.sample[0])
    return replace(records, unused=columns.name_unused(table))


def label_candidates(table: Table, columns: Columns) -> list[int]:
    """The end columns that have few distinct values."""
    values = without_index(table, columns).values
    filled = [column for column in values if any(table.sample[column])]
    ends = [column for column in sorted({*filled[:1], *filled[-1:]}) if not is_step_name(table.title(column))]
    return [column for column in ends if has_few_values(table.sample[column])]


def _with_label(table: Table, columns: Columns) -> Columns:
    found = label_candidates(table, columns)
    if len(found) != 1:
        doubt = " and ".join(map(table.title, found))
        cause = f"the columns {doubt} both look like labels" if found else "no column is clearly the label"
        raise FeintError(f"{table.origin.source}: {cause}. Choose one with --label, by name or by number from 1.")
    return replace(columns, labels=found, values=[column for column in columns.values if column not in found])


def without_index(table: Table, columns: Columns) -> Columns:
    """Drops a first column that names the rows."""
    first, rest = columns.values[:1], columns.values[1:]
    return replace(columns, values=rest) if len(rest) > 1 and _is_index(table, first[0], rest[0]) else columns


def _is_index(table: Table, column: int, beside: int) -> bool:
    """Whether the cells are all distinct, and are text, count the rows, or are whole numbers beside fractions."""
    cells = table.sample[column]
    if len(cells) < 4 or len(set(cells)) < len(cells) or not is_discrete(cells):
        return False
    if table.header and stem(table.header[column]) == stem(table.header[beside]):
        return False
    counts = _counts_rows(table, column) and not _counts_rows(table, beside) and cells[0] in ("0", "1")
    return counts or all(map(is_text, cells)) or (len(cells) >= 10 and not is_discrete(table.sample[beside]))


def _counts_rows(table: Table, column: int) -> bool:
    numbers = [float(cell) for cell in table.sample[column] if cell.isdecimal()]
    rising = len(numbers) == len(table.sample[column]) and numbers == sorted(numbers)
    return rising and numbers[-1] - numbers[0] == len(table) - 1


def _channels(table: Table, values: list[int]) -> dict[str, list[int]]:
    """The columns of each channel: `t0, t1, ...` is one, and `ax0, ax1, ..., ay0, ay1, ...` are two."""
    source, stems = table.origin.source, defaultdict(list)
    for column in values:
        stems[stem(table.header[column])].append(column)
    if len(stems) == len(values):  # names without numbers, such as months
        hint = f"{source}: the column {table.title(values[0])!r} looks like an id, not a time step. {IF_LONG}"
        require(not has_few_values(table.sample[values[0]]), f"{hint} Otherwise number the steps: t0, t1, ...")
        return {"": values}
    steps = {name: [_step(table.header[column]) for column in group] for name, group in stems.items()}
    usual = max(steps.values(), key=len)
    if odd := [table.title(stems[name][0]) for name in stems if steps[name] != usual]:
        raise FeintError(
            f"{source}: the column {odd[0]!r} isn't named like the time steps. "
            f"Say what it is with --label, --group or --ignore. {IF_LONG}"
        )
    gaps = np.diff([float(step) for step in usual]) if all(map(str.isdecimal, usual)) else np.ones(1)
    ordered = (gaps > 0).all() or ("#" in stems and (gaps < 0).all())  # bare numbers may fall, as wavenumbers do
    require(
        ordered and [column for group in stems.values() for column in group] == values,
        f"{source}: the numbers in the header are out of order. Put the steps in order, one channel after another.",
    )
    for group in stems.values():
        check_step_order(source, [table.header[column] for column in group])
    return stems


def _step(name: str) -> str:
    return "".join(LAST_NUMBER.findall(name))


def _check_rows(table: Table, columns: Columns, texts: dict[int, Array]) -> None:
    """Refuses rows that aren't series: time steps that share an id, and a spreadsheet's totals."""
    if columns.id is not None and columns.id != columns.group:
        repeated = np.ones(len(table), bool)
        repeated[np.unique(texts[columns.id], return_index=True)[1]] = False
        table.origin.refuse(repeated, f"an earlier row has this id. {IF_LONG} If it is a patient's, use --group.")
    for cells in texts.values():
        if cells[-1].lower() in SUMMARIES and cells[-1] not in cells[:-1]:
            raise FeintError(f"{table.origin.at(-1)}: {cells[-1]!r} looks like a summary, not a series. Remove it.")
