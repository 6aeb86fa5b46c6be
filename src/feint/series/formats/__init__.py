"""The file formats that hold series."""

from functools import partial
from pathlib import Path

from feint.core.errors import FeintError, require
from feint.core.files import PICKLES
from feint.options.series import ReadOptions
from feint.series.formats import arff, delimited, npz, ts
from feint.series.formats.limits import check_bytes
from feint.series.formats.options import TABLE_OPTIONS, check_options, says_unlabelled
from feint.series.formats.records import Records
from feint.series.formats.shape import Shape
from feint.series.formats.tabulate import WORKBOOKS, open_table
from feint.series.formats.text import Reader, text_reader

# In order of preference, for a folder that has one set in several formats.
READERS: dict[str, Reader] = {
    ".ts": text_reader(ts.parse),
    ".tsv": text_reader(partial(delimited.parse, label_first=True)),
    ".txt": text_reader(partial(delimited.parse, label_first=True)),
    ".arff": text_reader(arff.parse),
    ".csv": text_reader(delimited.parse),
    ".npz": npz.read,
}
TABLES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
SUFFIXES = tuple(dict.fromkeys([*READERS, *TABLES]))


def read(path: Path, options: ReadOptions, shape: Shape | None = None, sheet: str | None = None) -> list[Records]:
    """The file's series: one part, or a training and a test part. With a `shape`, they need no labels."""
    suffix = path.suffix.lower()
    require(suffix not in PICKLES, f"{path}: feint never opens a pickle. Save x and y with numpy.savez.")
    require(
        suffix in SUFFIXES,
        f"{path}: feint reads series from {', '.join(SUFFIXES)}, and recordings from WFDB, .edf, .npy, .mat and .wav.",
    )
    check_options(options)
    for option in (option for option in TABLE_OPTIONS if options.get(option) is not None):
        anywhere = option == "label" and shape is not None and says_unlabelled(options)
        require(suffix in TABLES or anywhere, f"{path}: --{option} is for tables ({', '.join(TABLES)}). Leave it out.")
    try:
        check_bytes(path, path.stat().st_size)
        if suffix in READERS:
            return READERS[suffix](path, options, shape)
        return [delimited.read_series(open_table(path, options, sheet), shape)]
    except OSError as error:
        raise FeintError(f"{path}: it can't be read ({error.strerror}).") from None
    except MemoryError:
        raise FeintError(f"{path}: there isn't enough memory to read it. Use a part of the data.") from None
