"""The charts of an experiment. Each shows its first metric."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from feint.report import Figure, printable
from feint.study.experiment import Metric
from feint.study.reporting.results import MODEL_AXES, Results

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

ACROSS = 3


def make_charts(results: Results) -> list[Figure]:
    experiment = results.experiment
    metric, attacks = experiment.METRICS[experiment.metrics[0]], results.names("attack")
    means = results.frame[experiment.metrics[0]].groupby([*MODEL_AXES, "attack"], sort=False).mean()
    table = means.unstack("attack", sort=False).reindex(columns=attacks) * (100 if metric.percent else 1)
    found = []
    if pairs := list(experiment.scatter):
        caption = f"{metric.title}, with a point for each model and data set. On the dotted line, two attacks tie."
        size = 7.5, 0.5 + 2.6 * -(-len(pairs) // ACROSS)
        found.append(Figure(partial(_draw_scatter, table, pairs), caption, size))
    if experiment.bars:
        size = 7.5, max(2.4, 1 + 0.14 * table.size)
        found.append(Figure(partial(_draw_bars, table, metric), f"{metric.title}, as a mean over the seeds.", size))
    return found


def _draw_scatter(table: "pd.DataFrame", pairs: list[tuple[str, str]], figure: "matplotlib.figure.Figure") -> None:
    across = min(len(pairs), ACROSS)
    for place, (x, y) in enumerate(pairs, 1):
        axes = figure.add_subplot(-(-len(pairs) // across), across, place)
        for model, points in table.groupby("model", sort=False):
            label = f" {printable(str(model))}" if place == 1 else None
            axes.scatter(points[x], points[y], s=18, alpha=0.8, label=label)
        top = 1.05 * np.nanmax([*table[x], *table[y], 1])
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
        axes.set(xlim=(-top / 20, top), ylim=(-top / 20, top), xlabel=printable(x), ylabel=printable(y), aspect="equal")
    figure.legend(loc="outside lower center", ncols=4)


def _draw_bars(table: "pd.DataFrame", metric: Metric, figure: "matplotlib.figure.Figure") -> None:
    """Grouped by model, or where there is only one, a bar for each attack."""
    same: list[Hashable] = [axis for axis in MODEL_AXES if len(table.index.unique(axis)) == 1]
    table = table.T if len(table) == 1 else table.droplevel(same)
    axes, height = figure.subplots(), 0.8 / table.shape[1]
    for place, (name, column) in enumerate(table.items()):
        axes.barh(np.arange(len(table)) + place * height, column, height, label=f" {printable(str(name))}")
    names = [printable(", ".join(name) if isinstance(name, tuple) else name) for name in table.index]
    axes.set_yticks(np.arange(len(table)) + 0.4 - height / 2, names)
    axes.set(xlabel=metric.title, ylim=(len(table), -0.5))
    if table.shape[1] > 1:
        figure.legend(loc="outside lower center", ncols=3)
