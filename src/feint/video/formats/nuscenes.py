"""nuScenes: JSON tables in `v1.0-*`, with 3D boxes for the key frames of each scene."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from feint.core.errors import FeintError, require
from feint.video.formats.index import ClassNames, IndexBuilder, Label
from feint.video.formats.projection import Floats, Pose, corners_of, project
from feint.video.formats.request import Request
from feint.video.formats.text import Row, read_json
from feint.video.frames import ImageFile, check_size

T = TypeVar("T")

VERSIONS = "v1.0-trainval", "v1.0-mini"  # in order of preference, before any other
CAMERAS = "CAM_FRONT", "CAM_BACK"
PEDESTRIANS = "adult", "child", "construction_worker", "police_officer", "stroller", "wheelchair"
MERGED = {  # any other category is a class under its own name
    "vehicle.car": "car",
    **{f"human.pedestrian.{kind}": "pedestrian" for kind in PEDESTRIANS},
    "vehicle.bicycle": "bicycle",
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.truck": "truck",
    "vehicle.trailer": "trailer",
    "vehicle.construction": "construction_vehicle",
    "movable_object.barrier": "barrier",
    "movable_object.trafficcone": "traffic_cone",
}


class Camera(NamedTuple):
    channel: str
    pose: Pose  # on the vehicle
    intrinsic: Floats


class View(NamedTuple):
    """A key frame of one camera."""

    sample: str
    camera: Camera
    ego_pose: str
    image: ImageFile


@dataclass(frozen=True)
class World:
    """The 3D boxes of each sample, and the vehicle's pose for each view."""

    classes: tuple[str, ...]
    objects: dict[str, "array[float]"]  # twelve numbers each: class, track, centre, size, quaternion
    poses: dict[str, Pose]

    def labels(self, view: View) -> Iterator[Label]:
        if view.sample in self.objects:
            kinds, *geometry = np.split(np.array(self.objects[view.sample]).reshape(-1, 12), [2, 5, 8], axis=1)
            corners = view.camera.pose.inward(self.poses[view.ego_pose].inward(corners_of(*geometry)))
            for row, box in project(corners, view.camera.intrinsic, view.image.size):
                yield Label(self.classes[int(kinds[row, 0])], box, track=int(kinds[row, 1]))


def find(path: Path) -> Path | None:
    folders = [path, *(path / version for version in VERSIONS), *sorted(path.glob("v1.0-*"))]
    return next((folder for folder in folders if (folder / "sample_data.json").is_file()), None)


def read(tables: Path, request: Request) -> IndexBuilder:
    channels = {part.upper() for part in request.parts if part.upper().startswith("CAM_")}
    scene_parts = tuple(part for part in request.parts if part.upper() not in channels)
    names = _by_token(tables / "scene.json", lambda row: str(row["name"]))
    picked, notes = request.with_parts(scene_parts).pick("scene", names.values())
    scenes = _samples(tables, {token: name for token, name in names.items() if name in picked})
    views = _views(tables, {sample for samples in scenes.values() for sample in samples}, channels or set(CAMERAS))
    for channel in sorted(channels - views.keys()):
        raise FeintError(f"{request.source}: {channel} has no key frames here. The usual are {' and '.join(CAMERAS)}.")
    world = _world(tables, [view for camera in views.values() for view in camera.values()])
    index = IndexBuilder(request, ClassNames(world.classes, ("car", "pedestrian")), labelled=bool(world.objects))
    index.notes += notes
    for scene in picked:
        clips = []
        for channel, camera in sorted(views.items(), key=lambda item: _looks_back(item[0])):
            # Played backwards, the view from the rear looks like driving forwards.
            sign = -1 if _looks_back(channel) else 1
            listed = {sign * step: camera[sample] for step, sample in enumerate(scenes[scene]) if sample in camera}
            present = {step: view.image for step, view in listed.items() if view.image.path.is_file()}
            index.skip("key frame(s) whose image is missing", len(listed) - len(present))
            clips += [(abs(step), frames, listed[step]) for step, frames in index.windows(present)]
        for _, frames, view in sorted(clips, key=lambda clip: clip[0]):
            index.add(frames, world.labels(view), scene)
    return index


