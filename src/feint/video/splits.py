"""Choosing among clips: a sample that keeps rare classes, and a split whose sides share no frame."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from feint.video.formats.index import NO_SEQUENCE, Integers
from feint.video.formats.ordering import name_original
from feint.video.frames import Frame, ImageFile, fingerprint_of

Mask = NDArray[np.bool_]

DRAWS = 8  # how many random splits are tried; the one with the most classes on both sides is taken


@dataclass(frozen=True)
class Timeline:
    """The frames, the sequence and the order in time of N clips."""

    frames: Integers  # (N, T), numbered from 0, and equal where the content is
    sequences: Integers  # (N,), numbered from 0, or NO_SEQUENCE
    places: Integers  # (N,), rising with time within a sequence

    def groups(self) -> Integers:
        """A group number for each clip. Clips of one sequence, or with a frame in common, are in one group."""
        known, count = self.sequences != NO_SEQUENCE, self.frames.max() + 1
        last = self.frames[:, -1]
        starts = np.concatenate([self.frames[:, :-1].ravel(), last[known]])
        ends = np.concatenate([self.frames[:, 1:].ravel(), count + self.sequences[known]])
        _, components = connected_components(_graph(starts, ends, count + len(self.sequences)), directed=False)
        return np.unique(components[last], return_inverse=True)[1]

    def times(self) -> NDArray[np.float64]:
        """A key that sorts a group by time. Without a sequence, it is the number of known frames before the clip."""
        count, later = self.frames.max() + 1, self.frames[:, 1:].ravel()
        first = np.setdiff1d(np.arange(count), later)
        depth = dijkstra(
            _graph(self.frames[:, :-1].ravel(), later, count), indices=first, unweighted=True, min_only=True
        )
        return np.where(self.sequences == NO_SEQUENCE, depth[self.frames[:, -1]], self.places)


def hash_original(frame: Frame) -> int:
    """A hash that the augmented copies of a frame share within one export. For other frames it is the fingerprint."""
    if isinstance(frame, ImageFile) and (name := name_original(frame.path)):
        export = frame.path.parents[1 + (frame.path.parent.name == "images")]
        return fingerprint_of(bytes(export / name))
    return frame.fingerprint


def sample(counts: csr_array, count: int, generator: torch.Generator) -> Integers:
    """`count` rows of `counts` (clips, classes), sorted: one for each class, rarest first, and the rest at random."""
    order = _shuffled(counts.shape[0], generator)
    columns = counts[order].tocsc()
    chosen = np.zeros(len(order), np.bool_)
    for rows in sorted(np.split(columns.indices, columns.indptr[1:-1]), key=len):
        if len(rows) and not chosen[rows].any() and chosen.sum() < count:
            chosen[rows.min()] = True
    return np.sort(order[np.argsort(~chosen, kind="stable")[:count]])


def held_out(timeline: Timeline, counts: csr_array, share: float, generator: torch.Generator) -> tuple[Mask, Mask]:
    """Masks of the kept and the held clips. One that overlaps a held clip is in neither, so the first can be empty."""
    groups, times = timeline.groups(), timeline.times()
    target = max(1, round(share * len(groups)))

    def draw() -> tuple[Mask, Mask]:
        ranks = _shuffled(groups.max() + 1, generator)[groups]
        held = _whole_groups(ranks, target)
        if held.all() or not target / 2 <= held.sum() <= 2 * target:
            held = _block(ranks, times, target, generator)
        return np.isin(timeline.frames, timeline.frames[held]).sum(1) == 0, held

    def score(sides: tuple[Mask, Mask]) -> tuple[bool, int, int]:
        in_kept, in_held = (counts.T @ side > 0 for side in sides)
        return bool(sides[0].any()), int(in_kept.sum()), int(in_held.sum())

    return max((draw() for _ in range(DRAWS)), key=score)


def _whole_groups(ranks: Integers, target: int) -> Mask:
    """Takes each group in order of rank, if that brings the count nearer to the target."""
    taken, total = [], 0
    for rank, size in enumerate(np.bincount(ranks).tolist()):
        if abs(total + size - target) <= abs(total - target):
            taken.append(rank)
            total += size
    return np.isin(ranks, taken)


def _block(ranks: Integers, times: NDArray[np.float64], target: int, generator: torch.Generator) -> Mask:
    """The start or the end of the largest group: a block there has only one edge at which clips are lost."""
    direction = 2 * _shuffled(2, generator)[0] - 1
    order = np.lexsort((direction * times, ranks, -np.bincount(ranks)[ranks]))
    return np.isin(np.arange(len(ranks)), order[:target])


def _graph(starts: Integers, ends: Integers, nodes: int) -> csr_array:
    edges = starts.astype(np.int32), ends.astype(np.int32)  # csgraph takes no wider indices
    return coo_array((np.ones(len(starts)), edges), shape=(nodes, nodes)).tocsr()


def _shuffled(count: int, generator: torch.Generator) -> Integers:
    return torch.randperm(int(count), generator=generator, device=generator.device).cpu().numpy()
