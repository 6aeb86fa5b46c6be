"""What each level of effort does."""

from dataclasses import dataclass

ALL = ("noise", "patch", "instance-noise", "instance-patch")


@dataclass(frozen=True)
class Effort:
    """`tested` None means every test clip. `universal` and `instance` are the steps of those attacks.

    `probed` is how many clips show which frames and positions matter. With `refits`, each gets its own perturbation.
    """

    attacks: tuple[str, ...]
    tested: int | None
    universal: int
    instance: int
    probed: int
    refits: bool = False


EFFORTS = {
    "quick": Effort(("noise", "instance-noise"), 32, universal=80, instance=10, probed=8),
    "standard": Effort(ALL, 200, universal=400, instance=50, probed=16),
    "thorough": Effort((*ALL, "moving-patch"), None, universal=1200, instance=200, probed=64, refits=True),
}
