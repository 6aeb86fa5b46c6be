"""From a name or a path to a data set, or to a summary of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from feint.series.data import Data
from feint.series.formats import read
from feint.series.formats.options import Options
from feint.series.formats.records import Records, in_order, join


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


def load(
    source: str | Path,
    *,
    test: str | Path | None = None,
    classes: Sequence[object] | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Data:
    """Reads an archive set by name, a folder with `*_TRAIN.*` and `*_TEST.*`, or one file.

    Where neither the source nor `test` has test series, a quarter of each class is held out by `seed`.
    """
    return Data.from_records(_read(source, test, options), classes, seed, Path(source).resolve().stem)


def info(source: str | Path, *, test: str | Path | None = None, **options: Unpack[Options]) -> Info:
    """Summarises what `load` would read, without splitting it."""
    records = join(_read(source, test, options))
    x, y, lengths = records.x, records.y, records.lengths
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


def _read(source: str | Path, test: str | Path | None, options: Options) -> list[Records]:
    folder = Path(__file__).parent / "GunPoint" if source == "GunPoint" else Path(source)
    return [part for side in ("TRAIN", "TEST") for part in read(next(folder.glob(f"*_{side}.*")), options)]
