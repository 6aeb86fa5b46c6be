"""From a name or a path to a data set, or to a summary of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from feint.core.errors import require
from feint.series import archive
from feint.series.data import Data
from feint.series.formats import READERS, TABLES, read
from feint.series.formats.options import Options, says_unlabelled
from feint.series.formats.records import Origin, Records, Values, gather, in_order, join, lengths_of
from feint.series.formats.shape import Shape


@dataclass(frozen=True)
class Info:
    """A summary of every series read. `length` is the shortest and the longest; `missing` doesn't count padding."""

    series: int
    channels: int
    length: tuple[int, int]
    classes: dict[str, int]
    missing: int
    mean: float
    std: float

    def __str__(self) -> str:
        shortest, longest = self.length
        lines = {
            "series": self.series,
            "channels": self.channels,
            "length": longest if shortest == longest else f"{shortest} to {longest}",
            "classes": ", ".join(f"{name!r}: {count}" for name, count in self.classes.items()),
            "missing": self.missing,
            "mean": f"{self.mean:.6g}",
            "std": f"{self.std:.6g}",
        }
        return "\n".join(f"{name:10}{value}" for name, value in lines.items())


def load(
    source: str | Path,
    *,
    test: str | Path | None = None,
    classes: Sequence[object] | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Data:
    """Reads an archive set by name, a folder with `*_TRAIN.*` and `*_TEST.*`, or one file.

    Args:
        source: A path, or as a `str` the name of a UCR or UEA set. A file or folder of that name comes first.
        test: A file of test series. If neither it nor `source` has any, a quarter of each class is held out.
        classes: The labels in the order of the model's outputs, or names for labels that count from 0.
        seed: Chooses the series that are held out.
        **options: How to read a table. `label`, `id`, `time`, `group` and `ignore` take columns, by name or by number
            from 1. `decimal` is "." or ",", and `header` says whether the first row names the columns.
            `rows="series"` reads a series from each row of a table that looks like a recording.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> tuple(data.train.x.shape), data.classes
        ((50, 1, 150), ['1', '2'])
    """
    return Data.from_records(_read(source, test, options), classes, seed, Path(source).resolve().stem)


def info(source: str | Path, *, test: str | Path | None = None, **options: Unpack[Options]) -> Info:
    """Summarises what `load` would read, without splitting it.

    Args:
        source: A path, or the name of a UCR or UEA set, as in `load`.
        test: A file of test series, which are counted too.
        **options: How to read a table, as in `load`.

    Example:
        >>> from feint import series
        >>> summary = series.info("GunPoint")
        >>> summary.series, summary.length, summary.classes
        (200, (150, 150), {'1': 100, '2': 100})
    """
    records = join(_read(source, test, options))
    x, y, lengths = records.x, records.y, lengths_of(records.x)
    counts = Counter(dict(zip(records.classes, y.sum(0).tolist(), strict=True)) if records.classes else y.tolist())
    values = x[~np.isnan(x)]
    return Info(
        series=len(x),
        channels=x.shape[1],
        length=(int(lengths.min()), int(lengths.max())),
        classes={name: counts[name] for name in records.classes or in_order(counts)},
        missing=int(lengths.sum()) * x.shape[1] - len(values),
        mean=float(values.mean(dtype=np.float64)),
        std=float(values.std(dtype=np.float64)),
    )


def load_new(source: str | Path | Values, y: Values | None, shape: Shape, options: Options) -> Records:
    """New series in their own order, padded to fit `shape`. They need no labels; `y` has those of an array."""
    advice = "Check that the monitor was fitted on such data."
    if isinstance(source, str | Path):
        require(y is None, f"{source}: y goes with an array. A file's labels are read from it.")
        records = join(_read(source, None, options, shape))
        if Path(source).suffix.lower() in TABLES:
            advice = "If a column holds no values, name it with --label, --id or --ignore."
    else:
        for option, value in options.items():
            require(value is None, f"{option}= is for files. Leave it out, and give an array's labels as y.")
        records = gather(Origin("arrays"), shape.as_batch(source), y, optional=True)
    if says_unlabelled(options):
        records = replace(records, y=np.full(len(records.x), "", object), classes=())
    return replace(records, x=shape.pad_to_fit(records, advice))


def _read(source: str | Path, test: str | Path | None, options: Options, shape: Shape | None = None) -> list[Records]:
    """All series as one part, or the training and the test part."""
    path = Path(source).expanduser()
    if isinstance(source, str) and archive.is_name(source) and not path.exists():
        path, options = archive.fetch(source), {**options, "rows": "series"}
    files = _folder_files(path) if path.is_dir() else [path]
    if test is not None:
        files[1:] = [Path(test).expanduser()]
    for file in files:
        require(file.exists(), f"{file}: no such file or folder.")
        require(file.is_file(), f"{file}: this isn't a file.")
    require(len(files) == 1 or not files[0].samefile(files[1]), f"{files[0]}: --test needs another file than this.")
    parts = [part for file in files for part in read(file, options, shape)]
    require(len(parts) < 3, f"{source}: there are two sets of test series. Keep one.")
    return parts


def _folder_files(folder: Path) -> list[Path]:
    """The training file, and the test file if there is one. Of several sets, the one named after the folder."""
    sets: dict[str, dict[str, Path]] = {}
    for suffix in READERS:
        for file in sorted(folder.glob("[!.]*")):
            if match := re.fullmatch(rf"(.*)_(train|test)\{suffix}", file.name.lower()):
                sets.setdefault(match[1], {}).setdefault(match[2], file)
    own = sets.get(folder.resolve().name.lower())
    require(
        own or len(sets) < 2,
        f"{folder}: it holds several sets ({', '.join(sets)}). Name the training file, and the test file with --test.",
    )
    sides = own or next(iter(sets.values()), {})
    require("train" in sides, f"{folder}: there is no *_TRAIN file ({', '.join(READERS)}) here. Name a file instead.")
    return [sides[side] for side in ("train", "test") if side in sides]
