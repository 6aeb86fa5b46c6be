"""The items of a study's lists: a name alone, or a table with settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from feint.core.errors import require
from feint.study.checks import check

Listed = Sequence[str | dict[str, Any]]


@dataclass(frozen=True)
class Entry:
    """`what` is the data set, model, method or attack, and `name` is what tables call it."""

    name: str
    what: Any
    settings: dict[str, Any]

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name not in names}


def entries(listed: Listed, head: str, kind: Any = str) -> list[Entry]:
    """A table says what it is under the key `head`, and with `each` stands for one entry for each combination."""
    require(listed, "The list is empty. Name at least one.")
    found = [entry for item in listed for entry in _expand({head: item} if isinstance(item, str) else item, head, kind)]
    names = [entry.name for entry in found]
    for name in names:
        require(names.count(name) == 1, f'Two entries are called {name!r}. Give each its own name = "...".')
    return found


def combinations(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for name, values in choices.items():
        require(values, f"{name} has no values to go through. List at least one.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def spelled(value: Any) -> str:
    return ",".join(map(spelled, value)) if isinstance(value, list) else str(value)


def number(value: Any) -> Any:
    """Text such as "5/255" as the number that it stands for, and any other value as it is."""
    if isinstance(value, list):
        return [number(item) for item in value]
    match = re.fullmatch(r"(\d+(?:\.\d+)?)/([1-9]\d*)", value) if isinstance(value, str) else None
    return float(match[1]) / int(match[2]) if match else value


def _expand(table: Mapping[str, Any], head: str, kind: Any) -> Iterator[Entry]:
    require(head in table, f'{dict(table)} doesn\'t say what it is. Add {head} = "...".')
    types = {head: kind, "name": str, "each": dict[str, list[Any]]}
    check({key: table[key] for key in types if key in table}, types)
    for point in combinations(table.get("each", {})):
        settings = {key: value for key, value in table.items() if key not in types} | point
        name = " ".join([spelled(table[head]), *(f"{key}={spelled(value)}" for key, value in settings.items())])
        if "name" in table:
            name = table["name"]
            for key, value in settings.items():
                name = name.replace(f"{{{key}}}", spelled(value))
        yield Entry(name, table[head], settings | ({"eps": number(settings["eps"])} if "eps" in settings else {}))
