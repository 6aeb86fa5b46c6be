"""Tells a table's title and header from its series."""

import re

import numpy as np

from feint.core.errors import FeintError
from feint.series.formats.cells import is_missing, is_number, is_text, number
from feint.series.formats.options import Options
from feint.series.formats.records import Origin

# The names by which a column's role is known, as `plain` spells them.
NAMES = {
    "label": {"label", "labels", "class", "classlabel", "target", "y"},
    "id": {"id", "series", "seriesid", "sampleid", "caseid", "instance", "instanceid", "recordid", "uniqueid"},
    "time": {"time", "t", "timestamp", "timestep", "timepoint", "step", "date", "datetime"},
    "group": {"group", "groupid", "patient", "patientid", "subject", "subjectid", "machine", "machineid"},
    "index": {"", "index", "idx", "row", "unnamed0"},
}


def plain(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    return re.sub(r"(?<=.)[(\[]\D*[)\]]$|[\W_]", "", name.casefold())


def locate(head: list[list[str]], origin: Origin, options: Options) -> tuple[int, list[str]]:
    """The first row of series among a table's first rows, and the header above it if there is one."""
    top = _title_rows(head)
    has_header = options.get("header")
    if has_header is None:
        has_header = _is_header(head[top], head[top + 1 :], options)
    if has_header is None:
        raise FeintError(f"{origin.at(top)}: this may be a header or a series. Say which with --header or --no-header.")
    names = head[top] if has_header else []
    return top + has_header, names[: max((column + 1 for column, name in enumerate(names) if name), default=0)]


def _title_rows(head: list[list[str]]) -> int:
    """How many rows are notes: narrow ones above a header, or else lone cells of text that no series shares."""
    filled = [[cell for cell in row if cell] for row in head]
    width = max(map(len, filled[len(filled) // 2 :]))
    for row, cells in enumerate(filled):
        if len(cells) >= max(width - 1, min(width, 3)) and (all(map(is_text, cells)) or _has_label(head, row)):
            return row
        if 2 * sum(map(is_number, cells)) > len(cells):
            break
    for row, cells in enumerate(filled):
        if len(cells) != 1 or not is_text(cells[0]) or any(cells[0] in other for other in filled[row + 1 :]):
            return row
    return 0


def _has_label(head: list[list[str]], row: int) -> bool:
    return any(plain(cell) in NAMES["label"] for cell in _unshared(head[row], head[row + 1 :]))


def _unshared(row: list[str], below: list[list[str]]) -> list[str]:
    """The row's text that doesn't recur, as a label would."""
    texts = [cell for cell in row if is_text(cell)]
    shared = {cell for cells in below for cell in cells} if texts else set()
    return [cell for cell in texts if cell not in shared]


def _is_header(row: list[str], below: list[list[str]], options: Options) -> bool | None:
    """None where it can't be told."""
    numbers = _numbers(row)
    if not numbers:
        return sum(map(is_text, row)) > 1
    given = {plain(name) for value in options.values() if isinstance(value, str) for name in value.split(",")}
    named = any(plain(cell) in NAMES["label"] | given - {""} for cell in _unshared(row, below))
    # Only text above numbers stands out: above other text it may be a rare label.
    misplaced = sum(is_text(cell) and _numeric(below, column) for column, cell in enumerate(row))
    counts = _evenly_spaced(numbers) and not any(_evenly_spaced(_numbers(cells)) for cells in below)
    if misplaced > len(numbers) or (named and (counts or misplaced)) or (misplaced and counts):
        return True
    return None if named or misplaced or counts else False


def _numbers(row: list[str]) -> list[float]:
    values = (number(cell.replace(",", ".")) for cell in row if not is_missing(cell))
    return [value for value in values if value is not None]


def _numeric(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row)]
    return any(map(is_number, cells)) and not any(map(is_text, cells))


def _evenly_spaced(values: list[float]) -> bool:
    with np.errstate(all="ignore"):
        gaps = np.diff(values)
        return len(gaps) > 1 and gaps[0] != 0 and np.allclose(gaps, gaps[0], rtol=0.01, atol=0)
