"""Tells a table's title and header from its series, and reads the names in the header."""

import re

import numpy as np

from feint.core.errors import FeintError
from feint.options.series import ReadOptions
from feint.series.formats.cells import is_missing, is_number, is_text, number
from feint.series.formats.records import Origin

# The names by which a column's role is known, as `normalise_name` spells them.
NAMES = {
    "label": {"label", "labels", "class", "classlabel", "target", "y"},
    "id": {"id", "series", "seriesid", "sampleid", "caseid", "instance", "instanceid", "recordid", "uniqueid"},
    "time": {"time", "t", "timestamp", "timestep", "timepoint", "step", "date", "datetime"},
    "group": {"group", "groupid", "patient", "patientid", "subject", "subjectid", "machine", "machineid"},
    "index": {"", "index", "idx", "row", "unnamed0"},
    "remarks": {"remark", "remarks", "note", "notes", "comment", "comments"},
}
LAST_NUMBER = re.compile(r"[-+]?\d(?:[-+\d.,:/ ]|[eET](?=[-+\d]))*(?=\D*$)")
STEP_NAME = re.compile(r"(.*[\W_])?((t|time|step|timestep|lag|hour|day|week|month)[\W_]*#|#\s*(ms|s|sec|min|h))")


def stem(name: str) -> str:
    """The name that a channel's steps share: `ax#` for `ax12`."""
    return LAST_NUMBER.sub("#", name.casefold())


def is_step_name(name: str) -> bool:
    """Whether the name says that its column is a time step, as `t0` and `5ms` do. `V1` and `1` could be anything."""
    return STEP_NAME.fullmatch(stem(name)) is not None


def check_step_order(source: str, names: list[str]) -> None:
    """Refuses the steps of one channel if they were sorted as text, as in t1, t10, t2."""
    numbers = [[float(part) for part in re.findall(r"\d+(?:\.\d+)?", name)] for name in names]
    if len(set(map(stem, names))) == 1 and names == sorted(names) and numbers != sorted(numbers):
        raise FeintError(f"{source}: the steps are out of order, sorted as text. Sort them by their numbers.")


def normalise_name(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    return re.sub(r"(?<=.)[(\[]\D*[)\]]$|[\W_]", "", name.casefold())


def split_unit(title: str) -> tuple[str, str]:
    """The name and the unit in a title such as `Flow (l/min)`."""
    match = re.fullmatch(r"(.+?)\s*[(\[]([^\d()\[\]][^()\[\]]*)[)\]]", title)
    return (match[1], match[2]) if match else (title, "")


def find_header(head: list[list[str]], origin: Origin, options: ReadOptions) -> tuple[int, list[str], list[str]]:
    """The first row of values among a table's first rows, and the header and the units above it, if any."""
    has_header = options.get("header")
    top = None if has_header is False else _header_row(head)
    top = _title_rows(head) if top is None else top
    if has_header is None:
        has_header = _is_header(head[top], head[top + 1 :], options)
    if has_header is None:
        raise FeintError(f"{origin.at(top)}: this may be a header or a series. Say which with --header or --no-header.")
    names = head[top] if has_header else []
    start = top + has_header
    while any(names[1:]) and not any(map(is_step_name, names)) and _holds_units(head[start:]):
        start += 1
    units = head[top + 1] if start > top + 1 else []
    return start, names[: max((column + 1 for column, name in enumerate(names) if name), default=0)], units


def _holds_units(rows: list[list[str]]) -> bool:
    """Whether the first row has no values, and has words where later rows have numbers."""
    if len(rows) < 3 or any(is_number(cell) or re.match(r"#\w|\d+[-:/.]\d", cell) for cell in rows[0]):
        return False
    return any(is_text(cell) and _is_numeric_column(rows[len(rows) // 2 :], at) for at, cell in enumerate(rows[0]))


def _header_row(head: list[list[str]]) -> int | None:
    """The first row as wide as the table, if it has names and only notes come before it."""
    filled = [[cell for cell in row if cell] for row in head]
    width = max(map(len, filled[len(filled) // 2 :]))
    for row, cells in enumerate(filled):
        below = filled[row + 1] if row + 1 < len(head) else []
        # A logger's first line may be as wide as the header below it, or wider.
        is_note = len(head[row]) > len(head[-1]) or not all(map(is_text, cells))
        if is_note and len(below) >= max(width, 2) and all(map(is_text, below)) and any(map(is_number, head[-1])):
            continue
        if len(cells) >= max(width - 1, min(width, 3)):
            named = any(normalise_name(cell) in NAMES["label"] for cell in _unique_text(cells, head[row + 1 :]))
            return row if named or all(map(is_text, cells)) else None
        if 2 * sum(map(is_number, cells)) > len(cells):
            break
    return None


def _title_rows(head: list[list[str]]) -> int:
    """How many rows have only one cell of text, which isn't a label further down."""
    for row, cells in enumerate(head):
        if sum(map(bool, cells)) != 1 or not _unique_text(cells, head[row + 1 :]):
            return row
    return 0


def _unique_text(row: list[str], below: list[list[str]]) -> list[str]:
    """The row's cells of text that occur in no row below. A label would occur again."""
    texts = [cell for cell in row if is_text(cell)]
    shared = {cell for cells in below if cells != row for cell in cells} if texts else set()
    return [cell for cell in texts if cell not in shared]


def _is_header(row: list[str], below: list[list[str]], options: ReadOptions) -> bool | None:
    """Whether the row is a header, or None if that is ambiguous."""
    numbers, unique = _numbers(row), _unique_text(row, below)
    if row[0] in unique and not any(any(cells[1:]) for cells in [row, *below]):  # one series, a step a line
        return any(is_number(cells[0]) for cells in below)
    if not numbers:
        return len(unique) > 1 and (2 * len(unique) > sum(map(bool, row)) or None)
    given = {normalise_name(name) for value in options.values() if isinstance(value, str) for name in value.split(",")}
    named = any(normalise_name(cell) in NAMES["label"] | given - {""} for cell in unique)
    # Text above numbers suggests a header. Text above other text may just be a rare label.
    misplaced = sum(is_text(cell) and _is_numeric_column(below, column) for column, cell in enumerate(row))
    counts = _is_axis(numbers) and 2 * sum(_is_axis(_numbers(cells)) for cells in below) < max(len(below), 1)
    if misplaced > len(numbers) or (named and (counts or misplaced)) or (misplaced and counts):
        return True
    return None if named or misplaced or counts else False


def _numbers(row: list[str]) -> list[float]:
    values = (number(cell.replace(",", ".")) for cell in row if not is_missing(cell))
    return [value for value in values if value is not None]


def _is_numeric_column(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row)]
    return any(map(is_number, cells)) and not any(map(is_text, cells))


def _is_axis(values: list[float]) -> bool:
    """Whether numbers could name time steps: evenly spaced, or many and in order. Either end may be a label."""
    with np.errstate(all="ignore"):
        gaps = np.diff(values[1:-1] if len(values) > 5 else values)
        ordered = len(gaps) > 1 and ((gaps > 0).all() or (gaps < 0).all())
        return bool(ordered and (len(gaps) > 10 or np.allclose(gaps, gaps[0], rtol=0.01, atol=0)))
