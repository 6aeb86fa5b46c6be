"""Frames without labels: each folder of images is a sequence, in the natural order of their names."""

from collections.abc import Iterator
from pathlib import Path

from feint.video.formats.footage import Index, Vocabulary
from feint.video.formats.request import Request, folders_in, images_in, natural
from feint.video.frames import SUFFIXES

DEPTH = 3  # so that a mistyped path such as / isn't searched to its end


def find(path: Path) -> Path | None:
    return path if any(_sequences(path)) else None


def read(home: Path, request: Request) -> Index:
    index = Index(request, Vocabulary(), labelled=False)
    folders = {folder.relative_to(home).as_posix(): folder for folder in _sequences(home)}
    for sequence in index.pick("folder", folders):
        images = images_in(folders[sequence])
        for _, frames in index.windows({n: images[name] for n, name in enumerate(sorted(images, key=natural))}):
            index.add(frames, (), sequence)
    return index


def _sequences(folder: Path, depth: int = DEPTH) -> Iterator[Path]:
    if any(file.suffix.lower() in SUFFIXES for file in folder.glob("[!.]*")):
        yield folder
    for inner in folders_in(folder) if depth else ():
        yield from _sequences(inner, depth - 1)
