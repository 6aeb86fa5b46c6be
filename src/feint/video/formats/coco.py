"""COCO JSON: `images`, `annotations` and `categories` in one file, or in one for each split."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import cos, gcd, isfinite, radians, sin
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from feint.core.errors import FeintError, require
from feint.video.formats.index import Box, ClassNames, IndexBuilder, Label, check_classes, parse_track
from feint.video.formats.ordering import clips_by_name, step_across
from feint.video.formats.own_splits import role_of
from feint.video.formats.request import Request, files_in, folders_in, natural_key
from feint.video.formats.text import Row, contains, read_json
from feint.video.frames import ImageFile, Size, check_size

ROBOFLOW = "_annotations.coco.json"


class ImageEntry(NamedTuple):
    """An entry of `images`."""

    id: str
    file: str
    size: Size | None
    number: int | None


class Subset(NamedTuple):
    """What one file holds. `labels` go by image id, and are None if it has no `annotations`."""

    path: Path
    classes: list[str]
    sequences: dict[str, list[ImageEntry]]
    labels: dict[str, list[Label]] | None


def find(path: Path) -> Path | None:
    return path if _files(path) else None


def read(home: Path, request: Request) -> IndexBuilder:
    """Parts pick sequences of a single file, and splits of an export that has a file for each."""
    files = _files(home)
    picked, notes = ([""], []) if "" in files else request.pick("split", files)
    subsets = {split: _read_subset(file, alone=len(picked) == 1) for split, file in files.items() if split in picked}
    labelled = {split: subset for split, subset in subsets.items() if subset.labels is not None}
    names = tuple(dict.fromkeys(name for subset in subsets.values() for name in subset.classes))
    index = IndexBuilder(request, ClassNames(names, names), labelled=bool(labelled))
    index.notes += notes
    index.skip("split(s) without annotations", len(subsets) - len(labelled or subsets))
    stems = [
        [_stem(p) for pictures in s.sequences.values() for p in pictures if p.number is None] for s in subsets.values()
    ]
    step = step_across(index, stems)
    for split, subset in (labelled or subsets).items():
        _add_clips(index, subset, split, step)
    return index


def _files(path: Path) -> dict[str, Path]:
    """The files by split. One that stands alone has an empty name."""
    if path.is_file():
        return {"": path} if path.suffix.lower() == ".json" else {}
    files = [file for folder in (path, path / "annotations") for file in files_in(folder, (".json",))]
    files = list(filter(_may_be_coco, files))
    if len(files) == 1:
        return {"": files[0]}
    if not files:
        return {folder.name: file for folder in folders_in(path) if (file := folder / ROBOFLOW).is_file()}
    instances = {file.stem.removeprefix("instances_"): file for file in files if file.stem.startswith("instances_")}
    require(
        instances or len({role_of(file.stem) for file in files} - {None}) == len(files),
        f"{path}: it holds several COCO files ({', '.join(file.name for file in files)}). Name one.",
    )
    return instances or {file.stem: file for file in files}


def _read_subset(path: Path, alone: bool) -> Subset:
    document = read_json(path, _without_masks)
    require(
        isinstance(document, dict) and (document.get("images") or (not alone and "images" in document)),
        f"{path}: it lists no 'images'. A COCO file has 'images', 'annotations' and 'categories'.",
    )
    classes, sequences = _classes(path, document), _sequences(path, document)
    labels = _labels(path, document, classes, {picture.id for pictures in sequences.values() for picture in pictures})
    return Subset(path, list(classes.values()), sequences, labels if "annotations" in document else None)


def _add_clips(index: IndexBuilder, subset: Subset, split: str, name_step: float) -> None:
    path, _, sequences, labels = subset
    if not (picked := sorted(sequences, key=natural_key) if split else index.pick("sequence", sequences)):
        return
    folder, step = _image_folder(path, sequences[picked[0]][0].file), _step(sequences)
    images = {picture: _image(path, folder, picture) for sequence in picked for picture in sequences[sequence]}
    for sequence in picked:
        for video, clip in _clips(index, path, sequence, sequences[sequence], step, name_step):
            frames = [images[picture] for picture in clip]
            index.add(frames, (labels or {}).get(clip[-1].id, ()), f"{split}/{sequence}/{video}", split)


def _may_be_coco(path: Path) -> bool:
    """An empty file counts: it may be a failed export, whose images mustn't be read as unlabelled."""
    return not path.stat().st_size or contains(path, '"images"')


