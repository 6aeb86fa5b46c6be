"""The options for time series. Sizes are in the series' own units: one number, or one for each channel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from feint.options import CommonAuditOptions, CommonHardenOptions, Option, WeightsOptions, amount, pair, several

AMOUNTS: dict[str, Any] = {"parse": several(amount), "example": "0.1 or 5/255, or 0.1,2.5 for several"}
JUDGES = ("differences", "roughness", "outlier", "entropy")


def _parse_bounds(text: str) -> tuple[list[float], list[float]]:
    pairs = several(pair(amount))(text if ":" in text else text.replace(",", ":"))
    return [low for low, _ in pairs], [high for _, high in pairs]


def _parse_classes(texts: Sequence[str]) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for name, labels in (text.split("=", 1) for text in texts):
        classes.setdefault(name.strip(), []).extend(several(str)(labels))
    return classes


class TableOptions(TypedDict, total=False):
    """Each is worked out from the file where it is absent or None. Columns go by name, or by number from 1."""

    label: Annotated[str | None, Option("COLUMN", "The labels, several 0/1 columns, or for new series the word none.")]
    id: Annotated[str | None, Option("COLUMN", "Says which series a row belongs to.")]
    time: Annotated[str | None, Option("COLUMN", "Orders the rows of a long table.")]
    group: Annotated[str | None, Option("COLUMN", "Keeps each patient or machine on one side of every split.")]
    ignore: Annotated[str | None, Option("COLUMNS", "Columns to leave out.")]
    decimal: Annotated[str | None, Option("MARK", "The decimal mark: . or ,")]
    header: Annotated[bool | None, Option("", "Whether the first row names the columns.", parse=bool)]
    rows: Annotated[str | None, Option("series", "Each row is a series, though DATA looks like a recording.")]


class ReadOptions(TableOptions, total=False):
    """Lengths are steps, or times such as `30ms` where the rate is known."""

    window: Annotated[int | str | None, Option("LENGTH", "Cuts recordings into windows this long: 256, or 2s.")]
    hop: Annotated[int | str | None, Option("LENGTH", "From one window's start to the next. [default: its length]")]
    events: Annotated[str | None, Option("NAME", "Centres a window on each event: atr, annotations or a column.")]
    channels: Annotated[Sequence[str] | str | None, Option("A,B", "The channels to keep, in order.")]
    relabel: Annotated[
        Mapping[str, Any] | None,
        Option(
            "N=N,L,R",
            "A class and the labels that it takes in. Repeat it.",
            None,
            _parse_classes,
            "V=V,E",
            repeated=True,
        ),
    ]
    rate: Annotated[float | None, Option("HERTZ", "Steps a second, where the file doesn't say.", parse=float)]
    unit: Annotated[
        Sequence[str] | str | None, Option("UNIT", "Of all channels or of each, where the file doesn't say.")
    ]
    labels: Annotated[
        Sequence[str] | str | None, Option("FILE", "The labels for a file of values, then the test file's.")
    ]


class SourceOptions(ReadOptions, total=False):
    test: Annotated[str | Path | None, Option("DATA", "The test series. [default: a quarter of DATA]")]


class ClassOptions(TypedDict, total=False):
    classes: Annotated[Sequence[object] | None, Option("A,B", "The classes, in the order of the model's outputs.")]


class DataOptions(SourceOptions, ClassOptions, total=False):
    pass


class ModelOptions(TypedDict, total=False):
    layout: Annotated[
        Literal["ncl", "nlc"] | None,
        Option("ncl|nlc", "nlc if the model takes steps before channels. [default: as its file says, or ncl]"),
    ]
    prepare: Annotated[Any, Option("STEP", "Runs in front of the model: zscore, centre or file.py:function.")]
    thresholds: Annotated[Any, Option("P,Q", "The probabilities above which labels count.", **AMOUNTS)]
    fill: Annotated[float | None, Option("X", "What the model gets for missing values. [default: NaN]", parse=float)]
    output: Annotated[Any, Option("KIND", "logits, probabilities or log-probabilities. [default: found by trying]")]


class CheckOptions(ModelOptions, WeightsOptions, ReadOptions, total=False):
    pass


class LimitOptions(TypedDict, total=False):
    eps: Annotated[Any, Option("E", "The budget, in your units: one, or one for each channel.", **AMOUNTS)]
    norm: Annotated[Literal["linf", "l2"], Option("linf|l2", "How a change is measured.", "linf")]
    bounds: Annotated[
        Any,
        Option(
            "LOW,HIGH",
            "The sensor's range, or LOW:HIGH,... for each channel.",
            parse=_parse_bounds,
            example="0,1, or 0:1,-5:5 for each channel",
        ),
    ]
    quantum: Annotated[Any, Option("Q", "The sensor's smallest step: one, or one for each channel.", **AMOUNTS)]
    mask: Any


class ThreatOptions(LimitOptions, total=False):
    only_channels: Annotated[
        Sequence[int | str] | None,
        Option("0,2", "The channels that an attacker can change, by name or from 0.", None, several(str)),
    ]
    only_steps: Annotated[
        Sequence[tuple[int | str, int | str]] | None,
        Option(
            "0:50,80:90", "The spans that an attacker can change.", None, several(pair(str)), "0:50,80:90 or 0:30ms"
        ),
    ]


class AuditOptions(ThreatOptions, ModelOptions, WeightsOptions, CommonAuditOptions, total=False):
    target: Annotated[
        str | int | Sequence[str] | None, Option("CLASS", "The class that attacks must reach.", repeated=True)
    ]
    surrogate: Annotated[Any, Option("MODEL", "A differentiable twin of a model that gives no gradients.")]
    queries: Annotated[
        int | None, Option("N", "The most queries that an attack spends on a series. [default: by effort]", parse=int)
    ]
    guides: Annotated[
        Sequence[Any],
        Option("MONITOR", "A further monitor for attacks to hide from.", (), flag="--guide", repeated=True),
    ]
    judges: Annotated[
        Sequence[Any],
        Option("MONITOR", "A monitor to score attacks, in place of feint's.", JUDGES, flag="--judge", repeated=True),
    ]


class HardenOptions(ThreatOptions, ModelOptions, WeightsOptions, CommonHardenOptions, total=False):
    method: Annotated[str, Option("M", "pgd, trades or fast.", "pgd")]


class AllOptions(AuditOptions, HardenOptions, total=False):
    """Hardening runs two audits, so the task holds the options of both."""
