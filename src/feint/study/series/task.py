"""Series experiments: how their entries become jobs, and the functions that workers run for those."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_type_hints

import torch
from torch import Tensor

from feint import series
from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.hardening import LONGER
from feint.core.norms import Norm
from feint.core.state import digest
from feint.core.store import serialise
from feint.options.series import JUDGES, ReadOptions
from feint.series import archive
from feint.series.attacks.limits import Limits
from feint.series.auditing.case import INSIDE, Case
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.measures import describe_settings
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.request import check_resolution
from feint.series.evaluation import score_clean
from feint.series.formats.options import as_list
from feint.series.hardening.methods import METHODS
from feint.series.metrics import TrainStats, default_eps, f1, median, paper_scores, share
from feint.series.models import MODELS, build_model
from feint.series.monitors.base import Monitor
from feint.series.monitors.fitting import MONITORS
from feint.series.opening import prepare_for_data
from feint.series.split import Split
from feint.series.tensors import as_json
from feint.series.training import count_updates
from feint.study.checks import check, check_counts, keywords
from feint.study.entries import Entry
from feint.study.experiment import SECONDS, Experiment, Metric
from feint.study.jobs import Artifact, Hashed, Job
from feint.study.series.attacks import AttackSpec
from feint.study.series.models import OwnModel

KIND = "feint.study.series.work."
"""The start of each job's kind. Stored results are keyed by it, so it never changes."""
FIRST_GUIDE_SALT = 10
"""Added to the seed, beyond what an audit adds for its own monitors."""
METRICS = {
    "clean_accuracy": Metric("Clean accuracy", "The share of test series that the model gets right.", True),
    "clean_f1": Metric("Clean F1", "The harmonic mean of precision and recall."),
    "robust_accuracy": Metric("Robust accuracy", "The share that stay correct inside the budget.", True, "low"),
    "success": Metric("Success", "The share of correct series that the attack gets misclassified.", True, "high"),
    "relative_size": Metric(
        "Relative size", "A change's length over the distance to the nearest other class.", best="low"
    ),
    "evasion": Metric(
        "Evasion", "Success with a relative size up to 0.5 and no alarm from unseen monitors.", True, "high"
    ),
    "false_alarms": Metric("False alarms", "The share of clean series that set off those monitors.", True),
    "efficiency": Metric("Efficiency", "1 − F1 of the model under attack.", best="high"),
    "concealability": Metric("Concealability", "1 − F1 of a discriminator that looks for the attack.", best="high"),
    "successfulness": Metric("Successfulness", "The harmonic mean of Efficiency and Concealability.", best="high"),
    "seconds": SECONDS,
}


class Splits(NamedTuple):
    train: Hashed
    test: Hashed


