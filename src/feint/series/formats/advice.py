"""Suggests the options that cut a table of time steps into windows. Its guesses are shown, and never acted on."""

import re
import shlex
from collections import Counter
from itertools import groupby

import numpy as np

from feint.core.errors import FeintError
from feint.series.formats.cells import is_text, number
from feint.series.formats.columns import find_named, is_discrete
from feint.series.formats.header import is_step_name
from feint.series.formats.limits import LimitError
from feint.series.formats.recording import MIN_ROWS, RecordingError, has_clock
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table


def advise_windows(error: FeintError, table: Table, shape: Shape | None) -> FeintError:
    """The error, with advice where the table may be a recording. One often fails on a column before it is known."""
    is_tall = len(table) >= max(MIN_ROWS, len(table.sample))
    has_steps = table.options.get("rows") or any(map(is_step_name, table.header))
    if not isinstance(error, RecordingError) and (has_steps or not is_tall):
        return error
    roles = guess_roles(table)
    options = suggest_options(table, shape.length if shape else None)
    is_timed = "time" in roles and not (table.header and ("id" in roles or "group" in roles))
    is_damaged = ", line " in str(error) and "group" not in roles
    if is_timed and not is_damaged and not isinstance(error, RecordingError | LimitError):
        error = RecordingError(table.origin.source, "one of its columns counts the time")
    if not isinstance(error, RecordingError):
        return type(error)(f"{error} If each row is a time step, the table needs cutting into windows: {options}")
    named = "".join(f" --ignore {shlex.quote(table.title(column))}" for column in find_named(table, "time")[:1])
    return FeintError(f"{str(error).rstrip('.')}: {options} If each row is a whole series, pass --rows series{named}.")


def suggest_options(table: Table, length: int | None = None) -> str:
    """The end of a sentence, with every option that the table needs as a recording."""
    roles = guess_roles(table)
    runs = max((_count_runs(table.sample[column]) for column in roles.get("label", [])), default=1)
    window = table.options.get("window") or length or 2 ** int(np.log2(np.clip(len(table) / max(runs, 8), 4, 256)))
    words = [f"--{role} {shlex.quote(','.join(map(table.title, columns)))}" for role, columns in roles.items()]
    lack = "" if "label" in roles or length else " No column seems to hold labels, so only info and check can read it."
    return f"pass {' '.join([f'--window {window}', *words])} (or another length).{lack}"


def guess_roles(table: Table) -> dict[str, list[int]]:
    """The columns for each option: as given or named, or else as their cells suggest."""
    roles = {role: find_named(table, role) for role in ("label", "time", "id", "group", "ignore")}
    free = [column for column in range(len(table.sample)) if not any(column in taken for taken in roles.values())]
    roles["time"] = roles["time"][:1] or _find_clocks(table, free)[:1]
    steady = [column for column in free if column not in roles["time"] and _comes_in_runs(table.sample[column])]
    if steady and not roles["label"]:
        roles["label"] = [max(steady, key=lambda column: (*_rank_as_label(table.sample[column]), column))]
    for column in steady:
        cells = table.sample[column]
        if column not in roles["label"]:
            is_name = _count_runs(cells) == len(set(cells)) and not set(cells) <= {"0", "1", "0.0", "1.0"}
            role = "id" if roles["group"] else "group"
            roles[role if is_name and not roles[role] else "ignore"].append(column)
    return {role: columns for role, columns in roles.items() if columns}


def _find_clocks(table: Table, columns: list[int]) -> list[int]:
    if texts := [column for column in columns if all(re.search(r"\d:\d\d", cell) for cell in table.sample[column])]:
        return texts
    if len(table.sampled) < MIN_ROWS or not columns:
        return []
    values = np.array([[number(cell.replace(",", ".")) for cell in table.sample[column]] for column in columns], float)
    return [columns[place] for place in np.flatnonzero(has_clock(values.T))]


def _count_runs(cells: tuple[str, ...]) -> int:
    return sum(1 for _ in groupby(cells))


def _comes_in_runs(cells: tuple[str, ...]) -> bool:
    return 1 < _count_runs(cells) <= len(cells) / 4 and is_discrete(cells)


def _rank_as_label(cells: tuple[str, ...]) -> tuple[bool, int, int]:
    """Labels are words rather than numbers, are few, and have no very rare value."""
    counts = Counter(cells)
    return any(map(is_text, counts)), -len(counts), min(counts.values())
