"""Delimited text in its three layouts: long, wide, and the UCR archive's, which is wide with the label first."""

from dataclasses import replace

from feint.core.errors import FeintError, require
from feint.series.formats import long, unlabelled, wide
from feint.series.formats.cells import is_text
from feint.series.formats.columns import Columns, assign_roles, is_discrete
from feint.series.formats.header import is_step_name
from feint.series.formats.options import Options
from feint.series.formats.recording import CUT_IT, MIN_ROWS
from feint.series.formats.records import Records
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table, tabulate
from feint.series.formats.text import Text


def parse(text: Text, options: Options, shape: Shape | None, *, label_first: bool = False) -> Records:
    """With `label_first`, a table without a header has its label first unless it clearly lies elsewhere."""
    table, columns = tabulate(text, options), None
    try:
        columns = assign_roles(table, optional=shape is not None)
        if shape is not None:
            return unlabelled.parse(table, columns, shape, label_first=label_first)
        if label_first and columns.values and not (table.header or columns.labels) and _label_is_first(table, columns):
            columns = replace(columns, labels=columns.values[:1], values=columns.values[1:])
        return wide.parse(table, columns) if columns.time is None else long.parse(table, columns, columns.time)
    except FeintError as error:
        # A recording often fails on one of its columns first, and settling that column wouldn't get the user far.
        is_long = columns is not None and columns.id is not None and columns.time is not None
        is_tall = len(table.body.lines) >= max(MIN_ROWS, len(table.sample))
        has_steps = options.get("rows") or any(map(is_step_name, table.header))
        if is_tall and not (is_long or has_steps or CUT_IT in str(error)):
            raise type(error)(f"{error} {CUT_IT}") from None
        raise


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
