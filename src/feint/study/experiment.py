"""An experiment's settings, and the methods that a task (series or video) supplies to the planner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from feint.core.errors import choose, require
from feint.report import Figure
from feint.study.checks import check, check_counts, keywords, within
from feint.study.entries import Entry, EntryList, parse_entries
from feint.study.jobs import Artifact, Hashed, Job

Data = TypeVar("Data")

AXES = ("data", "model", "hardening", "attack")
NONE = "none"
SET_BY_THE_STUDY = ("effort", "seed", "device", "quiet", "out", "resume_in", "force")


@dataclass(frozen=True)
class Metric:
    """A column of the results. With `percent`, tables show a share times 100. `best` is the attacker's view."""

    name: str
    meaning: str
    percent: bool = False
    best: Literal["high", "low"] | None = None
    digits: int = 3

    @property
    def title(self) -> str:
        return self.name + ", %" * self.percent

    def format(self, value: float) -> str:
        return f"{100 * value:.1f}" if self.percent else f"{value:.{self.digits}f}"


SECONDS = Metric("Seconds", "The time that the cell took.", best="low", digits=1)


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC, Generic[Data]):
    """Each task has a subclass. The fields from `data` on, and the subclass's own, are the keys of a study file.

    Paths start from `folder`, and those of data from `root`. `memo(function, *args)` caches calls for the whole study.
    The `plan_` methods check an entry and return jobs. The planner adds the argument `model`, and its name to labels.
    """

    name: str
    folder: Path
    root: Path
    memo: Callable[..., Any]

    data: EntryList
    models: EntryList
    attacks: EntryList
    hardening: EntryList = (NONE,)
    seeds: Sequence[int] = (0,)
    effort: Literal["quick", "standard", "thorough"] = "standard"
    limit: int | None = None
    cap: int | None = None

    title: str = ""
    about: str = ""
    metrics: Sequence[str] = ()
    ranked: Sequence[str] = ()
    scatter: Sequence[tuple[str, str]] = ()
    bars: bool = False
    published: Sequence[str] = ()

    METRICS: ClassVar[Mapping[str, Metric]]
    METHODS: ClassVar[Mapping[str, Any]]
    PATH_TYPE: ClassVar[Any] = str
    AVERAGED: ClassVar[bool] = False
    """Whether the report leads with means over the models and data sets."""

    @abstractmethod
    def load_data(self, entry: Entry, seed: int) -> Data: ...

    @abstractmethod
    def plan_training(self, entry: Entry, data: Data, seed: int) -> tuple[Job, Data]:
        """The job that trains a built-in model, and the data as that model reads it."""

    @abstractmethod
    def load_model(self, entry: Entry, data: Data) -> tuple[Any, Hashed, Data]:
        """The user's model, the argument that stands for it in jobs, and the data as that model reads it."""

    @abstractmethod
    def plan_hardening(self, entry: Entry, data: Data, seed: int) -> Job: ...

    @abstractmethod
    def plan_attack(self, entry: Entry, data: Data, seed: int) -> list[Job]:
        """The job that measures the cell, and perhaps one that makes a picture for `draw_pictures`."""

    def draw_pictures(self, model: str, pictures: Mapping[str, Artifact]) -> Figure:
        """One model's pictures, which come by attack."""
        raise NotImplementedError

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        """What a reader of these results must know."""
        return [f"A rehearsal: steps, queries and updates were capped at {self.cap}."] if self.cap else []

    @classmethod
    def file_keys(cls) -> dict[str, Any]:
        return keywords(cls, "name", "folder", "root", "memo")

    def __post_init__(self) -> None:
        check_counts(vars(self), "limit", "cap", "batch_size", "steps", "updates")
        require(self.seeds and len(set(self.seeds)) == len(self.seeds), "seeds must list each seed once.")
        require(all(0 <= seed <= 2**32 for seed in self.seeds), f"seeds must lie between 0 and {2**32}.")
        require(self.metrics, "metrics is empty. Name at least one.")
        for name in self.metrics:
            choose("metric", name, self.METRICS)
        with within("attacks"):
            attacks = {entry.name: entry for entry in parse_entries(self.attacks, "attack")}
        for name in (*self.ranked, *(name for pair in self.scatter for name in pair)):
            with within("ranked or scatter"):
                choose("attack", name, attacks)

    def training_settings(
        self, settings: Mapping[str, Any], types: Mapping[str, Any], default_updates: int, seed: int
    ) -> dict[str, Any]:
        """Checks an entry's settings for training or hardening, applies `cap`, and adds the effort and the seed."""
        check(settings, {name: kind for name, kind in types.items() if name not in SET_BY_THE_STUDY})
        check_counts(settings, "updates")
        capped = {"updates": self.cap} if self.cap and settings.get("updates", default_updates) >= self.cap else {}
        return {**settings, **capped, "effort": self.effort, "seed": seed}
