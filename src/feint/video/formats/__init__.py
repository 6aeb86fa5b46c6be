"""The layouts that hold clips."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from feint.core.errors import FeintError
from feint.video.formats import coco, folders, kitti_object, kitti_tracking, mot, nuscenes, synthetic, videos, yolo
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
    "mot": Layout(mot.find, mot.read),
    "yolo": Layout(yolo.find, yolo.read),
    "video": Layout(videos.find, videos.read),
    "folders": Layout(folders.find, folders.read),
}


def read(source: str | Path, frames: int, stride: int) -> ClipIndex:
    """Indexes `synthetic` or a path, with any `@PART,PART`."""
    try:
        request = Request.parse(source, frames, stride)
        if (path := request.path) is None:
            return synthetic.read(request).finish("synthetic")
        for name, layout in LAYOUTS.items():
            if name in ("mot", "yolo") and folders.picks_unlabelled(path, request):
                continue
            if home := layout.find(path):
                return layout.read(home, request).finish(name)
    except OSError as error:
        raise FeintError(f"{error.filename or source}: it can't be read ({error.strerror}).") from None
    raise FeintError(
        f"{path}: this isn't a layout that feint knows. Give a video file (MP4, MOV, AVI, MKV or WebM), a COCO .json "
        "file, a YOLO data.yaml, or a folder of videos, of frames, or of MOT, KITTI or nuScenes data."
    )
