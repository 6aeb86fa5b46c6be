"""Which of a table's columns hold labels, ids, times, groups and values."""

import re
from dataclasses import dataclass, replace

import numpy as np

from feint.core.errors import FeintError, choose, require
from feint.series.formats.cells import is_missing, is_text, number
from feint.series.formats.header import NAMES, is_step_name, normalise_name
from feint.series.formats.options import as_list, says_unlabelled
from feint.series.formats.records import Array, Origin
from feint.series.formats.table import Table

ROLES = ("label", "id", "time", "group", "ignore")
FLAGS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}


@dataclass(frozen=True)
class Columns:
    """Columns by role, counted from 0. `values` has all that have no other role."""

    labels: list[int]
    id: int | None
    time: int | None
    group: int | None
    values: list[int]

    @property
    def keys(self) -> list[int]:
        return [column for column in (*self.labels, self.id, self.time, self.group) if column is not None]

    def name_unused(self, table: Table) -> tuple[str, ...]:
        """The columns that hold something and have no role."""
        used = {*self.keys, *self.values}
        return tuple(table.title(at) for at, cells in enumerate(table.sample) if at not in used and any(cells))


def assign_roles(table: Table, *, optional: bool = False) -> Columns:
    """The roles that the options give, and then those that the header's names do.

    Where labels are `optional`, `--label none` leaves out a column named like one, except `y`, which may be a channel.
    """
    unlabelled = optional and says_unlabelled(table.options)
    given = {role: _find_given(table, role) for role in ROLES}
    free = _unassigned(table, {column for columns in given.values() for column in columns})
    if unlabelled and table.header:
        free = [column for column in free if normalise_name(table.header[column]) not in NAMES["label"] - {"y"}]
    for role in ("id", "time") if unlabelled else ("label", "id", "time"):
        given[role] = given[role] or _find_by_usual_name(table, free, role)
        free = [column for column in free if column not in given[role]]
    id, time, group = (_single(table, role, given[role]) for role in ("id", "time", "group"))
    if groups := _find_by_usual_name(table, free, "group"):
        name = table.title(groups[0])
        raise FeintError(
            f"{table.origin.source}: the column {name!r} doesn't look like a measurement. "
            f"Say what it is with --group {name}, --id {name} or --ignore {name}."
        )
    return Columns(given["label"], id, time, group, free)


def find_named(table: Table, role: str) -> list[int]:
    """The columns that the role's option gives, or else those with its usual names. Beside x, y is a channel."""
    if table.options.get(role) is not None:
        return _find_given(table, role)
    taken = {column for other in ROLES for column in _find_given(table, other)}
    names = [normalise_name(name) for name in table.header]
    usual = NAMES.get(role, set()) - ({"y"} if "x" in names else set())
    return [column for column, name in enumerate(names) if name in usual and column not in taken]


def _find_given(table: Table, role: str) -> list[int]:
    return [] if role == "label" and says_unlabelled(table.options) else find_columns(table, table.options.get(role))


def drop_remarks(table: Table, columns: Columns) -> Columns:
    """Leaves out named columns of words. One with numbers, or with cells such as `12 V`, is a channel to correct."""

    def holds_remarks(column: int) -> bool:
        cells = [cell for cell in table.sample[column] if not is_missing(cell)]
        if not cells or not all(map(is_text, cells)) or is_step_name(table.header[column]):
            return False
        return 2 * sum(re.match(r"[^\W\d]", cell) is not None for cell in cells) > len(cells)

    return replace(
        columns, values=[column for column in columns.values if not (table.header and holds_remarks(column))]
    )


def read_labels(
    table: Table, origin: Origin, columns: Columns, texts: dict[int, Array]
) -> tuple[Array | None, list[str]]:
    """Each row's label (N,), or its zeros and ones (N, K) and their names."""
    if not columns.labels:
        return None, []
    if len(columns.labels) == 1:
        return texts[columns.labels[0]], []
    flags = np.array([[FLAGS.get(cell.lower(), -1) for cell in texts[column]] for column in columns.labels]).T
    origin.refuse((flags < 0).any(1), "with several --label columns, each must hold 0 or 1.")
    return flags, [table.title(column) for column in columns.labels]


def is_discrete(cells: tuple[str, ...]) -> bool:
    """Whether most cells are filled, and all with text or whole numbers."""
    values = [number(cell.replace(",", ".")) for cell in cells if not is_missing(cell)]
    return 2 * len(values) > len(cells) and all(value is None or value.is_integer() for value in values)


def has_few_values(cells: tuple[str, ...]) -> bool:
    """Whether the column could hold labels."""
    distinct = set(cells)
    # In a column of text, NA and None are labels, so only empty cells count as missing.
    words = any(map(is_text, distinct)) and 2 * cells.count("") < len(cells)
    return 2 * len(distinct) <= len(cells) and (words or is_discrete(cells))


def find_columns(table: Table, names: object) -> list[int]:
    """The columns that an option lists, each by name or by number."""
    listed = [names] if names and isinstance(names, str) and names in table.header else as_list(names)
    return list(dict.fromkeys(_column(table, name) for name in listed))


def _column(table: Table, name: str) -> int:
    source, width = table.origin.source, len(table.sample)
    matches = [column for column, title in enumerate(table.header) if title == name]
    matches = matches or [column for column, title in enumerate(table.header) if title.casefold() == name.casefold()]
    require(len(matches) < 2, f"{source}: several columns are called {name!r}. Rename them, or give a number.")
    if matches := matches or [column for column in range(len(table.header)) if table.describe(column)[0] == name]:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    require(table.header, f"{source}: there is no header, so give a number from 1 to {width} in place of {name!r}.")
    ends = [*range(width)[:10], *range(width)[-10:]]
    try:
        return int(choose("column", name, {table.title(column): column for column in ends}))
    except FeintError as error:
        raise FeintError(f"{source}: {error}") from None


def _unassigned(table: Table, taken: set[int]) -> list[int]:
    """The other columns, without a spreadsheet's empty margins and a data frame's index."""
    free = [column for column in range(len(table.sample)) if column not in taken]
    if not table.header:
        return free[next((place for place, column in enumerate(free) if any(table.sample[column])), 0) :]
    free = [column for column in free if table.header[column] or any(table.sample[column])]
    free = [column for column in free if normalise_name(table.header[column]) not in NAMES["remarks"]]
    while free and normalise_name(table.header[free[0]]) in NAMES["index"]:
        del free[0]
    return free


def _find_by_usual_name(table: Table, free: list[int], role: str) -> list[int]:
    """The column that has one of the role's usual names."""
    matches = [column for column in free if normalise_name(table.header[column]) in NAMES[role]] if table.header else []
    # A single letter is as likely a channel: x, y and z, or T for temperature.
    matches = [column for column in matches if len(table.header[column]) > 1] or matches
    if len(matches) > 1 and role != "group":
        titles = [table.title(column) for column in matches]
        raise FeintError(f"{table.origin.source}: any of {titles} may be the {role}. Choose one with --{role}.")
    return matches


def _single(table: Table, role: str, columns: list[int]) -> int | None:
    require(len(columns) < 2, f"{table.origin.source}: --{role} takes one column.")
    return columns[0] if columns else None
