"""What the audit and the hardening run need from a model that came from another library's file."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from torch import nn


class Port(NamedTuple):
    """An input or an output as a file declares it. An axis of any size is None."""

    name: str
    dtype: torch.dtype
    shape: tuple[int | None, ...]


class ImportedModel(nn.Module, ABC):
    """A module that can write itself back as the kind of file that it came from, which ends in `suffix`.

    One whose file is deployed on another runtime asks that runtime for its answers while `is_scoring()`.
    """

    suffix: ClassVar[str]
    standalone: bool = True
    """Whether the file opens without any code of the user's."""

    @abstractmethod
    def export(self) -> bytes:
        """The whole file, with the module's present weights."""

    def round_weights(self) -> None:
        """Rounds the weights to what the file holds of them, so that the module is the model that `export` writes."""


def find_imported(model: Any) -> list[ImportedModel]:
    """The imported models that `model` is, or wraps."""
    return [
        part for part in (model.modules() if isinstance(model, nn.Module) else ()) if isinstance(part, ImportedModel)
    ]


def list_exports(model: Any) -> dict[str, ImportedModel]:
    """The imported models in `model`, by the name of the file that each is saved as once it is hardened."""
    parts = find_imported(model)
    return {f"model{f'-{n}' if len(parts) > 1 else ''}{part.suffix}": part for n, part in enumerate(parts, 1)}
