"""Zip files that may be damaged or hostile."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

from feint.core.errors import FeintError, require
from feint.series.formats.limits import check_bytes

# What zipfile, and NumPy's reader of a member's header, raise on damaged bytes.
DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, SyntaxError, TokenError)


@contextmanager
def open_zip(path: Path, source: str, advice: str) -> Iterator[ZipFile]:
    """Opens a zip after checking its unpacked size and its paths. Damage found while it is open is a `FeintError`."""
    try:
        with ZipFile(path) as archive:
            check_bytes(f"{source}, unpacked", sum(member.file_size for member in archive.infolist()))
            for name in archive.namelist():
                inner = PureWindowsPath(name)  # knows both kinds of slash, and drives
                escapes = inner.anchor or ".." in inner.parts
                require(not escapes, f"{source}: the path {name!r} leaves its folder. {advice}")
            yield archive
    except FeintError:
        raise
    except DAMAGE as error:
        raise FeintError(f"{source}: it can't be unpacked ({error}). {advice}") from None
