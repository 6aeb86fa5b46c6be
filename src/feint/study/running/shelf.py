"""Finished tasks in the output folder: cells in `cells/`, and what they share in `shared/`."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from feint.core.files import locked, write_files
from feint.study.tasks import Product, Task

UNREADABLE = (OSError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class Shelf:
    """`cells` holds the keys of the tasks that are cells. A file that is damaged counts as missing."""

    folder: Path
    cells: Collection[str]

    def put(self, task: Task, product: Product, run: dict[str, Any]) -> None:
        """What lies under the task's name is moved aside: it may be the user's edit, or a model saved over it."""
        record = {"label": task.label, "figures": product.figures, "run": run, "recipe": task.recipe}
        text = json.dumps(record | {"sha256": _checksum(product)}, indent=2, default=str)
        tensors = {f"{task.key}.safetensors": product.tensors} if product.tensors else {}
        path = self._path(task)
        with locked(path.parent):
            if self.get(task) is None:  # another study in the same folder may have got there first
                for old in filter(os.path.lexists, (path, path.with_suffix(".safetensors"))):
                    names = (old.with_suffix(f".replaced-{number}{old.suffix}") for number in count(1))
                    old.rename(next(filterfalse(os.path.lexists, names)))
                write_files(path.parent, {**tensors, path.name: text.encode()})

    def get(self, task: Task) -> Product | None:
        try:
            record, tensors = self._record(task), self._path(task).with_suffix(".safetensors")
            product = Product(record["figures"], tensors.read_bytes() if tensors.exists() else b"")
            return product if record["sha256"] == _checksum(product) else None
        except UNREADABLE:
            return None

    def run(self, task: Task) -> dict[str, Any]:
        """Where the task ran and how long it took, or nothing."""
        try:
            return dict(self._record(task)["run"])
        except UNREADABLE:
            return {}

    def _record(self, task: Task) -> Any:
        return json.loads(self._path(task).read_bytes())

    def _path(self, task: Task) -> Path:
        return self.folder / ("cells" if task.key in self.cells else "shared") / f"{task.key}.json"


def _checksum(product: Product) -> str:
    return hashlib.sha256(json.dumps(product.figures, default=str).encode() + product.tensors).hexdigest()
