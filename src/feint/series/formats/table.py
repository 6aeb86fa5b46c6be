"""Delimited text as spreadsheets save it: its delimiter, title and header, and then its values."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, pairwise, zip_longest

import numpy as np

from feint.core.errors import FeintError, require
from feint.series.formats.cells import EITHER_WAY, OTHER_MARK, is_number, is_text, number
from feint.series.formats.header import find_header
from feint.series.formats.limits import MAX_STEPS, check_shape
from feint.series.formats.options import Options
from feint.series.formats.records import Array, Origin
from feint.series.formats.text import Text

DELIMITERS = "\t;|,"
BLANK = re.compile(rf'[\s"\x1a{DELIMITERS}]*')
HEAD_ROWS = 30
SAMPLE_ROWS, SAMPLE_CHARACTERS = 1_000, 300_000
BLOCK_CELLS = 200_000
LONG_LINE = 2_000  # NumPy counts faster than str.count in lines of this many characters or more
SWAP_MARKS = str.maketrans(OTHER_MARK)
FILLER = "nAn"  # NumPy reads this as NaN, and the odd spelling tells an empty cell from the label nan


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of text below an optional header.

    `delimiter` is " " for runs of spaces. `sample` has each column's cells in rows taken evenly from the whole table.
    """

    body: Text
    delimiter: str
    header: list[str]
    sample: list[tuple[str, ...]]
    options: Options

    @property
    def origin(self) -> Origin:
        return self.body.origin

    def title(self, column: int) -> str:
        """What an option would call the column."""
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def read(self, keys: Sequence[int], columns: Sequence[int]) -> tuple[dict[int, Array], Array]:
        """The text (N,) of each of the columns `keys`, and the values (N, len(columns)) of `columns`."""
        decimal, total = self._find_decimal_mark(columns), len(self.body.lines)
        others = sorted({*range(len(self.sample))} - {*columns})
        # Each distinct text gets a number, so that NumPy can read a block as one array of floats.
        codes: dict[str, int] = defaultdict(count().__next__)
        values, coded = np.empty((total, len(columns)), np.float32), np.empty((total, len(keys)), np.intp)
        size = max(1, BLOCK_CELLS // len(self.sample))
        for start in range(0, total, size):
            block = self._read_block(range(start, min(start + size, total)), decimal, others, codes)
            with np.errstate(over="ignore"):  # reported as an infinity, with its line
                values[start : start + size], coded[start : start + size] = block.take(columns, 1), block[:, keys]
        texts = np.array([_use_decimal_point(text.strip(), decimal) for text in codes], object)
        return dict(zip(keys, texts[coded.T], strict=True)), values

    def _read_block(self, rows: range, decimal: str, others: list[int], codes: dict[str, int]) -> Array:
        """(rows, columns), by NumPy's parser where the cells are plain and one by one where they aren't."""
        lines = self.body.lines[rows.start : rows.stop]
        if decimal == ".":
            with suppress(ValueError):
                return self._load(lines, others, codes.__getitem__)
        text, marks = "\n".join(lines), SWAP_MARKS if decimal == "," else {}
        if self.delimiter not in (" ", decimal) and '"' not in text and FILLER not in text:
            # NumPy needs decimal points and no empty cells. Columns of text get their own spelling back.
            with suppress(ValueError):
                lines = _fill_empty(text.translate(marks), self.delimiter)
                return self._load(lines, others, lambda cell: codes["" if cell == FILLER else cell.translate(marks)])
        return np.array([self._row(row, decimal, set(others), codes) for row in rows])

    def _load(self, lines: list[str], others: list[int], code: Callable[[str], int]) -> Array:
        """(lines, columns). Raises ValueError unless every row is whole and every value is a plain number."""
        converters: dict[int | str, Callable[[str], int]] = dict.fromkeys(others, code)
        delimiter = self.delimiter.strip(" ") or None
        block = np.loadtxt(lines, float, None, delimiter, converters, ndmin=2, encoding=None, quotechar='"')
        if block.shape != (len(lines), len(self.sample)):
            raise ValueError
        return block

    def _row(self, row: int, decimal: str, others: set[int], codes: dict[str, int]) -> list[float]:
        cells, width = _split(self.body, row, self.delimiter), len(self.sample)
        if any(cells[width:]) or (self.header and len(cells) < width):
            raise FeintError(
                f"{self.origin.at(row)}: {len(cells)} cells, but the table has {width} columns. "
                f"Leave a cell empty for each missing value, and quote any cell that holds {self.delimiter!r}."
            )
        certain, values = self.options.get("decimal") is not None, []
        for column, cell in zip_longest(range(width), cells[:width], fillvalue=""):
            value = codes[cell] if column in others else number(cell, decimal, certain=certain)
            if value is None:
                raise FeintError(self._describe_bad_cell(row, int(column), cell))
            values.append(value)
        return values

    def _describe_bad_cell(self, row: int, column: int, cell: str) -> str:
        where, title = f"{self.origin.at(row)}: {cell[:40]!r}", self.title(column)
        if is_number(cell):
            return f"{where} has another decimal mark than the rest. Correct it, or name the mark with --decimal."
        return f"{where} in column {title} isn't a number. Correct or empty it, or leave the column out with --ignore."

    def _find_decimal_mark(self, columns: Sequence[int]) -> str:
        """The mark that most of the sampled values use."""
        if (given := self.options.get("decimal")) is not None:
            require(given in OTHER_MARK, f"--decimal is '.' or ',', not {given!r}.")
            return given
        cells = [cell for column in columns for cell in self.sample[column]]
        if self.delimiter != ";" and "," not in "".join(cells):
            return "."
        cells = [cell for cell in cells if "." in cell or "," in cell][:SAMPLE_ROWS]
        clear = [cell for cell in cells if not EITHER_WAY.fullmatch(cell)]
        lead = sum((number(cell, ",") is None) - (number(cell, ".") is None) for cell in clear)
        if lead == 0 and (doubt := next(filter(EITHER_WAY.fullmatch, cells), None)):
            row = next((row for row, line in enumerate(self.body.lines) if doubt in line), 0)
            raise FeintError(
                f"{self.origin.at(row)}: {doubt!r} may be a fraction or over a thousand. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        return "," if lead < 0 else "."


def tabulate(text: Text, options: Options) -> Table:
    """Finds the table in the text. Blank rows, and a title above it, are passed over."""
    source = text.origin.source
    filled = text.select([row for row, line in enumerate(text.lines) if not BLANK.fullmatch(line)])
    require(filled.lines, f"{source}: the file is empty.")
    delimiter = _find_delimiter(filled.lines)
    if delimiter == "," and all(line.endswith(";") for line in filled.lines[:HEAD_ROWS][-10:]):  # as WISDM's rows do
        filled = Text(filled.origin, [line.removesuffix(";") for line in filled.lines])
    rows = _join_quoted(filled, delimiter)
    widths = _widths(rows.lines, delimiter)
    if max(widths) > 2 * MAX_STEPS:  # too wide whichever columns turn out to be steps
        check_shape(source, 1, 1, max(widths) - 1)
    head = [_split(rows, row, delimiter) for row in range(min(HEAD_ROWS, len(widths)))]
    start, header = find_header(head, rows.origin, options)
    body, widths = rows.select(range(start, len(widths))), widths[start:]
    require(body.lines, f"{source}: there are no series below the header.")
    if header and rows.lines[start - 1] in body.lines:
        raise FeintError(f"{body.origin.at(body.lines.index(rows.lines[start - 1]))}: the header again. Remove it.")
    if text.lines[-1] and len(widths) > 2 and widths[-1] < widths[0] and len(set(widths[:-1])) == 1:
        raise FeintError(f"{body.origin.at(-1)}: the file seems cut short. If it is whole, end it with a line break.")
    return Table(body, delimiter, header, _sample(body, delimiter, widths, len(header)), options)


def _find_delimiter(lines: list[str]) -> str:
    """The delimiter that sets most numbers apart."""
    starts = [line[:1000] for line in lines[:HEAD_ROWS][-10:]]
    found = {
        delimiter: sum(is_number(cell.strip('" ')) for line in starts for cell in line.split(delimiter))
        for delimiter in DELIMITERS
        if sum(delimiter in line for line in starts) * 2 >= len(starts)
    }
    return max(found, key=found.__getitem__, default=" ")


def _widths(lines: list[str], delimiter: str) -> list[int]:
    """The number of cells in each line, counting quoted delimiters too."""
    if delimiter == " ":
        return [len(line.split()) for line in lines]
    if len(lines[-1]) < LONG_LINE:
        return [line.count(delimiter) + 1 for line in lines]
    return [int(np.count_nonzero(np.frombuffer(line.encode(), np.uint8) == ord(delimiter))) + 1 for line in lines]


def _fill_empty(text: str, delimiter: str) -> list[str]:
    """The lines, with the filler in every empty cell."""
    gap, filled = 2 * delimiter, f"{delimiter}{FILLER}{delimiter}"
    # Neighbouring gaps share a delimiter, so one pass fills only every other one.
    return [
        f"{delimiter}{line}{delimiter}".replace(gap, filled).replace(gap, filled)[1:-1] for line in text.split("\n")
    ]


def _cells(text: Text, rows: range, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record, and the row after its last."""
    lines = (text.lines[row].strip(" ") + "\n" for row in rows)
    reader, end = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), rows.start
    try:
        for cells in reader:
            end = rows.start + reader.line_num
            yield end, cells
    except csv.Error as error:
        raise FeintError(f"{text.origin.at(end)}: the cells can't be told apart ({error}). Check the quotes.") from None


def _split(text: Text, row: int, delimiter: str) -> list[str]:
    return [cell.strip() for _, cells in _cells(text, range(row, row + 1), delimiter) for cell in cells]


def _join_quoted(text: Text, delimiter: str) -> Text:
    """A line for each record, where quoted cells hold line breaks."""
    if not any('"' in line and line.count('"') % 2 for line in text.lines):
        return text
    bounds = [0, *(end for end, _ in _cells(text, range(len(text.lines)), delimiter))]
    return Text(text.select(bounds[:-1]).origin, ["\n".join(text.lines[a:b]) for a, b in pairwise(bounds)])


def _sample(body: Text, delimiter: str, widths: list[int], width: int) -> list[tuple[str, ...]]:
    """The cells of each column, in evenly spaced rows and the widest row."""
    widest = widths.index(max(widths))
    size = min(SAMPLE_ROWS, max(HEAD_ROWS, SAMPLE_CHARACTERS // len(body.lines[widest])))
    picked = sorted({widest, *np.linspace(0, len(widths) - 1, size, dtype=int).tolist()})
    columns = list(zip_longest(*(_split(body, row, delimiter) for row in picked), fillvalue=""))
    return (columns + [("",) * len(picked)] * width)[:width] if width else columns


def _use_decimal_point(text: str, decimal: str) -> str:
    """A label, id or time, with a decimal point if it is a number."""
    return text.replace(",", ".") if decimal == "," and "." not in text and not is_text(text) else text
