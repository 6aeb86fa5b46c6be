"""Reads a study file, with the caller's changes, into experiments."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feint.core.errors import FeintError, choose, require
from feint.study.checks import check, within
from feint.study.experiment import Experiment
from feint.study.series.task import SeriesExperiment
from feint.study.video.task import VideoExperiment

TASKS: dict[str, type[Experiment[Any]]] = {"series": SeriesExperiment, "video": VideoExperiment}
MAIN = "main"
"""The name of the one experiment in a file that has no [experiments]."""


@dataclass(frozen=True)
class Study:
    title: str
    about: str
    experiments: list[Experiment[Any]]


def read_study(file: Path, root: Path | None, only: Sequence[str], changes: Mapping[str, Any]) -> Study:
    """An experiment's own keys replace those at the top of the file, and `changes` replace both.

    A change named `experiment.key` holds for that experiment alone.
    """
    require(root is None or root.is_dir(), f"--data {root}: no such folder.")
    with within(file):
        shared = _parse(file)
        require("kind" in shared, 'The file must say what it studies. Add kind = "series" or kind = "video".')
        kind = choose("kind", str(shared.pop("kind")), TASKS)
        types = kind.file_keys()
        check(shared, types | {"experiments": dict[str, dict[str, Any]]}, "key")
        title, about = shared.pop("title", f"feint study of {file.name}"), shared.pop("about", "")
        tables = shared.pop("experiments", None) or {MAIN: {}}
        for name in (*only, *(key.rpartition(".")[0] for key in changes if "." in key)):
            choose("experiment", name, tables)
        places: dict[str, Any] = {"folder": file.resolve().parent, "root": (root or file.parent).resolve()}
        memo = _make_memo()
        experiments = {}
        for name, own in tables.items():
            with nullcontext() if name == MAIN else within(f"[experiments.{name}]"):
                settings = shared | own | _changes_to("", changes) | _changes_to(name, changes)
                check(settings, types, "key")
                if name in (only or tables):
                    for key in ("data", "models", "attacks"):
                        require(key in settings, f'There is no list of {key}. Add {key} = ["..."].')
                    experiments[name] = kind(name=name, memo=memo, **places, **settings)
    return Study(title, about, [experiments[name] for name in dict.fromkeys(only or tables)])


def _parse(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise FeintError(f"{error.strerror}. Name a study file, such as study.toml.") from error
    except ValueError as error:
        raise FeintError(f"This isn't TOML in UTF-8: {error}.") from error


def _changes_to(experiment: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    parts = {key: key.rpartition(".") for key in changes}
    return {parts[key][2]: value for key, value in changes.items() if parts[key][0] == experiment}


def _make_memo() -> Callable[..., Any]:
    """Calls each function once for each set of arguments. They go by their text, since TOML gives lists and tables."""
    results: dict[object, Any] = {}

    def memo(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if (key := (function, repr(args), repr(keywords))) not in results:
            results[key] = function(*args, **keywords)
        return results[key]

    return memo