@dataclass(frozen=True, kw_only=True)
class SeriesExperiment(Experiment[Splits]):
    protocol: Literal["held-out", "paper"] = "held-out"
    eps: float | Sequence[float] | None = None
    norm: Norm = "linf"
    judges: Sequence[str] = JUDGES
    batch_size: int | None = None
    metrics: Sequence[str] = ("success", "robust_accuracy", "relative_size", "evasion", "successfulness")

    METRICS, METHODS, AVERAGED = METRICS, METHODS, True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.judges, "judges is empty. Name at least one.")
        for name in self.judges:
            choose("judge", name, MONITORS)

    def load_data(self, entry: Entry, seed: int) -> Splits:
        check(entry.settings, {**get_type_hints(ReadOptions), "test": str, "classes": list[str | int]})
        path = self.root / Path(entry.value).expanduser()
        if archive.is_name(entry.value) and not path.exists():
            path = archive.fetch(entry.value)
        require(
            path.exists() or Path(str(path).rpartition("@")[0] or path).exists(),
            f"{path}: no such file or folder. Say where the data lies with --data DIR.",
        )
        test = {"test": self.root / Path(entry.settings["test"]).expanduser()} if "test" in entry.settings else {}
        labels = [str(self.root / Path(name).expanduser()) for name in as_list(entry.settings.get("labels"))]
        files = test | ({"labels": labels} if labels else {})
        data = self.memo(series.load, path, seed=seed, **entry.settings | files)
        return Splits(_hash(data.train), _hash(_sample(data.test, self.limit or EFFORTS[self.effort].tested, seed)))

    def plan_training(self, entry: Entry, data: Splits, seed: int) -> tuple[Job, Splits]:
        train, sizes = data.train.value, keywords(choose("model", entry.value, MODELS), "channels", "length", "classes")
        updates = count_updates(train, self.effort)
        settings = self.training_settings(entry.settings, sizes | {"updates": int}, updates, seed)
        check_counts(entry.settings, *entry.settings)
        with torch.device("meta"):  # checks the sizes and allocates nothing
            shape = {"channels": train.x.shape[1], "length": train.x.shape[2], "classes": train.classes}
            build_model(entry.value, **shape, **entry.without("updates"))
        return Job(KIND + "train", "", _train, {"train": data.train, "model": entry.value, "settings": settings}), data

    def load_model(self, entry: Entry, data: Splits) -> tuple[Any, Hashed, Splits]:
        (own, opened), known = OwnModel.pin(entry, self.folder), _sample(data.train.value, 64, 0)
        with seeded(0), prepare_for_data(model := own.apply_settings(opened), known, None) as prepared:
            outputs = score_clean(prepared, torch.cat([known.x, known.x.lerp(known.x.flip(0), 0.4)]))
        return model, Hashed(own, own.digest(outputs, opened)), data

    def plan_hardening(self, entry: Entry, data: Splits, seed: int) -> Job:
        types = keywords(series.adversarial_training, "model", "data", "method")
        updates = LONGER * count_updates(data.train.value, self.effort)
        settings: dict[str, Any] = {"method": entry.value, "eps": self.eps, "norm": self.norm}
        settings |= self.training_settings(entry.settings, types, updates, seed)
        Limits(eps=settings["eps"], norm=settings["norm"]).budget(data.train.value.x)
        return Job(KIND + "harden", "", _harden, {"train": data.train, "settings": settings})

    def plan_attack(self, entry: Entry, data: Splits, seed: int) -> list[Job]:
        Limits(eps=self.eps, norm=self.norm).budget(data.train.value.x)
        spec = AttackSpec.parse(entry, self, data.train.value)
        shared, family = {"train": data.train, "effort": self.effort, "seed": seed}, {"family": spec.discriminator}
        label = f"the {spec.discriminator} discriminator for"
        needs = {
            "judges": Job(KIND + "judges", "the judges for", _fit_judges, shared | {"names": list(self.judges)}),
            "discriminator": Job(KIND + "discriminator", label, _fit_discriminator, shared | family),
        }
        for place, name in enumerate(spec.guides):
            own = {"name": name, "twin": spec.guides[:place].count(name), "family": ""} | (
                family if name in MODELS else {}
            )
            guide = Job(KIND + "guide", f"the {name} guide for", _fit_guide, shared | own)
            needs[f"guide_{place}"] = needs.get(name, guide)
        budget = {key: spec.settings.get(key, getattr(self, key)) for key in ("eps", "norm")}
        arguments = {"row": Hashed(spec, spec.digest(self.effort, budget["norm"])), "test": data.test, "budget": budget}
        return [Job(KIND + "attack", f"{entry.name} against", _attack, shared | arguments | needs)]

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        notes = {
            "Under the paper's protocol, where results.csv says chosen_on_test, an attack's settings and step were "
            "chosen on the test series that score them, and its guide is its judge. That flatters Efficiency, "
            "Concealability and Successfulness. The other figures are those of the chosen settings' whole run, and "
            "evasion is scored by judges that took no part.": any(row["chosen_on_test"] for row in rows),
            "Some models gave gradient attacks no usable gradient: see without_gradient in results.csv. A low success "
            "there isn't robustness, so those cells have no robust accuracy. Add boundary or simba, which need no "
            "gradient.": any(row["without_gradient"] for row in rows),
            "Some discriminators never passed 90% accuracy on held-out series, so hiding from them says little: see "
            "discriminator_passed in results.csv.": not all(row["discriminator_passed"] for row in rows),
        }
        return [*super().caveats(rows), *(note for note, holds in notes.items() if holds)]


def _train(train: Split, model: str, settings: Mapping[str, Any], device: torch.device) -> Artifact:
    return Artifact({}, serialise(series.train(model, train, device=device, **settings)))


def _harden(train: Split, model: Artifact | OwnModel, settings: Mapping[str, Any], device: torch.device) -> Artifact:
    hardened = series.adversarial_training(model.open(), train, device=device, **settings)
    return Artifact({"hardening_seconds": hardened.seconds}, serialise(hardened.model))


def _fit_judges(names: Sequence[str], **shared: Any) -> Artifact:
    with _open_case(**shared) as case:
        return Artifact({}, serialise(replace(case, judges=names).monitoring.judges))


