"""Sets of the UCR and UEA archives by name: built in, or downloaded once and cached."""

import os
import re
import shutil
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from feint.core.errors import FeintError, require
from feint.series.formats import READERS
from feint.series.formats.limits import check_bytes
from feint.series.formats.zips import open_zip

BUILT_IN = {"GunPoint": Path(__file__).parent / "GunPoint"}
MIRROR = "https://timeseriesclassification.com/aeon-toolkit"
TIMEOUT_SECONDS = 30


def is_name(source: str) -> bool:
    """Whether this could name a set: a bare word, without separators or a suffix."""
    return re.fullmatch(r"[A-Za-z0-9][\w-]*", source, re.ASCII) is not None


def fetch(name: str) -> Path:
    """The folder with the set's files. `FEINT_ARCHIVE_URL` names another mirror, and `FEINT_CACHE` another cache."""
    require(is_name(name), f"{name!r} isn't the name of an archive set.")
    if name in BUILT_IN:
        return BUILT_IN[name]
    import pooch

    folder = Path(os.environ.get("FEINT_CACHE") or pooch.os_cache("feint")).expanduser() / name
    if not (folder.is_dir() and any(folder.iterdir())):
        _download(f"{(os.environ.get('FEINT_ARCHIVE_URL') or MIRROR).rstrip('/')}/{name}.zip", folder)
    return folder


def _download(url: str, folder: Path) -> None:
    """Downloads and unpacks a set. The folder appears only once it is complete."""
    from pooch import HTTPDownloader

    name = folder.name
    advice = f"Check the name, or put {name}_TRAIN.ts and {name}_TEST.ts (or .tsv) in {folder}."
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=".download-") as scratch:
            packed, unpacked = Path(scratch, ".zip"), Path(scratch, name)
            HTTPDownloader(progressbar=_SizeLimit(url), timeout=TIMEOUT_SECONDS)(url, packed, None)
            _unpack(packed, unpacked, url, advice)
            unpacked.replace(folder)
    except OSError as error:  # this includes the errors of the requests library
        if not any(folder.glob("*")):  # if it has files, another process has just downloaded them
            raise FeintError(
                f"There is no file or folder {name!r}, and {url} couldn't be fetched ({error}). {advice}"
            ) from None


def _unpack(packed: Path, folder: Path, url: str, advice: str) -> None:
    """Takes the set's training and test files, in the first format that has both."""
    with open_zip(packed, url, advice) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        pairs = ([f"{folder.name}_{side}{suffix}" for side in ("TRAIN", "TEST")] for suffix in READERS)
        names = next((pair for pair in pairs if set(pair) <= set(members)), [])
        require(names, f"{url}: it has no training and test files of that name. {advice}")
        folder.mkdir()
        for name in names:
            with archive.open(members[name]) as source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)


class _SizeLimit:
    """Stops a download that is past the limit. It has the methods of a progress bar, which pooch calls."""

    def __init__(self, url: str) -> None:
        self.url, self.total, self.received = url, 0, 0

    def update(self, size: int) -> None:
        self.received += size
        check_bytes(self.url, max(self.total, self.received))

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        pass
