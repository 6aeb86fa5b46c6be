"""A report, and the folder that it is saved in."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from feint.core.errors import require
from feint.core.files import check_writable, write_files
from feint.report.parts import Section
from feint.report.terminal import summary

FORMAT = 1
INDEX, PAGE = "report.json", "report.html"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The verdict, its details in a few sentences, and the sections behind them.

    `fields` is what `report.json` holds, and `report["name"]` or `report.name` reads one. `attachments` makes the
    other files of the folder. `products` are objects for the caller, such as `report.model`, and aren't saved.
    """

    title: str
    verdict: str
    details: Sequence[str]
    sections: Sequence[Section]
    fields: Mapping[str, Any]
    attachments: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    products: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def __getattr__(self, name: str) -> Any:
        for group in (vars(self).get("products", {}), vars(self).get("fields", {})):
            if name in group:
                return group[name]
        raise AttributeError(name)

    def __repr__(self) -> str:
        return summary(self.title, [self.verdict, *self.details], self.sections)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html())}" style="width: 100%; height: 48rem; border: 0"></iframe>'

    def html(self) -> str:
        from feint.report.page import render  # matplotlib is slow to import

        return render(self.title, self.verdict, self.details, self.sections)

    def save(self, folder: str | Path) -> Path:
        """Writes the folder and returns the page's path. `report.json` goes last, and lists the others' hashes."""
        folder = Path(folder)
        check_folder(folder, self.attachments)
        files = {PAGE: self.html().encode(), **{name: make() for name, make in self.attachments.items()}}
        # A file that an earlier report brought, such as the model being audited again, stays and stays listed.
        kept = {name: digest for name, digest in _listed(folder).items() if (folder / name).exists()}
        hashes = kept | {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        index = {"format": FORMAT, "verdict": self.verdict, **self.fields, "files": hashes}
        write_files(folder, {**files, INDEX: json.dumps(_strict(index), indent=2, allow_nan=False).encode()})
        return folder / PAGE


def check_folder(folder: Path, attachments: Iterable[str] = ()) -> None:
    """Fails unless a report can be saved in `folder` without replacing a file that an earlier report didn't bring."""
    check_writable(folder)
    listed = _listed(folder)
    for path in (folder / name for name in (INDEX, PAGE, *attachments)):
        if path.exists():
            digest = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
            require(
                listed if path.name == INDEX else listed.get(path.name) == digest,
                f"{path} isn't from an earlier report, so feint won't replace it. Move it, or choose another --out.",
            )


def _listed(folder: Path) -> dict[str, str]:
    try:
        index = json.loads((folder / INDEX).read_bytes())
        return dict(index["files"]) if "feint" in index["versions"] else {}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
