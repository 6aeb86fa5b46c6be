"""Search without gradients: finding the decision boundary, and walking along it towards the input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import TINY, Norm, batch_view, norm, normalise, steepest

Ask = Callable[[Tensor], Tensor]
"""Scores changes, above zero where they fool the model. It takes one for each sample, or several such, stacked."""

TRIES = 9
"""Queries that each search along a ray takes."""


def to_boundary(ask: Ask, change: Tensor, *, stride: float, tries: int = TRIES) -> tuple[Tensor, Tensor]:
    """The smallest multiple of each change that was seen to win, or zero, and whether there was one.

    It starts at 1, steps by `stride` and then by its square, and so on, until the answer flips, and then bisects.
    """
    factor = change.new_ones(len(change))
    short, past = torch.zeros_like(factor), torch.full_like(factor, torch.inf)
    for _ in range(tries):
        won = ask(change * batch_view(factor, change)) > 0
        short, past = torch.where(won, short, factor), torch.where(won, factor, past)
        bracketing = torch.where(short == 0, past / stride, short * stride)
        factor = torch.where((short > 0) & past.isfinite(), (short * past).sqrt(), bracketing)
        stride = min(stride**2, 3.0)
    return change * batch_view(past.nan_to_num(posinf=0), change), past.isfinite()


@dataclass(frozen=True, eq=False)
class Walk:
    """Probes around a point of the boundary, and swings the ray through it towards the side that won.

    Scores and bare labels are treated alike: weighting each probe by its centred answer estimates the boundary's
    normal either way (for labels, as in HopSkipJump: Chen et al. 2020). Every move is a mix of probes, so the change
    comes to look like what `draw(count)` gives: (count, N, ...) random changes. `guess` is a size to begin with.
    """

    ask: Ask
    draw: Callable[[int], Tensor]
    norm: Norm
    guess: Tensor

    def __call__(self, starts: Sequence[Tensor], queries: int) -> Iterator[tuple[Tensor, Tensor, int]]:
        """After each round: the change, whether it wins, and the queries that each sample has cost in that round."""
        change, won = torch.zeros_like(starts[0]), torch.zeros_like(self.guess.flatten(), dtype=torch.bool)
        starts = starts[: queries // TRIES]
        for start in starts:
            change, won, _ = self._try(start, change, won, stride=1.5)
            yield change, won, TRIES
        queries -= TRIES * len(starts)
        rounds = min(max(round(queries**0.5 / 3), 1), queries // (TRIES + 4))
        normal, swing = torch.zeros_like(change), torch.full_like(self.guess, 0.6)
        for _ in range(rounds):
            radius = torch.where(batch_view(won, change), norm(change, self.norm), self.guess)
            normal = 0.7 * normal + self._normal(change, radius, queries // rounds - TRIES)
            ray = torch.lerp(change / radius, steepest(normal, self.norm), swing)
            ray = ray * radius / norm(ray, self.norm).clamp_min(TINY)
            change, won, better = self._try(ray, change, won, stride=1.1)
            swing = torch.where(batch_view(better, swing), swing * 1.3, swing * 0.6).clamp(0.1, 0.8)
            yield change, won, queries // rounds

    def _try(self, ray: Tensor, change: Tensor, won: Tensor, stride: float) -> tuple[Tensor, Tensor, Tensor]:
        candidate, wins = to_boundary(self.ask, ray, stride=stride)
        # A quantised model may slip on the unchanged input in one batch, and there is no walking on from zero.
        wins &= candidate.flatten(1).any(1)
        better = wins & (~won | (norm(candidate, self.norm) < norm(change, self.norm)).flatten())
        return torch.where(batch_view(better, change), candidate, change), won | wins, better

    def _normal(self, change: Tensor, radius: Tensor, count: int) -> Tensor:
        weighted, total, answers = torch.zeros_like(change), torch.zeros_like(change), torch.zeros_like(radius)
        together = max(1, min(128 // len(change), (1 << 18) // change.numel()))
        for done in range(0, count, together):
            probes = self.draw(min(together, count - done))
            probes = probes / norm(probes.flatten(0, 1), self.norm).unflatten(0, probes.shape[:2]).clamp_min(TINY)
            answer = self.ask(change + (0.6 if self.norm == "linf" else 0.3) * radius * probes).reshape(
                -1, *radius.shape
            )
            weighted, total, answers = (
                weighted + (answer * probes).sum(0),
                total + probes.sum(0),
                answers + answer.sum(0),
            )
        normal = weighted - answers / count * total
        # Where all the answers were the same, only rounding is left.
        return normalise(normal) * (norm(normal) > 1e-4 * norm(weighted))
