"""Progress bars on standard error. Library code reports its work; the outermost caller decides whether it shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LOG_EVERY = 60
"""Seconds between lines of progress, where the output is a log and not a terminal."""


@dataclass
class _Clock:
    """Times a task. Later estimates leave out the first share, which may be a warm-up or work that was resumed."""

    began: float
    done: float = 0.0
    first: tuple[float, float] | None = None
    end: float | None = None

    def advance(self, share: float) -> None:
        now, self.done = monotonic(), min(self.done + share, 1)
        since, before = self.first or (self.began, 0.0)
        if self.done > before:
            self.end = now + (1 - self.done) * (now - since) / (self.done - before)
            self.first = self.first or (now, self.done)

    def __str__(self) -> str:
        """The time left, or where there is no estimate or it has run out, the time so far."""
        now = monotonic()
        if self.end is None or self.end < now:
            return f"{timedelta(seconds=round(now - self.began))} so far"
        return f"{timedelta(seconds=round(self.end - now))} left"


@dataclass
class _Display:
    bars: Progress
    logged: float

    def log(self, line: str) -> None:
        """Writes a line where there are no bars."""
        self.logged = monotonic()
        if self.bars.disable:
            self.bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


_DISPLAY: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def showing(quiet: bool = False) -> Iterator[None]:
    """Shows the tasks begun inside: as bars on a terminal, and as plain lines in a log."""
    if _DISPLAY.get() is not None:
        yield
        return
    console = Console(stderr=True, quiet=quiet)
    name, time = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[clock]}", markup=False)
    live = not quiet and (console.is_interactive or console.is_jupyter)
    columns = name, BarColumn(), TaskProgressColumn(), time
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not live) as bars:
        token = _DISPLAY.set(_Display(bars, monotonic()))
        try:
            yield
        finally:
            _DISPLAY.reset(token)


@contextmanager
def task(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each share of the work, from 0 to 1, as it is done."""
    display, clock = _DISPLAY.get(), _Clock(monotonic())
    if display is None:
        yield lambda share: None
        return
    if not display.bars.tasks:
        display.log(description)
    bar = display.bars.add_task("  " * len(display.bars.tasks) + description, total=None, clock=clock)

    def tick(share: float) -> None:
        clock.advance(share)
        display.bars.update(bar, total=1, completed=clock.done)
        if monotonic() - display.logged >= LOG_EVERY:
            display.log(f"  {description}: {clock.done:.0%}, {clock}")

    try:
        yield tick
    finally:
        display.bars.remove_task(bar)


def part_of(tick: Callable[[float], None], share: float) -> Callable[[float], None]:
    """The tick for a piece of work that is `share` of the whole."""
    return lambda part: tick(part * share)
