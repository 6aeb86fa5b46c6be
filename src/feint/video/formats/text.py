"""Label files as numbered lines or as JSON."""

import json
import mmap
import re
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any

from feint.core.errors import FeintError

Row = dict[str, Any]


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither blank nor `#` comments, stripped, each with its number."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and line[0] != "#"]


def read_json(path: Path, each: Callable[[Row], Any] | None = None) -> Any:
    """`each` replaces every object as it is parsed, so that a large table needn't be held whole."""
    try:
        return json.loads(read_text(path), object_hook=each)
    except json.JSONDecodeError as error:
        raise FeintError(
            f"{path}, line {error.lineno}: this isn't valid JSON ({error.msg}, column {error.colno}). "
            "Check that the file is complete."
        ) from None


def contains(path: Path, text: str) -> bool:
    """Whether a file in UTF-8 or UTF-16 has this text, without parsing it or holding it in memory."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(text.encode(code, "replace")) >= 0 for code in ("utf-8", "utf-16-le"))


def starts_like(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return bool(re.search(pattern, file.read(4096).replace(b"\0", b"")))  # without the zeros, UTF-16 matches too


def read_number(where: str, field: str) -> float:
    try:
        if isfinite(number := float(field)):
            return number
    except ValueError:
        pass
    raise FeintError(f"{where}: {field!r} isn't a number such as 12.5. Correct or remove the line.")


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise FeintError(f"{path}: this isn't text that feint can read. Save it as UTF-8.") from None
