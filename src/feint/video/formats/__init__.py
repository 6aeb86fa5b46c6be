"""The layouts that hold clips."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from feint.core.errors import FeintError, require
from feint.video.formats import coco, folders, kitti_object, kitti_tracking, nuscenes, synthetic
from feint.video.formats.index import ClipIndex, IndexBuilder
from feint.video.formats.request import Request


class Layout(NamedTuple):
    """`find` gives the file or folder to `read`, or None if a path has another layout."""

    find: Callable[[Path], Path | None]
    read: Callable[[Path, Request], IndexBuilder]


# In the order in which they are tried.
LAYOUTS = {
    "kitti-object": Layout(kitti_object.find, kitti_object.read),
    "kitti-tracking": Layout(kitti_tracking.find, kitti_tracking.read),
    "nuscenes": Layout(nuscenes.find, nuscenes.read),
    "coco": Layout(coco.find, coco.read),
    "folders": Layout(folders.find, folders.read),
}
VIDEOS = (".mp4", ".mov", ".avi", ".mkv", ".webm")


def read(source: str | Path, frames: int, stride: int) -> ClipIndex:
    """Indexes `synthetic` or a path, with any `@PART,PART`. No image is opened."""
    try:
        request = Request.parse(source, frames, stride)
        if (path := request.path) is None:
            return synthetic.read(request).finish("synthetic")
        for name, layout in LAYOUTS.items():
            if home := layout.find(path):
                return layout.read(home, request).finish(name)
    except OSError as error:
        raise FeintError(f"{error.filename or source}: it can't be read ({error.strerror}).") from None
    require(
        path.suffix.lower() not in VIDEOS,
        f"{path}: feint reads frames, not video files. Unpack it into a folder: ffmpeg -i {path.name} frames/%06d.png",
    )
    raise FeintError(
        f"{path}: this isn't a layout that feint knows. Give a folder with training/image_2 (KITTI object), "
        "training/image_02 (KITTI tracking) or v1.0-* (nuScenes), a COCO .json file, or a folder of frames."
    )
