"""A piece of work that is known by the hash of all that goes into it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import feint

Work = TypeVar("Work", bound=Callable[..., "Product"])


@dataclass(frozen=True, eq=False)
class Hashed:
    """A setting that isn't JSON, such as data. The worker gets the `value`, and the hash gets the `digest`."""

    value: Any
    digest: Any


@dataclass(frozen=True)
class Product:
    """What a task made: figures that JSON can hold, and perhaps the content of a safetensors file."""

    figures: dict[str, Any]
    tensors: bytes = b""


def stored_as(name: str) -> Callable[[Work], Work]:
    """Gives a function the name that its tasks are hashed under. Changing one orphans every result that users hold."""

    def mark(work: Work) -> Work:
        work.stored_as = name  # type: ignore[attr-defined]
        return work

    return mark


@dataclass(frozen=True, eq=False)
class Task:
    """A call of `work(**settings, **products, device=...)`, with a product for each of the tasks that it `needs`.

    `label` is for people, and has no part in the hash.
    """

    label: str
    work: Callable[..., Product]
    settings: Mapping[str, Any]
    needs: Mapping[str, "Task"] = field(default_factory=dict)

    @cached_property
    def recipe(self) -> dict[str, Any]:
        return {
            "feint": feint.__version__,
            "work": self.work.stored_as,  # type: ignore[attr-defined]
            "settings": {name: v.digest if isinstance(v, Hashed) else v for name, v in self.settings.items()},
            "needs": {name: task.key for name, task in self.needs.items()},
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.recipe, sort_keys=True, default=str).encode()).hexdigest()[:24]

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: v.value if isinstance(v, Hashed) else v for name, v in self.settings.items()}
