"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from feint.core.errors import FeintError, require


def check_writable(folder: Path) -> None:
    """Fails now, rather than after the work, if files can't be made in `folder`. Leaves nothing behind."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    require(existing.is_dir(), f"Can't write in {folder}: {existing} is a file. Choose another place with --out.")
    with _explained(folder), tempfile.TemporaryFile(dir=existing):
        pass


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes every file aside and only then moves them into place, in order."""
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".feint-", dir=folder) as aside:
            for name, content in files.items():
                with Path(aside, name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for name in files:
                Path(aside, name).replace(folder / name)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FeintError(f"Can't write in {folder}: {error.strerror}. Choose another place with --out.") from error
