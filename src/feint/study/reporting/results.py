"""An experiment's finished cells, and the means and ranks that follow from them."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from feint.report import plain
from feint.study.experiment import AXES, Cell, Experiment
from feint.study.reporting.published import Published
from feint.study.running.shelf import Shelf

SUBJECT = ["data", "model", "hardening"]


@dataclass(frozen=True)
class Results:
    """`cells` are all that were planned, and `rows` has one for each that is finished."""

    experiment: Experiment
    published: Published
    cells: list[Cell]
    rows: list[dict[str, Any]]

    @classmethod
    def gather(cls, experiment: Experiment, published: Published, cells: list[Cell], shelf: Shelf) -> Self:
        rows = [
            {"experiment": experiment.name, **cell.labels, **product.figures}
            | {"seconds": shelf.run(cell.task).get("seconds"), "cell": cell.task.key}
            for cell in cells
            if (product := shelf.get(cell.task))
        ]
        return cls(experiment, published, cells, rows)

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
        finished = self.frame.groupby([*SUBJECT, "seed"])["seconds"].transform("size")
        return self.frame[finished == len(self.names("attack"))]

    def ranks(self, metric: str) -> "pd.Series[float]":
        """Each attack's place among the ranked ones on each model: 1 is the best, and ties share their places."""
        values = self.comparable[metric]
        values = values[values.index.isin(self.experiment.ranked or self.names("attack"), level="attack")]
        lowest_first = self.experiment.METRICS[metric].wanted == "low"
        return values.groupby([*SUBJECT, "seed"]).rank(ascending=lowest_first, na_option="bottom")


def over_seeds(values: "pd.Series[float]", axes: Sequence[str]) -> dict[tuple[str, ...], tuple[float, float]]:
    """For each combination of names: the mean, and the standard deviation between the seeds' own means."""
    means = values.dropna().groupby([*axes, "seed"]).mean()
    return {names: (seeds.mean(), seeds.std()) for names, seeds in means.groupby(list(axes))}  # type: ignore[misc]


def as_csv(results: Sequence[Results]) -> bytes:
    rows = [row for result in results for row in result.rows]
    last = ["seconds", "cell"]
    columns = dict.fromkeys(["experiment", *AXES, "seed", *(name for row in rows for name in row if name not in last)])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, [*columns, *last]))
    writer.writerows([_cell(row.get(name)) for name in [*columns, *last]] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if isinstance(value, dict):
        value = " ".join(f"{name}={_brief(item)}" for name, item in value.items())
    if isinstance(value, list):
        value = _brief(value)
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + plain(value)


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return ";".join(map(_brief, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
