"""Keeps the channels and classes that the options name, and adds the rate and units that they give."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.header import split_unit
from feint.series.formats.options import as_list
from feint.series.formats.records import Records, name_of

UNNAMED = "with labels that --relabel doesn't name"


def find_channels(source: str, names: Sequence[str], options: ReadOptions) -> list[int]:
    """The places of the channels to keep. Each goes by its name, by the end of its name, or by its number from 1."""
    places = []
    for wanted in as_list(options.get("channels")):
        folded = {wanted.casefold(), split_unit(wanted)[0].casefold()}
        matches = (
            [place for place, name in enumerate(names) if name == wanted]
            or [place for place, name in enumerate(names) if name.casefold() in folded]
            or [place for place in range(len(names)) if str(place + 1) == wanted]
            or [place for place, name in enumerate(names) if name.casefold().endswith(f"_{wanted.casefold()}")]
        )
        problem = "several channels are called" if matches else "there is no channel"
        require(len(matches) == 1, f"{source}: {problem} {wanted!r}. It has: {', '.join(names)}.")
        places += matches
    require(len(set(places)) == len(places), "--channels names a channel twice.")
    return places or list(range(len(names)))


def make_relabeller(options: ReadOptions) -> Callable[[str], str]:
    """Gives a label's class, or "" if it is left out."""
    if (given := options.get("relabel")) is None:
        return name_of
    require(given and isinstance(given, Mapping), "relabel gives each class its labels, as in {'N': ['N', 'L']}.")
    classes: dict[str, str] = {}
    for new, labels in given.items():
        for old in map(name_of, as_list(labels)):
            require(classes.setdefault(old, name_of(new)) == name_of(new), f"--relabel puts {old!r} in two classes.")
    return lambda label: classes.get(name_of(label), "")


def select(records: Records, options: ReadOptions) -> Records:
    """Applies --channels and --relabel to whole series."""
    if options.get("channels") is not None:
        names = records.channels or [str(number + 1) for number in range(records.x.shape[1])]
        kept = find_channels(records.source, names, options)
        channels, units = (tuple(old[place] for place in kept if old) for old in (records.channels, records.units))
        unused = (*records.unused, *(name for place, name in enumerate(names) if place not in kept))
        records = replace(records, x=records.x[:, kept], channels=channels, units=units, unused=unused)
    if options.get("relabel") is not None:
        require(not records.classes, f"{records.source}: --relabel needs one label a series.")
        y = np.array(list(map(make_relabeller(options), records.y)), object)
        rows = (y != "") | (records.y == "")
        require(rows.any(), f"{records.source}: --relabel names none of the labels ({', '.join(set(records.y))}).")
        groups, ids = (None if column is None else column[rows] for column in (records.groups, records.ids))
        left_out = +Counter({UNNAMED: int((~rows).sum())})
        records = replace(records, x=records.x[rows], y=y[rows], groups=groups, ids=ids, left_out=left_out)
    return records


def add_rate_and_units(records: Records, options: ReadOptions) -> Records:
    """Nothing is converted, so a unit that contradicts the file's is an error."""
    count, given, rate = records.x.shape[1], as_list(options.get("unit")), options.get("rate")
    require(
        len(given) in (0, 1, count), f"--unit gives {len(given)} units for {count} channels. Give one, or one each."
    )
    units = tuple(given * count if len(given) == 1 else given)
    if any(ours and ours != theirs for ours, theirs in zip(records.units, units, strict=False)):
        raise FeintError(f"{records.source}: its units are {', '.join(records.units)}. Leave --unit out.")
    return replace(records, rate=records.rate if rate is None else float(rate), units=units or records.units)


def match_signal(records: Records, signal: Mapping[str, Any], chosen: bool) -> Records:
    """New series with their channels in a monitor's order, or an error if their names, rate or units aren't its own.

    Channels that the user has `chosen` stand for the monitor's in their order, unless they have its names.
    """
    names, rate, units = (signal.get(key) for key in ("channels", "rate", "units"))
    if names and records.channels:
        if {name.casefold() for name in names} <= {name.casefold() for name in records.channels}:
            records = select(records, {"channels": names})
        else:
            require(
                chosen,
                f"{records.source}: the monitor was fitted on {', '.join(names)}, but these channels are "
                f"{', '.join(records.channels)}. If some stand for those, name them in that order with --channels.",
            )
    if rate and records.rate and not math.isclose(rate, records.rate, rel_tol=0.02):
        raise FeintError(
            f"{records.source}: its rate is {records.rate:g} Hz, but the monitor's is {rate:g}. Resample it."
        )
    for ours, theirs in zip(records.units, units or (), strict=False):
        require(
            "" in (ours, theirs) or ours == theirs,
            f"{records.source}: it is in {ours}, but the monitor takes {theirs}.",
        )
    return records
