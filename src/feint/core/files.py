"""Files that appear whole or not at all: each is written into a hidden folder, and then renamed into place."""

import errno
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from filelock import FileLock

from feint.core.errors import FeintError, require

LOCK, TEMPORARY = ".feint-lock", ".feint-partial"
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".joblib", ".bin")
"""Suffixes of pickles. Opening one can run any code, so feint never does."""

_HELD: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


class NewerFormatError(FeintError):
    """A file from a later version of feint."""


def check_writable(folder: Path) -> None:
    """Fails now, rather than after the work, if files can't be made in `folder`."""
    with _explain_errors(folder):
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists() or place.is_symlink())
        what = "a file" if existing.exists() else "a broken link"
        require(existing.is_dir(), f"Can't write in {folder}: {existing} is {what}. Choose another place.")
        with tempfile.TemporaryFile(dir=existing) as file:
            _write(file, b"A full disk may still take an empty file.")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    change_files(folder, list(files.items()))


def change_files(folder: Path, changes: Sequence[tuple[str, bytes | None]]) -> None:
    """Replaces each named file in turn, or deletes it where the content is None.

    Nothing changes until all the content is on disk, and from then on Ctrl-C waits for the last change.
    """
    with locked(folder), tempfile.TemporaryDirectory(prefix=TEMPORARY, dir=folder) as temporary:
        moves: deque[tuple[Path | None, Path]] = deque()
        for number, (name, content) in enumerate(changes):
            require(is_plain_name(name), f"{name!r} must be a file's name, without a folder.")
            require(not (folder / name).is_dir(), f"{folder / name} is a folder. Move it, or choose another name.")
            source = Path(temporary, str(number))
            if content is not None:
                with source.open("wb") as file:
                    _write(file, content)
            moves.append((None if content is None else source, folder / name))
        try:
            _move(moves)
        except KeyboardInterrupt:
            _move(moves)
            raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps feint's other processes and threads from writing in it. May be nested."""
    if folder.resolve() in _HELD.get():
        yield
        return
    with _explain_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            token = _HELD.set((*_HELD.get(), folder.resolve()))
            try:
                for leftover in folder.glob(f"{TEMPORARY}*"):  # from a run that was killed
                    shutil.rmtree(leftover)
                yield
            finally:
                _HELD.reset(token)
                with suppress(OSError):  # safe while it is held: filelock tries again if its file was deleted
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


def _move(moves: deque[tuple[Path | None, Path]]) -> None:
    """Can be interrupted and called again."""
    while moves:
        source, target = moves[0]
        if source is None:
            target.unlink(missing_ok=True)
        elif source.exists():
            source.replace(target)
        moves.popleft()


def _write(file: IO[bytes], content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _explain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        message = f"Can't write in {folder}: {error.strerror or error}. {advice} another place."
        raise FeintError(message) from error
