"""Checks a study file's settings against the signatures of the code that will receive them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from feint.core.errors import FeintError, choose, require

WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes", dict: "a table"}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Puts `place` in front of the message of any error raised inside."""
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
        if not _fits(value, wanted := choose(kind, name, types)):
            choices = [part for part in get_args(wanted) if isinstance(part, str)]
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(value), choices, n=1))
            raise FeintError(f"{name} must be {_describe(wanted) or 'set in Python'}, not {value!r}.{hint}")


def check_counts(settings: Mapping[str, Any], *names: str) -> None:
    for name in names:
        require(settings.get(name) is None or settings[name] >= 1, f"{name} must be at least 1.")


def _fits(value: Any, wanted: Any) -> bool:
    try:
        msgspec.convert(value, wanted)
    except msgspec.ValidationError:
        return False
    except TypeError:  # msgspec has no unions with Tensor: a union is tried by member, and a container by its kind
        kind = get_origin(wanted)
        return any(_fits(value, part) for part in (get_args(wanted) if kind in (Union, UnionType) else [kind]))
    return True


def _describe(wanted: Any) -> str:
    """The type in TOML's words, or nothing if TOML can't hold it."""
    kind, parts = get_origin(wanted) or wanted, get_args(wanted)
    if kind in (Union, UnionType, Literal):
        return " or ".join(dict.fromkeys(filter(None, map(repr if kind is Literal else _describe, parts))))
    if kind in (list, tuple, Sequence):
        count = f" of {len(parts)}" if kind is tuple and ... not in parts else ""
        return f"a list{count}" + "".join(f" (each {words})" for words in map(_describe, parts[:1]) if words)
    if kind is dict and parts and (values := _describe(parts[1])):
        return f"a table whose values are each {values}"
    return WORDS.get(kind, "")
