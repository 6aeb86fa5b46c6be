"""One recording, whatever its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from feint.series.formats.records import Array, name_of
from feint.series.formats.table import Coded


@dataclass(frozen=True, eq=False)
class Recording:
    """`values` is float32 (C, T). `channels` and `units` are empty where the file has none.

    `labels` is one for the whole recording, one for each step, or, if there are `events` (E,), one for each of these
    steps. `gaps` has the steps that follow a break. `group` is the patient or machine if a column names it. `seconds`
    and `clock` give the times of steps, where a file has its own. `unused` names the channels that were left out.
    """

    name: str
    values: Array
    rate: float | None = None
    channels: Sequence[str] = ()
    units: Sequence[str] = ()
    labels: str | Coded | None = None
    events: Array | None = None
    gaps: Array = field(default_factory=lambda: np.empty(0, np.int64))
    group: str | None = None
    seconds: Callable[[Array], Array] | None = None
    clock: Callable[[Array], Sequence[str]] | None = None
    unused: Sequence[str] = ()


def encode(labels: Sequence[str] | Array) -> Coded:
    """A NaN is a missing label."""
    import pandas as pd

    codes, names = pd.factorize(np.asarray(labels))
    return Coded(codes, np.array([*map(name_of, names.astype(int) if names.dtype == bool else names), ""], object))


def make_clock(start: datetime | None, rate: float) -> Callable[[Array], Sequence[str]] | None:
    """The clock times of steps, in a recording that began at `start`."""
    if start is None:
        return None
    return lambda steps: [(start + timedelta(seconds=step / rate)).isoformat(" ") for step in steps.tolist()]
