"""Series and labels from any source, checked and brought to one form."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from feint.core.errors import FeintError, require
from feint.series.formats.limits import check_classes, check_shape
from feint.series.windows import Windows

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = ArrayLike | Tensor | Sequence[ArrayLike | Tensor]

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Records:
    """What one file, or one pair of arrays, holds.

    `x` is float32 (N, C, L), padded with NaN. `y` is text (N,), or (N, K) zeros and ones. `groups` is text (N,).
    `classes` and `channels` name the axes K and C where the source does. New series may have `ids` (N,), and
    "" for a label that isn't known. `units` has "" for a channel whose unit isn't known, and `windows` places series
    that were cut from recordings. `left_out` counts series by the reason, and `unused` names columns and files.
    """

    source: str
    x: Array
    y: Array
    groups: Array | None = None
    classes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    ids: Array | None = None
    rate: float | None = None
    units: tuple[str, ...] = ()
    windows: Windows | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    unused: tuple[str, ...] = ()


@dataclass(frozen=True)
class Origin:
    """Where series come from, for messages. `lines` has each one's line number in a text file."""

    source: str
    lines: Sequence[int] = ()
    word: str = "line"

    def at(self, row: int) -> str:
        return f"{self.source}, {self.word} {self.lines[row]}" if len(self.lines) else f"{self.source}, series {row}"

    def select(self, rows: list[int] | range) -> "Origin":
        lines = self.lines[rows.start : rows.stop] if isinstance(rows, range) else [self.lines[row] for row in rows]
        return replace(self, lines=lines)

    def refuse(self, rows: ArrayLike, problem: str) -> None:
        """Raises at the first of `rows` (N,) that is true."""
        if np.any(rows):
            raise FeintError(f"{self.at(int(np.argmax(rows)))}: {problem}")


@contextmanager
def reading(source: object, kind: str) -> Iterator[None]:
    """Reports whatever a library raises on a damaged file, which can be almost any error."""
    try:
        yield
    except FeintError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise FeintError(f"{source}: it can't be read as {kind} ({cause}). It may be damaged or cut short.") from None


def gather(
    origin: Origin,
    x: Values,
    y: Values | None,
    groups: Values | None = None,
    *,
    classes: Sequence[str] = (),
    channels: Sequence[str] = (),
    ids: Array | None = None,
    optional: bool = False,
) -> Records:
    """Checked copies of the arrays. Where labels are `optional`, any or all of them may be missing."""
    values = _series(origin, x)
    labels = np.full(len(values), "") if optional and y is None else _array(origin, y)
    origin.refuse(np.isinf(values).any((1, 2)), "a value is infinite or too large for float32. Rescale it, or use NaN.")
    origin.refuse(np.isnan(values).all((1, 2)), "the series has no values. Remove it.")
    if labels.ndim == 2 and labels.shape[1] > 1:
        labels = _flags(origin, labels, len(values))
        classes = classes or [str(column) for column in range(labels.shape[1])]
    else:
        labels = _names(origin, "label", labels, len(values), optional)
    check_classes(origin.source, len(classes) or len(set(labels)))
    named_groups = None if groups is None else _names(origin, "group", _array(origin, groups), len(values))
    return Records(origin.source, values, labels, named_groups, tuple(classes), tuple(channels), ids)


def with_groups(parts: Sequence[Records], groups: Values | None) -> Sequence[Records]:
    """The parts with `groups`, which covers the series of all of them in turn, or those of the first alone."""
    if groups is None:
        return parts
    origin, sizes = Origin(parts[0].source), [len(part.x) for part in parts]
    values = _array(origin, groups)
    names = _names(origin, "group", values, sizes[0] if values.size == sizes[0] else sum(sizes))
    shares = np.split(names, sizes[:-1])
    return [replace(part, groups=share if len(share) else None) for part, share in zip(parts, shares, strict=True)]


def join(parts: Sequence[Records]) -> Records:
    """The series of one part, or of training and test parts in turn, padded to the longest."""
    first, last = parts[0], parts[-1]
    names = [tuple(name.casefold() for name in part.channels) for part in (first, last)]
    for kind, ours, theirs in (
        ("channels", first.x.shape[1], last.x.shape[1]),
        ("channels", names[0] or names[1], names[1] or names[0]),
        ("units", first.units or last.units, last.units or first.units),
        ("label columns", first.classes, last.classes),
    ):
        require(ours == theirs, f"The {kind} must match, but {first.source} has {ours} and {last.source} has {theirs}.")
    if len(parts) == 1:
        return first
    check_rates(first.source, first.rate, last.source, last.rate)
    x = _pad(Origin(first.source), [part.x for part in parts])
    groups = [np.full(len(part.x), "", object) if part.groups is None else part.groups for part in parts]
    y = np.concatenate([part.y for part in parts])
    ids = None if first.ids is None or last.ids is None else np.concatenate([first.ids, last.ids])
    return replace(
        first,
        x=x,
        y=y,
        groups=None if first.groups is None else np.concatenate(groups),
        ids=ids,
        windows=Windows.join([first.windows, last.windows]) if first.windows and last.windows else None,
        left_out=first.left_out + last.left_out,
        unused=tuple(dict.fromkeys(first.unused + last.unused)),
    )


