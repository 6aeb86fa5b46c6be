"""The one list of what an audit's searches found. Every figure, and so every gate, is computed from it."""

from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor


@dataclass(frozen=True, eq=False)
class AttackResult:
    """What one search made of some `rows` of the test set. Each task adds what it measured.

    A `listed` result has its own line in the report. The others come from checks and probes, and count all the same.
    """

    name: str
    attack: Any
    rows: Tensor
    listed: bool
    seconds: float


R = TypeVar("R", bound=AttackResult)


class Evidence(list[R]):
    @property
    def listed(self) -> dict[str, R]:
        return {result.name: result for result in self if result.listed}
