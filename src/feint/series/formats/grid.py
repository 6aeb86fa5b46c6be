"""Finds the rows that are missing from a regular grid of times."""

import numpy as np

from feint.series.formats.records import Array

TOLERANCE, JITTER = 0.1, 0.4  # in steps. The second is for long series, whose times are often rounded or a little late
FEW_ROWS, MANY_ROWS = 5, 20


def place_on_grid(times: Array, series: Array) -> Array:
    """(rows,): each row's step in its series, for rows sorted by series and time. Irregular times get a step each."""
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    ends = np.append(firsts[1:], len(series))
    steps = np.arange(len(series)) - np.repeat(firsts, ends - firsts)
    intervals = np.diff(times)[np.diff(series) == 0]
    if not len(intervals) or (usual := _median(intervals)) <= 0:
        return steps
    shared = _count_steps(intervals, usual) is not None
    # Where most series start at one time, another that lies within their span has lost its first rows.
    origin = times.min()
    aligned = times[firsts] - origin < TOLERANCE * usual
    latest = _median(times[ends[aligned] - 1]) + TOLERANCE * usual if 2 * aligned.sum() >= len(firsts) else -np.inf
    for first, end in zip(firsts, ends, strict=True):
        own = np.diff(times[first:end])
        is_short = end - first < FEW_ROWS
        counts = (np.rint(own / usual) if shared else None) if is_short else _count_steps(own, _median(own))
        if counts is not None:
            late = (times[first] - origin) / usual
            is_late = shared and times[end - 1] <= latest and abs(late - round(late)) < TOLERANCE
            steps[first:end] = np.append(round(late) * is_late, counts).cumsum().clip(max=2**40)
    return steps


def _median(values: Array) -> float:
    """The lower median, which is one of the values."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _count_steps(intervals: Array, usual: float) -> Array | None:
    """How many steps each interval spans, or None if the times are irregular."""
    single = np.abs(intervals - usual) < JITTER * usual
    if 2 * single.sum() < len(single):
        return None
    ratios = intervals / intervals[single].mean()
    counts: Array = np.rint(ratios)
    is_steady = len(single) >= MANY_ROWS and single.mean() >= 0.9
    # Visits in months 0, 1, 2, 3, 6 and 12 are whole steps apart too, but most of that grid is empty.
    is_exact = np.abs(ratios - counts).max() <= TOLERANCE and counts.sum() < 2 * len(counts) + 1
    return counts if counts.min() >= 1 and (is_steady or is_exact) else None


def find_gaps(times: Array) -> tuple[Array, float | None]:
    """The rows of a recording that follow a gap or a step back in time, and the mean interval between the others."""
    intervals = np.diff(times)
    head = intervals[:100_000]
    if not (head > 0).any():
        return np.flatnonzero(intervals) + 1, None
    usual = _median(head[head > 0])
    doubled = np.diff(np.flatnonzero((head > 1.4 * usual) & (head < 2.5 * usual)))
    is_coarse = (head == 0).mean() > 0.02  # several rows have one time
    limit = 1.6 * usual
    if ((head > 0) & (head < 0.6 * usual)).mean() > 0.02:  # the times jitter
        limit = 2 * np.percentile(head, 95)
    elif len(doubled) >= max(10, len(head) / 100) and np.ptp(np.percentile(doubled, [25, 75])) < _median(doubled) / 2:
        limit = 2.5 * usual  # a rounded clock skips a tick at even spaces, whereas rows are lost at random
    breaks = (intervals > limit) | (intervals < 0 if is_coarse else intervals <= 0)
    return np.flatnonzero(breaks) + 1, float(intervals.mean(where=~breaks))
