"""Real processes and real signals."""

import errno
import hashlib
import json
import os
import signal
import subprocess
import sys
from itertools import count
from unittest.mock import Mock

import pytest

from feint.cli import main
from feint.report.folder import write_folder

SAVER = """
import os, signal, sys
from pathlib import Path
from feint.report.folder import write_folder

def save(word):
    names = ["report.html", "model.safetensors", f"{word}.npz"]
    write_folder(Path(sys.argv[1]), {"verdict": word}, dict.fromkeys(names, word.encode()))
"""
STOPPED = """
save("old")
changes = []

def stop(event, _):
    if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
        changes.append(event)
        if len(changes) == int(sys.argv[3]):
            signal.raise_signal(int(sys.argv[2]))

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(stop)
save("new")
os._exit(0)
"""
RIVAL = """
from feint.core.files import write_files
from feint.report import check_folder

print(flush=True)
input()
for number in range(40):
    check_folder(Path(sys.argv[1]), ["model.safetensors"])
    write_files(Path(sys.argv[1], "cells"), {f"{sys.argv[2]}{number}.json": b"{}"})
    write_files(Path(sys.argv[1]), {".checkpoint": b"weights"})
    save(sys.argv[2])
"""


def python(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **pipes)


def whole(folder):
    """The folder's report, once every file has been found to be its own."""
    report = json.loads((folder / "report.json").read_text())
    files = [path for path in folder.glob("[!.]*.*") if path.name != "report.json"]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files} == report["files"]
    return report


def hidden(folder):
    return {path.name for path in folder.glob(".*")}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_run_stopped_at_any_step_of_saving_leaves_whole_files_that_the_next_run_takes_over(stop, tmp_path):
    verdicts = []
    for step in count(1):
        folder = tmp_path / str(step)
        with python("-c", SAVER + STOPPED, folder, int(stop), step) as saver:
            _, err = saver.communicate(timeout=60)
        if saver.returncode == 0:
            break
        assert saver.returncode == -stop, err
        assert (folder / "model.safetensors").read_text() in ("old", "new")
        if stop == signal.SIGINT or (folder / "report.json").exists():
            verdicts.append(whole(folder)["verdict"])
        write_folder(folder, {"verdict": "next"}, {"report.html": b"next", "new.npz": b"next"})
        assert {path.name for path in folder.iterdir()} == {
            "report.json",
            "report.html",
            "new.npz",
            "model.safetensors",
        }
        assert json.loads((folder / "report.json").read_text())["kept"].keys() == {"model.safetensors"}
    assert verdicts == sorted(verdicts, reverse=True) and set(verdicts) == {"old", "new"}


def test_runs_into_one_folder_take_turns(tmp_path):
    rivals = [python("-c", SAVER + RIVAL, tmp_path, word) for word in ("one", "two", "three")]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        print(file=rival.stdin, flush=True)
    assert [rival.communicate(timeout=120)[1] for rival in rivals] == ["", "", ""]
    assert whole(tmp_path) and hidden(tmp_path) == {".checkpoint"}
    assert len(list((tmp_path / "cells").iterdir())) == 120


def test_ctrl_c_ends_a_command_cleanly_and_keeps_the_earlier_report(tmp_path):
    python("-c", SAVER + "save('old')", tmp_path).communicate(timeout=60)
    # A background job inherits a Ctrl-C that is ignored.
    code = "import signal, feint.cli; signal.signal(signal.SIGINT, signal.default_int_handler); feint.cli.main()"
    with python("-c", code, "demo", "--out", tmp_path) as demo:
        assert "Training" in demo.stderr.readline()
        demo.send_signal(signal.SIGINT)
        out, err = demo.communicate(timeout=120)
    assert demo.returncode == 130 and not out and "Traceback" not in err
    assert whole(tmp_path)["verdict"] == "old"


@pytest.mark.parametrize("number", [errno.EROFS, errno.ENOSPC], ids=errno.errorcode.get)
@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "series train GunPoint",
        "series audit GunPoint",
        "series harden GunPoint",
        "video train synthetic",
        "video audit synthetic --model tiny",
        "video harden synthetic --model tiny",
    ],
)
def test_an_unwritable_folder_is_reported_before_the_work(command, number, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=OSError(number, os.strerror(number))))
    monkeypatch.setattr(sys, "argv", ["feint", *command.split(), "--out", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match=r"^2$"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: Can't write in") and os.strerror(number) in line
