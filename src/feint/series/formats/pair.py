"""Values in one file and their labels in another: a `.npy` pair, or UCI HAR's `X_train.txt` and `y_train.txt`."""

import re
from pathlib import Path

import numpy as np

from feint.core.errors import require
from feint.options.series import ReadOptions
from feint.series.formats.limits import check_bytes
from feint.series.formats.recording import FEW_COLUMNS, refuse_recording
from feint.series.formats.records import Array, Origin, Records, gather, name_of, reading
from feint.series.formats.shape import Shape
from feint.series.formats.tabulate import open_table

VALUES = re.compile(r"(?<![a-z])x(?![a-z])", re.IGNORECASE)


def find_beside(path: Path, word: str = "y") -> Path | None:
    """The file that has `word` in place of the x in this one's name."""
    name = VALUES.sub(word, path.stem, 1).lower()
    others = sorted(path.parent.iterdir()) if VALUES.search(path.stem) else []
    suffixes = (path.suffix, ".npy", ".txt", ".csv")
    return next((file for file in others if file.stem.lower() == name and file.suffix in suffixes), None)


def read(path: Path, labels: Path | None, options: ReadOptions, shape: Shape | None) -> Records:
    """A file of subjects beside the two gives the groups."""
    require(
        labels or shape,
        f"{path}: it has no labels. Name their file with --labels, or keep recordings in a folder for each class.",
    )
    x = load_npy(path) if path.suffix.lower() == ".npy" else _read_values(path, options)
    subjects = find_beside(path, "subject") or find_beside(path, "groups")
    y, groups = (None if file is None else read_column(file, len(x)) for file in (labels, subjects))
    require(x.ndim > 1 or shape, f"{path}: this is a recording, and needs cutting into windows: pass --window 256.")
    records = gather(Origin(str(path)), x if shape is None else shape.as_batch(x), y, groups, optional=bool(shape))
    if x.ndim == 2 and x.shape[1] <= FEW_COLUMNS:
        refuse_recording(records, [], options, shape, " Pass --window 256, or --rows series if each row is a series.")
    return records


def load_npy(path: Path) -> Array:
    """Mapped into memory, since NumPy otherwise allocates whatever size the header claims."""
    check_bytes(path, path.stat().st_size)
    with reading(path, "an array without pickled objects"):
        return np.asarray(np.lib.format.open_memmap(path, "r"))  # type: ignore[no-untyped-call, unused-ignore]


def read_column(path: Path, count: int) -> Array:
    """An entry for each of `count` rows of values. In text, one line more is a header."""
    require(path.is_file(), f"{path}: no such file.")
    if path.suffix.lower() == ".npy":
        return load_npy(path)
    table = open_table(path, {"header": False})
    cells = np.stack(list(table.read(range(len(table.sample)), [])[0].values()), 1)
    cells = cells[1:] if len(cells) == count + 1 and cells[0, -1] not in cells[1:, -1] else cells
    require(len(cells) == count, f"{path}: it has {len(cells):,} rows, but there are {count:,} rows of values.")
    if cells.shape[1] == 2 and cells[:, 0].tolist() == list(map(str, range(count))):  # a data frame's index
        cells = cells[:, 1:]
    key = path.parent.parent / "activity_labels.txt"  # where UCI HAR names its classes
    if path.name.startswith("y_") and cells.shape[1] == 1 and key.is_file():
        names = dict(re.findall(r"(\d+) +(\S+)", key.read_text(errors="replace")))
        return np.array([names.get(name_of(cell), cell) for cell in cells[:, 0]], object)
    return cells


def _read_values(path: Path, options: ReadOptions) -> Array:
    table = open_table(path, options)
    columns = [column for column, cells in enumerate(table.sample) if not table.header or table.header[column]]
    return table.read([], [column for column in columns if any(table.sample[column])])[1]
