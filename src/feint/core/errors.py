"""The error that users can act on."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class FeintError(ValueError):
    """Bad input. The message says what was wrong, where, and what to do.

    Example:
        >>> import feint
        >>> feint.series.PGD(eps=0.1, norm="l1")
        Traceback (most recent call last):
        feint.core.errors.FeintError: The norm must be linf or l2, not 'l1'.
    """


def require(condition: object, message: str) -> None:
    if not condition:
        raise FeintError(message)


def describe(error: BaseException) -> str:
    """An exception's type and message, to quote in a sentence."""
    return f"{type(error).__name__}: {str(error).strip().rstrip('.')}"


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """The table's entry for `name`, or an error that suggests the nearest one."""
    if name in table:
        return table[name]
    hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, table, n=1))
    raise FeintError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(table)}.")
