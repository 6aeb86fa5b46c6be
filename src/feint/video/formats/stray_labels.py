"""Finds labels that belong to images or a video, so that they aren't read as unlabelled."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from feint.core.errors import FeintError
from feint.video.formats.request import files_in, folders_in
from feint.video.formats.text import contains, starts_like
from feint.video.frames import VIDEO_SUFFIXES, ImageFile

LABEL_FOLDER = re.compile(r"([a-z]+[_-])?(labels?|annotations?|anns?|gt)([_-][a-z\d]+)?", re.I)
KITTI_FOLDERS = {"image_2": "label_2", "image_02": "label_02"}  # feint reads these, so leaving them out is a choice
IMAGE_FOLDERS = "images", "jpegimages", "img", "imgs", "data", "frames", "sequences"

YOLO_LINE = rb"\A\W*\d+(\.0*)?([ \t]+[-+\d.,e]+){4}"
# Files that label a whole folder, by their path from that folder or one above it.
KNOWN_FILES = {
    "gt/gt.txt": "MOT",
    "gt.txt": "MOT",
    "_annotations.*": "Roboflow",
    "groundtruth*.txt": "single-object tracking",
}
# Files named after one image or its folder, by their suffix and their first bytes.
SIDECARS = (
    (".txt", YOLO_LINE, "YOLO"),
    (".txt", rb"\A\W*\d+(, *[-+\d.e]+){5}", "MOT or VisDrone"),
    (".txt", rb"(?m)^[A-Za-z]\w*( [-+\d.e]+){14}", "KITTI"),
    (".txt", rb"(?m)^\W*\d+([,; \t]+[-+\d.e]+){4}", "box"),
    (".xml", rb"<annotation[ >]", "Pascal VOC"),
    (".json", rb'"shapes"', "LabelMe"),
    (".json", rb'"(objects|bbox|box2d|annotations)"', "JSON"),
)
# Files that list images by name, by a word that shows that they hold boxes too.
LISTS = {
    '"category_id"': "COCO",
    " xtl=": "CVAT",
    '"rectanglelabels"': "Label Studio",
    '"videorectangle"': "Label Studio",
    "shape_attributes": "VIA",
    '"coordinates"': "Create ML",
    '"box2d"': "BDD100K",
    "xmin": "box",
    "bbox": "box",
}
# The header of a table of boxes.
BOX_COLUMNS = rb"(?i)\A[^\n]*(\bx1\b|x_min|bb_left|\b(x|left)\b.*\b(w|width)\b)"


def refuse_labelled(home: Path, folders: Mapping[Path, Mapping[str, ImageFile]]) -> None:
    """Raises if labels lie with any of these folders under `home`. Each comes with its images, by stem."""
    for file, kind in _find_labels(home, folders):
        readable = kind == "COCO" or file.name.endswith(".coco.json")
        advice = "Give that file as the data" if readable else "feint can't read them as they lie. Export them as COCO"
        raise FeintError(
            f"{home}: these images have {kind} labels ({file}). {advice}, "
            "or copy the images to a folder of their own to use them without labels."
        )


def has_labels(home: Path, folders: Mapping[Path, Mapping[str, ImageFile]]) -> bool:
    return any(_find_labels(home, folders))


def refuse_labelled_videos(videos: Iterable[Path]) -> None:
    by_folder = defaultdict(list)
    for video in videos:
        by_folder[video.parent].append(video)
    for folder, own in by_folder.items():
        for file, kind in _find_video_labels(folder, own):
            raise FeintError(
                f"{own[0] if len(own) == 1 else folder}: {kind} labels lie with this footage ({file}), and feint can't "
                "read them with a video file. Export them as MOT, under the video's name with .txt and beside it, or "
                "copy the footage to a folder of its own to use it without labels."
            )


def _find_video_labels(folder: Path, videos: list[Path]) -> Iterator[tuple[Path, str]]:
    """Labels that are named after a video or mention it. Where a folder has no other video, any labels in it count."""
    whole = len(files_in(folder, VIDEO_SUFFIXES)) == len(videos)
    named = re.compile(rf"(?<![^\W_])({'|'.join(re.escape(video.stem) for video in videos)})(?![^\W_])")
    for pattern, kind in KNOWN_FILES.items():
        yield from ((file, kind) for file in sorted(folder.glob(pattern)))
    inner, outer = ([p for p in folders_in(top) if LABEL_FOLDER.fullmatch(p.name)] for top in (folder, folder.parent))
    inner += [path for path in folders_in(folder) if path.name == "obj_train_data" or named.fullmatch(path.name)]
    below = [path for place in inner + outer for path in folders_in(place)]
    for place in folder, *inner, *outer, *below:
        every = (whole and (place in inner or place.parent in inner)) or (place != folder and named.search(place.name))
        files = _files(place, {".txt", ".json", ".jsonl", ".xml", ".csv"})
        yield from _sidecars(place, {file.stem for file in files if every or named.search(file.stem)})
        for file in files:
            listing = _kind_of_list(file)
            own = every or (whole and place == folder) or named.search(file.stem)
            if listing and (own or any(contains(file, video.name) for video in videos)):
                yield file, listing
            elif file.suffix == ".csv" and named.search(file.stem) and starts_like(file, BOX_COLUMNS):
                yield file, "box"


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
            for suffix, pattern, kind in SIDECARS:
                if file.suffix.lower() == suffix and starts_like(file, pattern):
                    yield file, kind


def _lists(folder: Path, names: set[str]) -> Iterator[tuple[Path, str]]:
    for file in _files(folder, {".json", ".jsonl", ".xml", ".csv"}):
        kind = _kind_of_list(file)
        # CVAT lists no images for a video, only tracks.
        if kind and ((kind, file.name) == ("CVAT", "annotations.xml") or any(contains(file, name) for name in names)):
            yield file, kind


def _kind_of_list(file: Path) -> str | None:
    return next((kind for word, kind in LISTS.items() if contains(file, word)), None)


def _files(folder: Path, suffixes: set[str]) -> list[Path]:
    return [file for file in files_in(folder, suffixes) if file.is_file() and os.access(file, os.R_OK)]
