"""The report of a hardening: two audits side by side, and what the second one cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from feint.audit.checks import cautions, trust_section
from feint.core.hardening import Hardened
from feint.core.store import Origin, serialise
from feint.importers.base import list_exports
from feint.report.parts import Figure, Section, Table
from feint.report.report import Report
from feint.report.words import duration, percent

if TYPE_CHECKING:
    import matplotlib.figure

BEFORE, AFTER = "before.html", "after.html"
SLIGHT = 0.02
"""A change in a share that is too small to call better or worse."""


@dataclass(frozen=True)
class Measure:
    """A share that should be high, before and after."""

    name: str
    before: float | None
    after: float | None

    @property
    def gain(self) -> float:
        return (self.after or 0) - (self.before or 0)

    def __str__(self) -> str:
        return f"{self.name} goes from {percent(self.before)} to {percent(self.after)}"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`clean` and `robust` are the headline measures, `classes` the robust one by class, and `others` the rest."""

    hardened: Hardened
    origin: Origin | None
    before: Report
    after: Report
    clean: Measure
    robust: Measure
    classes: Sequence[Measure]
    others: Sequence[Measure]

    @property
    def worse(self) -> bool:
        """Less robust, or it lost more on clean data than it won under attack."""
        return self.robust.gain < -SLIGHT or self.robust.gain + min(self.clean.gain, 0) < -SLIGHT

    @property
    def helped(self) -> bool:
        return not self.worse and self.robust.gain > SLIGHT and bool(self.after["conclusive"])

    def verdict(self) -> str:
        opening = "Hardening helped" if self.helped else "Hardening made little difference"
        if self.worse:
            opening = "Hardening made things worse, so keep the original model"
        elif not self.after["conclusive"]:
            opening = "The hardened model's audit is inconclusive, and it may be weaker than this"
        elif self.helped and self.clean.gain < -0.1:
            opening = "Hardening helped, at a high price"
        return f"{opening}: {self.robust}, and {self.clean}."

    def setback(self) -> str:
        """Why the hardened model isn't ready, where it isn't."""
        if self.worse or self.after["conclusive"]:
            return "Hardening didn't pay."
        return f"Don't rely on the hardened model until the failed checks in {AFTER} pass."

    def report(
        self,
        title: str,
        details: Sequence[str],
        sections: Sequence[Section],
        fields: Mapping[str, Any] | None = None,
        products: Mapping[str, Any] | None = None,
    ) -> Report:
        """The first of the `sections` goes above the comparison. Each of the `products` is saved as a model is."""
        fitted, products = self.hardened.fitted, {"model": self.hardened.model, **(products or {})}
        cost = (
            f"Training with {self.hardened.method} took {duration(fitted.seconds)}. Every figure for the hardened "
            f"model comes from attacks made afresh for it. {BEFORE} and {AFTER} hold the two audits in full."
        )
        lost = [f"One class is worse off: {measure}." for measure in self.classes if measure.gain < -5 * SLIGHT]
        record = {
            "method": self.hardened.method,
            "seconds": fitted.seconds,
            "worse": self.worse,
            "training": {"updates": fitted.updates, "chosen": fitted.chosen, "held_out": list(fitted.scores.items())},
            **(fields or {}),
            **{name: self.after[name] for name in ("seed", "device", "versions")},
            "before": dict(self.before.fields),
            "after": dict(self.after.fields),
        }
        files: dict[str, Callable[[], bytes]] = {
            BEFORE: lambda: self.before.html().encode(),
            AFTER: lambda: self.after.html().encode(),
            **{f"{name}.safetensors": partial(serialise, product, self.origin) for name, product in products.items()},
            **{name: part.export for name, part in list_exports(self.hardened.model).items()},
        }
        parts = [
            *sections[:1],
            self._side_by_side(),
            *sections[1:],
            self._checkpoints(),
            trust_section(self.after.fields),
        ]
        sentences = [*cautions(self.after.fields), *lost[:3], *details, cost]
        return Report(title, self.verdict(), sentences, parts, record, files, products)

    def _side_by_side(self) -> Section:
        rows = [
            [
                measure.name,
                percent(measure.before),
                percent(measure.after),
                f"{100 * measure.gain:+.0f}",
            ]
            for measure in (self.clean, self.robust, *self.others, *self.classes)
        ]
        table = Table(["Measure", "Before", "After", "Points"], rows, "Higher is better in every row.")
        figure = Figure(
            self._draw, "The main measures, before and after hardening.", (7.5, 1.8 + 0.4 * len(self.others))
        )
        return Section("Before and after", [table, figure], brief=True)

    def _draw(self, canvas: "matplotlib.figure.Figure") -> None:
        axes, measures = canvas.subplots(), [self.clean, self.robust, *self.others]
        for offset, side, colour in ((-0.2, "before", "#9ca3af"), (0.2, "after", "C0")):
            shares = [100 * (getattr(measure, side) or 0) for measure in measures]
            axes.barh([row + offset for row in range(len(measures))], shares, 0.38, label=side, color=colour)
        axes.set_yticks(range(len(measures)), [measure.name for measure in measures])
        axes.set(xlim=(0, 100), xlabel="%", ylim=(len(measures) - 0.5, -0.5))
        canvas.legend(loc="outside upper right", ncols=2)

    def _checkpoints(self) -> Section:
        fitted = self.hardened.fitted
        rows = [
            [str(taken), percent(score), "kept" * (taken == fitted.chosen)] for taken, score in fitted.scores.items()
        ]
        caption = (
            "The model was attacked for several steps on training data that it wasn't hardened on, and kept as it "
            "stood when it did best. That rules out one that has only learnt to dodge the attack it trained with."
        )
        return Section("Which checkpoint was kept?", [Table(["Updates", "Held-out score", "Choice"], rows, caption)])
