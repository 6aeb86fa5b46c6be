"""From a name, a path or a data frame to a data set, or to a summary of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack, cast

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.data import Data
from feint.series.formats import TABLES, delimited, pair, read
from feint.series.formats.options import check_options, is_cut, says_unlabelled
from feint.series.formats.records import Origin, Records, Values, gather, join
from feint.series.formats.selection import add_rate_and_units, match_signal, select
from feint.series.formats.shape import Shape
from feint.series.formats.table import from_frame
from feint.series.recordings.files import read_windows
from feint.series.recordings.signals import SIGNALS
from feint.series.sources import Named, Source, find_sides, is_frame, locate
from feint.series.summary import Info, summarise


def load(
    source: Named,
    *,
    test: "Named | None" = None,
    classes: Sequence[object] | None = None,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Data:
    """Reads series, or recordings cut into windows, from a file, a folder, a DataFrame or the UCR and UEA archives.

    Args:
        source: A path, a DataFrame, or as a `str` the name of an archive set. A file or folder of that name comes
            first. `folder@a,b` picks recordings, and `book.xlsx@Sheet` a sheet.
        test: The test data. If neither it nor `source` has any, about a quarter is held out.
        classes: The labels in the order of the model's outputs, or names for labels that count from 0.
        seed: Chooses the series that are held out.
        **options: `window` cuts recordings, every `hop` or round `events`; lengths are steps or times such as "2s".
            `channels` keeps channels, and `relabel` merges and keeps classes. `rate` and `unit` say what the file
            doesn't, and `labels` names a file of labels. In a table, `label`, `id`, `time`, `group` and `ignore` take
            columns, by name or by number from 1. `decimal` is "." or ",", `header` says whether the first row names
            the columns, and `rows="series"` reads a series from each row of a table that looks like a recording.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> tuple(data.train.x.shape), data.classes
        ((50, 1, 150), ['1', '2'])
    """
    place = locate(source)
    path = place.path.resolve()
    name = path.parent.name if place.is_folder and path.name.casefold() == "train" else path.stem
    return Data.from_records(_read(place, test, options, labelled=True), classes, seed, name)


def info(source: Named, *, test: "Named | None" = None, **options: Unpack[ReadOptions]) -> Info:
    """Summarises what `load` would read and leave out, without splitting it. Recordings need no labels.

    Args:
        source: A path, a DataFrame, or the name of a UCR or UEA set, as in `load`.
        test: Test data, which is counted too.
        **options: How to read it, as in `load`.

    Example:
        >>> from feint import series
        >>> summary = series.info("GunPoint")
        >>> summary.series, summary.length, summary.classes
        (200, (150, 150), {'1': 100, '2': 100})
    """
    return summarise(join(_read(locate(source), test, options)))


def load_new(source: "Named | Values", y: Values | None, shape: Shape, options: ReadOptions) -> Records:
    """New series in their own order, padded to fit `shape`. They need no labels; `y` has those of an array.

    Windows of a recording are placed by the result's `windows`. Where a source can only be a recording, they have the
    length of `shape` by default.
    """
    advice = "Check that the monitor was fitted on such data."
    has_options = any(value is not None for value in options.values())
    if isinstance(source, str | Path) or (is_frame(source) and has_options):
        require(y is None, "y goes with an array. A file's labels are read from it.")
        place = locate(cast("Named", source))
        records = join(_read(place, None, options, shape))
        records = match_signal(records, shape.signal, chosen=options.get("channels") is not None)
        if records.windows:
            advice = "Choose the channels with --channels."
        elif place.path.suffix.lower() in TABLES:
            advice = "If a column holds no values, name it with --label, --id or --ignore."
    else:
        for option, value in options.items():
            require(value is None, f"{option}= is for files. Leave it out, and give an array's labels as y.")
        records = gather(Origin("arrays"), shape.as_batch(cast("Values", source)), y, optional=True)
    if records.windows and shape.length not in (None, records.windows.length):
        raise FeintError(f"The monitor takes {shape.length} steps. Pass --window {shape.length}.")
    if says_unlabelled(options):
        records = replace(records, y=np.full(len(records.x), "", object), classes=())
    return replace(records, x=shape.pad_to_fit(records, advice))


def _read(
    source: Source, test: "Named | None", options: ReadOptions, shape: Shape | None = None, *, labelled: bool = False
) -> list[Records]:
    """All series as one part, or the training and the test part."""
    check_options(options)
    require(not (source.is_archive and is_cut(options)), f"{source.path.name} holds series. Leave --window out.")
    options = {**options, "rows": "series"} if source.is_archive else options
    sides = find_sides(source, test, options)
    try:
        if is_cut(options) or any(map(_holds_recordings, sides)):
            parts = read_windows(sides, options, shape, labelled=labelled)
            parts = [part if part.windows else select(part, {"relabel": options.get("relabel")}) for part in parts]
        else:
            parts = [select(part, options) for side in sides for part in _read_series(side, options, shape)]
    except OSError as error:
        raise FeintError(f"{error.filename or source}: it can't be read ({error.strerror}).") from None
    except MemoryError:
        raise FeintError(f"{source}: there isn't enough memory to read it. Use a part of the data.") from None
    require(len(parts) < 3, f"{source}: there are two sets of test series. Keep one.")
    return [add_rate_and_units(part, options) for part in parts]


def _holds_recordings(side: Source) -> bool:
    """Whether the source can only be recordings. An array may hold series."""
    return side.is_folder or side.path.suffix.lower() in SIGNALS.keys() - {".npy"}


def _read_series(side: Source, options: ReadOptions, shape: Shape | None) -> list[Records]:
    if side.frame is not None:
        return [delimited.read_series(from_frame(side.frame, str(side), options), shape)]
    if side.labels or side.path.suffix.lower() == ".npy":
        return [pair.read(side.path, side.labels, options, shape)]
    return read(side.path, options, shape, side.sheet)
