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
from feint.study.checks import check_counts, within
from feint.study.file import read
from feint.study.reporting import RESULTS, report
from feint.study.reporting.published import Published
from feint.study.reporting.results import Results
from feint.study.running import pools
from feint.study.running.schedule import Schedule
from feint.study.running.shelf import Shelf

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

    Cells run on local `workers`, on the Dask cluster of a `scheduler`, or on any `executor`. `data` is the folder that
    data paths start from, and `only` picks experiments. `settings`, `seed` and `effort` replace what the file says.
    After `stop_after` seconds it reports what it has. A cell that fails raises nothing: see `report.complete`.
    """
    began, file, out = time.monotonic(), Path(file), Path(out)
    check_counts({"--workers": workers, "--threads": threads}, "--workers", "--threads")
    require(scheduler is None or (workers is None and executor is None), "Pass --workers or --scheduler, not both.")
    require(stop_after is None or stop_after >= 0, "--stop-after must be 0 seconds or more.")
    if scheduler is None and executor is None:
        pick_device(device)
    changes = {**(settings or {}), **({} if seed is None else {"seeds": [seed]})}
    changes |= {} if effort is None else {"effort": effort}
    study = read(file, None if data is None else Path(data).expanduser(), only, changes)
    check_folder(out, [RESULTS])
    for folder in ("cells", "shared"):
        check_writable(out / folder)
    plans = []
    for experiment in study.experiments:
        with within(file):
            plans.append((experiment, Published.of(experiment), list(experiment.cells())))

    cells = [cell for _, _, planned in plans for cell in planned]
    shelf = Shelf(out, {cell.task.key for cell in cells})
    schedule = Schedule((task for cell in cells for task in cell.tasks), shelf)
    place = None if device is None else str(device)
    if schedule.tasks:
        with showing(quiet), pools.opened(workers, scheduler, executor, place, threads) as pool:
            schedule.run(pool, place, threads, began + (math.inf if stop_after is None else stop_after), quiet)

    results = [Results.gather(*plan, shelf) for plan in plans]
    call = {"file": str(file), "data": data and str(data), "only": list(only), "changes": changes}
    finished = report(study, results, schedule, call, time.monotonic() - began)
    finished.save(out)
    return finished
