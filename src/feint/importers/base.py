"""What the audit and the hardening run need from a model that came from another library's file."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import nn


class ImportedModel(nn.Module, ABC):
    """A module that can write itself back as the kind of file that it came from, which ends in `suffix`.

    One whose file is deployed on another runtime asks that runtime for its answers while `is_scoring()`.
    """

    suffix: ClassVar[str]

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
