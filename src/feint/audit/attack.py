"""What every attack has in common, and the registry that audits, studies and `--help` take their attacks from."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

import torch

from feint.core.errors import require


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack:
    """An attack is its settings. `series.Attack` and `video.Attack` add how it is called.

    Args:
        seed: Seeds its random starts and queries.
        batch_size: How many samples to search at once. By default, as many as fit.
        device: Where to search. By default, where the model is.
        tuned: False runs the model plainly, in float32.
    """

    seed: int = 0
    batch_size: int | None = None
    device: str | torch.device | None = None
    tuned: bool = True

    task: ClassVar[str]
    gradients: ClassVar[bool] = True
    """Whether it needs the model's gradients."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "steps", "queries"):
            count = getattr(self, name, None)
            require(count is None or count >= 1, f"{name} must be at least 1, not {count}.")

    @classmethod
    def for_audit(cls, case: Any, **fixed: Any) -> Sequence[Self]:
        """The attack as audits and studies set it up for the task's `Case`. Of several, they keep the strongest."""
        return [cls(**case.settings() | fixed)]


@dataclass(frozen=True)
class Entry:
    """A name in the registry: a `kind` of attack, and the settings that are `fixed` under that name."""

    kind: type[Attack]
    fixed: Mapping[str, Any]

    def build(self, case: Any) -> Sequence[Any]:
        return self.kind.for_audit(case, **self.fixed)


REGISTRY: dict[str, dict[str, Entry]] = {"series": {}, "video": {}}

K = TypeVar("K", bound=type[Attack])


def register(name: str, **fixed: Any) -> Callable[[K], K]:
    """A class decorator that makes an attack known by `name`. It may be stacked, with other `fixed` settings."""

    def decorate(kind: K) -> K:
        REGISTRY[kind.task][name] = Entry(kind, fixed)
        return kind

    return decorate


def list_attacks(task: str) -> dict[str, Entry]:
    """A task's attacks by name. Each file in its `attacks` package is imported, so a new one needs no other edit."""
    package = import_module(f"feint.{task}.attacks")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(REGISTRY[task].items()))


def explain_missing_gradient(backward_error: str | None) -> str:
    """The start of a sentence."""
    cause = "" if backward_error is None else f" (its backward pass raised {backward_error})"
    return f"The model's gradient is missing, zero or NaN{cause}"
