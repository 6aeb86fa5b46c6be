"""A report: a verdict, the sections behind it, and the figures for `report.json`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from feint.report.folder import PAGE, write_folder
from feint.report.parts import Section
from feint.report.terminal import summarise


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The verdict, its details in a few sentences, and the sections behind them.

    Args:
        title: The heading of the page.
        verdict: The answer, in one sentence.
        details: The sentences that follow it.
        sections: The tables and figures.
        fields: What `report.json` holds. `report["name"]` or `report.name` reads one.
        attachments: Functions that make the folder's other files, by name.
        products: Objects for the caller, such as `report.model`, which aren't saved.

    Example:
        >>> from feint.report import Report
        >>> report = Report("Audit", "It holds.", [], [], {"robust_accuracy": 0.9})
        >>> report.robust_accuracy, "It holds." in report.html()
        (0.9, True)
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
        return summarise(self.title, [self.verdict, *self.details], self.sections)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html())}" style="width: 100%; height: 48rem; border: 0"></iframe>'

    def html(self) -> str:
        from feint.report.page import render  # matplotlib is slow to import

        return render(self.title, self.verdict, self.details, self.sections)

    def save(self, folder: str | Path, *, force: bool = False) -> Path:
        """Writes the folder, in place of any earlier report there, and returns the page's path.

        It takes `force` to replace a different model or monitor, or a file that has been edited.
        """
        files = {PAGE: self.html().encode(), **{name: make() for name, make in self.attachments.items()}}
        write_folder(Path(folder), {"verdict": self.verdict, **self.fields}, files, force)
        return Path(folder, PAGE)
