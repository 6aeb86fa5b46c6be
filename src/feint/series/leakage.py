"""Finds test windows that share a stretch of a recording with a training window, from their values alone."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from feint.series.formats.records import Array
from feint.series.split import Split

BLOCK_VALUES = 2**20
BASE = 0x9E3779B97F4A7C15  # odd, so that its powers have inverses in 64-bit arithmetic
MARGIN_BITS = 20  # how unlikely a match by chance must be, over all pairs of windows
MOST_TRIES = 8  # for each stretch, and times its width for each window, so that repetitive data takes linear time


def count_shared(train: Split, test: Split) -> int:
    """How many test series equal a training series, or overlap one as two windows of a recording do.

    Overlaps of a quarter of the length are found, or of 32 steps in longer series. The values must be equal, so windows
    that were each rescaled on their own are missed. Flat stretches, and matches that chance explains, don't count.
    """
    ours, theirs = _encode_steps(train), _encode_steps(test)
    seen = {row.tobytes() for row in ours if _find_changes(row).any()}
    shared = np.array([row.tobytes() in seen for row in theirs], bool)
    width = min(32, ours.shape[1] // 4, theirs.shape[1] // 4)
    if width >= 2 and len(ours) and len(theirs):
        needed = _count_changes_needed(ours, len(theirs))
        # Of two windows that overlap, one holds the opening stretch of the other.
        for test_row, train_row, shift in _match_openings(theirs, ours, width):
            shared[test_row] = shared[test_row] or _agree(theirs[test_row], ours[train_row, shift:], needed)
        for train_row, test_row, shift in _match_openings(ours, theirs, width):
            shared[test_row] = shared[test_row] or _agree(ours[train_row], theirs[test_row, shift:], needed)
    return int(shared.sum())


def _encode_steps(split: Split) -> Array:
    """(N, L): one number for each step's values in all channels, and 0 where all are missing."""
    codes = np.zeros((len(split), split.x.shape[2]), np.uint64)
    for channel in split.x.detach().cpu().float().unbind(1):
        values = channel.numpy() + np.float32(0)  # makes -0 into 0
        codes *= np.uint64(BASE)
        codes += np.where(np.isnan(values), np.uint32(0), ~values.view(np.uint32))
    return codes


def _find_changes(codes: Array) -> Array:
    return np.asarray((codes[..., 1:] != codes[..., :-1]) & (codes[..., 1:] != 0) & (codes[..., :-1] != 0))


def _count_changes_needed(train: Array, tests: int) -> int:
    """How often a shared stretch must change to rule out chance. That is more where values often recur."""
    sample = train[:: max(1, train.size // BLOCK_VALUES)]
    counts = np.unique(sample[:, 1:][_find_changes(sample)], return_counts=True)[1].astype(float)
    recurrence = (counts * (counts - 1)).sum() / max(counts.sum() ** 2, 1)
    return math.ceil((math.log2(train.size * tests) + MARGIN_BITS) / -math.log2(max(recurrence, 2**-20)))


def _hash_stretches(codes: Array, width: int) -> Iterator[tuple[int, Array]]:
    """For each block of rows, its first row and a hash of each stretch of `width` steps, which is 0 for a flat one."""
    length = codes.shape[1]
    powers, inverses = (np.full(length, base, np.uint64).cumprod() for base in (BASE, pow(BASE, -1, 2**64)))
    size = max(1, BLOCK_VALUES // length)
    for first in range(0, len(codes), size):
        block = codes[first : first + size]
        sums = np.pad((block * powers).cumsum(1), ((0, 0), (1, 0)))
        changes = np.pad(_find_changes(block).cumsum(1), ((0, 0), (1, 0)))
        varies = changes[:, width - 1 :] - changes[:, : length - width + 1] >= max(1, width // 8)
        yield first, (sums[:, width:] - sums[:, :-width]) * inverses[: length - width + 1] * varies


def _match_openings(later: Array, earlier: Array, width: int) -> Iterator[tuple[int, int, int]]:
    """A row of `later`, a row of `earlier` that has its first stretch that isn't flat, and the shift between them."""
    import pandas as pd

    openings = defaultdict(list)
    for first, hashes in _hash_stretches(later, width):
        for row, step in enumerate((hashes != 0).argmax(1).tolist()):
            if hashes[row, step]:
                openings[int(hashes[row, step])].append((first + row, step))
    known, tries = pd.Index(np.array(list(openings), np.uint64)), np.zeros(len(earlier), int)
    for first, hashes in _hash_stretches(earlier, width):
        rows, steps = np.nonzero(known.get_indexer(pd.Index(hashes.ravel())).reshape(hashes.shape) >= 0)
        for row, step, key in zip((first + rows).tolist(), steps.tolist(), hashes[rows, steps].tolist(), strict=True):
            for other, opening in openings[key][:MOST_TRIES]:
                if step >= opening and tries[row] < MOST_TRIES * width:
                    tries[row] += 1
                    yield other, row, step - opening


def _agree(first: Array, second: Array, needed: int) -> bool:
    """Whether two runs of steps are equal as far as both go, and change often enough."""
    first, second = first[: len(second)], second[: len(first)]
    present = (first != 0) & (second != 0)
    return bool((first == second)[present].all() and _find_changes(first[present]).sum() >= needed)
