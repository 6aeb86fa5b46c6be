"""Finished jobs in the output folder: cells in `cells/`, and what they share in `shared/`."""

import hashlib
import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from feint.core.files import locked, write_files
from feint.study.jobs import Artifact, Job

CELLS, SHARED = "cells", "shared"
UNREADABLE = (OSError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class ResultCache:
    """`cells` holds the keys of the jobs that are cells. A file that is damaged counts as missing."""

    folder: Path
    cells: Collection[str]

    def put(self, job: Job, artifact: Artifact, run: dict[str, Any]) -> None:
        """A file under the job's name is moved aside, since the user may have edited it or saved a model over it."""
        record = {"label": job.label, "figures": artifact.figures, "run": run, "recipe": job.recipe}
        text, path = json.dumps(record | {"sha256": _checksum(artifact)}, indent=2, default=str), self._path(job)
        tensors = {f"{job.key}.safetensors": artifact.tensors} if artifact.tensors else {}
        with locked(path.parent):
            if self.get(job) is None:  # another study in the same folder may have stored it meanwhile
                for old in filter(os.path.lexists, (path, path.with_suffix(".safetensors"))):
                    names = (old.with_suffix(f".replaced-{number}{old.suffix}") for number in count(1))
                    old.rename(next(filterfalse(os.path.lexists, names)))
                write_files(path.parent, {**tensors, path.name: text.encode()})

    def get(self, job: Job) -> Artifact | None:
        with suppress(*UNREADABLE):
            record, tensors = json.loads(self._path(job).read_bytes()), self._path(job).with_suffix(".safetensors")
            artifact = Artifact(record["figures"], tensors.read_bytes() if tensors.exists() else b"")
            return artifact if record["sha256"] == _checksum(artifact) else None
        return None

    def run_info(self, job: Job) -> dict[str, Any]:
        """Where the job ran and how long it took, or nothing if it hasn't run."""
        with suppress(*UNREADABLE):
            return dict(json.loads(self._path(job).read_bytes())["run"])
        return {}

    def _path(self, job: Job) -> Path:
        return self.folder / (CELLS if job.key in self.cells else SHARED) / f"{job.key}.json"


def _checksum(artifact: Artifact) -> str:
    return hashlib.sha256(json.dumps(artifact.figures, default=str).encode() + artifact.tensors).hexdigest()
