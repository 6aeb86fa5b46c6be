"""The tasks of a series study, as workers run them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from feint import series
from feint.core.store import serialise
from feint.series.attacks.limits import Limits
from feint.series.auditing import trials
from feint.series.auditing.case import MOST_VALUES, Case, default_eps
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.findings import settings_of
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.subject import open_model, placed
from feint.series.metrics import Yardstick, f1, median, paper_scores, share
from feint.series.models import MODELS
from feint.series.monitors.base import Monitor
from feint.series.split import Split
from feint.series.tensors import written
from feint.study.series.attacks import Row
from feint.study.sources import Source, restored
from feint.study.tasks import Product, stored_as

Model = Product | Source
FIRST_GUIDE_SALT = 10
"""Added to the seed, beyond what an audit adds for its own monitors."""


@stored_as("feint.study.series.work.train")
def train(train: Split, model: str, settings: Mapping[str, Any], device: torch.device) -> Product:
    return Product({}, serialise(series.train(model, train, device=device, **settings)))


@stored_as("feint.study.series.work.harden")
def harden(train: Split, model: Model, settings: Mapping[str, Any], device: torch.device) -> Product:
    hardened = series.adversarial_training(_opened(model), train, device=device, **settings)
    return Product({"hardening_seconds": hardened.seconds}, serialise(hardened.model))


@stored_as("feint.study.series.work.judges")
def judges(names: Sequence[str], **subject: Any) -> Product:
    return Product({}, serialise(Monitoring(_case(**subject), (), names).judges))


@stored_as("feint.study.series.work.discriminator")
def discriminator(family: str, **subject: Any) -> Product:
    fitted = Monitoring(_case(**subject), (), ()).curriculum(family)
    figures = {"passed": fitted.passed, "rounds": fitted.rounds, "accuracy": fitted.accuracy}
    return Product(figures, serialise(fitted.discriminator))


@stored_as("feint.study.series.work.guide")
def guide(name: str, twin: int, family: str, **subject: Any) -> Product:
    """A model's name stands for a discriminator with that architecture. Twins differ in their seeds."""
    monitoring = Monitoring(_case(**subject), (), ())
    if name in MODELS:
        return Product({}, serialise(monitoring.curriculum(family, FIRST_GUIDE_SALT + twin, model=name).discriminator))
    return Product({}, serialise(monitoring.guide(name, FIRST_GUIDE_SALT + twin) if twin else monitoring.guide(name)))


@stored_as("feint.study.series.work.attack")
def attack(
    row: Row,
    train: Split,
    test: Split,
    budget: Mapping[str, Any],
    model: Model,
    effort: str,
    seed: int,
    device: torch.device,
    judges: Product,
    discriminator: Product,
    **guides: Product,
) -> Product:
    case = _case(train, model, effort, seed, device)
    eps = default_eps(case.yardstick, budget["norm"]) if budget["eps"] is None else budget["eps"]
    limits = Limits(eps=written(eps), norm=budget["norm"])
    case = replace(case, whole_test=test, rows=torch.arange(len(test)), limits=limits)
    judge, critic = restored(judges), restored(discriminator)
    monitors = [critic if product == discriminator else restored(product) for product in guides.values()]
    chosen, selection = row.chosen(case, _Fitted(case, monitors, (), critic=critic))
    trial = trials.run(row.family, chosen, case, judge)
    result, classes = trial.result, len(test.classes)
    scores = paper_scores(test.y, result.predicted, classes, critic.alarm(test.x), critic.alarm(result.adversarial))
    figures = {
        "series": len(test),
        "clean_accuracy": share(case.correct),
        "clean_f1": f1(test.y, case.classifier.predict(case.logits), classes),
        "norm": case.limits.norm,
        "eps": case.limits.eps,
        "robust_accuracy": share(trials.smallest([trial], case) > trials.INSIDE),
        "success": share(result.fooled[case.correct]),
        "relative_size": median(trial.relative[result.fooled & case.correct]),
        "evasion": share(trial.evades[case.correct]),
        "false_alarms": share(judge.alarm(test.x)),
        **asdict(selection.scores if selection else scores),
        "discriminator_passed": discriminator.figures["passed"],
        "without_gradient": share(case.blind) if chosen.gradients else None,
        "chosen_on_test": selection is not None,
        "step": selection and selection.step,
        "settings": settings_of(chosen),
    }
    return Product(figures | (model.figures if isinstance(model, Product) else {}))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Fitted(Monitoring):
    """Monitors that other tasks have fitted. `own_guides` are all the guides there are."""

    critic: Monitor

    @property
    def guides(self) -> list[Monitor]:
        return list(self.own_guides)

    @property
    def added_guides(self) -> list[Monitor]:
        return [guide for guide in self.own_guides if guide is not self.critic]

    def discriminator(self, family: str) -> Monitor:
        return self.critic


def _opened(model: Model) -> Any:
    return restored(model) if isinstance(model, Product) else model.open(open_model)


def _case(train: Split, model: Model, effort: str, seed: int, device: torch.device) -> Case:
    """It holds no test series, so that nothing fitted can have seen one."""
    level, yardstick = EFFORTS[effort], Yardstick(train)
    count = min(level.fitted, max(32, MOST_VALUES // train.x[0].numel()))
    known = train[train.sample(count, torch.Generator().manual_seed(seed))]
    classifier, place = placed(_opened(model), {}, known, device)
    limits = Limits(eps=yardstick.std[:, 0])
    return Case(classifier, yardstick, known, known, torch.arange(len(known)), limits, None, level, seed, place)
