"""A job is one call of a function in a worker. Its key is a hash of everything that goes into it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import feint


@dataclass(frozen=True, eq=False)
class Hashed:
    """An argument that isn't JSON, such as data. The worker gets the `value`, and the key gets the `digest`."""

    value: Any
    digest: Any


@dataclass(frozen=True)
class Artifact:
    """What a job made: figures that JSON can hold, and perhaps the content of a safetensors file."""

    figures: dict[str, Any]
    tensors: bytes = b""

    def open(self) -> Any:
        """The model or monitor that it holds."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "artifact.safetensors")
            path.write_bytes(self.tensors)
            return feint.load(path)


@dataclass(frozen=True, eq=False)
class Job:
    """Calls `function(**arguments, device=...)`. An argument that is a job runs first, and is passed as its artifact.

    The key holds `kind`, a fixed string, so that `function` can be moved or renamed. `label` isn't in the key.
    """

    kind: str
    label: str
    function: Callable[..., Artifact]
    arguments: Mapping[str, Any]

    @cached_property
    def needs(self) -> dict[str, "Job"]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Job)}

    @cached_property
    def recipe(self) -> dict[str, Any]:
        given = {name: v.digest if isinstance(v, Hashed) else v for name, v in self.arguments.items()}
        settings = {name: value for name, value in given.items() if name not in self.needs}
        needs = {name: job.key for name, job in self.needs.items()}
        return {"feint": feint.__version__, "work": self.kind, "settings": settings, "needs": needs}

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.recipe, sort_keys=True, default=str).encode()).hexdigest()[:24]
