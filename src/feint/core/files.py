"""Files that appear whole or not at all, whatever befalls the process that writes them.

New files are written into a hidden folder, with a plan of what they replace. Renaming that folder is the point of no
return. Whoever takes the lock next throws away a write that was cut short before it, and finishes one cut short after.
"""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from filelock import FileLock

from feint.core.errors import FeintError, require

LOCK, PARTIAL, READY, PLAN = ".feint-lock", ".feint-partial", ".feint-ready", "plan.json"
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".joblib", ".bin")
"""Opening one can run any code, so feint never does."""

Stamps = dict[str, str | None]
"""Files by name, each with its size and time, or None where it is absent."""

_HELD: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


class NewerFormatError(FeintError):
    """A file from a later version of feint."""


def check_writable(folder: Path) -> None:
    """Fails now, rather than after the work, if files can't be made in `folder`. Clears up after a killed run."""
    with _explained(folder):
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists() or place.is_symlink())
        what = "a file" if existing.exists() else "a broken link"
        require(existing.is_dir(), f"Can't write in {folder}: {existing} is {what}. Choose another place with --out.")
        with tempfile.TemporaryFile(dir=existing) as file:
            _write(file, b"A full disk may still take an empty file.")
    if existing == folder:
        with locked(folder):
            pass


def write_files(folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
    """Replaces `files` and deletes `remove`, as one change.

    The last of several files vouches for the others: it is absent for the instant in which they are moved.
    """
    with locked(folder):
        for name in files:
            require(is_plain_name(name), f"{name!r} must be a file's name, without a folder.")
            require(not (folder / name).is_dir(), f"{folder / name} is a folder. Move it, or choose another name.")
        try:
            _stage(folder, files, remove)
            _settle(folder)
        except BaseException:  # Ctrl-C included
            with suppress(OSError):
                _settle(folder)
            raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps feint's other processes and threads from writing in it. May be nested."""
    if folder.resolve() in _HELD.get():
        yield
        return
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            token = _HELD.set((*_HELD.get(), folder.resolve()))
            try:
                _settle(folder)
                yield
            finally:
                _HELD.reset(token)
                with suppress(OSError):  # safe while it is held: filelock never settles for a deleted file
                    (folder / LOCK).unlink()


def check_format(path: Path, version: int, known: int) -> None:
    if version > known:
        raise NewerFormatError(
            f"{path} has format {version}, from a newer feint. This one knows format {known}, so it won't read or "
            "replace the file. Upgrade feint."
        )


def is_plain_name(name: str) -> bool:
    """Whether a name that was read from a file stays inside its folder."""
    return Path(name).name == name and name not in ("", "..")


def _stage(folder: Path, files: Mapping[str, bytes], remove: Iterable[str]) -> None:
    voucher = list(files)[-1:] if len(files) > 1 else []
    plan = json.dumps([_stamps(folder, files), _stamps(folder, [*voucher, *remove])]).encode()
    (folder / PARTIAL).mkdir()
    for name, content in [(PLAN, plan), *enumerate(files.values())]:
        with (folder / PARTIAL / str(name)).open("wb") as file:
            _write(file, content)
    (folder / PARTIAL).rename(folder / READY)


def _settle(folder: Path) -> None:
    """Can itself be cut short and run again."""
    if (folder / READY / PLAN).exists():
        _carry_out(folder, *_plan(folder))
    for aside in (folder / READY, folder / PARTIAL):
        if aside.exists():
            shutil.rmtree(aside)


def _plan(folder: Path) -> tuple[Stamps, Stamps]:
    """The files to replace and those to delete, as they were when the write began."""
    try:
        replaced, removed = map(dict, json.loads((folder / READY / PLAN).read_bytes()))
        require(all(map(is_plain_name, replaced | removed)), "a name leads elsewhere")
    except (ValueError, TypeError) as error:
        raise FeintError(f"{folder / READY} is damaged ({error}). Delete it.") from error
    return replaced, removed


def _carry_out(folder: Path, replaced: Stamps, removed: Stamps) -> None:
    staged = {name: folder / READY / str(number) for number, name in enumerate(replaced)}
    waiting = {name: path for name, path in staged.items() if path.exists()}
    for name in waiting:
        require(
            _stamp(folder / name) in (None, replaced[name]),
            f"A run was stopped while saving in {folder}, and {name} has changed since. Move that file to let feint "
            f"finish, or delete {folder / READY} to drop what the run was saving.",
        )
    for name in removed if waiting else ():
        if _stamp(folder / name) == removed[name]:
            (folder / name).unlink(missing_ok=True)
    for name, path in waiting.items():
        path.replace(folder / name)


def _stamps(folder: Path, names: Iterable[str]) -> Stamps:
    return {name: _stamp(folder / name) for name in names}


def _stamp(path: Path) -> str | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def _write(file: IO[bytes], content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        message = f"Can't write in {folder}: {error.strerror or error}. {advice} another place with --out."
        raise FeintError(message) from error
