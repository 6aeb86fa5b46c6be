"""From what a user names to the training source, and the test source if there is one."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from feint.core.errors import require
from feint.options.series import ReadOptions
from feint.series import archive
from feint.series.formats import SUFFIXES, TABLES
from feint.series.formats.options import as_list
from feint.series.formats.pair import VALUES, find_beside
from feint.series.formats.tabulate import WORKBOOKS

if TYPE_CHECKING:
    from pandas import DataFrame

Named: TypeAlias = "str | Path | DataFrame"
SIDES = ("train", "test")
SIDE_FOLDERS = ("train", "training"), ("test", "testing", "val", "valid", "validation")


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a folder or a data frame. `picks` has the names after an @, and `labels` is a file of labels."""

    path: Path = Path("DataFrame")
    picks: tuple[str, ...] = ()
    labels: Path | None = None
    frame: "DataFrame | None" = None
    is_archive: bool = False

    @property
    def is_folder(self) -> bool:
        return self.frame is None and self.path.is_dir()

    @property
    def sheet(self) -> str | None:
        return ",".join(self.picks) or None if self.path.is_file() else None

    def __str__(self) -> str:
        return f"{self.path}@{','.join(self.picks)}" if self.picks else str(self.path)


def is_frame(source: object) -> bool:
    import pandas as pd

    return isinstance(source, pd.DataFrame)


def locate(source: Named) -> Source:
    """A path that exists comes before a name with an @, and before the name of an archive set."""
    if not isinstance(source, str | Path):
        require(
            is_frame(source), f"Give a path or a DataFrame, not a {type(source).__name__}. Arrays go to series.Data."
        )
        return Source(frame=source)
    path, picks = Path(source).expanduser(), ""
    if not path.exists() and "@" in path.name:
        name, _, picks = str(path).rpartition("@")
        path = Path(name)
    header = Path(f"{str(path).removesuffix('.dat')}.hea")
    if header.is_file() and not path.is_dir():
        path = header
    if isinstance(source, str) and archive.is_name(source) and not path.exists():
        return Source(archive.fetch(source), is_archive=True)
    require(path.exists(), f"{path}: no such file or folder.")
    require(path.is_dir() or path.is_file(), f"{path}: this isn't a file.")
    has_parts = path.is_dir() or path.suffix.lower() in WORKBOOKS
    require(has_parts or not picks, f"{path}: an @ picks recordings from a folder, or a sheet from a workbook.")
    return Source(path, tuple(as_list(picks)))


def find_sides(source: Source, test: "Named | None", options: ReadOptions) -> list[Source]:
    sides = _open_folder(source)
    if test is not None:
        sides[1:] = _open_folder(locate(test))[-1:]
        first, second = sides
        same = first.frame is second.frame and first.picks == second.picks
        require(
            not same or (first.frame is None and not first.path.samefile(second.path)),
            f"{first}: --test needs another file than this.",
        )
    given = options.get("labels")
    labels = [Path(name).expanduser() for name in ([given] if isinstance(given, Path) else as_list(given))]
    require(len(labels) <= len(sides), "--labels takes a file for the values, and another if there is a test file.")
    return [_with_labels(side, labels[place : place + 1], options) for place, side in enumerate(sides)]


def _with_labels(side: Source, given: list[Path], options: ReadOptions) -> Source:
    """A file that has y for the x in this one's name holds its labels, unless a column does."""
    suffix = side.path.suffix.lower()
    can_pair = side.frame is None and side.path.is_file() and suffix not in (".ts", ".npz")
    require(can_pair or not given, f"{side}: --labels goes with one file of values.")
    if given or not can_pair or suffix not in (".npy", *TABLES) or options.get("label") is not None:
        return replace(side, labels=next(iter(given), None))
    return replace(side, labels=find_beside(side.path))


def _open_folder(source: Source) -> list[Source]:
    """A folder's training and test files or folders. Any other folder holds recordings, and stays as it is."""
    folder = source.path
    if source.picks or not source.is_folder:
        return [source]
    entries = sorted(folder.glob("[!.]*"))
    sets: dict[str, dict[str, Path]] = {}
    for suffix in (*SUFFIXES, ".npy"):
        for file in entries:
            if match := re.fullmatch(rf"(?:(.*)_)?(train|test)\{suffix}", file.name.lower()):
                sets.setdefault(match[1] or "", {}).setdefault(match[2], file)
            elif file.name.lower() == f"x{suffix}" and find_beside(file):
                sets.setdefault("x", {}).setdefault("train", file)
    pairs = [files for name, files in sets.items() if VALUES.fullmatch(name) and find_beside(min(files.values()))]
    own = sets.get(folder.resolve().name.lower()) or next(iter(pairs), None)
    require(
        own or len(sets) < 2,
        f"{folder}: it holds several sets ({', '.join(sets)}). Name the training file, and the test file with --test.",
    )
    if files := own or next(iter(sets.values()), {}):
        require("train" in files or own, f"{folder}: there is no *_TRAIN file here. Name a file instead.")
        return [replace(source, path=files[side]) for side in SIDES if side in files]
    inner = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    sides = [[inner[name] for name in names if name in inner] for names in SIDE_FOLDERS]
    if all(sides):
        return [_open_folder(Source(found[0]))[0] for found in sides]
    return [source]
