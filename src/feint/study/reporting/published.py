"""Figures from papers, to show beside a study's own."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from feint.core.errors import FeintError, choose, require
from feint.study.checks import within
from feint.study.experiment import AXES, Experiment

MEAN = "(mean)"
"""In the `data` and `model` columns, marks a mean over all of them."""
RANK = "_rank"


@dataclass(frozen=True)
class Published:
    """Each row holds figures as they were printed, and the names that they go with. A name left out matches any."""

    rows: list[dict[str, str]]

    @classmethod
    def of(cls, experiment: Experiment[Any]) -> Self:
        columns = dict.fromkeys([*AXES, *experiment.METRICS, *(name + RANK for name in experiment.METRICS)])
        return cls([row for name in experiment.published for row in _read(experiment.folder / name, columns)])

    def find(self, column: str, labels: Mapping[str, str]) -> tuple[str, str] | None:
        """The figure and its source."""
        for row in self.rows:
            if row.get(column) and all(row[axis] == labels.get(axis) for axis in AXES if row.get(axis)):
                return row[column], row["source"]
        return None


def _read(path: Path, columns: Mapping[str, None]) -> Iterator[dict[str, str]]:
    with within(path):
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise FeintError(f"Can't read these published figures ({error}). Name a CSV file in UTF-8.") from error
        source = " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))
        require(source, "Begin it with a line that says where the figures are from: # Table 1 of ...")
        header, *rows = [*csv.reader(line for line in lines if line.strip() and not line.startswith("#"))] or [[]]
        for name in header:
            choose("column", name, columns)
        for row in rows:
            require(len(row) == len(header), f"The row {','.join(row)} needs {len(header)} cells, like the first.")
            yield dict(zip(header, row, strict=True)) | {"source": source}
