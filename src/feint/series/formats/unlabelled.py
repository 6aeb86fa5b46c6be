"""Tables of new series, which may have no labels. The monitor's shape helps to tell labels from values."""

from dataclasses import replace

import numpy as np

from feint.core.errors import FeintError, require
from feint.series.formats import long, wide
from feint.series.formats.cells import is_missing, is_text, number
from feint.series.formats.columns import Columns, has_few_values, is_discrete
from feint.series.formats.header import is_step_name, stem
from feint.series.formats.options import says_unlabelled
from feint.series.formats.records import Origin, Records, gather
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table

ENOUGH_ROWS = 20  # with fewer rows, a column may have few distinct values by chance


def parse(table: Table, columns: Columns, shape: Shape, *, label_first: bool) -> Records:
    """`label_first` is the UCR archive's convention, which decides only where there is an extra column."""
    require(columns.values, f"{table.origin.source}: no column is left for the values.")
    if _y_is_channel(table, columns, shape):
        columns = replace(columns, labels=[], values=sorted([*columns.values, *columns.labels]))
    if columns.time is not None:
        records = _parse_long(table, columns, columns.time, shape)
    elif len(columns.values) == shape.channels and not columns.keys and shape.length != 1:  # one series, a step a row
        records = gather(Origin(table.origin.source), [table.read([], columns.values)[1].T], None, optional=True)
    else:
        records = _parse_wide(table, columns, shape, label_first)
    return records if records.classes else replace(records, y=np.where(records.y == "?", "", records.y))


def _parse_wide(table: Table, columns: Columns, shape: Shape, label_first: bool) -> Records:
    columns = _with_id(table, columns, shape, label_first)
    if _label_is_unknown(table, columns) and (label := _find_label(table, columns, shape, label_first)) is not None:
        columns = replace(columns, labels=[label], values=[column for column in columns.values if column != label])
    transposed = len(columns.values) < len(table) == shape.length
    require(
        table.options.get("label") or table.options.get("rows") or columns.keys or not transposed,
        f"{table.origin.source}: there is a row for each of the monitor's {shape.length} steps. {wide.IF_LONG} "
        "If each column is a series, transpose the table. If each row is one, pass --rows series.",
    )
    return wide.collect(table, columns, shape)


def _label_is_unknown(table: Table, columns: Columns) -> bool:
    return not (columns.labels or says_unlabelled(table.options))


def _parse_long(table: Table, columns: Columns, time: int, shape: Shape) -> Records:
    if columns.id is None:
        long.require_id(table, time, unless=len(columns.values) == shape.channels)
    if _label_is_unknown(table, columns):
        for column in columns.values:
            name = table.title(column)
            advice = f"Pass --label {name} or --ignore {name}."
            require(
                not _is_mostly_text(table.sample[column]), f"{table.origin.source}: column {name} holds text. {advice}"
            )
    records = long.collect(table, columns, time, optional=True)
    if records.ids is not None and records.ids[-1].lower() in wide.SUMMARIES:
        raise FeintError(f"{table.origin.at(-1)}: {records.ids[-1]!r} looks like a summary, not a series. Remove it.")
    if _label_is_unknown(table, columns):
        low, high = np.fmin.reduce(records.x, 2), np.fmax.reduce(records.x, 2)
        if (constant := ((low == high) & (low % 1 == 0)).all(0)).any():
            raise _ambiguity_error(
                table, columns.values[constant.argmax()], "holds one whole number a series, as a label would"
            )
    return records


def _y_is_channel(table: Table, columns: Columns, shape: Shape) -> bool:
    """Whether a column called `y` is the channel of x, y and z, and not the label."""
    if table.options.get("label") or [table.title(column).lower() for column in columns.labels] != ["y"]:
        return False
    if shape.channels is None:
        return columns.time is not None and not is_discrete(table.sample[columns.labels[0]])
    return len(columns.values) + 1 == shape.channels


def _with_id(table: Table, columns: Columns, shape: Shape, label_first: bool) -> Columns:
    """Takes a first column that names the rows for their ids, unless it may be needed as a step or as the labels."""
    first, *rest = columns.values
    cells, undecided = table.sample[first], _label_is_unknown(table, columns)
    apart, indexes = (
        _cannot_be_step(table, columns.values, first),
        first not in wide.without_index(table, columns).values,
    )
    extra = _count_extra_columns(table, columns, shape) > int(label_first and undecided)
    names = (
        apart and not undecided and is_discrete(cells) and len(set(cells)) == len(cells)
    )  # with labels known, this holds ids
    if rest and (names or (indexes and (apart or extra))):
        return replace(columns, id=first if columns.id is None else columns.id, values=rest)
    return columns


