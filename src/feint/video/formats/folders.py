"""Frames without labels: folders of images, in the order that their names give."""

from collections.abc import Iterator
from pathlib import Path

from feint.video.formats.index import ClassNames, IndexBuilder
from feint.video.formats.ordering import clips_by_name
from feint.video.formats.request import Request, folders_in, images_in
from feint.video.formats.stray_labels import refuse_labelled
from feint.video.frames import SUFFIXES

DEPTH = 3  # so that a mistyped path such as / isn't searched to its end


def find(path: Path) -> Path | None:
    return path if any(_sequences(path)) else None


def read(home: Path, request: Request) -> IndexBuilder:
    index = IndexBuilder(request, ClassNames(), labelled=False)
    folders = {folder.relative_to(home).as_posix(): folder for folder in _sequences(home)}
    picked = {name: images_in(folders[name]) for name in index.pick("folder", folders)}
    refuse_labelled(home, {folders[name]: images for name, images in picked.items()})
    for name, images in picked.items():
        stems = list(images)
        for video, rows in clips_by_name(index, folders[name], stems):
            index.add([images[stems[row]] for row in rows], (), f"{name}/{video}")
    return index


def _sequences(folder: Path, depth: int = DEPTH) -> Iterator[Path]:
    if any(file.suffix.lower() in SUFFIXES for file in folder.glob("[!.]*")):
        yield folder
    for inner in folders_in(folder) if depth else ():
        yield from _sequences(inner, depth - 1)
