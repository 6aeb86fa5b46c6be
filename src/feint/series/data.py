"""A data set: training and test series with one list of classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.limits import check_classes
from feint.series.formats.options import as_list, check_options
from feint.series.formats.records import Array, Origin, Records, Values, gather, in_order, join, name_of, with_groups
from feint.series.formats.selection import add_rate_and_units
from feint.series.split import Split

TEST_PARTS = 4  # one series in this many is held out where no test series are given


class Data:
    """Training and test series, padded with NaN to one length.

    Args:
        x: (N, L), (N, C, L) or a list of series of unequal lengths. Arrays are copied.
        y: Numbers or text (N,), or zeros and ones (N, K) for several labels a series.
        x_test: The test series, with `y_test`. Without them, a quarter of each class is held out by `seed`.
        classes: The order of the labels, or the names of labels 0 to K - 1.
        groups: Each series' patient or machine, which stays on one side of every split. With test arrays, those of
            the test series may follow.
        rate: Steps a second. `channels` names the channels, and `unit` is that of all of them or of each.

    Example:
        >>> from feint import series
        >>> series.Data([[0.0, 1], [1, 0]] * 4, ["up", "down"] * 4)
        Data('arrays', train=6, test=2, channels=1, length=2, classes=['down', 'up'])
    """

    name: str
    train: Split
    test: Split

    def __init__(
        self,
        x: Values,
        y: Values,
        x_test: Values | None = None,
        y_test: Values | None = None,
        *,
        classes: Sequence[object] | None = None,
        groups: Values | None = None,
        seed: int = 0,
        name: str = "arrays",
        rate: float | None = None,
        channels: Sequence[str] | None = None,
        unit: str | list[str] | None = None,
    ) -> None:
        require((x_test is None) == (y_test is None), f"{name}: pass both x_test and y_test, or neither.")
        parts = [gather(Origin(name), x, y)]
        if x_test is not None and y_test is not None:
            parts.append(gather(Origin(f"{name} (test)"), x_test, y_test))
        names, count = tuple(as_list(channels)), parts[0].x.shape[1]
        require(len(names) in (0, count), f"{name}: there are {count} channels, but {len(names)} names for them.")
        check_options(options := ReadOptions(rate=rate, unit=unit))
        parts = [add_rate_and_units(replace(part, channels=names), options) for part in parts]
        self.name = name
        self.train, self.test = _divide(with_groups(parts, groups), classes, seed)

    @classmethod
    def from_records(cls, parts: Sequence[Records], classes: Sequence[object] | None, seed: int, name: str) -> Self:
        """From what the readers return: all series, or the training and then the test series."""
        data = cls.__new__(cls)
        data.name = name
        data.train, data.test = _divide(parts, classes, seed)
        return data

    @property
    def classes(self) -> list[str]:
        return self.train.classes

    @property
    def rate(self) -> float | None:
        """Steps a second, or None if that isn't known."""
        return self.train.rate

    @property
    def channels(self) -> list[str] | None:
        return self.train.channels

    @property
    def units(self) -> list[str] | None:
        return self.train.units

    def __repr__(self) -> str:
        _, channels, steps = self.train.x.shape
        sizes = f"train={len(self.train)}, test={len(self.test)}, channels={channels}, length={steps}"
        return f"Data({self.name!r}, {sizes}, classes={self.classes})"


def _divide(parts: Sequence[Records], classes: Sequence[object] | None, seed: int) -> tuple[Split, Split]:
    records = join(parts)
    y, names = _encode(records, classes)
    groups = None if records.groups is None else torch.from_numpy(np.unique(records.groups, return_inverse=True)[1])
    channels, units = list(records.channels) or None, list(records.units) or None
    x, labels = torch.from_numpy(records.x), torch.from_numpy(y)
    whole = Split(x, labels, names, groups, records.rate, channels, units, records.windows)
    require(
        (whole.y != whole.y[0]).any(),
        f"{records.source}: every series has the same label, and a classifier needs two classes or more.",
    )
    if len(parts) == 1:
        return _hold_out(whole, records.source, seed)
    train, test = whole[: len(parts[0].x)], whole[len(parts[0].x) :]
    _check_sides(train, test, *parts)
    return train, replace(test, groups=None) if parts[1].groups is None else test


def _hold_out(whole: Split, source: str, seed: int) -> tuple[Split, Split]:
    held = whole.held_out(TEST_PARTS, torch.Generator().manual_seed(seed))
    unit = "series" if whole.groups is None else "groups"
    require(held.any(), f"{source}: too few {unit} of each class to hold any out. Add more, or give test series.")
    train, test = whole[whole.apart_from(held)], whole[held]
    if train.windows is None or test.windows is None:
        return train, test
    ours, theirs = train.windows.keep_from(test.windows), test.windows.keep_from(train.windows)
    return replace(train, windows=ours), replace(test, windows=theirs)


def _check_sides(train: Split, test: Split, first: Records, second: Records) -> None:
    unseen = test.members.any(0) & ~train.members.any(0)
    if unseen.any():
        raise FeintError(
            f"{second.source}: the test label {train.classes[int(unseen.nonzero()[0])]!r} never occurs in "
            f"{first.source}. Check its spelling, or remove those series."
        )
    if first.groups is not None and second.groups is not None and (both := {*first.groups} & {*second.groups}):
        raise FeintError(
            f"{second.source}: the group {in_order(both)[0]!r} is in {first.source} too, so the test series aren't "
            "new to the model. Move each group to one side, or give all series together and let feint split them."
        )


def _encode(records: Records, given: Sequence[object] | None) -> tuple[Array, list[str]]:
    """The labels as int64, and the classes that they index."""
    found = list(records.classes) or in_order(records.y)
    classes = found if given is None else list(map(name_of, given.split(",") if isinstance(given, str) else given))
    check_classes(records.source, len(classes))
    require(len(set(classes)) == len(classes), f"--classes names a class twice: {classes}.")
    mismatch = f"{records.source}: the labels are {found}, but --classes gives {classes}."
    keys = classes if set(found) <= set(classes) else [str(number) for number in range(len(classes))]
    require(set(found) <= set(keys), f"{mismatch} List every label, or name labels that count from 0.")
    if records.y.ndim == 2:
        require(len(keys) == len(found), f"{mismatch} Give one name for each label.")
        return np.ascontiguousarray(records.y[:, [found.index(key) for key in keys]]), classes
    index = {key: number for number, key in enumerate(keys)}
    return np.array([index[label] for label in records.y], np.int64), classes
