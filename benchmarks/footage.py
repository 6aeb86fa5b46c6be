"""Seconds to read every clip of a video in order, beside PyAV.

Run: python benchmarks/footage.py VIDEO ...
"""

import sys
from collections import deque
from collections.abc import Iterator
from functools import partial

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from turns import best

from feint import video

FRAMES = 4


def decode(path: str) -> Iterator[NDArray[np.generic]]:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        converter = VideoReformatter()
        for frame in container.decode(video=0):
            yield converter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def read_frames(path: str) -> None:
    deque(decode(path), maxlen=0)


def stack_clips(path: str) -> None:
    recent: deque[NDArray[np.generic]] = deque(maxlen=FRAMES)
    for pixels in decode(path):
        recent.append(np.ascontiguousarray(pixels.transpose(2, 0, 1)))
        np.stack(list(recent))


def read_with_feint(path: str) -> None:
    deque(video.load(path, frames=FRAMES), maxlen=0)


def main() -> None:
    print("| Video | PyAV decodes to RGB | PyAV and NumPy make clips | feint |\n| --- | --- | --- | --- |")
    for path in sys.argv[1:]:
        times = best([partial(reader, path) for reader in (read_frames, stack_clips, read_with_feint)])
        print(f"| {path} | {' | '.join(f'{seconds:.2f} s' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
