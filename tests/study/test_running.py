import json
import multiprocessing.resource_tracker
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import loky.backend.resource_tracker
import pandas as pd
import psutil
import pytest

import feint

COMMAND = [sys.executable, "-m", "feint", "study"]


def results(folder):
    return pd.read_csv(folder / "results.csv", dtype=str).drop(columns="seconds").to_csv()


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*")}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def hanging_process(folder):
    until((folder / "hanging").exists)
    return psutil.Process(int((folder / "hanging").read_text()))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_cells_share_one_model_and_its_monitors(finished):
    assert len(list(finished.glob("cells/*"))) == 3
    labels = [json.loads(path.read_text())["label"] for path in finished.glob("shared/*.json")]
    assert sorted(label.split(" on ")[0] for label in labels) == [
        "small",
        "the ifgsm discriminator for small",
        "the judges for small",
    ]


def test_a_second_run_does_only_what_is_missing_or_new(file, out, finished, run):
    before = stamps(out)
    assert run(file, out).cells["computed"] == 0
    assert stamps(out) == before and results(out) == results(finished)
    report = run(file, out, settings={"attacks": ["pgd", "own.py:ready_made", "minimal"]})
    assert (report.cells["computed"], report.cells["reused"]) == (2, 1)
    assert before.items() < stamps(out).items()


def test_an_own_attack_gets_the_budget_and_its_entrys_settings(file, out, run):
    entry = {"attack": "own.py:scaled", "times": 2, "grid": {"steps": [2, 4]}}
    (row,) = run(file, out, settings={"attacks": [entry], "eps": 0.25}).results
    assert row["settings"]["eps"] == 0.5 and row["settings"]["steps"] in (2, 4) and not row["chosen_on_test"]


def test_damaged_files_are_made_again(file, out, finished, run):
    first, second, _ = out.glob("cells/*")
    first.write_text(first.read_text()[:40])
    second.write_text(second.read_text().replace('"series": ', '"series": 1'))
    min(out.glob("shared/*.safetensors"), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert run(file, out).cells["computed"] == 2
    assert results(out) == results(finished)


def test_a_failed_cell_is_reported_and_tried_again(file, started, finished, run, tmp_path):
    (tmp_path / "raise").touch()
    report = run(file, started)
    assert not report.complete and report.cells["computed"] == 2
    (failure,) = report.failures
    assert (failure["attack"], failure["cause"]) == ("own", "RuntimeError: out of luck")
    assert "own.py" in failure["traceback"] and "out of luck" in str(report)
    (tmp_path / "raise").unlink()
    assert run(file, started).cells["computed"] == 1
    assert results(started) == results(finished)


def test_a_failed_prerequisite_fails_the_cells_that_need_it(file, run, tmp_path, monkeypatch):
    monkeypatch.setattr(feint.series, "train", lambda *args, **settings: 1 / 0)
    causes = {failure["cause"] for failure in run(file, tmp_path / "out").failures}
    assert causes == {"It needs small on waves.csv, seed 0, which failed. ZeroDivisionError: division by zero"}


def test_an_executor_that_takes_nothing_fails_the_cells(file, started):
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    assert feint.study.run(file, started, executor=executor, quiet=True).cells["failed"] == 3


def test_a_worker_that_dies_fails_only_its_own_cell(file, started, finished, tmp_path):
    (tmp_path / "die").touch()
    done = subprocess.run([*COMMAND, file, "--out", started, "--workers", "2", "--device", "cpu"], capture_output=True)
    report = json.loads((started / "report.json").read_text())
    assert done.returncode == 1 and b"Its worker died (signal 9" in done.stdout, done.stderr.decode()
    assert [failure["attack"] for failure in report["failures"]] == ["own"]
    assert results(started).splitlines()[1] == results(finished).splitlines()[1]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_results_do_not_depend_on_the_workers(workers, file, finished, tmp_path):
    assert feint.study.run(file, tmp_path / "out", workers=workers, device="cpu", quiet=True).complete
    assert results(tmp_path / "out") == results(finished)


@pytest.mark.slow
def test_any_executor_will_do(file, started, finished):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert feint.study.run(file, started, executor=executor, device="cpu", quiet=True).complete
    assert results(started) == results(finished)


@pytest.mark.slow
def test_at_the_deadline_it_reports_what_it_has(file, started, tmp_path):
    (tmp_path / "hang").touch()
    for tracker in (loky.backend.resource_tracker, multiprocessing.resource_tracker):
        tracker.ensure_running()  # they clean up semaphores, and last as long as this process
    children = psutil.Process().children()
    report = feint.study.run(file, started, workers=1, stop_after=8, device="cpu", quiet=True)
    assert not report.complete and report.cells["left"] >= 2 and report.seconds < 30
    assert psutil.Process().children() == children


def test_a_study_killed_in_mid_cell_resumes_to_the_same_results(file, started, finished, run, tmp_path):
    (tmp_path / "hang").touch()
    with subprocess.Popen([*COMMAND, file, "--out", started, "--workers", "1", "--device", "cpu", "--quiet"]) as study:
        try:
            worker = hanging_process(tmp_path)
        finally:
            study.kill()
    until(lambda: gone(worker), 10)
    assert len(list(started.glob("cells/*.json"))) == 1
    assert run(file, started).cells["computed"] == 2
    assert results(started) == results(finished)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_results(file, finished, tmp_path):
    pytest.importorskip("distributed")
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    contact, elsewhere = tmp_path / "scheduler.json", tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "hang").touch()
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *quiet, "--scheduler-file", contact]
            stack.callback(stack.enter_context(process := subprocess.Popen(command, cwd=elsewhere)).kill)
            return process.pid

        background = stack.enter_context(ThreadPoolExecutor(1))
        start("scheduler", "--port", "0")
        until(lambda: contact.exists() and contact.read_text().endswith("}"))
        workers = [start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", elsewhere) for _ in range(2)]
        options = {"scheduler": json.loads(contact.read_text())["address"], "device": "cpu", "stop_after": 150}
        study = background.submit(feint.study.run, file, tmp_path / "out", **options)
        busy = hanging_process(tmp_path)
        assert busy.pid in workers
        os.kill(busy.pid, signal.SIGKILL)
        assert study.result().complete
    assert results(tmp_path / "out") == results(finished)


def test_a_results_file_of_the_users_is_left_alone(file, run, tmp_path):
    shutil.copy(tmp_path / "waves.csv", tmp_path / "results.csv")
    with pytest.raises(feint.FeintError, match="won't replace it"):
        run(file, tmp_path)
    assert not (tmp_path / "shared").exists()
