"""Expands an experiment to its cells. It reads the data and checks every entry, but trains and attacks nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from feint.core.errors import choose, require
from feint.study.checks import check, within
from feint.study.entries import Entry, parse_entries
from feint.study.experiment import AXES, NONE, Experiment
from feint.study.jobs import Hashed, Job

T = TypeVar("T")


@dataclass(frozen=True)
class Cell:
    """One attack on one model with one seed. `labels` holds its name on each of the `AXES`, and its seed."""

    labels: dict[str, Any]
    job: Job
    picture: Job | None = None

    @property
    def jobs(self) -> list[Job]:
        return [self.job, *([self.picture] if self.picture else [])]

    def __str__(self) -> str:
        return ", ".join([*(self.labels[axis] for axis in AXES), f"seed {self.labels['seed']}"])


@dataclass(frozen=True)
class _Model:
    """`argument` is the job that makes the model, or the user's source. `data` is the data as the model reads it."""

    label: str
    argument: Job | Hashed
    data: Any
    builtin: bool = True

    def bind(self, job: Job) -> Job:
        """The job, and those that it needs, with this model as their argument `model`."""
        needs = {name: self.bind(need) for name, need in job.needs.items()}
        arguments = {**job.arguments, "model": self.argument, **needs}
        return replace(job, label=f"{job.label} {self.label}", arguments=arguments)


def plan_cells(experiment: Experiment[Any]) -> Iterator[Cell]:
    def plan_each(key: str, head: str, plan: Callable[[Entry], T], kind: Any = str) -> list[tuple[str, T]]:
        planned = []
        with within(key):
            for entry in parse_entries(getattr(experiment, key), head, kind):
                with within(entry.name):
                    planned.append((entry.name, plan(entry)))
        return planned

    for seed in experiment.seeds:
        load_data = partial(experiment.load_data, seed=seed)
        for data_name, data in plan_each("data", "path", load_data, experiment.PATH_TYPE):
            plan_model = partial(_plan_model, experiment, data_name, data, seed)
            for model_name, model in plan_each("models", "model", plan_model):
                attacks = plan_each("attacks", "attack", partial(experiment.plan_attack, data=model.data, seed=seed))
                methods = plan_each("hardening", "method", partial(_plan_hardening, experiment, model, seed))
                for (method, hardened), (attack, jobs) in product(methods, attacks):
                    labels = dict(zip((*AXES, "seed"), (data_name, model_name, method, attack, seed), strict=True))
                    yield Cell(labels, *map(hardened.bind, jobs))


def _plan_model(experiment: Experiment[Any], data_name: str, data: Any, seed: int, entry: Entry) -> _Model:
    label = f"{entry.name} on {data_name}, seed {seed}"
    if entry.is_source:
        model, argument, data = experiment.load_model(entry, data)
        return _Model(label, argument, data, builtin=hasattr(model, "recipe"))
    job, data = experiment.plan_training(entry, data, seed)
    return _Model(label, replace(job, label=label), data)


def _plan_hardening(experiment: Experiment[Any], model: _Model, seed: int, entry: Entry) -> _Model:
    if choose("method", entry.value, {NONE: None, **experiment.METHODS}) is None:
        check(entry.settings, {})
        return model
    require(
        model.builtin,
        f"A study can't harden your own model ({model.label}). Run the harden command on it, and list the result "
        "under models.",
    )
    job = replace(experiment.plan_hardening(entry, model.data, seed), label=f"hardening ({entry.name}) of")
    return replace(model, label=f"{model.label}, hardened by {entry.name}", argument=model.bind(job))
