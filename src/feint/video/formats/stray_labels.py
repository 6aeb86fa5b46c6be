"""Finds labels that belong to a folder of images, so that it isn't read as unlabelled."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from feint.core.errors import FeintError
from feint.video.formats.text import contains
from feint.video.frames import ImageFile

LABEL_FOLDER = re.compile(r"([a-z]+[_-])?(labels?|annotations?|anns?|gt)([_-][a-z\d]+)?", re.I)
KITTI_FOLDERS = {"image_2": "label_2", "image_02": "label_02"}  # feint reads these, so leaving them out is a choice
IMAGE_FOLDERS = "images", "jpegimages", "img", "imgs", "data", "frames", "sequences"

# Files that label a whole folder, by their path from that folder or one above it.
KNOWN_FILES = {
    "gt/gt.txt": "MOT",
    "gt.txt": "MOT",
    "_annotations.*": "Roboflow",
    "groundtruth*.txt": "single-object tracking",
}
# Files named after one image or its folder, by their suffix and their first bytes.
SIDECARS = (
    (".txt", rb"\A\W*\d+(\.0)?([ \t]+[-+\d.e]+){4}", "YOLO"),
    (".txt", rb"\A\W*\d+(, *[-+\d.e]+){5}", "MOT or VisDrone"),
    (".txt", rb"(?m)^[A-Za-z]\w*( [-+\d.e]+){14}", "KITTI"),
    (".xml", rb"<annotation[ >]", "Pascal VOC"),
    (".json", rb'"shapes"', "LabelMe"),
    (".json", rb'"(objects|bbox|box2d|annotations)"', "JSON"),
)
# Files that list images by name, by a word that shows that they hold boxes too.
LISTS = {
    '"category_id"': "COCO",
    " xtl=": "CVAT",
    '"rectanglelabels"': "Label Studio",
    "shape_attributes": "VIA",
    '"coordinates"': "Create ML",
    '"box2d"': "BDD100K",
    "xmin": "box",
    "bbox": "box",
}


def refuse_labelled(home: Path, folders: Mapping[Path, Mapping[str, ImageFile]]) -> None:
    """Raises if labels lie with any of these folders under `home`. Each comes with its images, by stem."""
    for file, kind in _find_labels(home, folders):
        readable = kind == "COCO" or file.name.endswith(".coco.json")
        advice = "Give that file as the data" if readable else "feint can't read them yet. Convert them to COCO JSON"
        raise FeintError(
            f"{home}: these images have {kind} labels ({file}). {advice}, "
            "or copy the images to a folder of their own to use them without labels."
        )


def _find_labels(home: Path, folders: Mapping[Path, Mapping[str, ImageFile]]) -> Iterator[tuple[Path, str]]:
    nearby: dict[Path, list[Path]] = defaultdict(list)  # each folder that may hold labels, and the image folders
    for folder in folders:
        for root in _roots(home, folder):
            nearby[root].append(folder)
    for root, inner in nearby.items():
        for pattern, kind in KNOWN_FILES.items():
            yield from ((file, kind) for file in sorted(root.glob(pattern)))
        label_folders = [path for path in root.glob("*") if LABEL_FOLDER.fullmatch(path.name) and path.is_dir()]
        names = set()
        for folder in inner:
            images, parts = folders[folder], folder.resolve().relative_to(root).parts
            chosen = [path for path in label_folders if path.name != KITTI_FOLDERS.get("".join(parts[:1]))]
            places = [path.joinpath(*parts[start:]) for path in chosen for start in range(len(parts) + 1)]
            for place in places if parts else [root, *places]:
                yield from _sidecars(place, {*images, folder.name})
            names |= {images[stem].path.name for stem in sorted(images)[:: len(images) // 4 + 1]}
        for place in root, *label_folders:
            yield from _lists(place, names)


def _roots(home: Path, folder: Path) -> Iterator[Path]:
    """The folder, its parent, and those above that lie within `home` or hold a folder such as `images`."""
    folder = folder.resolve()
    yield folder
    for depth, parent in enumerate(folder.parents[:4]):
        through = folder.relative_to(parent).parts[0].casefold()
        if not depth or parent.is_relative_to(home.resolve()) or (depth < 3 and through in IMAGE_FOLDERS):
            yield parent


def _sidecars(folder: Path, stems: set[str]) -> Iterator[tuple[Path, str]]:
    for file in _files(folder, {suffix for suffix, _, _ in SIDECARS}):
        if file.stem in stems or Path(file.stem).stem in stems:  # a.txt or a.png.txt
            with file.open("rb") as stream:
                start = stream.read(4096).replace(b"\0", b"")  # without the zeros, UTF-16 matches too
            for suffix, pattern, kind in SIDECARS:
                if file.suffix.lower() == suffix and re.search(pattern, start):
                    yield file, kind


def _lists(folder: Path, names: set[str]) -> Iterator[tuple[Path, str]]:
    for file in _files(folder, {".json", ".jsonl", ".xml", ".csv"}):
        kind = next((kind for word, kind in LISTS.items() if contains(file, word)), None)
        # CVAT lists no images for a video, only tracks.
        if kind and ((kind, file.name) == ("CVAT", "annotations.xml") or any(contains(file, name) for name in names)):
            yield file, kind


def _files(folder: Path, suffixes: set[str]) -> list[Path]:
    files = (file for file in folder.glob("[!.]*") if file.suffix.lower() in suffixes)
    return sorted(file for file in files if file.is_file() and os.access(file, os.R_OK))
