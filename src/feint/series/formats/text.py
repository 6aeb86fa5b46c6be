"""A text file as numbered lines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import BinaryIO

from feint.core.errors import FeintError, require
from feint.series.formats.limits import LimitError
from feint.series.formats.options import Options
from feint.series.formats.records import Origin, Records

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]  # the first that fits is taken
PREVIEW_BYTES = 2**21
BLOCK_SIZE = 2**18  # small enough to stay in the processor's cache


@dataclass(frozen=True)
class Text:
    """Lines without their ends, and the number that each has in its file."""

    origin: Origin
    lines: list[str]

    def select(self, rows: list[int] | range) -> "Text":
        numbers = self.origin.lines
        return Text(Origin(self.origin.source, [numbers[row] for row in rows]), [self.lines[row] for row in rows])

    def sections(self) -> tuple["Text", "Text"]:
        """The tags before `@data` and the series after it, without blank lines and `#` or `%` comments."""
        rows = [row for row, line in enumerate(self.lines) if line.lstrip()[:1] not in "#%"]
        for count, row in enumerate(rows):
            line = self.lines[row].strip()
            if line.lower() == "@data":
                return self.select(rows[:count]), self.select(rows[count + 1 :])
            require(line[0] == "@", f"{self.origin.at(row)}: expected a tag, or @data above the first series.")
        raise FeintError(f"{self.origin.source}: there is no @data line. Check that the file is complete.")


def text_reader(parse: Callable[[Text, Options], Records]) -> Callable[[Path, Options], list[Records]]:
    """A reader of files, from a parser of their text."""

    def read(path: Path, options: Options) -> list[Records]:
        if path.stat().st_size > 8 * PREVIEW_BYTES:
            with path.open("rb") as file:
                preview = file.read(PREVIEW_BYTES) + file.readline(PREVIEW_BYTES)
            try:  # the start of a large file usually shows whether it is past a limit
                parse(_decode(path, BytesIO(preview)), options)
            except LimitError as error:
                raise LimitError(f"{error} That counts the start of the file alone.") from None
            except FeintError:
                pass  # may be due to the cut, so the whole file decides
        with path.open("rb") as file:
            return [parse(_decode(path, file), options)]

    return read


def _decode(path: Path, file: BinaryIO) -> Text:
    lines = [""]
    try:
        with TextIOWrapper(file, _encoding(file)) as text:
            while block := text.read(BLOCK_SIZE) + text.readline():
                if "\0" in block:
                    raise UnicodeError
                lines[-1:] = block.split("\n")
    except UnicodeError:
        raise FeintError(f"{path}: this isn't text that feint can read. Save it as UTF-8.") from None
    return Text(Origin(str(path), range(1, len(lines) + 1)), lines)


def _encoding(file: BinaryIO) -> str:
    """The first encoding that fits, or UTF-8 if none does. Blocks of ASCII fit them all, and are left out."""
    from charset_normalizer import from_bytes

    raw = b"".join(block for block in iter(partial(file.read, BLOCK_SIZE), b"") if not block.isascii())
    file.seek(0)
    # The library scores prose, and its scores mean nothing for columns of numbers.
    matches = from_bytes(raw, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
    return "utf_8_sig" if encoding == "utf_8" else encoding
