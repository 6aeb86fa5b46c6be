"""COCO JSON: `images`, `annotations` and `categories` in one file."""

import mmap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import gcd, isfinite
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from feint.core.errors import FeintError, require
from feint.video.formats.footage import Index, Label, Vocabulary, check_classes
from feint.video.formats.request import Request, natural
from feint.video.formats.text import Row, read_json
from feint.video.frames import ImageFile, Size, check_size


class Picture(NamedTuple):
    """An entry of `images`."""

    id: str
    file: str
    size: Size | None
    number: int | None


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() == ".json" else None
    files = sorted(file for folder in (path, path / "annotations") for file in folder.glob("[!.]*.json"))
    files = list(filter(_may_be_coco, files))
    require(len(files) < 2, f"{path}: it holds several COCO files ({', '.join(f.name for f in files)}). Name one.")
    return files[0] if files else None


def read(path: Path, request: Request) -> Index:
    document = read_json(path, _without_masks)
    require(
        isinstance(document, dict) and document.get("images"),
        f"{path}: it lists no 'images'. A COCO file has 'images', 'annotations' and 'categories'.",
    )
    classes = _classes(path, document)
    names = tuple(dict.fromkeys(classes.values()))
    index = Index(request, Vocabulary(names, names), labelled="annotations" in document)
    sequences = _sequences(path, document)
    labels = _labels(path, document, classes, {picture.id for pictures in sequences.values() for picture in pictures})
    picked = index.pick("sequence", sequences)
    folder, step = _image_folder(path, sequences[picked[0]][0].file), _step(sequences)
    for sequence in picked:
        pictures = _numbered(path, sequence, sequences[sequence], step)
        for number, frames in index.windows({n: _image(path, folder, picture) for n, picture in pictures.items()}):
            index.add(frames, labels.get(pictures[number].id, ()), sequence)
    return index


def _may_be_coco(path: Path) -> bool:
    """Tells a COCO file from other JSON beside the frames, without parsing either."""
    if not path.stat().st_size:
        return True  # perhaps a failed export, which mustn't pass for footage without labels
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find('"images"'.encode(code)) >= 0 for code in ("utf-8", "utf-16-le"))


def _without_masks(row: Row) -> Row:
    row.pop("segmentation", None)  # most of a file's bytes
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
            classes[key] = spellings.setdefault(name.casefold(), name)
    check_classes(path, len(spellings))
    return {key: classes[key] for key in sorted(classes, key=natural)}


def _sequences(path: Path, document: Row) -> dict[str, list[Picture]]:
    """By the video's name, else its id, else the folder."""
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
    """By id, if every video has a name of its own."""
    names = {_id(row.get("id")): str(row["name"]) for _, row in _rows(path, document, "videos") if row.get("name")}
    return names if len(set(names.values())) == len(document.get("videos", [])) else {}


def _picture(where: str, row: Row) -> Picture:
    size = (int(row["width"]), int(row["height"])) if row.get("width") and row.get("height") else None
    if size:
        check_size(where, size)
    number = None if row.get("frame_id") is None else int(row["frame_id"])
    return Picture(_id(row["id"]), str(row["file_name"]).replace("\\", "/"), size, number)


def _labels(path: Path, document: Row, classes: dict[str, str], images: set[str]) -> dict[str, list[Label]]:
    labels = defaultdict(list)
    for where, row in _rows(path, document, "annotations"):
        with _fields(where):
            image, category = _id(row["image_id"]), _id(row["category_id"])
            require(image in images, f"{where}: no image has the id {image}. Add it, or remove the annotation.")
            require(category in classes, f"{where}: no category has the id {category}. Add it to 'categories'.")
            x, y, width, height = _bbox(where, row["bbox"])
            crowd = bool(int(row.get("iscrowd") or 0))
        labels[image].append(Label(classes[category], (x, y, x + width, y + height), region=crowd))
    return labels


def _bbox(where: str, given: Any) -> list[float]:
    numbers = [float(number) for number in given] if isinstance(given, list) else []
    if len(numbers) != 4 or not all(map(isfinite, numbers)) or min(numbers[2:]) < 0:
        raise FeintError(f"{where}: {given} isn't a bbox. Give x, y, and a width and a height of 0 or more.")
    return numbers


def _step(sequences: dict[str, list[Picture]]) -> int:
    """n, where only every nth frame is in the file."""
    numbers = ([p.number for p in pictures if p.number is not None] for pictures in sequences.values())
    return gcd(*(b - a for run in numbers for a, b in pairwise(run))) or 1


def _numbered(path: Path, sequence: str, pictures: list[Picture], step: int) -> dict[int, Picture]:
    """By `frame_id`, or else by place in the natural order of the file names."""
    numbered = {picture.number // step: picture for picture in pictures if picture.number is not None}
    require(
        len(numbered) in (0, len(pictures)),
        f"{path}: in sequence {sequence!r}, a frame_id is missing or repeated. Give each image of a video its own.",
    )
    return numbered or dict(enumerate(sorted(pictures, key=lambda picture: natural(picture.file))))


def _image_folder(path: Path, file: str) -> Path:
    """Where file names start from: beside the JSON or above it, in the places that labelling tools use."""
    split = path.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
    folders = [top / inner for top in path.parents[:2] for inner in ("", "images", "data", split, f"images/{split}")]
    return next((folder for folder in folders if (folder / file).is_file()), path.parent)


def _image(path: Path, folder: Path, picture: Picture) -> ImageFile:
    file = folder / picture.file
    require(file.is_file(), f"{file}: {path.name} lists this image, but it is missing. Add it, or correct file_name.")
    return ImageFile(str(file), picture.size)
