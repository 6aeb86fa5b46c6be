"""Progress bars on standard error. Library code reports its work; the outermost caller decides whether it shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_DISPLAY: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def showing(quiet: bool = False) -> Iterator[None]:
    """Shows the tasks begun inside: as bars on a terminal, and as a line each in a log."""
    if _DISPLAY.get() is not None:
        yield
        return
    console = Console(stderr=True, quiet=quiet)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    live = not quiet and (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not live) as display:
        token = _DISPLAY.set(display)
        try:
            yield
        finally:
            _DISPLAY.reset(token)


@contextmanager
def task(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each share of the work, from 0 to 1, as it is done."""
    display = _DISPLAY.get()
    if display is None:
        yield lambda share: None
        return
    if display.disable and not display.tasks:
        display.console.print(description, markup=False, highlight=False)
    bar = display.add_task("  " * len(display.tasks) + description, total=None)
    try:
        yield lambda share: display.update(bar, total=1, advance=share)
    finally:
        display.remove_task(bar)
