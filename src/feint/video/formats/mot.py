"""MOT sequences: frames in `img1/` or a video file, and a line for each box in `gt/gt.txt` or beside the video."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from feint.core.errors import require
from feint.video.formats.decoding import VideoFile
from feint.video.formats.index import NO_TRACK, ClassNames, IndexBuilder, Label
from feint.video.formats.own_splits import split_in
from feint.video.formats.request import Request, files_in, files_under, folders_under, images_in, name_within
from feint.video.formats.text import read_lines, read_number, starts_like
from feint.video.frames import VIDEO_SUFFIXES, Frame

LINE = rb"\A\W*\d+(\.0*)?([,;\t \"]+[-+\d.e]+){5}"
PEDESTRIAN = "pedestrian"
# The benchmark's classes, from 1. Those that look like pedestrians are ignored when pedestrians are scored.
BENCHMARK = (
    *(PEDESTRIAN, "person_on_vehicle", "car", "bicycle", "motorbike", "non_motorized_vehicle", "static_person"),
    *("distractor", "occluder", "occluder_on_ground", "occluder_full", "reflection", "crowd"),
)
LOOKALIKES = dict.fromkeys(("person_on_vehicle", "static_person", "distractor", "reflection", "crowd"), PEDESTRIAN)


def find(path: Path) -> Path | None:
    home = path.parent if path.name == "img1" else path
    return home if any(_sequences(home).values()) else None


def read(home: Path, request: Request) -> IndexBuilder:
    label_files = _sequences(home)
    places = name_within(home, list(label_files))
    splits = {name: split_in(Path(name).parent) for name in places}
    # A split's name stands for its sequences.
    parts = [name for part in request.parts for name in [n for n in places if splits[n] == part] or [part]]
    picked, notes = request.with_parts(parts).pick("sequence", places)
    labelled = {name: file for name in picked if (file := label_files[places[name]])}
    require(labelled, f"{request.source}: these have no labels. To use one without, give its own path.")
    objects = {name: _read_objects(file, notes) for name, file in labelled.items()}
    boxes = [label for sequence in objects.values() for labels in sequence.values() for label in labels]
    names = tuple(dict.fromkeys(label.name or "" for label in boxes))
    used = {label.name for label in boxes if not label.region} - LOOKALIKES.keys()
    require(boxes, f"{next(iter(labelled.values()))}: it is empty. Export it again, or remove it to go without labels.")
    require(used, f"{home}: every line of its labels is one to ignore. Objects have a 1 in column 7.")
    defaults = tuple(sorted(name for name in names if name in used))
    index = IndexBuilder(request, ClassNames(tuple(dict.fromkeys(defaults + names)), defaults, LOOKALIKES))
    index.notes += notes
    index.skip("sequence(s) without labels", len(picked) - len(labelled))
    for name, labels in objects.items():
        place = places[name]
        frames = VideoFile.scan(place).frames() if place.is_file() else _number_images(place / "img1")
        require(
            place.is_dir() or max(labels, default=0) <= len(frames),
            f"{labelled[name]}: it has labels for frame {max(labels, default=0):,}, but {place.name} has "
            f"{len(frames):,} frames. Give the whole video that was labelled.",
        )
        index.skip("labelled frame(s) whose image is missing", len(labels.keys() - frames.keys()))
        for number, clip in index.windows(frames):
            index.add(clip, labels.get(number, ()), name, splits[name])
    return index


def _sequences(home: Path) -> dict[Path, Path | None]:
    """Each folder with an `img1` and each other video file, with its label file if it has one."""
    found = {folder: _truth_in(folder) for folder in folders_under(home) if (folder / "img1").is_dir()}
    videos = [video for video in files_under(home, VIDEO_SUFFIXES) if video.parent not in found]
    return found | {video: _labels_of(video) for video in videos}


def _truth_in(folder: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / "gt/gt.txt", folder / "gt.txt")), None)


def _labels_of(video: Path) -> Path | None:
    for file in (video.parent / inner / (video.stem + end) for inner in ("", "gt") for end in (".txt", ".csv")):
        if file.is_file() and starts_like(file, LINE):
            return file
    truth = _truth_in(video.parent)
    return truth if truth and len(files_in(video.parent, VIDEO_SUFFIXES)) == 1 else None


def _number_images(folder: Path) -> Mapping[int, Frame]:
    """By the number that ends each name. If names count from 0, the first is still frame 1."""
    frames: dict[int, Frame] = {}
    for stem, image in images_in(folder).items():
        digits = re.findall(r"\d+$", stem)
        require(
            digits and frames.setdefault(int(digits[0]), image) is image,
            f"{image.file}: a frame's name ends in a number of its own, such as 000012. Rename or move it.",
        )
    return {number + (0 in frames): frame for number, frame in frames.items()}


def _read_objects(path: Path, notes: list[str]) -> dict[int, list[Label]]:
    """By frame."""
    rows, listing = _read_rows(path), path.with_name("labels.txt")
    own = [name for _, name in read_lines(listing)] if listing.is_file() else []
    objects = defaultdict(list)
    # In the benchmark's first edition, a line has ten columns and the last three are a place in the world.
    eighth = {row[7] for row in rows.values() if len(row) > 9}
    require(
        own or len(eighth) < 2 or not all(value >= 0 and value.is_integer() for value in eighth),
        f"{path}: column 8 seems to hold classes. Name them in {listing}, one a line, from class 1 on.",
    )
    for where, row in rows.items():
        frame, track, left, top, width, height = row[:6]
        kind = row[7] if len(row) > 7 and (own or len(row) < 10) and row[7] != -1 else 1.0
        require(
            kind.is_integer() and 1 <= kind <= len(own or BENCHMARK),
            f"{where}: class {kind:g} has no name. Name the classes in {listing}, one a line, from class 1 on.",
        )
        name, ignored = (own or BENCHMARK)[int(kind) - 1], len(row) > 6 and row[6] == 0
        if not own and kind != 1 and not ignored:
            notes.append(f"Class {kind:g} is {name}, as in the MOT benchmark. A {listing.name} gives other names.")
        name = LOOKALIKES.get(name, name) if ignored else name
        box = left, top, left + width, top + height
        objects[int(frame)].append(Label(name, box, ignored, max(int(track), NO_TRACK)))
    notes[:] = dict.fromkeys(notes)
    return objects


def _read_rows(path: Path) -> dict[str, list[float]]:
    """Each line's numbers, by where it is."""
    rows: dict[str, list[float]] = {}
    columns = 0
    for number, line in read_lines(path):
        where, separator = f"{path}, line {number}", next((mark for mark in ";\t," if mark in line), None)
        if not (line := line.rstrip(",; \t")):
            continue
        row = rows[where] = [read_number(where, field.strip(' "')) for field in line.split(separator)]
        columns = columns or max(len(row), 6)
        require(
            len(row) == columns <= 10,
            f"{where}: it has {len(row)} columns. Every line needs frame, track, left, top, width and height, "
            "and the same number of others, up to four.",
        )
        require(
            row[0] >= 1 and row[0].is_integer() and row[1].is_integer() and abs(row[1]) < 2**53,
            f"{where}: frame {row[0]:g}, track {row[1]:g}. Both are whole numbers, and frames count from 1.",
        )
        require(min(row[4:6]) >= 0, f"{where}: its width or height is below 0. Correct or remove the line.")
    return rows
