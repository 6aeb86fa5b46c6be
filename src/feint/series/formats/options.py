"""The choices that settle how data is read."""

import math
from collections.abc import Iterable
from typing import Any

from feint.core.errors import FeintError, require
from feint.options.series import TableOptions

NO_LABEL = "none"
TABLE_OPTIONS = ("label", "id", "time", "group", "ignore", "decimal", "header")


class Options(TableOptions, total=False):
    """Those for tables, and those for recordings and their channels."""

    window: int | str | None  # cuts recordings into windows of this many steps, or of a time such as "2s"
    hop: int | str | None  # from one window's start to the next; by default its length
    events: str | None  # centres a window on each event: a WFDB annotator, "annotations" for EDF+, or a column
    channels: list[str] | str | None  # the channels to keep, in order
    relabel: dict[str, Any] | None  # each class, and the labels that it takes in; other labels are left out
    rate: float | None  # steps a second, where the file doesn't say
    unit: list[str] | str | None  # of all channels or of each, where the file doesn't say
    labels: list[str] | str | None  # the file of labels for a file of values, and then that for the test file


def check_options(options: Options) -> None:
    for option in options:
        require(option in Options.__annotations__, f"Unknown option {option!r}.")
    require(options.get("rows") in (None, "series"), f"--rows can only be 'series', not {options.get('rows')!r}.")
    require(not (options.get("rows") and is_cut(options)), "--rows series reads whole series. Leave --window out.")
    require(None in (options.get("events"), options.get("hop")), "--events places the windows. Leave --hop out.")
    try:
        valid = (rate := options.get("rate")) is None or 0 < float(rate) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise FeintError(f"--rate is a number of steps a second, above 0, not {options.get('rate')!r}.")


def is_cut(options: Options) -> bool:
    """Whether the options ask for recordings to be cut into windows."""
    return any(options.get(name) is not None for name in ("window", "hop", "events"))


def says_unlabelled(options: Options) -> bool:
    return str(options.get("label") or "").casefold() == NO_LABEL


def as_list(value: object) -> list[str]:
    """An option's items, from a list or from text with commas between."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [] if value in (None, "") else [item.strip() for item in str(value).split(",")]
