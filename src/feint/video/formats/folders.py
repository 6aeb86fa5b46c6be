"""Frames without labels: folders of images, in the order that their names give."""

from pathlib import Path

from feint.video.formats.index import ClassNames, IndexBuilder
from feint.video.formats.ordering import clips_by_name
from feint.video.formats.request import Request, files_in, files_under, folders_under, images_in
from feint.video.formats.stray_labels import has_labels, refuse_labelled
from feint.video.frames import SUFFIXES, VIDEO_SUFFIXES


def find(path: Path) -> Path | None:
    return path if _sequences(path) else None


def read(home: Path, request: Request) -> IndexBuilder:
    index = IndexBuilder(request, ClassNames(), labelled=False)
    folders = {folder.relative_to(home).as_posix(): folder for folder in _sequences(home)}
    picked = {name: images_in(folders[name]) for name in index.pick("folder", folders)}
    refuse_labelled(home, {folders[name]: images for name, images in picked.items()})
    index.skip("video file(s) among the frames", len(files_under(home, VIDEO_SUFFIXES)))
    for name, images in picked.items():
        stems = list(images)
        for video, rows in clips_by_name(index, folders[name], stems):
            index.add([images[stems[row]] for row in rows], (), f"{name}/{video}")
    return index


def picks_unlabelled(home: Path, request: Request) -> bool:
    """Whether the parts all name folders of frames without labels, as in `mot@test/walk/img1`."""
    picked = {home / part: images_in(home / part) for part in request.parts}
    return bool(picked) and all(picked.values()) and not has_labels(home, picked)


def _sequences(home: Path) -> list[Path]:
    return [folder for folder in folders_under(home) if files_in(folder, SUFFIXES)]
