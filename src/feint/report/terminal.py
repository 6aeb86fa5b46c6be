"""A report in a few lines of plain text."""

import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from feint.report.parts import Command, Section, Table, printable

MOST_ROWS = 20


def summarise(title: str, sentences: Sequence[str], sections: Sequence[Section]) -> str:
    text = io.StringIO()
    console = Console(file=text, width=100, markup=False, emoji=False, color_system=None, force_jupyter=False)
    for paragraph in (title, *sentences):
        console.print(printable(paragraph), end="\n\n")
    for section in sections:
        if section.brief:
            _print(section, console)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).rstrip()


def _print(section: Section, console: Console) -> None:
    has_command = any(isinstance(part, Command) for part in section.parts)
    for part in section.parts:
        if isinstance(part, Table):
            console.print(_make_grid(part), "")
        elif isinstance(part, Command):  # on one line however long, so that it can be pasted
            console.print(f"    {printable(part.text)}", end="\n\n", soft_wrap=True)
        elif isinstance(part, str) and has_command:
            console.print(printable(part), end="\n\n")


def _make_grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        grid.add_column(printable(column), overflow="fold")
    for row in table.rows[:MOST_ROWS]:
        grid.add_row(*map(printable, row))
    if len(table.rows) > MOST_ROWS:
        grid.caption = f"The page has {len(table.rows) - MOST_ROWS} more rows."
    return grid
