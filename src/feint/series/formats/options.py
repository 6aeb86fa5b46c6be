"""The choices that settle how data is read."""

import math
from collections.abc import Iterable

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions

NO_LABEL = "none"
TABLE_OPTIONS = ("label", "id", "time", "group", "ignore", "decimal", "header")


def check_options(options: ReadOptions) -> None:
    for option in options:
        require(option in ReadOptions.__annotations__, f"Unknown option {option!r}.")
    require(options.get("rows") in (None, "series"), f"--rows can only be 'series', not {options.get('rows')!r}.")
    require(not (options.get("rows") and is_cut(options)), "--rows series reads whole series. Leave --window out.")
    require(None in (options.get("events"), options.get("hop")), "--events places the windows. Leave --hop out.")
    try:
        valid = (rate := options.get("rate")) is None or 0 < float(rate) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise FeintError(f"--rate is a number of steps a second, above 0, not {options.get('rate')!r}.")


def is_cut(options: ReadOptions) -> bool:
    """Whether the options ask for recordings to be cut into windows."""
    return any(options.get(name) is not None for name in ("window", "hop", "events"))


def says_unlabelled(options: ReadOptions) -> bool:
    return str(options.get("label") or "").casefold() == NO_LABEL


def as_list(value: object) -> list[str]:
    """An option's items, from a list or from text with commas between."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [] if value in (None, "") else [item.strip() for item in str(value).split(",")]
