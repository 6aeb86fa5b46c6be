"""An experiment's finished cells, and the means and ranks that follow from them."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from feint.report import printable
from feint.study.cache import ResultCache
from feint.study.experiment import AXES, Experiment
from feint.study.planner import Cell
from feint.study.reporting.published import Published

MODEL_AXES = ["data", "model", "hardening"]


@dataclass(frozen=True)
class Results:
    """`cells` are all that were planned, and `rows` has one for each that is finished."""

    experiment: Experiment[Any]
    published: Published
    cells: list[Cell]
    rows: list[dict[str, Any]]

    def collect(self, cache: ResultCache) -> None:
        """Adds a row for each cell that the cache holds."""
        for cell in self.cells:
            if artifact := cache.get(cell.job):
                run = {"seconds": cache.run_info(cell.job).get("seconds"), "cell": cell.job.key}
                self.rows.append({"experiment": self.experiment.name, **cell.labels, **artifact.figures, **run})

    def names(self, axis: str) -> list[Any]:
        """In the order of the study file."""
        return list(dict.fromkeys(cell.labels[axis] for cell in self.cells))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A column for each metric, indexed by the axes and the seed."""
        frame = pd.DataFrame(self.rows).set_index([*AXES, "seed"])
        return frame.reindex(columns=list(self.experiment.METRICS)).astype(float)

    @cached_property
    def comparable(self) -> pd.DataFrame:
        """The rows of those models on which every attack finished, so that each attack's mean covers the same ones."""
        finished = self.frame.groupby([*MODEL_AXES, "seed"])["seconds"].transform("size")
        return self.frame[finished == len(self.names("attack"))]

    def ranks(self, metric: str) -> "pd.Series[float]":
        """Each attack's place among the ranked ones on each model: 1 is the best, and ties share their places."""
        values = self.comparable[metric]
        values = values[values.index.isin(self.experiment.ranked or self.names("attack"), level="attack")]
        lowest_first = self.experiment.METRICS[metric].best == "low"
        return values.groupby([*MODEL_AXES, "seed"]).rank(ascending=lowest_first, na_option="bottom")


def average_seeds(values: "pd.Series[float]", axes: Sequence[str]) -> dict[tuple[str, ...], tuple[float, float]]:
    """For each combination of names: the mean, and the standard deviation between the seeds' own means."""
    means = values.dropna().groupby([*axes, "seed"]).mean()
    return {names: (seeds.mean(), seeds.std()) for names, seeds in means.groupby(list(axes))}  # type: ignore[misc]


def to_csv(results: Sequence[Results]) -> bytes:
    rows = [row for result in results for row in result.rows]
    last = ["seconds", "cell"]
    columns = dict.fromkeys(["experiment", *AXES, "seed", *(name for row in rows for name in row if name not in last)])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_value, [*columns, *last]))
    writer.writerows([_csv_value(row.get(name)) for name in [*columns, *last]] for row in rows)
    return text.getvalue().encode()


def _csv_value(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if isinstance(value, dict):
        value = " ".join(f"{name}={_shorten(item)}" for name, item in value.items())
    if isinstance(value, list):
        value = _shorten(value)
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def _shorten(value: Any) -> str:
    if isinstance(value, list):
        return ";".join(map(_shorten, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
