"""YOLO folders: a text file of boxes for each image, with class names and splits in `data.yaml` or by folder."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from feint.core.errors import FeintError, require
from feint.video.formats.index import NO_TRACK, ClassNames, IndexBuilder, Label, parse_track
from feint.video.formats.ordering import clips_by_name, step_across
from feint.video.formats.own_splits import split_in
from feint.video.formats.request import Request, files_in, files_under, folders_under, images_in
from feint.video.formats.stray_labels import YOLO_LINE, refuse_labelled
from feint.video.formats.text import contains, read_lines, read_number, read_text, starts_like
from feint.video.frames import SUFFIXES, ImageFile

CONFIGS = ".yaml", ".yml"
NAME_LISTS = "classes.txt", "obj.names", "classes.names", "_darknet.labels"
MARGIN = 0.5  # how far past the image a share may reach, before it is taken for pixels

Folders = dict[Path, dict[str, ImageFile]]  # images by folder and stem


@dataclass(frozen=True)
class Legend:
    """What the numbers in label files mean. Without `names`, a class is called by its number."""

    names: dict[int, str]
    keypoints: bool = False


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in CONFIGS else None
    labelled, configs = any(map(_has_labels, folders_under(path))), _configs_in(path)
    if configs and (labelled or not files_under(path, SUFFIXES)):
        require(
            len(configs) == 1, f"{path}: it holds several YAML files ({', '.join(c.name for c in configs)}). Name one."
        )
        return configs[0]
    return path if labelled else None


def read(home: Path, request: Request) -> IndexBuilder:
    notes: list[str] = []
    config = _read_config(home) if home.is_file() else None
    splits = _listed_splits(home, config, notes) if config else _folder_splits(home, notes)
    picked, more = request.pick("split", splits)
    labelled = [split for split in picked if any(_label_files(splits[split]))]
    for split in set(picked) - set(labelled):
        refuse_labelled(home.parent if config else home, splits[split])
    legends = {
        folder: _legend(home, config) if config else _legend_near(folder)
        for split in labelled or picked
        for folder in splits[split]
    }
    stems = {split: [stem for images in splits[split].values() for stem in images] for split in splits}
    labels = {
        image: list(_read_labels(file, image, legends[image.path.parent]))
        for split in labelled
        for image, file in _label_files(splits[split])
    }
    named = [name for legend in legends.values() for name in legend.names.values()]
    numbered = sorted({label.name or "" for found in labels.values() for label in found} - set(named), key=int)
    names = tuple(dict.fromkeys(named + numbered))
    index = IndexBuilder(request, ClassNames(names, names), labelled=bool(labelled))
    index.notes += notes + more
    if numbered:
        index.notes.append(f"No data.yaml or classes.txt names the classes of {request.name}, so they go by number.")
    step = step_across(index, list(stems.values()))
    for split in picked:
        if labelled and split not in labelled:
            index.skip(f"image(s) of {split or 'a folder'} without any labels", len(stems[split]))
            continue
        for folder, images in splits[split].items():
            listed = list(images.values())
            for video, rows in clips_by_name(index, folder, list(images), step):
                index.add([listed[row] for row in rows], labels.get(listed[rows[-1]], ()), f"{folder}/{video}", split)
    _count_unmatched(index, [splits[split] for split in labelled], len(labels))
    return index


def _count_unmatched(index: IndexBuilder, splits: list[Folders], matched: int) -> None:
    if empty := sum(len(images) for split in splits for images in split.values()) - matched:
        index.notes.append(f"{empty:,} image(s) of {index.request.name} have no label file, and count as empty.")
    for folder in dict.fromkeys(folder for split in splits for folder in split):
        files = {file.stem for file in files_in(_label_folder(folder), (".txt",)) if file.name not in NAME_LISTS}
        index.skip("label file(s) without an image", len(files - images_in(folder).keys()))


def _label_folder(folder: Path) -> Path:
    """The last `images` in the path becomes `labels`. Where there is no such folder, labels lie beside the images."""
    for above in (folder, *folder.parents):
        if above.name.casefold() == "images":
            labels = above.with_name("labels") / folder.relative_to(above)
            return labels if labels.is_dir() else folder
    return folder


def _label_files(folders: Folders) -> Iterator[tuple[ImageFile, Path]]:
    for folder, images in folders.items():
        files = files_in(_label_folder(folder), (".txt",))
        yield from ((images[file.stem], file) for file in files if file.stem in images)


def _has_labels(folder: Path) -> bool:
    return any(starts_like(file, YOLO_LINE) for _, file in _label_files({folder: images_in(folder)}))


def _folder_splits(home: Path, notes: list[str]) -> dict[str, Folders]:
    splits: dict[str, Folders] = defaultdict(dict)
    for folder in folders_under(home):
        if images := images_in(folder):
            splits[split_in(folder.relative_to(home))][folder] = images
    for folders in splits.values():
        # A folder of previews or crops beside the data isn't a run of empty images.
        apart = [f for f in folders if _label_folder(f) == f and not any(_label_files({f: folders[f]}))]
        for folder in apart if len(apart) < len(folders) else ():
            if "images" not in folder.relative_to(home.parent).parts:
                notes.append(f"Left out: {len(folders.pop(folder)):,} image(s) in {folder.name}, which has no labels.")
    return splits


def _configs_in(folder: Path) -> list[Path]:
    files = [file for file in files_in(folder, CONFIGS) if contains(file, "names")]
    return [file for file in files if file.stem == "data"] or files


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.load(read_text(path), yaml.BaseLoader)  # it builds only text, so a class `no` isn't False
    except yaml.YAMLError as error:
        raise FeintError(f"{path}: this isn't valid YAML ({' '.join(str(error).split())}). Correct it.") from None
    require(isinstance(config, dict) and "names" in config, f"{path}: it has no 'names'. List the classes there.")
    return dict(config)


def _legend(path: Path, config: dict[str, Any]) -> Legend:
    given = config["names"]
    names = {str(number): name for number, name in enumerate(given)} if isinstance(given, list) else given
    require(
        isinstance(names, dict)
        and all(key.isdecimal() and name and isinstance(name, str) for key, name in names.items()),
        f"{path}: 'names' must be a list of classes, or give each one's number, as in 0: car.",
    )
    return Legend({int(key): names[key] for key in sorted(names, key=int)}, "kpt_shape" in config)


def _legend_near(folder: Path) -> Legend:
    for place in _label_folder(folder), folder, *folder.parents[:3]:
        if len(configs := _configs_in(place)) == 1:
            return _legend(configs[0], _read_config(configs[0]))
        for file in filter(Path.is_file, (place / name for name in NAME_LISTS)):
            return Legend(dict(enumerate(name for _, name in read_lines(file))))
    return Legend({})


def _listed_splits(path: Path, config: dict[str, Any], notes: list[str]) -> dict[str, Folders]:
    """Each of `train`, `val` and `test` gives folders, or text files that list images."""
    roots, splits, seen = [path.parent / str(config.get("path", "")), path.parent], {}, []
    for split in (key for key in config if key.casefold() in ("train", "val", "valid", "validation", "test")):
        entries = config[split] if isinstance(config[split], list) else [config[split]]
        files: list[Path] = []
        for entry in (str(entry) for entry in entries if entry not in ("", "null", "~")):
            if (place := _locate(entry, roots)) is None:
                notes.append(f"{path.name} gives {entry} for {split}, which isn't there.")
            else:
                files += files_under(place, SUFFIXES) if place.is_dir() else _listed_images(place, roots)
        if files in seen:
            notes.append(f"{path.name} gives the same images twice, so {split} isn't a split of its own.")
        elif files:
            seen.append(files)
            splits[split] = folders = defaultdict[Path, dict[str, ImageFile]](dict)
            for file in files:
                folders[file.parent].setdefault(file.stem, ImageFile(str(file)))
    require(splits, " ".join([f"{path}: it leads to no images.", *notes, "Give their folders as train and val."]))
    return dict(splits)


def _listed_images(listing: Path, roots: list[Path]) -> Iterator[Path]:
    for number, line in read_lines(listing):
        if (file := _locate(line, [listing.parent, *roots])) is None:
            raise FeintError(f"{listing}, line {number}: {line} is missing. Add the image, or remove the line.")
        yield file


def _locate(entry: str, roots: list[Path]) -> Path | None:
    """Exports give paths from elsewhere, such as `../train/images` or `/set/images/val`, so their ends count."""
    given = PurePosixPath(entry.replace("\\", "/"))
    inside = [PurePosixPath(*(part for part in given.parts if part != ".."))]
    ends = [PurePosixPath(*given.parts[start:]) for start in range(1, len(given.parts) - 1)]
    return next(filter(Path.exists, (root / end for end in (*inside, given, *ends) for root in roots)), None)


def _read_labels(path: Path, image: ImageFile, legend: Legend) -> Iterator[Label]:
    for number, line in read_lines(path):
        where = f"{path}, line {number}"
        kind, *shares = (read_number(where, field) for field in line.split())
        require(
            kind.is_integer() and (int(kind) in legend.names if legend.names else kind >= 0),
            f"{where}: no class has the number {kind:g}. Classes count from 0, in the order of their names.",
        )
        tracked = len(shares) == 5 and line.split()[-1].lstrip("-").isdecimal()  # as CVAT writes tracks
        track = parse_track(shares.pop()) if tracked else NO_TRACK
        shares = shares[:4] if legend.keypoints else shares
        require(
            len(shares) >= 4 and len(shares) % 2 == 0,
            f"{where}: expected a class and then a box's centre, width and height, or a polygon's corners, but found "
            f"{len(shares) + 1} numbers. Correct or remove the line.",
        )
        require(
            min(shares) >= -MARGIN and max(shares) <= 1 + MARGIN and (len(shares) > 4 or min(shares[2:]) >= 0),
            f"{where}: its numbers aren't shares of the image, from 0 to 1. Divide pixels by its width and height.",
        )
        xs, ys = shares[::2], shares[1::2]
        if len(shares) == 4:
            xs, ys = ([centre - side / 2, centre + side / 2] for centre, side in (xs, ys))
        width, height = image.size
        box = min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height
        yield Label(legend.names.get(int(kind), str(int(kind))), box, track=track)
