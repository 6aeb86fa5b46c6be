"""From a series experiment to its cells, and the models and monitors that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch

from feint import series
from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.norms import Norm
from feint.core.state import digest
from feint.series import archive
from feint.series.attacks.limits import Limits
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.monitoring import JUDGES
from feint.series.auditing.subject import open_model, placed
from feint.series.evaluation import logits_of
from feint.series.formats.options import Options
from feint.series.hardening.methods import METHODS
from feint.series.hardening.training import LONGER
from feint.series.models import MODELS, build_model
from feint.series.monitors.fitting import MONITORS
from feint.series.split import Split
from feint.series.training import planned_updates
from feint.study.checks import check, check_counts, keywords
from feint.study.entries import Entry
from feint.study.experiment import NONE, SET_BY_THE_STUDY, Cell, Experiment, Metric
from feint.study.series import work
from feint.study.series.attacks import Row
from feint.study.sources import Source, is_source
from feint.study.subjects import Subject
from feint.study.tasks import Hashed, Task

GUIDES = dict.fromkeys(("discriminator", "differences", "outlier", *MODELS))


@dataclass(frozen=True, kw_only=True)
class SeriesExperiment(Experiment):
    protocol: Literal["held-out", "paper"] = "held-out"
    eps: float | Sequence[float] | None = None
    norm: Norm = "linf"
    judges: Sequence[str] = JUDGES
    batch_size: int | None = None
    metrics: Sequence[str] = ("success", "robust_accuracy", "relative_size", "evasion", "successfulness")

    METRICS: ClassVar[dict[str, Metric]] = {
        "clean_accuracy": Metric("Clean accuracy", "The share of test series that the model gets right.", percent=True),
        "clean_f1": Metric("Clean F1", "The harmonic mean of precision and recall."),
        "robust_accuracy": Metric(
            "Robust accuracy", "The share that stay correct inside the budget.", percent=True, wanted="low"
        ),
        "success": Metric(
            "Success", "The share of correct series that the attack gets misclassified.", percent=True, wanted="high"
        ),
        "relative_size": Metric(
            "Relative size", "A change's length over the distance to the nearest other class.", wanted="low"
        ),
        "evasion": Metric(
            "Evasion",
            "Success with a relative size up to 0.5 and no alarm from unseen monitors.",
            percent=True,
            wanted="high",
        ),
        "false_alarms": Metric("False alarms", "The share of clean series that set off those monitors.", percent=True),
        "efficiency": Metric("Efficiency", "1 − F1 of the model under attack.", wanted="high"),
        "concealability": Metric(
            "Concealability", "1 − F1 of a discriminator that looks for the attack.", wanted="high"
        ),
        "successfulness": Metric(
            "Successfulness", "The harmonic mean of Efficiency and Concealability.", wanted="high"
        ),
        "seconds": Metric("Seconds", "The time that the cell took.", wanted="low", digits=1),
    }
    averaged = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(vars(self), "batch_size")
        require(self.judges, "judges is empty. Name at least one.")
        for name in self.judges:
            choose("judge", name, MONITORS)

    def cells(self) -> Iterator[Cell]:
        for seed in self.seeds:
            for name, data in self.each("data", "path", partial(self._data, seed)).items():
                rows = data.test.sample(self.limit or EFFORTS[self.effort].tested, torch.Generator().manual_seed(seed))
                train, test = _hashed(data.train), _hashed(data.test[rows])
                attacks = self.each("attacks", "attack", partial(self._attack, data.train))
                methods = self.each("hardening", "method", partial(self._method, data.train))
                models = self.each("models", "model", partial(self._model, name, train, seed))
                for (model, plain), (method, settings) in product(models.items(), methods.items()):
                    subject = plain if settings is None else self._hardened(plain, method, settings, train, seed)
                    for attack, (row, guides) in attacks.items():
                        labels = {"data": name, "model": model, "hardening": method, "attack": attack, "seed": seed}
                        yield Cell(labels, self._cell(attack, subject, row, guides, train, test, seed))

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        notes = {
            "Under the paper's protocol, where results.csv says chosen_on_test, an attack's settings and step were "
            "chosen on the test series that score them, and its guide is its judge. That flatters Efficiency, "
            "Concealability and Successfulness. The other figures are those of the chosen settings' whole run, and "
            "evasion is scored by judges that took no part.": any(row["chosen_on_test"] for row in rows),
            "Some models gave gradient attacks no usable gradient: see without_gradient in results.csv. A low success "
            "there isn't robustness. Add boundary or simba, which need none.": any(r["without_gradient"] for r in rows),
            "Some discriminators never passed 90% accuracy on held-out series, so hiding from them says little: see "
            "discriminator_passed in results.csv.": not all(row["discriminator_passed"] for row in rows),
        }
        return [*super().caveats(rows), *(note for note, holds in notes.items() if holds)]

    def _data(self, seed: int, entry: Entry) -> series.Data:
        check(entry.settings, {**Options.__annotations__, "test": str, "classes": list[str | int]})
        path = self.root / Path(entry.what).expanduser()
        if archive.is_name(entry.what) and not path.exists():
            path = archive.fetch(entry.what)
        require(path.exists(), f"{path}: no such file or folder. Say where the data lies with --data DIR.")
        test = {"test": self.root / Path(entry.settings["test"]).expanduser()} if "test" in entry.settings else {}
        classes = {"classes": tuple(entry.settings["classes"])} if "classes" in entry.settings else {}
        data: series.Data = self.once(series.load, path, seed=seed, **entry.settings | test | classes)
        return data

    def _model(self, data: str, train: Hashed, seed: int, entry: Entry) -> Subject:
        label, split = f"{entry.name} on {data}, seed {seed}", train.value
        if is_source(entry.what):
            check(entry.settings, {})
            source, model = Source.pin(entry.what, self.folder, open_model)
            known = split[split.sample(64, torch.Generator().manual_seed(0))]
            with seeded(0):
                classifier, device = placed(model, {}, known, None)
                answers = logits_of(classifier, torch.cat([known.x, known.x.lerp(known.x.flip(0), 0.4)]), device)
            return Subject(label, source.hashed(model, answers), own=not hasattr(model, "recipe"))
        sizes = keywords(choose("model", entry.what, MODELS), "channels", "length", "classes")
        check(entry.settings, sizes | {"updates": int})
        check_counts(entry.settings, *entry.settings)
        with torch.device("meta"):
            shape = {"channels": split.x.shape[1], "length": split.x.shape[2], "classes": split.classes}
            build_model(entry.what, **shape, **entry.without("updates"))
        settings = self.capped(entry.settings, "updates", planned_updates(split, self.effort))
        settings |= {"effort": self.effort, "seed": seed}
        return Subject(label, Task(label, work.train, {"train": train, "model": entry.what, "settings": settings}))

    def _method(self, train: Split, entry: Entry) -> dict[str, Any] | None:
        if entry.what == NONE:
            check(entry.settings, {})
            return None
        choose("method", entry.what, {NONE: None, **METHODS})
        check(entry.settings, keywords(series.adversarial_training, "model", "data", "method", *SET_BY_THE_STUDY))
        check_counts(entry.settings, "updates")
        settings = {"method": entry.what, "eps": self.eps, "norm": self.norm}
        settings |= self.capped(entry.settings, "updates", LONGER * planned_updates(train, self.effort))
        Limits(eps=settings["eps"], norm=settings["norm"]).budget(train.x)
        return settings

    def _hardened(self, plain: Subject, name: str, settings: Mapping[str, Any], train: Hashed, seed: int) -> Subject:
        settings = {**settings, "effort": self.effort, "seed": seed}
        return plain.hardened(name, work.harden, {"train": train, "settings": settings})

    def _attack(self, train: Split, entry: Entry) -> tuple[Row, list[str]]:
        own: dict[str, Any] = {name: entry.settings[name] for name in ("grid", "guides") if name in entry.settings}
        check(own, {"grid": dict[str, list[Any]], "guides": list[str]})
        attack = Source.pin(entry.what, self.folder)[0] if is_source(entry.what) else entry.what
        settings = ({"batch_size": self.batch_size} if self.batch_size else {}) | entry.without(*own)
        row = Row(attack, settings, own.get("grid", {}), self.cap, self.protocol == "paper")
        guides = own.get("guides", row.usual_guides)
        for name in guides:
            choose("guide", name, GUIDES)
        require(
            not row.traced or guides == row.usual_guides,
            "Under the paper's protocol the discriminator is the only guide. Remove guides, or the protocol.",
        )
        Limits(eps=self.eps, norm=self.norm).budget(train.x)
        stand_ins = [MONITORS["outlier"](*train.x.shape[1:]) for _ in guides]
        built = row.rehearse(
            train, {"eps": self.eps or 1.0, "norm": self.norm, "reference": train, "guides": stand_ins}
        )
        return replace(row, own=attack.hashed(answers=built).digest if isinstance(attack, Source) else None), guides

    def _cell(
        self, name: str, subject: Subject, row: Row, guides: Sequence[str], train: Hashed, test: Hashed, seed: int
    ) -> Task:
        shared, family = {"train": train, "effort": self.effort, "seed": seed}, {"family": row.discriminator}
        needs = {
            "judges": subject.task("the judges for", work.judges, shared | {"names": list(self.judges)}),
            "discriminator": subject.task(
                f"the {row.discriminator} discriminator for", work.discriminator, shared | family
            ),
        }
        for place, guide in enumerate(guides):
            settings = {"name": guide, "twin": guides[:place].count(guide), "family": ""}
            settings |= family if guide in MODELS else {}
            fitted = subject.task(f"the {guide} guide for", work.guide, shared | settings)
            needs[f"guide_{place}"] = needs.get(guide, fitted)
        budget = {key: row.settings.get(key, getattr(self, key)) for key in ("eps", "norm")}
        # The protocol leaves alone an attack with nothing to choose, so both protocols share its cell.
        row = replace(row, paper=row.traced or (row.paper and bool(row.grid)))
        settings = shared | {
            "row": Hashed(row, row.digest(self.effort, budget["norm"])),
            "test": test,
            "budget": budget,
        }
        return subject.task(f"{name} against", work.attack, settings, needs)


def _hashed(split: Split) -> Hashed:
    return Hashed(split, {"classes": split.classes, "sha256": digest({"x": split.x, "y": split.y, "g": split.groups})})
