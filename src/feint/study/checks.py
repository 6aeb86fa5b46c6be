"""Checking what a study file says against the code that will receive it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from feint.core.errors import FeintError, choose, require

WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes", dict: "a table"}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Says where the errors raised inside were found."""
    try:
        yield
    except FeintError as error:
        raise FeintError(f"{place}: {error}") from error


def keywords(function: Callable[..., Any], *left_out: str) -> dict[str, Any]:
    """The types of the parameters that can be passed by name."""
    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in left_out)
    return {p.name: Any if p.annotation is p.empty or isinstance(p.annotation, str) else p.annotation for p in named}


def call_with(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    """Passes those of the offered values that the function has parameters for."""
    try:
        return function(**{name: offered[name] for name in keywords(function) if name in offered})
    except TypeError as error:
        raise FeintError(f"{error}. Give each parameter a default, or a value in the attack's entry.") from error


def check(settings: Mapping[str, Any], types: Mapping[str, Any], kind: str = "setting") -> None:
    for name, value in settings.items():
        require(types, f"This takes no settings. Remove {name}.")
        wanted = choose(kind, name, types)
        require(_fits(value, wanted), f"{name} must be {_in_words(wanted) or 'set in Python'}, not {value!r}.")


def check_counts(settings: Mapping[str, Any], *names: str) -> None:
    for name in names:
        require(settings.get(name) is None or settings[name] >= 1, f"{name} must be at least 1.")


def _fits(value: Any, wanted: Any) -> bool:
    kind, parts = get_origin(wanted) or wanted, get_args(wanted)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return value in parts
    if kind in (list, tuple, Sequence):
        sized = kind is tuple and parts and ... not in parts
        fitting = isinstance(value, list) and (not sized or len(value) == len(parts))
        return fitting and all(_fits(item, parts[0]) for item in value if parts)
    if kind in (dict, Mapping):
        return isinstance(value, dict) and all(_fits(item, parts[1]) for item in value.values() if parts)
    return kind is Any or type(value) is kind or (kind is float and type(value) is int)


def _in_words(wanted: Any) -> str:
    kind, parts = get_origin(wanted) or wanted, get_args(wanted)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(filter(None, (_in_words(part) for part in parts if part is not NoneType))))
    if kind is Literal:
        return " or ".join(map(repr, parts))
    if kind in (list, tuple, Sequence):
        count = f" of {len(parts)}" if kind is tuple and ... not in parts else ""
        return f"a list{count}" + "".join(f" (each {words})" for words in map(_in_words, parts[:1]) if words)
    if kind is dict and parts and (values := _in_words(parts[1])):
        return f"a table whose values are each {values}"
    return WORDS.get(kind, "")
