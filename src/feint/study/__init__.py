"""Studies: a TOML file expands to cells, which run on an executor and end up in tables."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import torch

from feint.core.engine import pick_device
from feint.core.errors import require
from feint.core.files import check_writable
from feint.core.progress import showing
from feint.report import Report, check_folder
from feint.study.cache import CELLS, SHARED, ResultCache
from feint.study.checks import check_counts, within
from feint.study.file import read_study
from feint.study.planner import plan_cells
from feint.study.reporting import RESULTS, build_report
from feint.study.reporting.published import Published
from feint.study.reporting.results import Results
from feint.study.running.pools import open_pool
from feint.study.running.schedule import Schedule

__all__ = ["run"]


def run(
    file: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    data: str | Path | None = None,
    only: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    stop_after: float | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    effort: str | None = None,
    quiet: bool = False,
) -> Report:
    """Runs the cells of a study that `out` doesn't hold yet, and saves the report and `results.csv` there.

    Args:
        file: The study, in TOML.
        out: The folder for the report and the stored cells.
        workers: How many local processes to use. By default one for each GPU, or else for each core.
        scheduler: The address of a Dask scheduler to run the cells on instead.
        executor: Any `concurrent.futures.Executor` to run them on instead.
        threads: For each worker. By default one, or with a GPU the worker's share of the cores.
        data: The folder that data paths start from. By default the file's.
        only: The experiments to run, in this order. By default all.
        settings: Keys that replace the file's. `EXPERIMENT.KEY` replaces one in that experiment alone.
        stop_after: The seconds after which to stop and report. With 0 the file is only checked.
        seed: Replaces the file's seeds.
        device: Where the cells run. By default the best at hand.
        effort: Replaces the file's: quick, standard or thorough.
        quiet: Whether to hide the progress.

    Returns:
        The report, with a row for each cell in `results`. A cell that fails raises nothing: see `complete`.

    Example:
        >>> import feint, pathlib, tempfile
        >>> text = 'kind = "series"\\ndata = ["GunPoint"]\\nmodels = ["rescnn"]\\nattacks = ["pgd", "natural"]'
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     file = pathlib.Path(folder, "study.toml")
        ...     _ = file.write_text(text)
        ...     feint.study.run(file, folder, stop_after=0, quiet=True).cells["planned"]
        2
    """
    began, file, out = time.monotonic(), Path(file), Path(out)
    check_counts({"--workers": workers, "--threads": threads}, "--workers", "--threads")
    require(scheduler is None or (workers is None and executor is None), "Pass --workers or --scheduler, not both.")
    require(stop_after is None or stop_after >= 0, "--stop-after must be 0 seconds or more.")
    if scheduler is None and executor is None:
        pick_device(device)
    changes = {**(settings or {}), **({} if seed is None else {"seeds": [seed]})}
    changes |= {} if effort is None else {"effort": effort}
    study = read_study(file, None if data is None else Path(data).expanduser(), only, changes)
    check_folder(out, [RESULTS])
    for folder in (CELLS, SHARED):
        check_writable(out / folder)
    with within(file):
        results = [Results(each, Published.of(each), list(plan_cells(each)), []) for each in study.experiments]

    cells = [cell for result in results for cell in result.cells]
    cache = ResultCache(out, {cell.job.key for cell in cells})
    schedule = Schedule((job for cell in cells for job in cell.jobs), cache)
    place = None if device is None else str(device)
    if schedule.jobs:
        with showing(quiet), open_pool(workers, scheduler, executor, place, threads) as pool:
            schedule.run(pool, place, threads, began + (math.inf if stop_after is None else stop_after), quiet)

    for result in results:
        result.collect(cache)
    call = {"file": str(file), "data": data and str(data), "only": list(only), "changes": changes}
    report = build_report(study, results, schedule, call, time.monotonic() - began)
    report.save(out)
    return report
