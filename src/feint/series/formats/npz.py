"""NumPy's `.npz`: `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, and optionally `groups`."""

import math
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.limits import check_bytes, check_shape
from feint.series.formats.records import Array, Origin, Records, gather, with_groups
from feint.series.formats.shape import Shape
from feint.series.formats.zips import open_zip

npy: Any = np.lib.format  # NumPy has no type annotations for this module


def read(path: Path, options: ReadOptions, shape: Shape | None) -> list[Records]:
    with open_zip(path, str(path), "Write it again with numpy.savez.") as archive:
        members = {member.filename.lower().removesuffix(".npy"): member for member in archive.infolist()}
        require(len(members) == len(archive.infolist()), f"{path}: two arrays have the same name. Keep one.")
        sides = _sides(path, set(members), optional=shape is not None)
        wanted = [name + side for side in sides for name in ("x", "y", "groups") if name + side in members]
        names = dict.fromkeys([*wanted, *({"groups"} & set(members))])
        for name in names:
            _check(f"{path}, {name}", archive, members[name], is_series=name.startswith("x"))
        arrays = {name: _load(archive, members[name]) for name in names}
    return list(with_groups([_part(path, arrays, side, shape) for side in sides], arrays.get("groups")))


def _part(path: Path, arrays: dict[str, Array], side: str, shape: Shape | None) -> Records:
    x = arrays[f"x{side}"] if shape is None else shape.as_batch(arrays[f"x{side}"])
    y, groups = arrays.get(f"y{side}"), arrays.get(f"groups{side}")
    return gather(Origin(f"{path}, x{side}"), x, y, groups, optional=shape is not None)


def _sides(path: Path, names: set[str], *, optional: bool) -> tuple[str, ...]:
    """The endings of the arrays' names: one for all series, or one each for training and test."""
    present = names & {name + side for name in "xy" for side in ("", "_train", "_test")}
    for sides in (("",), ("_train",), ("_test",), ("_train", "_test"), ("", "_test")):
        series, labels = ({name + side for side in sides} for name in "xy")
        if (series if optional else series | labels) <= present <= series | labels:
            return sides
    require(not optional, f"{path}: it holds {sorted(names)}. Save the series as x, and any labels as y.")
    raise FeintError(f"{path}: it holds {sorted(names)}. Save x and y, or x_train, y_train, x_test and y_test.")


def _check(where: str, archive: ZipFile, member: ZipInfo, *, is_series: bool) -> None:
    """Checks an array's header before it is loaded, since NumPy allocates whatever size the header claims."""
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    require(
        not dtype.hasobject,
        f"{where}: it holds pickled objects, which feint never opens. Save numbers padded with NaN, or text as str.",
    )
    if is_series and len(shape) in (2, 3):
        check_shape(where, shape[0], math.prod(shape[1:-1]), shape[-1])
    size = math.prod(shape) * max(dtype.itemsize, 1)
    check_bytes(where, size)
    require(0 < size <= member.file_size, f"{where}: the array {shape} is empty or cut short. Save it again.")


def _load(archive: ZipFile, member: ZipInfo) -> Array:
    with archive.open(member) as file:
        return np.asarray(npy.read_array(file, allow_pickle=False))
