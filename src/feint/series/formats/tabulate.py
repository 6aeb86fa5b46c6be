"""Finds the table in delimited text or a workbook, and hands its rows to pandas."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, repeat, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.options.series import ReadOptions
from feint.series.formats.cells import is_number
from feint.series.formats.header import find_header
from feint.series.formats.limits import MAX_STEPS, check_shape
from feint.series.formats.options import is_cut
from feint.series.formats.records import Array, Origin, reading
from feint.series.formats.table import Table, from_frame, spread_rows
from feint.series.formats.text import Text, read_blocks, split_lines
from feint.series.formats.zips import open_zip

if TYPE_CHECKING:
    from pandas import DataFrame

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
DELIMITERS = "\t;|,"
BLANK = f' "\xa0\x0c\x1a{DELIMITERS}'
HEAD_ROWS, BLOCK_ROWS = 30, 2**20
USUAL_MISSING = ["", "NaN", "nan", "?", "NA"]  # other spellings are read too, but more slowly


def open_table(path: Path, options: ReadOptions, sheet: str | None = None) -> Table:
    """A table in any format. Long files are read in blocks, and the origin and sample cover only the first."""
    if path.suffix.lower() in WORKBOOKS:
        return tabulate(_read_sheet(path, sheet), options, delimiter="\t")
    if path.suffix.lower() == ".parquet":
        frames = _read_parquet(path, in_blocks=is_cut(options))
        return from_frame(next(frames), str(path), options, frames)
    blocks = read_blocks(path)
    return tabulate(split_lines(*next(blocks)), options, blocks)


def tabulate(
    text: Text, options: ReadOptions, rest: Iterable[tuple[Origin, str]] = (), delimiter: str | None = None
) -> Table:
    """Passes over blank rows, a title and rows of units. `rest` has any further blocks of the file."""
    source, filled = text.origin.source, _drop_blank(text)
    require(filled.lines, f"{source}: the file is empty.")
    delimiter = delimiter or _find_delimiter(filled, options)
    has_endings = delimiter == "," and all(line.endswith(";") for line in filled.lines[:HEAD_ROWS][-10:])  # as in WISDM

    def tidy(block: Text) -> Text:
        lines = [line.removesuffix(";") for line in block.lines] if has_endings else block.lines
        return _join_quoted(Text(block.origin, lines), delimiter)

    rows = tidy(filled)
    widths = _count_cells(rows, delimiter)
    if widths.max() > MAX_STEPS + HEAD_ROWS:  # too wide whichever columns turn out to be steps
        check_shape(source, 1, 1, int(widths.max()) - 1)
    head = [_split(rows, row, delimiter) for row in range(min(HEAD_ROWS, len(widths)))]
    start, header, units = find_header(head, rows.origin, options)
    body, widths = rows.select(range(start, len(widths))), widths[start:]
    require(body.lines, f"{source}: there are no series below the header.")
    if header and rows.lines[start - 1] in body.lines:
        raise FeintError(f"{body.origin.at(body.lines.index(rows.lines[start - 1]))}: the header again. Remove it.")
    if text.lines[-1] and len(widths) > 2 and widths[-1] < widths[0] == widths[:-1].min() == widths.max():
        raise FeintError(f"{body.origin.at(-1)}: the file seems cut short. If it is whole, end it with a line break.")
    widest = int(widths.argmax())
    sampled = sorted({widest, *spread_rows(len(widths), len(body.lines[widest]) + 1)})
    sample = list(zip_longest(*(_split(body, row, delimiter) for row in sampled), fillvalue=""))
    sample = (sample + [("",) * len(sampled)] * len(header))[: len(header) or None]

    def parse(keys: Sequence[int], decimal: str) -> Iterator[tuple[Origin, "DataFrame"]]:
        def read_lines(block: Text, counts: Array) -> tuple[Origin, "DataFrame"]:
            frame = _read_csv(source, "\n".join(block.lines), delimiter, decimal, keys, max(len(sample), counts.max()))
            require(len(frame) == len(counts), f"{source}: the rows can't be told apart. Check the quotes.")
            _check_cells(block, delimiter, frame, counts, len(sample), may_be_short=not header)
            return block.origin, frame

        yield read_lines(body, widths)
        for origin, raw in rest:
            frame = None
            with suppress(FeintError):
                frame = None if has_endings else _read_csv(source, raw, delimiter, decimal, keys, len(sample))
            # Most blocks have a whole row on every line, and needn't be split into lines.
            whole = origin.select(range(len(origin.lines) - raw.endswith("\n")))
            if frame is not None and _is_whole(frame, len(whole.lines)):
                yield whole, frame
            elif (block := tidy(_drop_blank(split_lines(origin, raw)))).lines:
                yield read_lines(block, _count_cells(block, delimiter))

    return Table(body.origin, header, sample, sampled, options, parse, units, delimiter == ";")


def _read_csv(source: str, text: str, delimiter: str, decimal: str, keys: Sequence[int], width: int) -> "DataFrame":
    import pandas as pd

    missing = dict.fromkeys(range(width), USUAL_MISSING) | {key: [""] for key in keys}
    with warnings.catch_warnings(action="ignore"), reading(source, "a table"):  # it warns of mixed types
        frame: DataFrame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            dtype=dict.fromkeys(keys, object),
            decimal=decimal,
            na_values=missing,  # type: ignore[arg-type]
            keep_default_na=False,
            skipinitialspace=" " in text,  # it slows pandas by a quarter
            low_memory=width < 2_000,  # pandas' chunks are slow to join where there are many columns
        )
    return frame


def _is_whole(frame: "DataFrame", lines: int) -> bool:
    """pandas drops blank lines, fills up short rows, and makes an index of the cells that a first row has too many."""
    import pandas as pd

    return len(frame) == lines and frame.index.equals(pd.RangeIndex(lines)) and not frame.iloc[:, -1].hasnans


def _check_cells(
    text: Text, delimiter: str, frame: "DataFrame", counts: Array, width: int, *, may_be_short: bool
) -> None:
    """Refuses rows with too many or too few cells, since pandas fills them up without a word."""
    suspects = frame.iloc[:, width:].notna().to_numpy().any(1)
    if not may_be_short:
        suspects = suspects | (frame[width - 1].isna().to_numpy() & ((counts < width) | (counts.max() > width)))
    for row in np.flatnonzero(suspects).tolist():
        cells = _split(text, row, delimiter)
        require(
            len(cells) >= width and not any(cells[width:]),
            f"{text.origin.at(row)}: {len(cells)} cells, but the table has {width} columns. "
            f"Leave a cell empty for each missing value, and quote any cell that holds {delimiter!r}.",
        )


def _read_parquet(path: Path, *, in_blocks: bool) -> Iterator["DataFrame"]:
    parquet = optional("pyarrow.parquet", "tables", "Reading Parquet")
    with reading(path, "Parquet"):
        file = parquet.ParquetFile(path, pre_buffer=False, read_dictionary=parquet.read_schema(path).names)
        is_long = in_blocks and file.metadata.num_rows > BLOCK_ROWS
        yield from (batch.to_pandas() for batch in (file.iter_batches(BLOCK_ROWS) if is_long else [file.read()]))
    optional("pyarrow", "tables", "Reading Parquet").default_memory_pool().release_unused()


def _read_sheet(path: Path, name: str | None) -> Text:
    """The sheet as lines with tabs. A workbook with several needs its name."""
    calamine = optional("python_calamine", "tables", "Reading a workbook")
    if path.suffix.lower() != ".xls":
        with open_zip(path, str(path), "Save the workbook again."):
            pass  # checks the unpacked size
    with reading(path, "a workbook"):
        book = calamine.CalamineWorkbook.from_path(str(path))
        sheets = [book.get_sheet_by_name(title) for title in book.sheet_names if name in (None, title)]
        sheets = [sheet for sheet in sheets if sheet.height] or sheets[:1]
        choice = f"Choose one of its sheets ({', '.join(book.sheet_names)}), as in {path}@{book.sheet_names[0]}"
        require(len(sheets) == 1, f"{path}: {'it has several tables' if sheets else 'no such sheet'}. {choice}")
        rows = sheets[0].to_python(skip_empty_area=False)
    lines = ["\t".join(map(_spell_cell, row)) for row in rows]
    return Text(Origin(str(path), range(1, len(lines) + 2), "row"), [*lines, ""])


def _spell_cell(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else re.sub(r'[\s"]+', " ", str(cell))


def _drop_blank(text: Text) -> Text:
    text = text if text.lines[-1] else text.select(range(len(text.lines) - 1))
    if all(map(str.lstrip, text.lines, repeat(BLANK))):
        return text
    return text.select([row for row, line in enumerate(text.lines) if line.lstrip(BLANK)])


def _find_delimiter(text: Text, options: ReadOptions) -> str:
    """The delimiter that sets most numbers apart, or " " for runs of spaces."""
    starts = [line[:1000] for line in text.lines[:HEAD_ROWS][-10:]]
    if "," not in text.lines[0] and all(re.fullmatch(r"[+-]?\d+,\d+", line) for line in starts[1:] or "x"):
        advice = "Name the decimal mark with --decimal . or --decimal ,"
        require(options.get("decimal"), f"{text.origin.at(-1)}: this may be one fraction or two columns. {advice}")
    if options.get("decimal") == "," and all(map(is_number, starts[1:] or "x")):
        return "\t"
    found = {
        delimiter: sum(is_number(cell.strip('" ')) for line in starts for cell in line.split(delimiter))
        for delimiter in DELIMITERS
        if sum(delimiter in line for line in starts) * 2 >= len(starts)
    }
    return max(found, key=found.__getitem__, default=" " if any(" " in line.strip() for line in starts[-2:]) else "\t")


def _count_cells(text: Text, delimiter: str) -> Array:
    """The number of cells in each line, counting quoted delimiters too."""
    if delimiter == " ":
        return np.fromiter(map(len, map(str.split, text.lines)), int)
    return np.asarray(np.fromiter(map(str.count, text.lines, repeat(delimiter)), int) + 1)


def _read_records(text: Text, rows: range, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The row after each record's last, and its cells."""
    lines = (text.lines[row].strip(" ") + "\n" for row in rows)
    reader, end = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), rows.start
    try:
        for cells in reader:
            end = rows.start + reader.line_num
            yield end, cells
    except csv.Error as error:
        raise FeintError(f"{text.origin.at(end)}: the cells can't be told apart ({error}). Check the quotes.") from None


def _split(text: Text, row: int, delimiter: str) -> list[str]:
    return [cell.strip() for _, cells in _read_records(text, range(row, row + 1), delimiter) for cell in cells]


def _join_quoted(text: Text, delimiter: str) -> Text:
    """A line for each record, where quoted cells hold line breaks."""
    if not any(line.count('"') % 2 for line in text.lines if '"' in line):
        return text
    bounds = [0, *(end for end, _ in _read_records(text, range(len(text.lines)), delimiter))]
    return Text(text.select(bounds[:-1]).origin, ["\n".join(text.lines[a:b]) for a, b in pairwise(bounds)])
