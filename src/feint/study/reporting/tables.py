"""An experiment's tables, with the published figures in brackets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import pandas as pd

from feint.report import Table
from feint.study.experiment import AXES, NONE, Metric
from feint.study.reporting.published import MEAN, RANK
from feint.study.reporting.results import MODEL_AXES, Results, average_seeds

MOST_COLUMNS = 8
"""With more attacks than this, and than models, the attacks become the rows."""


def means(results: Results) -> Table:
    metrics = {name: results.experiment.METRICS[name] for name in results.experiment.metrics}
    columns = {name: (metric, results.comparable[name]) for name, metric in metrics.items()}
    return _summary(results, columns, "means")


def mean_ranks(results: Results) -> Table | None:
    metrics = {name: results.experiment.METRICS[name] for name in results.experiment.metrics}
    columns = {name + RANK: (Metric(m.name, m.meaning), results.ranks(name)) for name, m in metrics.items() if m.best}
    return _summary(results, columns, "mean ranks") if columns else None


def by_model(results: Results, name: str) -> Table:
    """One metric, for each model and attack."""
    metric, formatter = results.experiment.METRICS[name], _Formatter(results)
    found, attacks = average_seeds(results.frame[name], AXES), results.names("attack")
    axes = [axis for axis in MODEL_AXES if len(results.names(axis)) > 1] or ["model"]
    models = [dict(zip(MODEL_AXES, names, strict=True)) for names in product(*map(results.names, MODEL_AXES))]
    heads = [", ".join(_display_name(axis, model[axis]) for axis in axes) for model in models]
    body = [
        [formatter.text(metric, found.get((*model.values(), a)), name, model | {"attack": a}) for a in attacks]
        for model in models
    ]
    caption, corner = formatter.caption(f"{metric.title}."), f"{results.experiment.name}: {metric.title}"
    if len(attacks) > max(MOST_COLUMNS, len(models)):
        return Table([corner, *heads], list(zip(attacks, *body, strict=True)), caption)
    return Table([corner, *attacks], [[head, *line] for head, line in zip(heads, body, strict=True)], caption)


def _display_name(axis: str, name: str) -> str:
    return "not hardened" if (axis, name) == ("hardening", NONE) else name


def _summary(results: Results, columns: Mapping[str, tuple[Metric, "pd.Series[float]"]], what: str) -> Table:
    formatter, rows, axes = _Formatter(results), [], ["hardening", "attack"]
    shown = axes if len(results.names("hardening")) > 1 else ["attack"]
    found = {name: average_seeds(values, axes) for name, (_, values) in columns.items()}
    for names in product(*map(results.names, axes)):
        labels = {"data": MEAN, "model": MEAN, **dict(zip(axes, names, strict=True))}
        if any(names in figures for figures in found.values()):
            texts = [
                formatter.text(metric, found[name].get(names), name, labels) for name, (metric, _) in columns.items()
            ]
            rows.append([", ".join(_display_name(axis, labels[axis]) for axis in shown), *texts])
    pairs = len(results.names("data")) * len(results.names("model"))
    caption = f"The {what} are over {pairs} pairs of model and data."
    if len(results.comparable) < len(results.cells):
        done, planned = (len(group) // len(results.names("attack")) for group in (results.comparable, results.cells))
        caption += f" Incomplete: only {done} of the {planned} models have every attack finished, and only those count."
    titles = [metric.title for metric, _ in columns.values()]
    return Table([f"{results.experiment.name}: {what}", *titles], rows, formatter.caption(caption))


@dataclass
class _Formatter:
    """Writes a table's cells, and notes the sources that they quote."""

    results: Results
    sources: list[str] = field(default_factory=list)

    def text(self, metric: Metric, figure: Sequence[float] | None, column: str, labels: Mapping[str, str]) -> str:
        text = "–" if figure is None else " ± ".join(metric.format(part) for part in figure if not math.isnan(part))
        if published := self.results.published.find(column, labels):
            self.sources.append(published[1])
            text += f" [{published[0]}]"
        return text

    def caption(self, lead: str) -> str:
        seeds = len(self.results.names("seed"))
        spread = f"± is the standard deviation over {seeds} seeds." if seeds > 1 else "One seed."
        quoted = [f"In brackets, as published: {source}" for source in dict.fromkeys(self.sources)]
        return " ".join([lead, spread, *quoted])
