"""A text file as numbered lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.limits import LimitError
from feint.series.formats.records import Origin, Records
from feint.series.formats.shape import Shape

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]  # the first that fits is taken
PREVIEW_BYTES, BLOCK_BYTES = 2**21, 2**23

Reader = Callable[[Path, ReadOptions, Shape | None], list[Records]]


@dataclass(frozen=True)
class Text:
    """Lines without their ends, and the number that each has in its file."""

    origin: Origin
    lines: list[str]

    def select(self, rows: list[int] | range) -> "Text":
        lines = self.lines[rows.start : rows.stop] if isinstance(rows, range) else [self.lines[row] for row in rows]
        return Text(self.origin.select(rows), lines)

    def sections(self) -> tuple["Text", "Text"]:
        """The tags before `@data` and the series after it, without blank lines and `#` or `%` comments."""
        rows = [row for row, line in enumerate(self.lines) if line.lstrip()[:1] not in "#%"]
        for count, row in enumerate(rows):
            line = self.lines[row].strip()
            if line.lower() == "@data":
                return self.select(rows[:count]), self.select(rows[count + 1 :])
            require(line[0] == "@", f"{self.origin.at(row)}: expected a tag, or @data above the first series.")
        raise FeintError(f"{self.origin.source}: there is no @data line. Check that the file is complete.")


def text_reader(parse: Callable[[Text, ReadOptions, Shape | None], Records]) -> Reader:
    """A reader of files, from a parser of their text."""

    def read(path: Path, options: ReadOptions, shape: Shape | None) -> list[Records]:
        if path.stat().st_size > 8 * PREVIEW_BYTES:
            with path.open("rb") as file:
                preview = file.read(PREVIEW_BYTES) + file.readline(PREVIEW_BYTES)
            try:  # the start of a large file usually shows whether it is past a limit
                parse(split_lines(*decode(path, preview)), options, shape)
            except LimitError as error:
                raise LimitError(f"{error} That counts the start of the file alone.") from None
            except FeintError:
                pass  # the preview is cut short, which may be the cause, so the whole file decides
        return [parse(split_lines(*decode(path, path.read_bytes())), options, shape)]

    return read


def read_blocks(path: Path) -> Iterator[tuple[Origin, str]]:
    """The text in blocks of whole lines, and at least one."""
    with path.open("rb") as file:
        raw, first = file.read(BLOCK_BYTES), 1
        while raw or first == 1:
            # UTF-16 can't be cut at a byte, nor can a cell in quotes.
            raw += file.readline()
            raw += file.read() if b"\0" in raw[:100] or (b'"' in raw and raw.count(b'"') % 2) else b""
            origin, text = decode(path, raw, first)
            yield origin, text
            raw, first = file.read(BLOCK_BYTES), first + max(1, len(origin.lines) - 1)


def decode(path: Path, raw: bytes, first: int = 1) -> tuple[Origin, str]:
    """The numbers of the lines, from `first`, and the text with plain line breaks."""
    from charset_normalizer import from_bytes

    # The library's scores are made for prose, so they are ignored and the order of ENCODINGS decides.
    matches = from_bytes(raw, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    text = "" if match is None else str(match)
    require(match is not None and "\0" not in text, f"{path}: this isn't text that feint can read. Save it as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return Origin(str(path), range(first, first + text.count("\n") + 1)), text


def split_lines(origin: Origin, text: str) -> Text:
    return Text(origin, text.split("\n"))