def _without_masks(row: Row) -> Row:
    """Masks are most of a file's bytes, so only their kind is kept."""
    if mask := row.pop("segmentation", None):
        row["segmentation"] = "rle" if isinstance(mask, dict) else "polygon"
    return row


def _rows(path: Path, document: Row, table: str) -> Iterator[tuple[str, Row]]:
    rows = document.get(table, [])
    require(isinstance(rows, list), f"{path}: {table!r} must be a list.")
    for place, row in enumerate(rows):
        where = f"{path}, {table}[{place}]"
        require(isinstance(row, dict), f"{where}: expected an object in braces. Correct or remove it.")
        yield where, row


@contextmanager
def _fields(where: str) -> Iterator[None]:
    try:
        yield
    except FeintError:
        raise
    except KeyError as error:
        raise FeintError(f"{where}: it has no {error}. Add one, or remove the entry.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise FeintError(f"{where}: a field has the wrong kind of value ({error}). Correct it.") from None


def _id(value: object) -> str:
    """Exporters write one id as 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _classes(path: Path, document: Row) -> dict[str, str]:
    """Names by id, in the order of the ids. Names that differ only in case are one class."""
    classes, spellings = {}, dict[str, str]()
    for where, row in _rows(path, document, "categories"):
        with _fields(where):
            name, key = str(row["name"]).strip(), _id(row["id"])
            require(name and row["name"] is not None, f"{where}: its name is empty. Give it one.")
            require(key not in classes, f"{where}: an earlier category has the id {key} too. Give each its own.")
            if not _is_empty_root(path, document, row):
                classes[key] = spellings.setdefault(name.casefold(), name)
    check_classes(path, len(spellings))
    return {key: classes[key] for key in sorted(classes, key=natural_key)}


def _is_empty_root(path: Path, document: Row, category: Row) -> bool:
    """Roboflow adds a category 0 that is only the parent of the others."""
    return (
        (_id(category["id"]), category.get("supercategory")) == ("0", "none")
        and any(row.get("supercategory") == category["name"] for _, row in _rows(path, document, "categories"))
        and not any(_id(row.get("category_id")) == "0" for _, row in _rows(path, document, "annotations"))
    )


def _sequences(path: Path, document: Row) -> dict[str, list[ImageEntry]]:
    """The images, grouped by their video's name, else its id, else their folder."""
    videos = _video_names(path, document)
    sequences, seen = defaultdict(list), set()
    for where, row in _rows(path, document, "images"):
        with _fields(where):
            picture = _picture(where, row)
        require(picture.id not in seen, f"{where}: an earlier image has the id {picture.id} too. Give each its own.")
        seen.add(picture.id)
        video = str(PurePosixPath(picture.file).parent) if row.get("video_id") is None else _id(row["video_id"])
        sequences[videos.get(video, video)].append(picture)
    return sequences


def _video_names(path: Path, document: Row) -> dict[str, str]:
    """Each video's name by its id. Empty unless every video has a name of its own."""
    names = {_id(row.get("id")): str(row["name"]) for _, row in _rows(path, document, "videos") if row.get("name")}
    return names if len(set(names.values())) == len(document.get("videos", [])) else {}


def _picture(where: str, row: Row) -> ImageEntry:
    size = (int(row["width"]), int(row["height"])) if row.get("width") and row.get("height") else None
    if size:
        check_size(where, size)
    number = None if row.get("frame_id") is None else int(row["frame_id"])
    return ImageEntry(_id(row["id"]), str(row["file_name"]).replace("\\", "/"), size, number)


def _labels(path: Path, document: Row, classes: dict[str, str], images: set[str]) -> dict[str, list[Label]]:
    labels = defaultdict(list)
    for where, row in _rows(path, document, "annotations"):
        with _fields(where):
            image, category = _id(row["image_id"]), _id(row["category_id"])
            require(image in images, f"{where}: no image has the id {image}. Add it, or remove the annotation.")
            require(category in classes, f"{where}: no category has the id {category}. Add it to 'categories'.")
            labels[image].append(Label(classes[category], _corners(where, row), _is_ignored(row), _track(row)))
    require(
        not labels or not all(label.region for found in labels.values() for label in found),
        f"{path}: every annotation has iscrowd or ignore set, so there is no object to find. Set them to 0 on objects.",
    )
    return labels


def _is_ignored(row: Row) -> bool:
    """CVAT, which writes `attributes`, sets `iscrowd` on every object that was drawn as a mask."""
    cvat_mask = isinstance(row.get("attributes"), dict) and row.get("segmentation") == "rle"
    return bool(int(row.get("ignore") or 0) or (int(row.get("iscrowd") or 0) and not cvat_mask))


def _track(row: Row) -> int:
    attributes = row["attributes"] if isinstance(row.get("attributes"), dict) else {}
    return parse_track(row.get("track_id", row.get("instance_id", attributes.get("track_id"))))


def _corners(where: str, row: Row) -> Box:
    """CVAT gives a rotated box as it was before it was turned about its centre. This bounds the turned box."""
    x, y, width, height = _bbox(where, row["bbox"])
    attributes = row.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    require(isfinite(degrees), f"{where}: its rotation is {degrees}. Give it in degrees.")
    if degrees and row.get("segmentation") != "rle":  # a mask's box already bounds it
        along, across = abs(cos(radians(degrees))), abs(sin(radians(degrees)))
        wide, high = width * along + height * across, width * across + height * along
        x, y, width, height = x + (width - wide) / 2, y + (height - high) / 2, wide, high
    return x, y, x + width, y + height


def _bbox(where: str, given: Any) -> list[float]:
    numbers = [float(number) for number in given] if isinstance(given, list) else []
    if len(numbers) != 4 or not all(map(isfinite, numbers)) or min(numbers[2:]) < 0:
        raise FeintError(f"{where}: {given} isn't a bbox. Give x, y, and a width and a height of 0 or more.")
    return numbers


def _step(sequences: dict[str, list[ImageEntry]]) -> int:
    """The step between `frame_id`s: n if the file has only every nth frame."""
    numbers = ([p.number for p in pictures if p.number is not None] for pictures in sequences.values())
    return gcd(*(b - a for run in numbers for a, b in pairwise(run))) or 1


def _clips(
    index: IndexBuilder, path: Path, sequence: str, pictures: list[ImageEntry], step: int, name_step: float
) -> list[tuple[str, list[ImageEntry]]]:
    """Each clip, by `frame_id` or else by file name. File names may show that the sequence holds several videos."""
    numbered = {picture.number // step: picture for picture in pictures if picture.number is not None}
    require(
        len(numbered) in (0, len(pictures)),
        f"{path}: in sequence {sequence!r}, a frame_id is missing or repeated. Give each image of a video its own.",
    )
    if numbered:
        return [("", clip) for _, clip in index.windows(numbered)]
    clips = clips_by_name(index, path, [_stem(picture) for picture in pictures], name_step)
    return [(video, [pictures[row] for row in rows]) for video, rows in clips]


def _stem(picture: ImageEntry) -> str:
    return str(PurePosixPath(picture.file).with_suffix(""))


def _image_folder(path: Path, file: str) -> Path:
    """Where file names start from: beside the JSON or above it, in the places that labelling tools use."""
    words = path.stem.split("_")  # instances_night_val.json goes with night_val/, or else with val/
    splits = ["_".join(words[start:]) for start in range(len(words))]
    places = ["", "images", "data", *(place for split in splits for place in (split, f"images/{split}"))]
    folders = [top / place for top in path.parents[:2] for place in places]
    return next((folder for folder in folders if (folder / file).is_file()), path.parent)


def _image(path: Path, folder: Path, picture: ImageEntry) -> ImageFile:
    file = folder / picture.file
    require(file.is_file(), f"{file}: {path.name} lists this image, but it is missing. Add it, or correct file_name.")
    return ImageFile(str(file), picture.size)
