"""What an experiment says, and the cells that it expands to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from feint.core.errors import choose, require
from feint.report import Figure
from feint.study.checks import check_counts, keywords, within
from feint.study.entries import Entry, Listed, entries
from feint.study.tasks import Product, Task

T = TypeVar("T")

AXES = ("data", "model", "hardening", "attack")
NONE = "none"
SET_BY_THE_STUDY = ("effort", "seed", "device", "quiet", "out", "resume_in")


@dataclass(frozen=True)
class Metric:
    """A column of the results. With `percent`, tables show a share times 100. `wanted` is an attacker's wish."""

    name: str
    meaning: str
    percent: bool = False
    wanted: Literal["high", "low"] | None = None
    digits: int = 3

    @property
    def title(self) -> str:
        return self.name + ", %" * self.percent

    def scaled(self, value: Any) -> Any:
        return value * (100 if self.percent else 1)

    def shown(self, value: float) -> str:
        return f"{self.scaled(value):.{1 if self.percent else self.digits}f}"


@dataclass(frozen=True)
class Cell:
    """One attack on one model with one seed. `labels` holds its name on each of the `AXES`, and its seed."""

    labels: dict[str, Any]
    task: Task
    picture: Task | None = None

    @property
    def tasks(self) -> list[Task]:
        return [self.task, *([self.picture] if self.picture else [])]

    def __str__(self) -> str:
        return ", ".join([*(self.labels[axis] for axis in AXES), f"seed {self.labels['seed']}"])


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Paths start from `folder`, and those of data from `root`. The fields after `once` are a study file's keys.

    `once(function, *args)` remembers its answers for the whole study, so that experiments don't each read the data.
    """

    name: str
    folder: Path
    root: Path
    once: Callable[..., Any]

    data: Listed
    models: Listed
    attacks: Listed
    hardening: Listed = (NONE,)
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

    METRICS: ClassVar[dict[str, Metric]]
    averaged: ClassVar[bool]
    """Whether its page leads with means over the models and data sets."""

    @classmethod
    def file_keys(cls) -> dict[str, Any]:
        return keywords(cls, "name", "folder", "root", "once")

    def __post_init__(self) -> None:
        check_counts(vars(self), "limit", "cap")
        require(self.seeds and len(set(self.seeds)) == len(self.seeds), "seeds must list each seed once.")
        require(all(0 <= seed <= 2**32 for seed in self.seeds), f"seeds must lie between 0 and {2**32}.")
        require(self.metrics, "metrics is empty. Name at least one.")
        for name in self.metrics:
            choose("metric", name, self.METRICS)
        attacks = self.each("attacks", "attack", lambda entry: None)
        for name in (*self.ranked, *(name for pair in self.scatter for name in pair)):
            with within("ranked or scatter"):
                choose("attack", name, attacks)

    def cells(self) -> Iterator[Cell]:
        """Reads the data and checks every entry, but trains and attacks nothing."""
        raise NotImplementedError

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        """What a reader of these results must know."""
        return [f"A rehearsal: steps, queries and updates were capped at {self.cap}."] if self.cap else []

    def pictures_of(self, cells: Sequence[Cell], made: Callable[[Task], Product | None]) -> list[Figure]:
        return []

    def capped(self, settings: Mapping[str, Any], count: str, default: int) -> dict[str, Any]:
        """The settings with that count no higher than `cap`."""
        return {**settings} | ({count: self.cap} if self.cap and settings.get(count, default) >= self.cap else {})

    def each(self, key: str, head: str, plan: Callable[[Entry], T], kind: Any = str) -> dict[str, T]:
        """What `plan` makes of each entry in one of the lists, by the entry's name."""
        planned = {}
        with within(key):
            for entry in entries(getattr(self, key), head, kind):
                with within(entry.name):
                    planned[entry.name] = plan(entry)
        return planned
