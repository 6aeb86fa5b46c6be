"""Numbers as files spell them."""

import math
import re
from contextlib import suppress

import numpy as np

from feint.core.errors import FeintError
from feint.series.formats.records import NUMBER, Array

MISSING = {"", "?", "nan", "na", "n/a", "#n/a", "null", "none"}
OTHER_MARK = {".": ",", ",": "."}
# "1,234" is a thousand or little more than one, whereas "0,234" and "1,23" can only be fractions.
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(\1\d{3})*(?!\1)([.,]\d*)?")


def number(cell: str, decimal: str = ".", *, certain: bool = False) -> float | None:
    """The cell's value: NaN if missing, None if text. `1,234` is a thousand only if the mark `.` is `certain`."""
    if decimal == "." and NUMBER.fullmatch(cell):
        return float(cell)
    cell = cell.strip().replace("−", "-")
    if cell.lower() in MISSING:
        return math.nan
    match = GROUPED.fullmatch(cell)
    if match and match[1] != decimal and (certain or match[3] or not (match[1] == " " or EITHER_WAY.fullmatch(cell))):
        cell = cell.replace(match[1], "")
    if OTHER_MARK[decimal] in cell:
        return None
    cell = cell.replace(",", ".")
    return float(cell) if NUMBER.fullmatch(cell) or cell.lower().lstrip("+-") in ("inf", "infinity") else None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_text(cell: str) -> bool:
    return number(cell, ".") is None and number(cell, ",") is None


def is_number(cell: str) -> bool:
    return not is_missing(cell) and not is_text(cell)


def comma_separated(where: str, text: str) -> Array:
    """(L,): the values of one channel, with `?` for a missing one."""
    with suppress(ValueError):
        if text.strip():
            return np.loadtxt([text.replace("?", "nan")], np.float32, comments=None, delimiter=",", ndmin=1)
    cells = text.split(",")
    values = [number(cell) for cell in cells]
    if None in values:
        raise FeintError(f"{where}: {cells[values.index(None)][:40]!r} isn't a number. Write ? for a missing value.")
    return np.array(values)
