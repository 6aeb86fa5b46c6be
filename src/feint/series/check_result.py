"""What a check found, as JSON and as text."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

from feint.report import printable
from feint.report.words import abridge
from feint.series.formats.records import in_order

Answer = str | tuple[str, ...]
"""A class, or with several labels a series, all that apply."""

FORMAT = 1
MOST_ROWS, MOST_CHARACTERS = 20, 40


@dataclass(frozen=True)
class Place:
    """Where a window lies: its steps from `start` to before `stop`, and when it starts, as far as that is known."""

    recording: str
    start: int
    stop: int
    seconds: float | None
    clock: str | None

    def __str__(self) -> str:
        if self.clock or self.seconds is None:
            return self.clock or f"step {self.start:,}"
        minutes, seconds = divmod(round(self.seconds, 2), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:05.2f}"


@dataclass(frozen=True)
class Checked:
    """One series. `number` counts from 1, and what the file or the lack of a model leaves unknown is None."""

    number: int
    id: str | None
    score: float
    alarm: bool
    predicted: Answer | None
    label: Answer | None
    when: Place | None = None


@dataclass(frozen=True)
class Check:
    """Each series in the order of its source. An alarm is a score above `threshold`.

    `padded` counts the series that are shorter than the monitor's, and `incomplete` those with a missing value.
    """

    source: str
    threshold: float
    padded: int
    incomplete: int
    series: tuple[Checked, ...] = field(repr=False)

    @property
    def count(self) -> int:
        return len(self.series)

    @property
    def alarms(self) -> int:
        return sum(one.alarm for one in self.series)

    @property
    def episodes(self) -> list[list[Place]]:
        """Along recordings, each run of windows that set the alarm off with no quiet one between."""
        runs = groupby(self.series, lambda one: (one.alarm, one.when and one.when.recording))
        return [
            [one.when for one in run if one.when] for (alarm, recording), run in runs if alarm and recording is not None
        ]

    @property
    def labelled(self) -> int:
        return sum(one.label is not None for one in self.series)

    @property
    def accuracy(self) -> float | None:
        """Over the series that have a label."""
        return _accuracy(self.series)

    @property
    def accuracy_without_alarm(self) -> float | None:
        return _accuracy([one for one in self.series if not one.alarm])

    def as_dict(self) -> dict[str, Any]:
        """Ready for strict JSON: a score that isn't finite is None."""
        totals = ("count", "alarms", "padded", "incomplete", "labelled", "accuracy", "accuracy_without_alarm")
        return {
            "format": FORMAT,
            "source": self.source,
            "threshold": _finite(self.threshold),
            **{name: getattr(self, name) for name in totals},
            "series": [_as_dict(one) for one in self.series],
        }

    def __str__(self) -> str:
        return printable("\n\n".join(filter(None, ["\n".join(_summarise(self)), _format_table(self.series)])))


def _as_dict(one: Checked) -> dict[str, Any]:
    """Only a window of a recording has a `when`."""
    fields = asdict(one) | {"score": _finite(one.score)}
    return {name: value for name, value in fields.items() if name != "when" or value}


def _accuracy(series: Sequence[Checked]) -> float | None:
    pairs = [(one.predicted, one.label) for one in series if one.predicted is not None and one.label is not None]
    return sum(_members(predicted) == _members(label) for predicted, label in pairs) / len(pairs) if pairs else None


def _members(answer: Answer) -> tuple[str, ...]:
    return (answer,) if isinstance(answer, str) else answer


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _summarise(result: Check) -> list[str]:
    lines = [
        f"{result.source}: the alarm went off for {result.alarms:,} of {result.count:,} series "
        f"({result.alarms / result.count:.1%}), at scores above {result.threshold:.4g}."
    ]
    if episodes := sorted(result.episodes, key=len, reverse=True):
        longest = [
            f"{_format_cell(run[0].recording)} from {run[0]} for {len(run):,} window{'s' * (len(run) > 1)}"
            for run in episodes[:3]
        ]
        lines.append(f"Runs of alarms: {len(episodes):,}. The longest: {'; '.join(longest)}.")
    for count, flaw in ((result.padded, "Short, and padded"), (result.incomplete, "With missing values")):
        if count:
            lines.append(f"{flaw}: {count:,} series. That alone can set off a monitor fitted on whole series.")
    if said := Counter(name for one in result.series for name in _members(one.predicted or ())):
        lines.append(f"Predicted: {abridge([f'{_format_cell(name)} ({said[name]:,})' for name in in_order(said)])}.")
    if result.accuracy is not None:
        passed = result.accuracy_without_alarm
        rest = "" if passed is None else f", and {passed:.1%} on those without an alarm"
        lines.append(f"Accuracy: {result.accuracy:.1%} on {result.labelled:,} labelled series{rest}.")
    return lines


def _format_table(series: Sequence[Checked]) -> str:
    """A table of every series if they are few, and otherwise of the alarms with the highest scores."""
    shown, note = series, []
    if len(series) > MOST_ROWS:
        alarms = sorted((one for one in series if one.alarm), key=lambda one: -one.score)
        shown = sorted(alarms[:MOST_ROWS], key=lambda one: one.number)
        which = f"the {MOST_ROWS} alarms with the highest scores" if len(alarms) > MOST_ROWS else "the alarms"
        note = ["", f"These are {which}. --json lists every series."]
    names = [name for name in Checked.__annotations__ if any(getattr(one, name) is not None for one in shown)]
    rows = [names, *([_format_cell(getattr(one, name)) for name in names] for one in shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *note]) if shown else ""


def _format_cell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.4g}"
        case Place():
            value = f"{value} in {value.recording}"
        case tuple():
            value = ", ".join(value) or "(none)"
    text = "" if value is None else printable(str(value)).replace("\n", "\\n")
    return text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 3] + "..."
