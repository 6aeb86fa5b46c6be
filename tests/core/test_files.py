import errno
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from feint import FeintError
from feint.core.files import change_files, check_writable, locked, write_files

OLD, NEW = {"a": b"old", "stale": b"old", "index": b"old"}, {"a": b"newer", "b": b"newer", "index": b"newer"}


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def failing(number):
    return Mock(side_effect=OSError(number, os.strerror(number)))


def test_files_are_replaced_and_removed_and_nothing_else_is_left(tmp_path):
    write_files(tmp_path / "out", OLD)
    change_files(tmp_path / "out", [("stale", None), ("absent", None), *NEW.items()])
    assert contents(tmp_path / "out") == NEW


@pytest.mark.parametrize("call", ["os.fsync", "os.replace", "os.mkdir"])
def test_a_full_disk_leaves_the_earlier_files(call, tmp_path, monkeypatch):
    write_files(tmp_path, OLD)
    monkeypatch.setattr(call, failing(errno.ENOSPC))
    with pytest.raises(FeintError, match=r"No space left on device\. Free some space"):
        change_files(tmp_path, [*NEW.items(), ("stale", None)])
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize(
    ("call", "number"), [("os.open", errno.EACCES), ("os.open", errno.EROFS), ("os.fsync", errno.ENOSPC)]
)
def test_a_folder_that_takes_no_files_is_found_beforehand(call, number, tmp_path, monkeypatch):
    monkeypatch.setattr(call, failing(number))
    with pytest.raises(FeintError, match=f"{os.strerror(number)}.*another place"):
        check_writable(tmp_path / "new" / "out")


@pytest.mark.parametrize(("name", "message"), [("file/out", "a file"), ("link", "broken link"), ("x" * 300, "long")])
def test_a_place_that_cannot_be_a_folder_is_found_beforehand(name, message, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(FeintError, match=message):
        check_writable(tmp_path / name)


def test_checking_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path)
    check_writable(tmp_path / "new" / "out")
    assert not contents(tmp_path)


def test_a_folder_in_a_files_place_is_refused_before_anything_changes(tmp_path):
    write_files(tmp_path, OLD)
    (tmp_path / "b").mkdir()
    with pytest.raises(FeintError, match="is a folder"):
        write_files(tmp_path, NEW)
    assert contents(tmp_path) == OLD | {"b": False}


def test_threads_take_turns(tmp_path):
    def count(_):
        with locked(tmp_path):
            write_files(tmp_path, {"count": (tmp_path / "count").read_bytes() + b"."})

    write_files(tmp_path, {"count": b""})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert contents(tmp_path) == {"count": b"." * 40}
