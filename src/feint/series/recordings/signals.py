"""Files that hold one recording each: WFDB, EDF, NumPy, MATLAB and WAV."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from feint.core.errors import require
from feint.core.extras import optional
from feint.options.series import ReadOptions
from feint.series.formats.header import NAMES
from feint.series.formats.limits import check_bytes
from feint.series.formats.options import as_list
from feint.series.formats.pair import load_npy
from feint.series.formats.records import Array, reading
from feint.series.formats.selection import find_channels
from feint.series.formats.table import Coded
from feint.series.recordings.recording import Recording, encode, make_clock

BLOCK_STEPS = 2**20
RATE_NAMES = ("fs", "sr", "rate", "srate", "samplerate", "sample_rate", "sampling_rate")


def read_wfdb(path: Path, options: ReadOptions) -> Recording:
    wfdb = optional("wfdb", "signals", "Reading WFDB")
    record, annotator, events, labels = path.resolve().with_suffix(""), options.get("events"), None, None
    with reading(path, "a WFDB record"):
        length = wfdb.read_header(record).n_frames
        about = wfdb.read_record(record, layout="uniform", stop=1 if length else None).metadata
        length = length or about.n_frames
        names = [signal.name or str(number) for number, signal in enumerate(about.signals, 1)]
        kept = find_channels(str(path), names, options)
        check_bytes(path, 4 * len(kept) * length)
        values = np.empty((len(kept), length), np.float32)
        for start in range(0, length, BLOCK_STEPS):  # wfdb takes several times the memory of what it returns
            stop = None if start + BLOCK_STEPS >= length else start + BLOCK_STEPS
            block = wfdb.read_record(record, layout="uniform", start=start, stop=stop, channels=kept)
            values[:, start:stop] = block.signals.values.T
    if annotator is not None:
        file, found = record.with_name(f"{record.name}.{annotator}"), ", ".join(find_annotators(path)) or "none"
        require(file.is_file(), f"{path}: there is no {file.name} for --events. Its annotation files: {found}.")
        with reading(file, "WFDB annotations"):
            notes = wfdb.read_annotations(record, annotator=annotator)
        require(file.read_bytes().endswith(b"\0\0"), f"{file}: it is cut short. Copy it again.")
        events, labels = np.rint(notes.sample * (about.fs / (notes.fs or about.fs))).astype(int), encode(notes.symbol)
    begun = datetime.combine(about.base_date, about.base_time) if about.base_date and about.base_time else None
    units, clock = [about.signals[place].units or "" for place in kept], make_clock(begun, about.fs)
    channels, unused = _divide(names, kept)
    return Recording(path.stem, values, float(about.fs), channels, units, labels, events, clock=clock, unused=unused)


def find_annotators(header: Path) -> list[str]:
    others = (file.suffix[1:] for file in header.parent.iterdir() if file.stem == header.stem)
    return sorted({*others} - {"hea", "dat", "mat", "xws", "hea-", ""}, key=lambda name: (name != "atr", name))


def read_edf(path: Path, options: ReadOptions) -> Recording:
    """Annotations that last label their steps. With `events`, each annotation is an event at its onset."""
    edfio = optional("edfio", "signals", "Reading EDF")
    with reading(path, "EDF"), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # edfio only warns of a file that is cut short
        warnings.filterwarnings("ignore", ".*indicates -1 data")  # the standard allows an unknown length
        edf = edfio.read_edf(path, header_encoding="latin-1")
        require(edf.signals, f"{path}: it holds annotations, but no signals.")
        require(
            edf.reserved != "EDF+D" or edf.is_continuous,
            f"{path}: it is interrupted (EDF+D). Save each continuous part as a file.",
        )
        names, notes = [signal.label for signal in edf.signals], edf.annotations
        kept = find_channels(str(path), names, options)
        signals = [edf.signals[place] for place in kept]
        rate = max(signal.sampling_frequency for signal in signals)
        fastest = [signal.label for signal in signals if signal.sampling_frequency == rate]
        rates = ", ".join(f"{signal.label} at {signal.sampling_frequency:g} Hz" for signal in signals)
        advice = f"Keep those of one rate, as in --channels '{','.join(fastest)}'"
        require(len(fastest) == len(signals), f"{path}: its channels differ in rate ({rates}). {advice}")
        values = np.empty((len(signals), signals[0].samples_per_data_record * edf.num_data_records), np.float32)
        for row, signal in zip(values, signals, strict=True):
            row[:] = signal.data
    events = begun = None
    if options.get("events") is not None:
        events, labels = np.rint([note.onset * rate for note in notes]).astype(int), encode([n.text for n in notes])
    else:
        labels = _label_spans([note for note in notes if note.duration], rate, values.shape[1])
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # the date is often made anonymous
        begun = edf.startdatetime
    units, (channels, unused) = [signal.physical_dimension for signal in signals], _divide(names, kept)
    clock, known = make_clock(begun, rate), labels if len(labels.names) > 1 else None
    return Recording(path.stem, values, float(rate), channels, units, known, events, clock=clock, unused=unused)


def _label_spans(notes: Sequence[Any], rate: float, length: int) -> Coded:
    """Each step's label, or "". Where annotations overlap, the shorter one counts."""
    names = {name: code for code, name in enumerate(dict.fromkeys(["", *(note.text for note in notes)]))}
    codes = np.zeros(length, np.min_scalar_type(len(names)))
    for note in sorted(notes, key=lambda note: -note.duration):
        start, stop = (max(0, round(time * rate)) for time in (note.onset, note.onset + note.duration))
        codes[start:stop] = names[note.text]
    return Coded(codes, np.array(list(names), object))


