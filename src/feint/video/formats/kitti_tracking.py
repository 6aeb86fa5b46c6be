"""KITTI's tracking benchmark: `image_02/SEQUENCE/FRAME.png` and `label_02/SEQUENCE.txt`."""

from collections import defaultdict
from pathlib import Path

from feint.core.errors import require
from feint.video.formats import kitti
from feint.video.formats.index import IndexBuilder, Label, parse_track
from feint.video.formats.request import Request, folders_in, images_in
from feint.video.formats.stray_labels import refuse_labelled
from feint.video.frames import Frame


def find(path: Path) -> Path | None:
    return kitti.home(path, "image_02")


def read(home: Path, request: Request) -> IndexBuilder:
    images, labels = home / "image_02", home / "label_02"
    index = IndexBuilder(request, kitti.CLASS_NAMES, labelled=labels.is_dir())
    if not index.labelled:
        refuse_labelled(home, {folder: images_in(folder) for folder in folders_in(images)})
    for sequence in index.pick("sequence", (folder.name for folder in folders_in(images))):
        objects = _objects(labels / f"{sequence}.txt") if index.labelled else {}
        for number, frames in index.windows(_frames(images / sequence)):
            index.add(frames, objects.get(number, ()), sequence)
    return index


def _frames(folder: Path) -> dict[int, Frame]:
    images = images_in(folder)
    for name, image in images.items():
        require(name.isdecimal(), f"{image.file}: a frame is named by its number, such as 000012. Rename or move it.")
    return {int(name): image for name, image in images.items()}


def _objects(path: Path) -> dict[int, list[Label]]:
    objects = defaultdict(list)
    for where, (frame, track), label in kitti.read_labels(path, lead=2):
        require(frame.isdecimal(), f"{where}: {frame!r} isn't a frame's number. Correct or remove the line.")
        name = "person_sitting" if label.name == "person" else label.name
        objects[int(frame)].append(label._replace(name=name, track=parse_track(track)))
    return objects
