"""The recordings of a file, a folder or a data frame, with their labels and groups."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats import TABLES, arff
from feint.series.formats.advice import suggest_options
from feint.series.formats.limits import check_bytes
from feint.series.formats.options import TABLE_OPTIONS, says_unlabelled
from feint.series.formats.pair import read_column
from feint.series.formats.records import Records, name_of
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table, from_frame
from feint.series.formats.tabulate import open_table
from feint.series.formats.text import decode, split_lines
from feint.series.recordings.cutting import align, cut, find_common_rate
from feint.series.recordings.recording import Recording, encode
from feint.series.recordings.signals import SIGNALS, find_annotators
from feint.series.recordings.tables import read_table
from feint.series.sources import Source

READABLE = (*SIGNALS, *TABLES, ".arff")
NOTES = ("readme", "license", "licence", "sha256sums", "records", "annotators")
BY_FOLDER = "folder"


def read_windows(
    sources: Sequence[Source], options: ReadOptions, shape: Shape | None, *, labelled: bool
) -> list[Records]:
    """A part for each source. They share the rate and the order of channels. `labelled` demands labels."""
    listed = [_find_files(one.path, one.picks) if one.is_folder else ([one.path], []) for one in sources]
    if len(sources) > 1 and any(source.is_folder for source in sources):
        both = {file.resolve() for file in listed[0][0]} & {file.resolve() for file in listed[1][0]}
        require(not both, f"{min(both, default='')} is in both the training and the test data. Keep it on one side.")
    sides = [
        _read_source(one, files, options, shape, labelled) for one, (files, _) in zip(sources, listed, strict=True)
    ]
    first, rate = sides[0][0][0], find_common_rate([one for recordings, _ in sides for one in recordings], options)
    if options.get("window") is None and shape and shape.length and not isinstance(first.labels, str):
        options = {**options, "window": shape.length}
    parts = []
    for source, (recordings, are_files), (_, unused) in zip(sources, sides, listed, strict=True):
        part = cut(str(source), align(recordings, first), options, rate, keep=not labelled)
        windows = part.windows and replace(part.windows, are_files=are_files)
        parts.append(replace(part, windows=windows, unused=(*part.unused, *unused)))
    return parts


def _read_source(
    source: Source, files: list[Path], options: ReadOptions, shape: Shape | None, labelled: bool
) -> tuple[list[Recording], bool]:
    """The recordings, and whether the groups are only the files of classes."""
    if source.frame is not None:
        table, rows = from_frame(source.frame, str(source), options), source.frame.index
        index = rows.to_numpy() if rows.dtype.kind in "iu" and rows.is_monotonic_increasing else None
        recordings = list(read_table(table, "table", needs_labels=labelled, index=index))
        return [replace(one, group=one.group or f"{id(source)}/{one.name}") for one in recordings], False
    root = source.path
    recordings, are_files, size = [], True, 0
    by_folder = options.get("label") == BY_FOLDER and files[0].parent != root and root.is_dir()
    options = {**options, "label": "none"} if by_folder else options
    examples: dict[bool, Path] = {}  # a file that has labels of its own, and one that takes its folder's name
    for file in files:
        place = file.relative_to(root) if root.is_dir() else Path(file.name)
        folder = place.parts[0] if len(place.parts) > 1 else None
        needs_labels = labelled and not folder and not source.labels
        for one in _read_file(file, source, options, shape, needs_labels):
            # Without a column of groups, a group is the folder if that isn't a class, or else the file or the id.
            owner = root / folder if folder and one.labels is not None and not by_folder else file
            group = f"{owner.resolve()}{source.sheet or ''}{one.name.removeprefix(file.stem) * (len(files) == 1)}"
            labels = name_of(folder) if folder and (by_folder or one.labels is None) else one.labels
            examples.setdefault(labels is one.labels, place)
            are_files &= isinstance(labels, str) and one.group is None
            name = (place.parent / one.name).as_posix()
            recordings.append(replace(one, name=name, labels=labels, group=one.group or group))
            size += one.values.nbytes
            check_bytes(root, size)
    if len(examples) > 1 and not shape and not says_unlabelled(options):
        raise FeintError(
            f"{root}: {examples[True]} has labels of its own, but {examples[False]} has none. If the folders are the "
            "classes, pass --label folder. Otherwise label that file, or move it away."
        )
    return recordings, are_files


def _read_file(
    file: Path, source: Source, options: ReadOptions, shape: Shape | None, needs_labels: bool
) -> Iterator[Recording]:
    suffix = file.suffix.lower()
    require(suffix in READABLE, f"{file}: only recordings are cut into windows ({', '.join(READABLE)}).")
    if suffix in SIGNALS:
        recordings = iter([_read_signal(file, options, needs_labels)])
    else:
        if options.get("window") is None and not shape and source.is_folder and file.parent == source.path:
            advice = ""
            with suppress(FeintError):
                advice = f" Recordings need cutting into windows: {suggest_options(_open_table(file, options, None))}"
            raise FeintError(f"{source}: there is no *_TRAIN file here. Name a file instead.{advice}")
        table = _open_table(file, options, source.sheet)
        recordings = read_table(table, file.stem, needs_labels=needs_labels)
    for one in recordings:
        if source.labels and not says_unlabelled(options):
            column, steps = read_column(source.labels, one.values.shape[1]), one.values.shape[1]
            require(column.size == steps, f"{source.labels}: {steps:,} steps need a label each, not {column.shape}.")
            one = replace(one, labels=encode(column.ravel()))
        yield one


def _read_signal(file: Path, options: ReadOptions, needs_labels: bool) -> Recording:
    suffix = file.suffix.lower()
    for option in TABLE_OPTIONS:
        allowed = options.get(option) is None or (option == "label" and says_unlabelled(options))
        require(allowed, f"{file}: --{option} is for tables. Leave it out.")
    require(suffix in (".hea", ".edf") or options.get("events") is None, f"{file}: it has no events for --events.")
    recording, rate = SIGNALS[suffix](file, options), options.get("rate")
    if rate and recording.rate and abs(recording.rate / float(rate) - 1) > 1e-3:
        raise FeintError(f"{file}: it is at {recording.rate:g} Hz, and feint doesn't resample. Leave --rate out.")
    if needs_labels and recording.labels is None:
        annotators = find_annotators(file) if suffix == ".hea" else ["annotations"] * (suffix == ".edf")
        window = options.get("window") or 256
        advice = "".join(
            f"For windows round its events, pass --events {one} --window {window}. " for one in annotators[:1]
        )
        raise FeintError(
            f"{file}: a recording needs labels, and cutting into windows. {advice}"
            "Labels may also come from a folder for each class, or from a file with one for each step (--labels)."
        )
    return recording


def _open_table(file: Path, options: ReadOptions, sheet: str | None) -> Table:
    if file.suffix.lower() == ".arff":
        return arff.as_table(split_lines(*decode(file, file.read_bytes())), options)
    return open_table(file, options, sheet)


def _find_files(root: Path, picks: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The recordings in a folder or in its folders, and what else lies there."""
    files = [file for file in sorted(root.rglob("*")) if file.is_file() and not _is_hidden(file.relative_to(root))]
    # A header's other files, which may end in .mat, are read through it.
    records = {file.with_suffix("") for file in files if file.suffix == ".hea"}
    files = [file for file in files if file.suffix == ".hea" or file.with_suffix("") not in records]
    found = [file for file in files if file.suffix.lower() in READABLE and file.stem.lower() not in NOTES]
    clinical = {file.parent for file in found if file.suffix.lower() in (".hea", ".edf")}  # a table there lists them
    found = [file for file in found if file.suffix.lower() in SIGNALS or file.parent not in clinical]
    nested = [file for file in found if file.parent != root]
    top = [file for file in found if file.parent == root]
    found = nested if not top or len({file.relative_to(root).parts[0] for file in nested}) > 1 else top
    require(found, f"{root}: there is no *_TRAIN file here, and no recording ({', '.join(READABLE)}). Name a file.")
    stems = {(file.parent, file.stem.lower()): file for file in found}
    for (folder, stem), file in stems.items():
        is_paired = stem == "y" and (folder, "x") in stems and (folder, "z") not in stems
        require(
            not (is_paired or stem in ("label", "labels")) or folder == root,
            f"{file}: this seems to hold labels, but each file in a folder is read as a recording. Save values and "
            "labels as the columns of one table, or rename the file if it is a recording.",
        )
    unused = [file.relative_to(root).as_posix() for file in sorted({*files} - {*found})]
    if not picks:
        return found, unused
    names = {file: {file.stem, file.name, file.relative_to(root).parts[0]} for file in found}
    for pick in picks:
        listed = ", ".join(file.stem for file in found[:30])
        require(
            any(pick in own for own in names.values()), f"{root}: there is no recording {pick!r}. It has: {listed}."
        )
    return list(dict.fromkeys(file for pick in picks for file in found if pick in names[file])), []


def _is_hidden(place: Path) -> bool:
    return any(part.startswith((".", "__", "~$")) for part in place.parts)
