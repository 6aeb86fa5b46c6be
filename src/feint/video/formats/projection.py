"""From 3D boxes in the world to 2D boxes in a camera's image."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from feint.video.formats.index import Box
from feint.video.frames import Size

Floats = NDArray[np.float64]
Point = tuple[float, float]

UNIT_CUBE = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True)
class Pose:
    """Where a frame of reference lies within its parent."""

    rotation: Floats
    translation: Floats

    @classmethod
    def of(cls, quaternion: ArrayLike, translation: ArrayLike) -> Self:
        return cls(_matrix(quaternion), np.array(translation, float).reshape(3))

    def inward(self, points: Floats) -> Floats:
        """The parent's points (..., 3) in this frame."""
        return (points - self.translation) @ self.rotation


def corners_of(centres: Floats, sizes: Floats, quaternions: Floats) -> Floats:
    """(K, 8, 3). Sizes are width, length, height, and a box's own x runs along its length."""
    corners: Floats = (UNIT_CUBE * sizes[:, None, [1, 0, 2]]) @ _matrix(quaternions).swapaxes(1, 2) + centres[:, None]
    return corners


def project(corners: Floats, intrinsic: Floats, size: Size) -> Iterator[tuple[int, Box]]:
    """Each box that shows, by its row in `corners` (K, 8, 3), which are in the camera's frame.

    Corners at or behind the camera are dropped. The box bounds the convex hull of the rest, cut to the image.
    """
    ahead = corners[..., 2:] > 0
    points = corners @ intrinsic.T
    points = points[..., :2] / np.where(ahead, points[..., 2:], 1)
    low, high = np.where(ahead, points, np.inf).min(1), np.where(ahead, points, -np.inf).max(1)
    touching = ((high > 0) & (low < size)).all(1) & (ahead.sum((1, 2)) > 2)
    within = ((low >= 0) & (high <= size)).all(1)
    for row in np.flatnonzero(touching).tolist():
        outline = points[row, ahead[row, :, 0]].tolist()
        if outline := (outline if within[row] else _cut(outline, size)):
            xs, ys = zip(*outline, strict=True)
            yield row, (min(xs), min(ys), max(xs), max(ys))


def _matrix(quaternions: ArrayLike) -> Floats:
    """Quaternions are w, x, y, z."""
    return np.asarray(Rotation.from_quat(np.asarray(quaternions, float)[..., [1, 2, 3, 0]]).as_matrix())


def _cut(points: list[Point], size: Size) -> list[Point]:
    """Points whose convex hull is the part of these points' hull that lies in the image.

    Each edge keeps the points inside it, and adds the outermost two at which lines between the points cross it.
    """
    for axis, edge, inward in (0, 0, 1), (0, size[0], -1), (1, 0, 1), (1, size[1], -1):
        inside = [point for point in points if inward * (point[axis] - edge) >= 0]
        crossings = [
            a[1 - axis] + (edge - a[axis]) / (b[axis] - a[axis]) * (b[1 - axis] - a[1 - axis])
            for a, b in product(inside, [point for point in points if point not in inside])
        ]
        ends = (min(crossings), max(crossings)) if crossings else ()
        points = inside + [(end, edge) if axis else (edge, end) for end in ends]
    return points
