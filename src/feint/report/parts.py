"""What a report is made of."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Table:
    """Cells are text, and are shown as they are."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True)
class Figure:
    """`draw` fills an empty figure of `size` inches, and is called only when a page is made.

    A `photo` is embedded as a JPEG, which keeps video frames small.
    """

    draw: Callable[["matplotlib.figure.Figure"], None]
    caption: str
    size: tuple[float, float] = (7.5, 3.4)
    photo: bool = False


@dataclass(frozen=True)
class Command:
    """A line to paste into a shell."""

    text: str


@dataclass(frozen=True)
class Section:
    """Paragraphs, tables, figures and commands under a title.

    With `brief`, the tables also go into the terminal summary. So do commands, and then the paragraphs around them.
    """

    title: str
    parts: Sequence[str | Table | Figure | Command]
    brief: bool = False


def printable(text: str) -> str:
    """`text` with control characters (but newline) and surrogates spelled out, so it is safe to print or to draw."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)
