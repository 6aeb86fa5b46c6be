"""Unfinished training on disk, so that an interrupted run carries on where it was."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

import feint
from feint.core.files import write_files
from feint.core.fingerprint import fingerprint

Groups = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class Checkpoint:
    """A hidden file that is named by a hash of the model and the settings, so only the same run resumes from it."""

    path: Path

    @classmethod
    def of(cls, folder: Path, *settings: object) -> Self:
        """The `settings` include the model, so that a change to its code or its frozen layers starts afresh.

        A user's model may also read files, so hardening adds its outputs, rounded because their last digits vary.
        """
        key = fingerprint(feint.__version__, str(torch.__version__), settings)
        return cls(folder / f".resume-{key[:16]}.safetensors")

    def save(self, groups: Groups) -> None:
        tensors = {
            f"{group} {name}": tensor.detach().to("cpu", copy=True).contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        write_files(self.path.parent, {self.path.name: safetensors.torch.save(tensors)})

    def load(self) -> Groups:
        """Empty if the file is missing or damaged."""
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            for key, tensor in safetensors.torch.load(self.path.read_bytes()).items():
                group, name = key.split(" ", 1)
                groups.setdefault(group, {})[name] = tensor
        except (FileNotFoundError, SafetensorError):
            return {}
        return groups

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
