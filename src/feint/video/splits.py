"""Choosing among clips: a sample that keeps rare classes, and a split whose sides share no frame."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from feint.video.formats.footage import NO_SEQUENCE, Integers

Mask = NDArray[np.bool_]

DRAWS = 8  # of these many splits, the first that has the most classes on both sides is taken


@dataclass(frozen=True)
class Timeline:
    """How N clips lie in their footage."""

    frames: Integers  # (N, T), numbered from 0, and equal where the content is
    sequences: Integers  # (N,), numbered from 0, or NO_SEQUENCE
    places: Integers  # (N,), rising with time within a sequence

    def groups(self) -> Integers:
        """Numbers the clips so that those of one sequence, or with a frame in common, are numbered alike."""
        known, count = self.sequences != NO_SEQUENCE, self.frames.max() + 1
        last = self.frames[:, -1]
        starts = np.concatenate([self.frames[:, :-1].ravel(), last[known]])
        ends = np.concatenate([self.frames[:, 1:].ravel(), count + self.sequences[known]])
        _, components = connected_components(_graph(starts, ends, count + len(self.sequences)), directed=False)
        return np.unique(components[last], return_inverse=True)[1]

    def times(self) -> NDArray[np.float64]:
        """Sorts a group by time. Without a sequence, that is how many frames are known to lead up to the clip."""
        count, later = self.frames.max() + 1, self.frames[:, 1:].ravel()
        first = np.setdiff1d(np.arange(count), later)
        depth = dijkstra(
            _graph(self.frames[:, :-1].ravel(), later, count), indices=first, unweighted=True, min_only=True
        )
        return np.where(self.sequences == NO_SEQUENCE, depth[self.frames[:, -1]], self.places)


def sample(tally: csr_array, count: int, generator: torch.Generator) -> Integers:
    """`count` rows of `tally` (clips, classes), sorted: one for each class, rarest first, and the rest at random."""
    order = _shuffled(tally.shape[0], generator)
    columns = tally[order].tocsc()
    chosen = np.zeros(len(order), np.bool_)
    for rows in sorted(np.split(columns.indices, columns.indptr[1:-1]), key=len):
        if len(rows) and not chosen[rows].any() and chosen.sum() < count:
            chosen[rows.min()] = True
    return np.sort(order[np.argsort(~chosen, kind="stable")[:count]])


def held_out(timeline: Timeline, tally: csr_array, share: float, generator: torch.Generator) -> tuple[Mask, Mask]:
    """Which clips are kept and which held. Those that overlap a held one are neither, so none may be kept."""
    groups, times = timeline.groups(), timeline.times()
    target = max(1, round(share * len(groups)))

    def draw() -> tuple[Mask, Mask]:
        turns = _shuffled(groups.max() + 1, generator)[groups]
        held = _whole_groups(turns, target)
        if held.all() or not target / 2 <= held.sum() <= 2 * target:
            held = _block(turns, times, target, generator)
        return np.isin(timeline.frames, timeline.frames[held]).sum(1) == 0, held

    def merit(sides: tuple[Mask, Mask]) -> tuple[bool, int, int]:
        in_kept, in_held = (tally.T @ side > 0 for side in sides)
        return bool(sides[0].any()), int(in_kept.sum()), int(in_held.sum())

    return max((draw() for _ in range(DRAWS)), key=merit)


def _whole_groups(turns: Integers, target: int) -> Mask:
    """Takes each group in its turn, if that brings the count nearer to the target."""
    taken, total = [], 0
    for turn, size in enumerate(np.bincount(turns).tolist()):
        if abs(total + size - target) <= abs(total - target):
            taken.append(turn)
            total += size
    return np.isin(turns, taken)


def _block(turns: Integers, times: NDArray[np.float64], target: int, generator: torch.Generator) -> Mask:
    """The start or the end of the largest group: a block there has only one edge at which clips are lost."""
    direction = 2 * _shuffled(2, generator)[0] - 1
    order = np.lexsort((direction * times, turns, -np.bincount(turns)[turns]))
    return np.isin(np.arange(len(turns)), order[:target])


def _graph(starts: Integers, ends: Integers, nodes: int) -> csr_array:
    edges = starts.astype(np.int32), ends.astype(np.int32)  # csgraph takes no wider indices
    return coo_array((np.ones(len(starts)), edges), shape=(nodes, nodes)).tocsr()


def _shuffled(count: int, generator: torch.Generator) -> Integers:
    return torch.randperm(int(count), generator=generator, device=generator.device).cpu().numpy()
