"""The choices that settle how a table is read."""

from typing import TypedDict

NO_LABEL = "none"


class Options(TypedDict, total=False):
    """Each is worked out from the file where it is absent or None. Columns go by name, or by number from 1."""

    label: str | None  # the column of labels, or several 0/1 columns with commas between; for new series, "none"
    id: str | None  # the column that says which series a row belongs to
    time: str | None  # the column that orders a series' rows, and so makes the table a long one
    group: str | None  # the column of patients or machines
    ignore: str | None  # columns to leave out, with commas between
    decimal: str | None  # "." or ","
    header: bool | None  # whether the first row names the columns
    rows: str | None  # "series" reads each row as a whole series, even if the table looks like a recording


def says_unlabelled(options: Options) -> bool:
    return str(options.get("label") or "").casefold() == NO_LABEL
