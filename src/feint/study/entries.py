"""The items of a study's lists: a name alone, or a table with settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from feint.core.errors import require
from feint.study.checks import check

EntryList = Sequence[str | dict[str, Any]]


@dataclass(frozen=True)
class Entry:
    """`value` is the path, model, method or attack, and `name` is what tables call it."""

    name: str
    value: Any
    settings: dict[str, Any]

    @property
    def is_source(self) -> bool:
        """Whether it names a file or a function, rather than something built in."""
        return bool(set(self.value) & set("./\\:"))

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name not in names}


def parse_entries(items: EntryList, key: str, kind: Any = str) -> list[Entry]:
    """A table has its value under `key`. With `each` it stands for one entry for each combination."""
    require(items, "The list is empty. Name at least one.")
    entries = [entry for item in items for entry in _expand({key: item} if isinstance(item, str) else item, key, kind)]
    names = [entry.name for entry in entries]
    for name in names:
        require(names.count(name) == 1, f'Two entries are called {name!r}. Give each its own name = "...".')
    return entries


def combinations(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for name, values in choices.items():
        require(values, f"{name} has no values to go through. List at least one.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _expand(table: Mapping[str, Any], head: str, kind: Any) -> Iterator[Entry]:
    require(head in table, f'{dict(table)} doesn\'t say what it is. Add {head} = "...".')
    types = {head: kind, "name": str, "each": dict[str, list[Any]]}
    check({key: table[key] for key in types if key in table}, types)
    for point in combinations(table.get("each", {})):
        settings = {key: value for key, value in table.items() if key not in types} | point
        name = table.get("name", " ".join([_format(table[head]), *(f"{key}={{{key}}}" for key in settings)]))
        for key, value in settings.items():
            name = name.replace(f"{{{key}}}", _format(value))
        eps = {"eps": _parse_fraction(settings["eps"])} if "eps" in settings else {}
        yield Entry(name, table[head], settings | eps)


def _format(value: Any) -> str:
    return ",".join(map(_format, value)) if isinstance(value, list) else str(value)


def _parse_fraction(value: Any) -> Any:
    """Text such as "5/255" as the number that it stands for, and any other value as it is."""
    if isinstance(value, list):
        return [_parse_fraction(item) for item in value]
    match = re.fullmatch(r"(\d+(?:\.\d+)?)/([1-9]\d*)", value) if isinstance(value, str) else None
    return float(match[1]) / int(match[2]) if match else value
