"""A report in a few lines of plain text."""

import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from feint.report.parts import Section, Table, plain

MOST_ROWS = 20


def summary(title: str, sentences: Sequence[str], sections: Sequence[Section]) -> str:
    text = io.StringIO()
    console = Console(file=text, width=100, markup=False, emoji=False, color_system=None, force_jupyter=False)
    for paragraph in (title, *sentences):
        console.print(plain(paragraph), end="\n\n")
    for table in (part for section in sections if section.brief for part in section.parts if isinstance(part, Table)):
        grid = Grid(*table.columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in table.rows[:MOST_ROWS]:
            grid.add_row(*map(plain, row))
        console.print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
