"""Delimited text in its three layouts: long, wide, and the UCR archive's, which is wide with the label first."""

from dataclasses import replace

from feint.core.errors import require
from feint.series.formats import long, unlabelled, wide
from feint.series.formats.cells import is_text
from feint.series.formats.columns import Columns, assign, is_discrete
from feint.series.formats.options import Options
from feint.series.formats.records import Records
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table, tabulate
from feint.series.formats.text import Text


def parse(text: Text, options: Options, shape: Shape | None) -> Records:
    table = tabulate(text, options)
    if shape is not None:
        return unlabelled.parse(table, assign(table, optional=True), shape, label_first=False)
    return _parse(table, assign(table))


def parse_ucr(text: Text, options: Options, shape: Shape | None) -> Records:
    """As `parse`, except that a table without a header has its label first unless it clearly lies elsewhere."""
    table = tabulate(text, options)
    if shape is not None:
        return unlabelled.parse(table, assign(table, optional=True), shape, label_first=True)
    columns = assign(table)
    if columns.values and not (table.header or columns.labels) and _label_is_first(table, columns):
        columns = replace(columns, labels=columns.values[:1], values=columns.values[1:])
    return _parse(table, columns)


def _parse(table: Table, columns: Columns) -> Records:
    return wide.parse(table, columns) if columns.time is None else long.parse(table, columns, columns.time)


def _label_is_first(table: Table, columns: Columns) -> bool:
    first, found = columns.values[0], wide.label_candidates(table, columns)
    cells = table.sample[first]
    if found and first not in found:
        require(
            not is_discrete(cells) or any(map(is_text, table.sample[found[0]])),
            f"{table.origin.source}: the label may be in column {first + 1} or {found[0] + 1}. Say which with --label.",
        )
        return False
    # Some archive sets have one series a class, so the labels needn't repeat.
    return is_discrete(cells) or len(set(cells)) <= max(2, len(cells) / 2)
