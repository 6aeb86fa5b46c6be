"""Searches that go on for as long as their progress earns it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.errors import require
from feint.core.search import SearchResult, best_of

Run = Callable[[int, SearchResult, Tensor], SearchResult]
"""Takes that many steps from the best result so far, for the samples that aren't done."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Patient:
    """The settings of an attack that, unless it is given `steps`, restarts with twice as many while that pays.

    The restarts are warm, after Loshchilov and Hutter 2017, SGDR. Smooth models level off within the first two runs,
    and only samples on a rough one take the long runs.

    Args:
        patience: A sample goes on if this many more gains like its last would make a difference.
        ceiling: The longest run. A sample that would go on beyond it is noted as `gaining`.
    """

    patience: float = 12
    ceiling: int = 2048

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[misc]
        require(self.patience > 0 and self.ceiling >= 1, "patience must be above 0, and ceiling at least 1.")

    def lengthen(
        self,
        run: Run,
        found: SearchResult,
        steps: int,
        needed: Callable[[Tensor], Tensor],
        credit: Tensor | None = None,
    ) -> SearchResult:
        """Improves on `found` in runs of `steps`, then twice as many, and so on.

        `needed` gives, for each sample's merit, the gain that would make a difference: none once it has won. A
        `credit` counts as the first run's gain if that is less, and a quarter as much for each run after it.
        """
        going = gaining = needed(found.merit) > 0
        credit = torch.zeros_like(found.merit) if credit is None else credit
        while steps <= self.ceiling and going.any():
            before, found = found.merit, best_of(found, run(steps, found, ~going))
            gain, wanted = (found.merit - before).nan_to_num(), needed(found.merit) / self.patience
            going, gaining = going & (wanted > 0) & (gain.maximum(credit) > wanted), (wanted > 0) & (gain > wanted)
            steps, credit = 2 * steps, credit / 4
        return SearchResult(found.change, found.merit, found.notes | {"gaining": gaining})
