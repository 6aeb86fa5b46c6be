"""Tables of series in their three layouts: long, wide, and the UCR archive's, which is wide with the label first."""

from dataclasses import replace

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats import long, unlabelled, wide
from feint.series.formats.advice import advise_windows
from feint.series.formats.cells import is_text
from feint.series.formats.columns import Columns, assign_roles, drop_remarks, is_discrete
from feint.series.formats.records import Records
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table
from feint.series.formats.tabulate import tabulate
from feint.series.formats.text import Text


def parse(text: Text, options: ReadOptions, shape: Shape | None, *, label_first: bool = False) -> Records:
    return read_series(tabulate(text, options), shape, label_first=label_first)


def read_series(table: Table, shape: Shape | None, *, label_first: bool = False) -> Records:
    """With `label_first`, a table without a header has its label first unless it clearly lies elsewhere."""
    try:
        columns = assign_roles(table, optional=shape is not None)
        if columns.labels:
            columns = drop_remarks(table, columns)
        if shape is not None:
            return unlabelled.parse(table, columns, shape, label_first=label_first)
        if label_first and columns.values and not (table.header or columns.labels) and _label_is_first(table, columns):
            columns = replace(columns, labels=columns.values[:1], values=columns.values[1:])
        return wide.parse(table, columns) if columns.time is None else long.parse(table, columns, columns.time)
    except FeintError as error:
        raise advise_windows(error, table, shape) from None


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