def _looks_back(channel: str) -> bool:
    return channel.startswith("CAM_BACK")


def _samples(tables: Path, scenes: dict[str, str]) -> dict[str, list[str]]:
    """Each scene's samples in order of time, by the scene's name."""
    rows = _by_token(tables / "sample.json", lambda row: (int(row["timestamp"]), row["scene_token"]))
    samples: dict[str, list[str]] = {name: [] for name in scenes.values()}
    for token, (_, scene) in sorted(rows.items(), key=lambda item: item[1]):
        if scene in scenes:
            samples[scenes[scene]].append(token)
    return samples


def _views(tables: Path, samples: set[str], channels: set[str]) -> dict[str, dict[str, View]]:
    """The key frames by camera channel, then by sample."""
    sensors = _by_token(tables / "sensor.json", lambda row: row["channel"])
    views: dict[str, dict[str, View]] = defaultdict(dict)

    def camera(row: Row) -> Camera | None:
        if (channel := sensors[row["sensor_token"]]) not in channels:
            return None
        return Camera(channel, _pose(row), np.array(row["camera_intrinsic"], float).reshape(3, 3))

    def keep(row: Row) -> None:
        if row["is_key_frame"] and row["sample_token"] in samples and row["calibrated_sensor_token"] in cameras:
            file, size = tables.parent / row["filename"], (int(row["width"]), int(row["height"]))
            check_size(file, size)
            lens, sample = cameras[row["calibrated_sensor_token"]], row["sample_token"]
            views[lens.channel][sample] = View(sample, lens, row["ego_pose_token"], ImageFile(str(file), size))

    cameras = _by_token(tables / "calibrated_sensor.json", camera)
    _scan(tables / "sample_data.json", keep)
    return views


def _world(tables: Path, views: list[View]) -> World:
    samples, wanted = {view.sample for view in views}, {view.ego_pose for view in views}
    poses = _by_token(tables / "ego_pose.json", lambda row: _pose(row) if row["token"] in wanted else None)
    for token in sorted(wanted - poses.keys()):
        raise FeintError(f"{tables / 'ego_pose.json'}: it lacks the pose {token}. Unpack the tables again.")
    categories = _by_token(tables / "category.json", lambda row: MERGED.get(row["name"], str(row["name"])))
    classes = tuple(dict.fromkeys([*MERGED.values(), *categories.values()]))
    kinds = _by_token(tables / "instance.json", lambda row: classes.index(categories[row["category_token"]]))
    tracks = {token: track for track, token in enumerate(kinds)}
    objects: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def keep(row: Row) -> None:
        if row["sample_token"] in samples:
            instance = row["instance_token"]
            numbers = [kinds[instance], tracks[instance], *row["translation"], *row["size"], *row["rotation"]]
            if len(numbers) != 12 or not any(row["rotation"]):
                raise ValueError("a box needs a translation and a size of 3 numbers, and a rotation of 4")
            objects[row["sample_token"]].extend(numbers)

    _scan(tables / "sample_annotation.json", keep)
    return World(classes, objects, poses)


def _pose(row: Row) -> Pose:
    return Pose.of(row["rotation"], row["translation"])


def _by_token(path: Path, convert: Callable[[Row], T | None]) -> dict[str, T]:
    """Each row's `convert(row)` by its token, leaving out those that give None."""
    table: dict[str, T] = {}

    def keep(row: Row) -> None:
        if (value := convert(row)) is not None:
            table[row["token"]] = value

    _scan(path, keep)
    return table


def _scan(path: Path, visit: Callable[[Row], None]) -> None:
    """Calls `visit` on each row as it is parsed. No row is kept, since the full tables have millions."""

    def checked(row: Row) -> None:
        try:
            visit(row)
        except FeintError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise FeintError(f"{path}, row {row.get('token')}: {cause}. Unpack the tables again.") from None

    require(path.is_file(), f"{path}: this table is missing. Unpack the tables again.")
    read_json(path, checked)