def check_rates(first: str, ours: float | None, second: str, theirs: float | None) -> None:
    """Rates that were measured from times differ a little."""
    if ours and theirs and abs(ours - theirs) > 0.02 * ours:
        raise FeintError(f"{first} is at {ours:g} Hz, but {second} is at {theirs:g} Hz. Resample them to one rate.")


def lengths_of(x: Array) -> Array:
    """(N,): each series' steps up to its last value."""
    empty = np.asarray(np.isnan(x).all(1))
    return np.asarray(empty.shape[1] - empty[:, ::-1].argmin(1))


def stack_channels(where: str, channels: Sequence[Array], count: int) -> Array:
    """(C, L): one of a file's `count` series, from channels of any lengths."""
    steps = max(map(len, channels))
    check_shape(where, count, len(channels), steps)
    series = np.full((len(channels), steps), np.nan, np.float32)
    for row, channel in zip(series, channels, strict=True):
        row[: len(channel)] = channel
    return series


def name_of(label: object) -> str:
    """A label as text, with one spelling for each number: `1.0000000e+00` is "1". Codes such as `007` are kept."""
    text = unicodedata.normalize("NFC", _text(label).strip())
    if not NUMBER.fullmatch(text) or re.match(r"0\d", text) or text.lstrip("-").isdigit():
        return "0" if text == "-0" else text
    number = float(text)
    return text if abs(number) >= 2**53 else str(int(number) if number.is_integer() else number)


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted by number where all are numbers."""
    distinct = sorted(set(names))
    return sorted(distinct, key=float) if all(map(NUMBER.fullmatch, distinct)) else distinct


def _array(origin: Origin, values: Any) -> Array:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values  # NumPy has no bfloat16
    try:
        array: Array = np.asanyarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise FeintError(f"{origin.source}: expected a rectangular array, but: {error}") from None
    # Among text, NumPy would turn a NaN into the label "nan".
    return np.array(values, object) if array.dtype.kind == "U" and isinstance(values, list | tuple) else array


def _series(origin: Origin, x: Values) -> Array:
    """(N, C, L) from one array, or from a sequence of series (L,) or (C, L) of any lengths."""
    whole = x if isinstance(x, list | tuple) else _array(origin, x)
    shapes = "Pass (series, steps), (series, channels, steps), or a list of series."
    if isinstance(whole, np.ndarray) and not (whole.dtype == object and whole.ndim == 1):
        require(whole.ndim in (2, 3), f"{origin.source}: x has the shape {whole.shape}. {shapes}")
        blocks = [whole[:, None] if whole.ndim == 2 else whole]
    else:
        rows = [_array(origin, row) for row in whole]
        origin.refuse([row.ndim not in (1, 2) for row in rows], f"this isn't a series. {shapes}")
        blocks = [np.atleast_2d(row)[None] for row in rows]
    return _pad(origin, blocks)


def _pad(origin: Origin, blocks: Sequence[Array]) -> Array:
    """Blocks (n, C, l) as one new float32 array (N, C, L)."""
    count = sum(map(len, blocks))
    require(count, f"{origin.source}: there are no series.")
    channels, steps = blocks[0].shape[1], max(block.shape[2] for block in blocks)
    origin.refuse(
        [block.shape[1] != channels for block in blocks],
        f"the number of channels isn't {channels}, as in the first series. Each must be (channels, steps).",
    )
    check_shape(origin.source, count, channels, steps)
    padded = np.empty((count, channels, steps), np.float32)
    for end, block in zip(accumulate(map(len, blocks)), blocks, strict=True):
        _fill(origin, padded[end - len(block) : end, :, : block.shape[2]], block)
        padded[end - len(block) : end, :, block.shape[2] :] = np.nan
    return padded


def _fill(origin: Origin, target: Array, block: Array) -> None:
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # reported as an infinity, with its series
            np.copyto(target, block, casting="unsafe" if block.dtype == object else "same_kind")
    except (ValueError, TypeError, OverflowError) as error:
        raise FeintError(f"{origin.source}: expected real numbers, with NaN for missing ones ({error}).") from None
    if np.ma.is_masked(block):
        target[np.ma.getmask(block)] = np.nan


def _names(origin: Origin, kind: str, values: Array, count: int, optional: bool = False) -> Array:
    require(
        values.shape in ((count,), (count, 1)),
        f"{origin.source}: {count} series need {count} {kind}s, but the {kind}s have the shape {values.shape}.",
    )
    values, spell = values.astype(int) if values.dtype == bool else values, cache(name_of)
    names = np.array(["" if _absent(value) else spell(_text(value)) for value in values.ravel()], dtype=object)
    origin.refuse(not optional and names == "", f"the {kind} is missing. Fill it in, or remove the series.")
    return names


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _absent(value: object) -> bool:
    """None, or a NaN of NumPy or pandas. The same spelled as text is a label like any other."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def _flags(origin: Origin, y: Array, count: int) -> Array:
    require(len(y) == count, f"{origin.source}: {count} series need {count} rows of labels, but there are {len(y)}.")
    flags = np.empty(y.shape, np.float32)
    _fill(origin, flags, y)
    origin.refuse(~np.isin(flags, (0, 1)).all(1), "with several labels a series, each must be 0 or 1.")
    return flags.astype(np.int64)
