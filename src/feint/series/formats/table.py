"""A table from any source: named columns, read as text or as numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.cells import EITHER_WAY, OTHER_MARK, is_number, is_text, number
from feint.series.formats.header import split_unit
from feint.series.formats.records import Array, Origin

if TYPE_CHECKING:
    from pandas import DataFrame

SAMPLE_ROWS = 1_000


class Parser(Protocol):
    def __call__(self, keys: Sequence[int], decimal: str) -> Iterator[tuple[Origin, "DataFrame"]]:
        """The rows in blocks, with columns numbered from 0. The columns `keys` keep their spelling."""


class Coded(NamedTuple):
    """A column of text: row `n` has `names[codes[n]]`."""

    codes: Array
    names: Array


@dataclass(frozen=True, eq=False)
class Table:
    """`sample` has each column's cells as text, in the rows `sampled`. `units` is a row under the header."""

    origin: Origin
    header: list[str]
    sample: list[tuple[str, ...]]
    sampled: list[int]
    options: ReadOptions
    parse: Parser
    units: Sequence[str] = ()
    has_semicolons: bool = False

    def __len__(self) -> int:
        return len(self.origin.lines)

    def title(self, column: int) -> str:
        """What an option would call the column."""
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def describe(self, column: int) -> tuple[str, str]:
        """The column's name, and its unit or ""."""
        name, unit = split_unit(self.title(column))
        return name, unit or "".join(self.units[column : column + 1]).strip("[]()").removesuffix("-")

    def read(self, keys: Sequence[int], columns: Sequence[int]) -> tuple[dict[int, Array], Array]:
        """The text (N,) of each of the columns `keys`, and the values (N, len(columns)) of `columns`."""
        coded, values, _ = self.read_coded(keys, columns)
        return {key: names[codes] for key, (codes, names) in coded.items()}, values

    def read_coded(
        self, keys: Sequence[int], columns: Sequence[int], time: int | None = None
    ) -> tuple[dict[int, Coded], Array, list[tuple[Origin, Any]]]:
        """As `read`, in less memory. Last come each block's origin and its `time` column, as pandas types it."""
        import pandas as pd

        decimal = self._find_decimal_mark([*columns] if time is None else [*columns, time])
        known: dict[int, dict[str, int]] = {key: {} for key in keys}
        codes: dict[int, list[Array]] = {key: [] for key in keys}
        values, times = [], []
        for origin, frame in self.parse(keys, decimal):
            values.append(self._convert(origin, frame[list(columns)], decimal))
            times.append((origin, None if time is None else frame[time].copy()))
            for key, names in known.items():
                rows, distinct = pd.factorize(frame[key])
                texts = [*(_spell_key(cell, decimal) for cell in distinct), ""]  # pandas gives a missing cell -1
                numbers = [names.setdefault(text, len(names)) for text in texts]
                codes[key].append(np.array(numbers, np.min_scalar_type(-len(names)))[rows])
        coded = {key: Coded(np.concatenate(codes[key]), np.array(list(known[key]), object)) for key in known}
        return coded, values[0] if len(values) == 1 else np.concatenate(values), times

    def _convert(self, origin: Origin, frame: "DataFrame", decimal: str) -> Array:
        """The cells as float32. In a column that pandas left as text, each distinct cell is read on its own."""
        import pandas as pd

        certain = self.options.get("decimal") is not None
        plain = np.array([kind.kind in "fiub" for kind in frame.dtypes], bool)
        with np.errstate(over="ignore"):  # reported as an infinity, with its line
            if plain.all():
                return frame.to_numpy(np.float32, na_value=np.nan)
            values = np.empty(frame.shape, np.float32)
            values[:, plain] = frame.loc[:, plain].to_numpy(np.float32, na_value=np.nan)
            for place in np.flatnonzero(~plain).tolist():
                rows, cells = pd.factorize(frame.iloc[:, place].map(_spell_value, na_action="ignore"))
                numbers = [
                    cell if isinstance(cell, float) else number(cell, decimal, certain=certain) for cell in cells
                ]
                if None in numbers:
                    bad = numbers.index(None)
                    where = origin.at(int(np.argmax(rows == bad)))
                    raise self._bad_cell_error(where, int(frame.columns[place]), cells[bad].strip())
                values[:, place] = np.array([*numbers, np.nan])[rows]
        return values

    def _bad_cell_error(self, where: str, column: int, cell: str) -> FeintError:
        problem = (
            "has another decimal mark than the rest. Correct it, or name the mark with --decimal."
            if is_number(cell)
            else f"in column {self.title(column)} isn't a number. Correct or empty it, or leave it out with --ignore."
        )
        return FeintError(f"{where}: {cell[:40]!r} {problem}")

    def _find_decimal_mark(self, columns: Sequence[int]) -> str:
        """The mark that most of the sampled values use."""
        if (given := self.options.get("decimal")) is not None:
            require(given in OTHER_MARK, f"--decimal is '.' or ',', not {given!r}.")
            return given
        cells = [cell for column in columns for cell in self.sample[column]]
        if not self.has_semicolons and "," not in "".join(cells):
            return "."
        marked = [cell for cell in cells if "." in cell or "," in cell][:SAMPLE_ROWS]
        clear = [cell for cell in marked if not EITHER_WAY.fullmatch(cell)]
        lead = sum((number(cell, ",") is None) - (number(cell, ".") is None) for cell in clear)
        if lead == 0 and (doubt := next(filter(EITHER_WAY.fullmatch, marked), None)):
            where = self.origin.at(self.sampled[cells.index(doubt) % len(self.sampled)])
            raise FeintError(
                f"{where}: {doubt!r} may be a fraction or over a thousand. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        return "," if lead < 0 else "."


def from_frame(frame: "DataFrame", source: str, options: ReadOptions, rest: Iterable["DataFrame"] = ()) -> Table:
    """`rest` has any further blocks of rows."""
    require(frame.size, f"{source}: the table is empty.")
    first, header, units = _number_columns(frame)
    origin, sampled = Origin(source, range(len(first)), "row"), spread_rows(len(first), 10 * len(header))
    cells = first.iloc[sampled].astype(object)
    sample = [tuple(map(str, column)) for column in cells.where(cells.notna(), "").to_numpy().T]

    def parse(keys: Sequence[int], decimal: str) -> Iterator[tuple[Origin, "DataFrame"]]:
        yield origin, first
        done = len(first)
        for block in rest:
            yield Origin(source, range(done, done + len(block)), "row"), _number_columns(block)[0]
            done += len(block)

    return Table(origin, header, sample, sampled, options, parse, units)


def _number_columns(frame: "DataFrame") -> tuple["DataFrame", list[str], list[str]]:
    """The frame, its header and its units. An index that is named or holds times is a column. Durations are seconds."""
    if any(frame.index.names) or frame.index.dtype.kind in "mM":
        names = [name or ("time" if frame.index.nlevels == 1 else "index") for name in frame.index.names]
        frame = frame.reset_index(names=names, drop=set(names) <= set(frame.columns), allow_duplicates=True)
    header = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(range(len(header)), axis=1)
    units = ["s" * (kind.kind == "m") for kind in frame.dtypes]
    for column in np.flatnonzero(units).tolist():
        frame[column] = frame[column].dt.total_seconds()
    return frame, header, units


def spread_rows(count: int, characters: int) -> list[int]:
    """Evenly spaced rows for a sample, and fewer where each has many characters."""
    size = min(SAMPLE_ROWS, max(30, 300_000 // characters))
    return sorted({*np.linspace(0, count - 1, size, dtype=int).tolist()})


def _spell_value(cell: object) -> float | str:
    return cell if isinstance(cell, float) else str(cell).removesuffix(";")  # as WISDM's rows end


def _spell_key(cell: object, decimal: str) -> str:
    """A label, id or time as text, with a decimal point if it is a number."""
    text = str(int(cell) if isinstance(cell, bool | np.bool_) else cell).strip()
    return text.replace(",", ".") if decimal == "," and "." not in text and not is_text(text) else text
