"""From a study file, and what the caller changes in it, to experiments."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from feint.core.errors import FeintError, choose, require
from feint.study.checks import check, within
from feint.study.experiment import Experiment
from feint.study.series.plan import SeriesExperiment
from feint.study.video.plan import VideoExperiment

KINDS: dict[str, type[Experiment]] = {"series": SeriesExperiment, "video": VideoExperiment}
SOLE = "main"
"""The name of the one experiment in a file that has no [experiments]."""


@dataclass(frozen=True)
class Study:
    title: str
    about: str
    experiments: list[Experiment]


def read(file: Path, root: Path | None, only: Sequence[str], changes: Mapping[str, Any]) -> Study:
    """An experiment's own keys replace those at the top of the file, and `changes` replace both.

    A change named `experiment.key` holds for that experiment alone.
    """
    require(root is None or root.is_dir(), f"--data {root}: no such folder.")
    with within(file):
        shared = _parsed(file)
        require("kind" in shared, 'The file must say what it studies. Add kind = "series" or kind = "video".')
        kind = choose("kind", str(shared.pop("kind")), KINDS)
        types = kind.file_keys()
        check(shared, types | {"experiments": dict[str, dict[str, Any]]}, "key")
        title, about = shared.pop("title", f"feint study of {file.name}"), shared.pop("about", "")
        tables = shared.pop("experiments", None) or {SOLE: {}}
        for name in (*only, *(key.rpartition(".")[0] for key in changes if "." in key)):
            choose("experiment", name, tables)
        places: dict[str, Any] = {"folder": file.resolve().parent, "root": (root or file.parent).resolve()}
        once = cache(lambda function, *args, **keywords: function(*args, **keywords))
        experiments = {}
        for name, own in tables.items():
            with nullcontext() if name == SOLE else within(f"[experiments.{name}]"):
                settings = shared | own | _changes_to("", changes) | _changes_to(name, changes)
                check(settings, types, "key")
                if name in (only or tables):
                    for key in ("data", "models", "attacks"):
                        require(key in settings, f'There is no list of {key}. Add {key} = ["..."].')
                    experiments[name] = kind(name=name, once=once, **places, **settings)
    return Study(title, about, [experiments[name] for name in dict.fromkeys(only or tables)])


def _parsed(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise FeintError(f"{error.strerror}. Name a study file, such as study.toml.") from error
    except ValueError as error:
        raise FeintError(f"This isn't TOML in UTF-8: {error}.") from error


def _changes_to(experiment: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    parts = {key: key.rpartition(".") for key in changes}
    return {parts[key][2]: value for key, value in changes.items() if parts[key][0] == experiment}
