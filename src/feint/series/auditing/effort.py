"""What each level of effort does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """`attacks` None means all, and `tested` None every test series. `fitted` is how many training series monitors see.

    `length` scales the steps and queries of the longer searches. `questions` adds the informed and refit ones.
    """

    attacks: tuple[str, ...] | None
    tested: int | None
    fitted: int
    rounds: int
    length: float
    restarts: int
    questions: bool

    def scaled(self, count: int) -> int:
        return round(count * self.length)

    def count_fitted(self, values: int) -> int:
        """Series with many `values` leave room for fewer in the sample that monitors are fitted on."""
        return min(self.fitted, max(32, (1 << 22) // values))


STANDARD = ("pgd", "minimal", "natural", "ifgsm+harmonic")

EFFORTS = {
    "quick": Effort(("pgd", "minimal", "natural"), 64, 100, rounds=2, length=0.5, restarts=2, questions=False),
    "standard": Effort(STANDARD, 200, 200, rounds=8, length=1, restarts=2, questions=True),
    "thorough": Effort(None, None, 600, rounds=8, length=2, restarts=5, questions=True),
}