def read_npy(path: Path, options: ReadOptions) -> Recording:
    return _from_rows(path, _as_rows(path, load_npy(path)), options)


def read_wav(path: Path, options: ReadOptions) -> Recording:
    """Whole numbers are scaled so that full scale is 1, as audio libraries do."""
    from scipy.io import wavfile

    with reading(path, "WAV"), warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", ".*EOF")
        rate, samples = wavfile.read(path)
    if samples.dtype.kind in "iu":
        full = 2 ** (8 * samples.itemsize - 1)
        samples = (samples.astype(np.float32) - full * (samples.dtype.kind == "u")) / full
    return _from_rows(path, np.atleast_2d(samples.T), options, rate=float(rate))


def read_mat(path: Path, options: ReadOptions) -> Recording:
    """Each numeric vector is a channel, as is each row of a matrix. A number called `fs` or the like is the rate."""
    from scipy.io import loadmat

    with reading(path, "a MATLAB file of version 7 or earlier"):
        found = {name: value for name, value in loadmat(path).items() if isinstance(value, np.ndarray)}
    arrays = {name: value for name, value in found.items() if value.dtype.kind in "fiub"}
    rates = [float(value.item()) for name, value in arrays.items() if name.lower() in RATE_NAMES and value.size == 1]
    labels = [arrays.pop(name) for name in list(arrays) if _holds_labels(name, arrays)]
    rows: dict[str, Array] = {}
    for name, value in arrays.items():
        if value.size > 1 and name.lower() not in NAMES["time"]:
            block = _as_rows(path, value)
            rows |= {f"{name}_{number}" if len(block) > 1 else name: row for number, row in enumerate(block, 1)}
    require(rows, f"{path}: it holds no vector or matrix of numbers, outside structs and cells.")
    one = _from_rows(path, list(rows.values()), options, list(rows), rates[0] if rates and rates[0] > 0 else None)
    fits = len(labels) == 1 and labels[0].size == one.values.shape[1]
    return replace(one, labels=encode(labels[0].ravel())) if fits else one


def _holds_labels(name: str, arrays: dict[str, Array]) -> bool:
    """`y` is often a channel, so it counts only as whole numbers beside a larger matrix."""
    value = arrays[name]
    if name.lower() != "y":
        return name.lower() in NAMES["label"]
    return value.size < max(other.size for other in arrays.values()) and bool((value == value.round()).all())


def _as_rows(path: Path, array: Array) -> Array:
    """(C, T), where the longer axis is time."""
    rows = np.atleast_2d(array.squeeze())
    require(
        rows.ndim == 2 and rows.size and rows.dtype.kind in "fiub",
        f"{path}: a recording is real numbers, (steps,) or (steps, channels), but this is {array.dtype} {array.shape}.",
    )
    return rows.T if len(rows) > rows.shape[1] else rows


def _from_rows(
    path: Path, rows: Array | list[Array], options: ReadOptions, names: Sequence[str] = (), rate: float | None = None
) -> Recording:
    listed = names or [str(number + 1) for number in range(len(rows))]
    kept = find_channels(str(path), listed, options)
    channels, unused = _divide(listed, kept)
    require(
        len({len(rows[place]) for place in kept}) == 1,
        f"{path}: {', '.join(channels)} differ in length. Choose among them with --channels.",
    )
    with np.errstate(over="ignore"):  # reported as an infinity
        values = np.array([rows[place] for place in kept], np.float32)
    # Variables are often named after their file, as X097_DE_time is, so only the part that is asked for counts.
    channels = as_list(options.get("channels")) or (channels if len(channels) > 1 else [])
    return Recording(path.stem, values, rate, channels if names else (), unused=() if names else unused)


def _divide(names: Sequence[str], kept: list[int]) -> tuple[list[str], list[str]]:
    return [names[place] for place in kept], [name for place, name in enumerate(names) if place not in kept]


SIGNALS: dict[str, Callable[[Path, ReadOptions], Recording]] = {
    ".hea": read_wfdb,
    ".edf": read_edf,
    ".npy": read_npy,
    ".mat": read_mat,
    ".wav": read_wav,
}
