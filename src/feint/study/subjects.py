"""The model that a cell attacks: the user's own, or one that another task makes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from feint.core.errors import require
from feint.study.tasks import Hashed, Product, Task


@dataclass(frozen=True)
class Subject:
    """`own` marks a model that feint can't rebuild from a file."""

    label: str
    model: Task | Hashed
    own: bool = False

    def task(
        self, what: str, work: Callable[..., Product], settings: Mapping[str, Any], needs: Mapping[str, Task] = {}
    ) -> Task:
        """A task that gets this model as `model`."""
        if isinstance(self.model, Task):
            return Task(f"{what} {self.label}", work, settings, {"model": self.model, **needs})
        return Task(f"{what} {self.label}", work, {**settings, "model": self.model}, needs)

    def hardened(self, name: str, work: Callable[..., Product], settings: Mapping[str, Any]) -> "Subject":
        require(
            not self.own,
            f"A study can't harden your own model ({self.label}). Run the harden command on it, and list the result "
            "under models.",
        )
        return Subject(f"{self.label}, hardened by {name}", self.task(f"hardening ({name}) of", work, settings))