def _fit_discriminator(family: str, **shared: Any) -> Artifact:
    with _open_case(**shared) as case:
        fitted = case.monitoring.fit_curriculum(family)
    figures = {"passed": fitted.passed, "rounds": fitted.rounds, "accuracy": fitted.accuracy}
    return Artifact(figures, serialise(fitted.discriminator))


def _fit_guide(name: str, twin: int, family: str, **shared: Any) -> Artifact:
    """A model's name means a discriminator of that architecture. `twin` counts earlier guides of the same name."""
    with _open_case(**shared) as case:
        monitoring, salt = case.monitoring, FIRST_GUIDE_SALT + twin
        if name in MODELS:
            return Artifact({}, serialise(monitoring.fit_curriculum(family, salt, model=name).discriminator))
        return Artifact({}, serialise(monitoring.fit_guide(name, salt) if twin else monitoring.fit_guide(name)))


def _attack(
    row: AttackSpec, test: Split, budget: Mapping[str, Any], judges: Artifact, discriminator: Artifact, **shared: Any
) -> Artifact:
    judge, fitted = judges.open(), discriminator.open()
    stored = [shared.pop(name) for name in list(shared) if name.startswith("guide_")]
    guides = [fitted if guide == discriminator else guide.open() for guide in stored]
    with _open_case(**shared, attacked=test.x) as case:
        eps = default_eps(case.stats, budget["norm"]) if budget["eps"] is None else budget["eps"]
        check_resolution(limits := Limits(eps=as_json(eps), norm=budget["norm"]), test.x)
        monitoring = partial(_FittedMonitoring, fitted=fitted)
        case = replace(case, test=test, limits=limits, guides=guides, make_monitoring=monitoring)
        attack, selection = row.build(case)
        found, blind = case.attack(row.family, attack, monitor=judge), case.blind | case.misleading
    result, classes = found.result, len(test.classes)
    scores = paper_scores(test.y, result.predicted, classes, fitted.alarm(test.x), fitted.alarm(result.adversarial))
    unguided = bool(case.classifier.signature.labels) and not attack.exhaustive  # it has no scores to follow
    unknown = (case.held() & ((blind & attack.gradients) | unguided | result.notes["met_nan"])).any()
    figures = {
        "series": len(test),
        "clean_accuracy": share(case.correct),
        "clean_f1": f1(test.y, case.classifier.predict(case.logits), classes),
        "norm": case.limits.norm,
        "eps": case.limits.eps,
        "robust_accuracy": None if unknown else share(case.smallest() > INSIDE),
        "success": share(result.fooled[case.correct]),
        "relative_size": median(found.relative[result.fooled & case.correct]),
        "evasion": share(found.evades[case.correct]),
        "false_alarms": share(judge.alarm(test.x)),
        **asdict(selection.scores if selection else scores),
        "discriminator_passed": discriminator.figures["passed"],
        "without_gradient": share(blind) if attack.gradients else None,
        "chosen_on_test": selection is not None,
        "step": selection and selection.step,
        "settings": describe_settings(attack),
    }
    return Artifact(figures | getattr(shared["model"], "figures", {}))


@dataclass(frozen=True, eq=False, kw_only=True)
class _FittedMonitoring(Monitoring):
    """Gives attacks the monitors that other jobs have fitted. The case's guides are the only ones."""

    fitted: Monitor

    @property
    def guides(self) -> list[Monitor]:
        return list(self.case.guides)

    def discriminator(self, family: str) -> Monitor:
        return self.fitted


@contextmanager
def _open_case(
    train: Split,
    model: Artifact | OwnModel,
    effort: str,
    seed: int,
    device: torch.device,
    attacked: Tensor | None = None,
) -> Iterator[Case]:
    """The case holds no test series, so that no monitor can be fitted on one."""
    level, stats = EFFORTS[effort], TrainStats(train)
    known = _sample(train, level.count_fitted(train.x[0].numel()), seed)
    with prepare_for_data(model.open(), known, device, attacked) as prepared:
        yield Case(prepared, stats, known, known, Limits(eps=stats.std[:, 0]), level, seed)


def _sample(split: Split, count: int | None, seed: int) -> Split:
    return split[split.sample(count, torch.Generator().manual_seed(seed))]


def _hash(split: Split) -> Hashed:
    places = split.windows and torch.from_numpy(split.windows.positions)  # they decide the folds
    tensors = {"x": split.x, "y": split.y, "g": split.groups, "places": places}
    return Hashed(split, {"classes": split.classes, "sha256": digest(tensors)})
