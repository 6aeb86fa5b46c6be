"""Cuts recordings into windows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.limits import check_classes, check_shape
from feint.series.formats.options import says_unlabelled
from feint.series.formats.records import Array, Origin, Records, check_rates, gather, in_order
from feint.series.formats.selection import UNNAMED, make_relabeller
from feint.series.recordings.recording import Recording
from feint.series.windows import Windows, to_steps

LONGEST_WHOLE = 5_000  # without --window, labelled files of up to this many steps are a series each
BLOCK_STEPS = 2**20


def align(recordings: Sequence[Recording], first: Recording) -> list[Recording]:
    """The recordings with their channels in the order of `first`, which they must match in rate and units too."""
    aligned = []
    for other in recordings:
        check_rates(first.name, first.rate, other.name, other.rate)
        ours, theirs = ([name.casefold() for name in one.channels] for one in (first, other))
        if len(first.values) != len(other.values) or (ours and theirs and sorted(ours) != sorted(theirs)):
            endings = [name.partition("_")[2] for name in first.channels]  # as in X097_DE_time
            common = [name for name in first.channels if name.casefold() in theirs]
            common = common or [end for end in endings if any(name.endswith(f"_{end}") for name in other.channels)]
            shared = ",".join(common) or "NAME"
            listed = [", ".join(one.channels) or len(one.values) for one in (first, other)]
            raise FeintError(
                f"The channels must match, but {first.name} has {listed[0]} and {other.name} has {listed[1]}. "
                f"Keep those that all have, as in --channels {shared}"
            )
        if ours and theirs and ours != theirs:
            order = [theirs.index(name) for name in ours]
            units = [other.units[place] for place in order if other.units]
            other = replace(other, values=other.values[order], channels=first.channels, units=units)
        for unit, theirs_unit in zip(first.units, other.units, strict=False):
            problem = f"{first.name} is in {unit}, but {other.name} is in {theirs_unit}. Convert one of them."
            require(unit == theirs_unit or not (unit and theirs_unit), problem)
        aligned.append(other)
    return aligned


def find_common_rate(recordings: Sequence[Recording], options: ReadOptions) -> float | None:
    rates = sorted(recording.rate for recording in recordings if recording.rate)
    return float(options.get("rate") or 0) or (rates[len(rates) // 2] if rates else None)


def cut(
    source: str, recordings: Sequence[Recording], options: ReadOptions, rate: float | None, *, keep: bool
) -> Records:
    """The windows of aligned recordings. With `keep`, windows without labels stay."""
    if options.get("window") is None:
        return _describe(_gather_whole(source, recordings, options, keep), recordings, rate)
    length = to_steps(options["window"] or 0, rate, "--window")
    hop = length if options.get("hop") is None else to_steps(options["hop"] or 0, rate, "--hop")
    require(length and hop, "--window and --hop are one step or more.")
    longest = max(recording.values.shape[1] for recording in recordings)
    require(
        length <= longest,
        f"{source}: a window of {length:,} steps is longer than every recording. The longest has {longest:,}.",
    )
    left_out: Counter[str] = Counter()
    relabel = (lambda label: "") if says_unlabelled(options) else make_relabeller(options)
    keep_all = keep and (says_unlabelled(options) or options.get("events") is None or not options.get("relabel"))
    placed = [_place(recording, length, hop, relabel, keep_all, left_out) for recording in recordings]
    counts = [len(starts) for starts, _ in placed]
    if not sum(counts):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+left_out).items()) or "there are no events"
        raise FeintError(f"{source}: no window is left ({reasons}). Check --window, --events and --relabel.")
    check_shape(source, sum(counts), len(recordings[0].values), length)
    x = np.empty((sum(counts), len(recordings[0].values), length), np.float32)
    for end, recording, (starts, _) in zip(np.cumsum(counts), recordings, placed, strict=True):
        _copy_windows(recording, starts, x[end - len(starts) : end])
    y = np.concatenate([labels for _, labels in placed])
    check_classes(source, len(set(y)))
    parts = [_locate(one, starts, length, rate) for one, (starts, _) in zip(recordings, placed, strict=True)]
    groups = np.repeat(np.array([recording.group for recording in recordings], object), counts)
    return _describe(Records(source, x, y, groups, windows=Windows.join(parts), left_out=+left_out), recordings, rate)


def _describe(records: Records, recordings: Sequence[Recording], rate: float | None) -> Records:
    first, unused = recordings[0], dict.fromkeys(name for recording in recordings for name in recording.unused)
    units = tuple(first.units) if any(first.units) else ()
    return replace(records, rate=rate, channels=tuple(first.channels), units=units, unused=tuple(unused))


def _gather_whole(source: str, recordings: Sequence[Recording], options: ReadOptions, keep: bool) -> Records:
    longest = max(recording.values.shape[1] for recording in recordings)
    require(
        longest <= LONGEST_WHOLE and all(isinstance(one.labels, str) for one in recordings) and not options.get("hop"),
        f"{source}: a recording needs cutting into windows: pass --window 256 (or another length).",
    )
    x, y, groups = zip(
        *((recording.values, recording.labels, recording.group) for recording in recordings), strict=True
    )
    return gather(Origin(source), x, y, groups, ids=np.array([one.name for one in recordings], object), optional=keep)


def _place(
    recording: Recording, length: int, hop: int, relabel: Callable[[str], str], keep: bool, left_out: Counter[str]
) -> tuple[Array, Array]:
    """The starts and labels of the windows that are kept. The others are counted in `left_out`."""
    steps, labels, events = recording.values.shape[1], recording.labels, recording.events
    # Of the windows that pass the end, only the first is counted, and only if it has steps that no other has.
    starts = np.arange(0, min(steps, max(1, steps - length + hop)), hop) if events is None else events - length // 2
    if labels is None or isinstance(labels, str):
        y = np.full(len(starts), relabel(labels) if labels else "", object)
    else:
        renamed = [relabel(name) if name else "" for name in labels.names]
        classes = np.array([*in_order(filter(None, renamed)), ""], object)
        codes = np.array([classes.tolist().index(name) for name in renamed])
        y = classes[codes[labels.codes] if events is not None else _find_majority(labels.codes, codes, starts, length)]
    reasons = {
        UNNAMED if events is not None else "without a label that is kept": (y == "") & (not keep),
        "past an end": (starts < 0) | (starts + length > steps),
        "across a gap": np.searchsorted(recording.gaps, starts, "right")
        < np.searchsorted(recording.gaps, starts + length),
        "without values": _find_empty(recording.values, starts, length),
    }
    kept = np.ones(len(starts), bool)
    for reason, rows in reasons.items():
        left_out[reason] += int((kept & rows).sum())
        kept &= ~rows
    return starts[kept], y[kept]


def _find_majority(labels: Array, codes: Array, starts: Array, length: int) -> Array:
    """The code that most steps of each window have, or the lowest in a tie. Step `n` has `codes[labels[n]]`."""
    edges = np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1, [len(labels)]])
    runs, most, winners = codes[labels[edges[:-1]]], np.zeros(len(starts)), np.zeros(len(starts), int)
    for code in np.unique(runs):
        totals = np.append(0, (np.diff(edges) * (runs == code)).cumsum())
        counts = np.interp(starts + length, edges, totals) - np.interp(starts, edges, totals)
        winners[counts > most], most = code, np.maximum(most, counts)
    return winners


def _find_empty(values: Array, starts: Array, length: int) -> Array:
    empty = np.flatnonzero(np.isnan(values[0]))
    empty = empty[np.isnan(values[:, empty]).all(0)]
    return np.asarray(np.searchsorted(empty, starts + length) - np.searchsorted(empty, starts) == length)


def _copy_windows(recording: Recording, starts: Array, x: Array) -> None:
    size = max(1, BLOCK_STEPS // x.shape[2])
    for row in range(0, len(starts), size):
        views = np.lib.stride_tricks.sliding_window_view(recording.values, x.shape[2], 1).swapaxes(0, 1)
        x[row : row + size] = views[starts[row : row + size]]
        if np.isinf(x[row : row + size]).any():
            step = np.isinf(recording.values).any(0).argmax()
            raise FeintError(f"{recording.name}, step {step}: a value is infinite or too large for float32.")


def _locate(recording: Recording, starts: Array, length: int, rate: float | None) -> Windows:
    edges = np.concatenate([[0], recording.gaps, [recording.values.shape[1]]])
    stretch = np.searchsorted(edges, starts, "right")
    # A rate that the user gave overrules the unit that was assumed for a column of times.
    is_timed = recording.rate and rate and abs(recording.rate / rate - 1) < 0.05
    seconds = recording.seconds(starts) if recording.seconds and is_timed else starts / (rate or np.nan)
    clock = np.array(recording.clock(starts) if recording.clock else [""] * len(starts), object)
    reach = np.stack([edges[stretch - 1], edges[stretch]], 1)
    return Windows(length, [recording.name], [recording.values], np.zeros_like(starts), starts, seconds, clock, reach)
