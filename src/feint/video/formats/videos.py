"""Video files without labels: one, or a folder of them."""

from pathlib import Path

from feint.video.formats.decoding import VideoFile
from feint.video.formats.index import ClassNames, IndexBuilder
from feint.video.formats.request import Request, files_under, name_within
from feint.video.formats.stray_labels import refuse_labelled_videos
from feint.video.frames import SUFFIXES, VIDEO_SUFFIXES


def find(path: Path) -> Path | None:
    """A folder counts unless it has more images than could be the videos' thumbnails."""
    videos = len(files_under(path, VIDEO_SUFFIXES))
    return path if videos and videos >= len(files_under(path, SUFFIXES)) else None


def read(home: Path, request: Request) -> IndexBuilder:
    index = IndexBuilder(request, ClassNames(), labelled=False)
    files = name_within(home, files_under(home, VIDEO_SUFFIXES))
    picked = {name: files[name] for name in index.pick("video", files)}
    refuse_labelled_videos(picked.values())
    index.skip("image(s) among the videos", len(files_under(home, SUFFIXES)))
    for name, file in picked.items():
        frames = VideoFile.scan(file).frames()
        index.skip("video(s) shorter than a clip", len(frames) <= request.span)
        for _, clip in index.windows(frames):
            index.add(clip, (), name)
    return index
