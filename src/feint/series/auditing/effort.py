"""What each level of effort does."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Effort:
    """`attacks` None means all, and `tested` None every test series. `fitted` is how many training series monitors see.

    `length` scales the steps and queries of searches of a fixed length, and the others take `patience` and `ceiling`.
    `queries` caps what estimated gradients may cost a series. `questions` adds the informed and refit ones.
    """

    attacks: tuple[str, ...] | None
    tested: int | None
    fitted: int
    rounds: int
    length: float
    patience: float
    ceiling: int
    queries: int
    questions: bool

    @property
    def patient(self) -> dict[str, Any]:
        return {"patience": self.patience, "ceiling": self.ceiling}

    def scaled(self, count: int) -> int:
        return round(count * self.length)

    def count_fitted(self, values: int) -> int:
        """Series with many `values` leave room for fewer in the sample that monitors are fitted on."""
        return min(self.fitted, max(32, (1 << 22) // values))


STANDARD = ("pgd", "minimal", "natural", "ifgsm+harmonic")

EFFORTS = {
    "quick": Effort(STANDARD[:3], 64, 100, 2, 0.5, patience=6, ceiling=512, queries=250_000, questions=False),
    "standard": Effort(STANDARD, 200, 200, 8, 1, patience=12, ceiling=2048, queries=1_000_000, questions=True),
    "thorough": Effort(None, None, 600, 8, 2, patience=24, ceiling=8192, queries=5_000_000, questions=True),
}
