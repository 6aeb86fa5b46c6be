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
MIRRORS = "https://timeseriesclassification.com/aeon-toolkit https://github.com/sktime/sktime-datasets/raw/main/TSC"
TIMEOUT_SECONDS = 30


def is_name(source: str) -> bool:
    """Whether this could name a set: a bare word, without separators or a suffix."""
    return re.fullmatch(r"[A-Za-z0-9][\w-]*", source, re.ASCII) is not None


def fetch(name: str) -> Path:
    """The folder with the set's files. `FEINT_ARCHIVE_URL` lists other mirrors, and `FEINT_CACHE` names a cache."""
    require(is_name(name), f"{name!r} isn't the name of an archive set.")
    if name in BUILT_IN:
        return BUILT_IN[name]
    import pooch

    folder = Path(os.environ.get("FEINT_CACHE") or pooch.os_cache("feint")).expanduser() / name
    if not (folder.is_dir() and any(folder.iterdir())):
        _download((os.environ.get("FEINT_ARCHIVE_URL") or MIRRORS).split(), folder)
    return folder


def _download(mirrors: list[str], folder: Path) -> None:
    """Takes the set from the first mirror that has it whole."""
    name, failures = folder.name, []
    archive = re.sub(r"(_eq|_nmv)+$", "", name)  # these versions lie in the zip of the set itself
    for url in (f"{mirror.rstrip('/')}/{archive}.zip" for mirror in mirrors):
        try:
            return _download_from(url, folder)
        except FeintError as error:
            failures.append(str(error).strip())
        except OSError as error:  # this includes the errors of the requests library
            if any(folder.glob("*")):  # another process has just downloaded it
                return None
            failures.append(f"{url} couldn't be fetched ({error}).")
    raise FeintError(
        f"There is no file or folder {name!r}. {' '.join(failures)} "
        f"Check the name, or put {name}_TRAIN.ts and {name}_TEST.ts (or .tsv) in {folder}."
    )


def _download_from(url: str, folder: Path) -> None:
    """The folder appears only once it is complete."""
    from pooch import HTTPDownloader

    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".download-") as scratch:
        packed, unpacked = Path(scratch, ".zip"), Path(scratch, folder.name)
        HTTPDownloader(progressbar=_SizeLimit(url), timeout=TIMEOUT_SECONDS)(url, packed, None)
        _unpack(packed, unpacked, url)
        unpacked.replace(folder)


def _unpack(packed: Path, folder: Path, url: str) -> None:
    """Takes the set's training and test files, in the first format that has both."""
    with open_zip(packed, url, "") as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        pairs = ([f"{folder.name}_{side}{suffix}" for side in ("TRAIN", "TEST")] for suffix in READERS)
        names = next((pair for pair in pairs if set(pair) <= set(members)), [])
        require(names, f"{url}: it has no training and test files of that name.")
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