def _find_label(table: Table, columns: Columns, shape: Shape, label_first: bool) -> int | None:
    """The end column that holds the labels, or None if all are steps."""
    values, extra = _filled_columns(table, columns), _count_extra_columns(table, columns, shape)
    if len(values) < 2:
        return None
    beside = {values[0]: values[1], values[-1]: values[-2]}
    if apart := [end for end in beside if _cannot_be_step(table, values, end)]:
        found = [end for end in apart if is_discrete(table.sample[end]) or not any(table.sample[end])]
        return _at_most_one(table, found)
    if table.header and 1 < len({stem(table.header[column]) for column in values}) < len(values):
        return None  # the names put every column in a channel
    found = [end for end in beside if is_discrete(table.sample[end]) or _looks_like_labels(table, end, beside[end])]
    if extra > 0:
        found = [end for end in found if not is_step_name(table.title(end))]
        if len(found) == 2 and len(table) >= ENOUGH_ROWS:
            found = [end for end in found if has_few_values(table.sample[end])] or found
        label = _at_most_one(table, found[:1] if label_first and not table.header else found)
        if label is not None and _could_be_step(table, label, beside[label]):
            cause = f"may hold labels, or a step of series that have {len(values)} where the monitor takes"
            raise _ambiguity_error(table, label, f"{cause} {shape.length}")
        return label
    for end in found:  # it may be the label of series that are shorter than the monitor takes
        if extra < 0 or _looks_like_labels(table, end, beside[end]):
            raise _ambiguity_error(table, end, "may hold labels or a time step")
    return None


def _filled_columns(table: Table, columns: Columns) -> list[int]:
    """The values, without the empty cells that delimiters leave at the ends of the lines."""
    values = list(columns.values)
    while values and not table.header and not any(table.sample[values[-1]]):
        values.pop()
    return values


def _count_extra_columns(table: Table, columns: Columns, shape: Shape) -> int:
    """How many more columns there are than the monitor takes. Negative where that isn't known."""
    channels = (shape.channels or 1) if table.header else 1
    return -1 if shape.length is None else len(_filled_columns(table, columns)) - channels * shape.length


def _cannot_be_step(table: Table, values: list[int], column: int) -> bool:
    """Whether the column can't be a step: it holds text, or it alone isn't named like the numbered steps."""
    stems = [stem(table.header[other]) for other in values] if table.header else []
    odd = len(set(stems)) < len(stems) and stems.count(stem(table.header[column])) == 1
    return odd or _is_mostly_text(table.sample[column])


def _looks_like_labels(table: Table, column: int, beside: int) -> bool:
    """Whether the column is more like labels than its neighbour is: whole beside fractions, or far more repetitive."""
    cells, others = table.sample[column], table.sample[beside]
    repetitive = 2 * len(set(cells)) <= len(set(others)) and not any(map(is_missing, cells))
    return repetitive or (is_discrete(cells) and not is_discrete(others))


def _could_be_step(table: Table, column: int, beside: int) -> bool:
    """Whether an end column with few or whole values could be a step of series that are too long for the monitor."""
    ours, theirs = (
        np.array([number(cell.replace(",", ".")) for cell in table.sample[end]], float) for end in (column, beside)
    )
    ours, theirs = ours[np.isfinite(ours)], theirs[np.isfinite(ours)]
    at_rest = not ours.any()  # series often start or end at zero
    continues = len(ours) and (np.abs(theirs - ours) <= np.abs(ours) / 4).mean() > 0.9
    if at_rest or continues or (ours % 1).any():
        return True
    if not is_discrete(table.sample[beside]):
        return len(ours) >= ENOUGH_ROWS and not has_few_values(table.sample[column])
    # Where the values are whole too, labels have to be far smaller or far more repetitive.
    return not (5 * np.abs(ours).max() < np.median(np.abs(theirs)) or 4 * len(set(ours)) <= len(set(theirs)))


def _is_mostly_text(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_text, filled)) > len(filled)


def _at_most_one(table: Table, found: list[int]) -> int | None:
    require(
        len(found) < 2,
        f"{table.origin.source}: the columns {' and '.join(map(table.title, found))} both look like labels. "
        "Choose one with --label, and say what the other is with --id or --ignore if it isn't a time step.",
    )
    return found[0] if found else None


def _ambiguity_error(table: Table, column: int, cause: str) -> FeintError:
    name = table.title(column)
    return FeintError(
        f"{table.origin.source}: column {name} {cause}. Pass --label {name}, or --label none if it holds values."
    )
