"""A study's report: what finished and what didn't, and each experiment's tables and figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from feint.audit.checks import NO_PROOF
from feint.core.provenance import versions
from feint.report import Report, Section, Table
from feint.study.cache import ResultCache
from feint.study.file import Study
from feint.study.jobs import Artifact, Job
from feint.study.planner import Cell
from feint.study.reporting import tables
from feint.study.reporting.figures import make_charts
from feint.study.reporting.results import Results, to_csv
from feint.study.running.schedule import Schedule
from feint.study.running.worker import Failure

RESULTS = "results.csv"


def build_report(
    study: Study, results: list[Results], schedule: Schedule, call: Mapping[str, Any], seconds: float
) -> Report:
    planned = sorted((cell for result in results for cell in result.cells), key=lambda cell: len(cell.jobs))
    cells = {cell.job.key: cell for cell in planned}  # of a cell that experiments share, the one with a picture
    finished = {key for key, cell in cells.items() if schedule.is_finished(cell.jobs)}
    reasons_by_cell = ((cell, [schedule.failures.get(job.key) for job in cell.jobs]) for cell in cells.values())
    failed = [(cell, next(filter(None, reasons))) for cell, reasons in reasons_by_cell if any(reasons)]
    counts = {
        "planned": len(cells),
        "computed": len(finished & schedule.jobs.keys()),
        "reused": len(finished - schedule.jobs.keys()),
        "failed": len(failed),
        "left": len(cells) - len(finished) - len(failed),
    }
    work = _worker_seconds([cell.job for cell in cells.values()], schedule.cache)
    fields = {
        "complete": len(finished) == len(cells),
        "cells": counts,
        "failures": [cell.labels | {"cause": failure.cause, "traceback": failure.trace} for cell, failure in failed],
        "results": [row for result in results for row in result.rows],
        "settings": {**call, "experiments": {r.experiment.name: _settings(r) for r in results}},
        "versions": versions(),
        "worker_seconds": work,
        "seconds": seconds,
    }
    details = [study.about, *_list_caveats(results), _describe_time(counts, work, seconds)]
    sections = [
        *_failure_sections(failed),
        _glossary(results),
        *(part for result in results if result.rows for part in _experiment_sections(result, schedule.cache)),
    ]
    attachments = {RESULTS: partial(to_csv, results)}
    return Report(study.title, _state_verdict(counts), list(filter(None, details)), sections, fields, attachments)


def _state_verdict(counts: Mapping[str, int]) -> str:
    planned, failed, left = counts["planned"], counts["failed"], counts["left"]
    if not failed and not left:
        return f"All {planned} cells are finished." if planned > 1 else "The study's one cell is finished."
    troubles = [
        f"{count} {what}" for count, what in ((failed, "failed"), (left, "were left for lack of time")) if count
    ]
    return f"Of {planned} cells, {' and '.join(troubles)}. The same command tries those again, and keeps the rest."


def _describe_time(counts: Mapping[str, int], work: Mapping[str, float], seconds: float) -> str:
    spent = " and ".join(f"{total / 60:.1f} minutes of workers' time on {device}" for device, total in work.items())
    run = f"This run took {seconds / 60:.1f} minutes. Cells computed: {counts['computed']}; reused: {counts['reused']}."
    return run + (f" The finished cells and what they share took {spent}." if work else "")


def _list_caveats(results: Sequence[Results]) -> list[str]:
    caveats = dict.fromkeys(note for result in results for note in result.experiment.caveats(result.rows))
    quoting = any(result.published.rows and result.rows for result in results)
    return [*caveats, *["Figures in brackets are published ones, not this study's."] * quoting]


def _failure_sections(failed: Sequence[tuple[Cell, Failure]]) -> Iterator[Section]:
    if failed:
        rows = [(str(cell), failure.cause) for cell, failure in failed]
        yield Section("Failed cells", [Table(["Cell", "Cause"], rows, "report.json has the tracebacks.")], brief=True)


def _glossary(results: Sequence[Results]) -> Section:
    metrics = dict.fromkeys(result.experiment.METRICS[name] for result in results for name in result.experiment.metrics)
    rows = [(metric.name, metric.meaning) for metric in metrics]
    return Section(
        "What the figures mean", [Table(["Term", "Meaning"], rows, "Rank 1 is the best for an attacker."), NO_PROOF]
    )


def _experiment_sections(results: Results, cache: ResultCache) -> Iterator[Section]:
    experiment = results.experiment
    title = experiment.title or experiment.name
    words = [text for text in (experiment.about, *experiment.caveats(results.rows)) if text]
    details = [tables.by_model(results, name) for name in experiment.metrics]
    made: dict[str, dict[str, Artifact]] = defaultdict(dict)
    for cell in results.cells:
        if cell.picture and (picture := cache.get(cell.picture)):
            made["{model} on {data}, hardening: {hardening}".format_map(cell.labels)][cell.labels["attack"]] = picture
    pictures = [*make_charts(results), *(experiment.draw_pictures(*pair) for pair in made.items())]
    if not experiment.AVERAGED or len(results.names("data")) * len(results.names("model")) == 1:
        yield Section(title, [*words, *details, *pictures], brief=True)
        return
    ranks = tables.mean_ranks(results) if len(results.names("attack")) > 1 else None
    yield Section(title, [*words, tables.means(results), *([ranks] if ranks else []), *pictures], brief=True)
    yield Section(f"{title}, for each model", details)


def _settings(results: Results) -> dict[str, Any]:
    return {key: getattr(results.experiment, key) for key in results.experiment.file_keys()}


def _worker_seconds(jobs: Sequence[Job], cache: ResultCache) -> dict[str, float]:
    """The seconds that these jobs and their prerequisites took on each kind of device, in whichever run."""
    seconds: dict[str, float] = defaultdict(float)
    waiting, seen = list(jobs), set()
    while waiting:
        if (job := waiting.pop()).key not in seen:
            seen.add(job.key)
            waiting += job.needs.values()
            if run := cache.run_info(job):
                seconds[run["device"]] += run["seconds"]
    return dict(seconds)
