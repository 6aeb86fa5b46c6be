"""Frames of a video file. One pass over its packets indexes it, and a frame is decoded from the key frame before it."""

import os
from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from itertools import dropwhile
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.video.frames import Size, check_size

CURSORS = 8  # how many decoders stay open
RECENT_FRAMES, RECENT_PIXELS = 32, 32_000_000  # what each keeps, because threads ask for neighbours in any order
EMPTY_BYTES = 19  # an MPEG-4 packet up to this size may hold no picture
NO_TIME = -(2**63)
PACKET = np.dtype([(name, np.int64) for name in ("position", "size", "pts", "dts", "key", "hidden", "hash")])


@dataclass(frozen=True, eq=False)
class VideoFile:
    """The index of a file's first video stream. It holds no open file, so it can be pickled."""

    file: str
    stored_size: Size
    turn: tuple[bool, int, int]  # whether the axes are swapped, and then the direction of the rows and the columns
    packets: NDArray[np.void]  # of PACKET, in the file's order
    shown: NDArray[np.int64]  # each frame's packet
    keys: NDArray[np.int64]  # the frames from which decoding can start; the first is 0

    @classmethod
    def scan(cls, path: Path) -> Self:
        with _reading(path):
            with _open(path) as container:
                packets = _list_packets(path, container)
            with _open(path) as container:
                frames = _decode(container, packets, 0)
                first = next(frames, None)
                if first is None:
                    raise _unreadable(path)
                check_size(path, (first.width, first.height))
                if _order_is_stored(container, packets):
                    order = np.argsort(packets["pts"])
                    order = order[packets["hidden"][order] == 0]
                    shown = order[np.argmax(order == first.pts) :]  # a recording may begin before its first key frame
                else:
                    shown = np.array([first.pts, *(frame.pts for frame in frames)])
        keys = np.union1d([0], np.flatnonzero(packets["key"][shown]))
        return cls(str(path), (first.width, first.height), _read_turn(first), packets, shown, keys)

    def frames(self) -> dict[int, "VideoFrame"]:
        """By number, counting from 1 as labels do."""
        return {number + 1: VideoFrame(self, number) for number in range(len(self.shown))}

    def key_before(self, number: int) -> int:
        return int(self.keys[max(int(np.searchsorted(self.keys, number, "right")) - 1, 0)])


@dataclass(frozen=True, slots=True)
class VideoFrame:
    """A frame of a video file, upright as a player shows it. `number` counts from 0."""

    video: VideoFile
    number: int

    @property
    def path(self) -> Path:
        return Path(self.video.file)

    @property
    def size(self) -> Size:
        width, height = self.video.stored_size
        return (height, width) if self.video.turn[0] else (width, height)

    @property
    def fingerprint(self) -> int:
        return int(self.video.packets["hash"][self.video.shown[self.number]]) % 2**64

    def image(self, size: Size) -> Image.Image | NDArray[np.uint8]:
        swapped, down, across = self.video.turn
        with _reading(self.video.file):
            pixels = _POOL.choose(self.video, self.number).read(self.number)
        pixels = (pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across]
        return pixels if size == self.size else Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)


class Cursor:
    """An open decoder, which carries on from where it is unless a seek is cheaper."""

    def __init__(self, video: VideoFile) -> None:
        self.video, self.lock = video, Lock()
        self.aim = 0  # the frame that was last asked of it
        width, height = video.stored_size
        self.room = max(1, min(RECENT_FRAMES, RECENT_PIXELS // (width * height)))
        self._container, self._converter = _open(video.file), _av().video.reformatter.VideoReformatter()
        self._numbers = np.full(len(video.packets), -1)
        self._numbers[video.shown] = np.arange(len(video.shown))
        self._frames = _decode(self._container, video.packets, 0)
        self._recent: deque[tuple[int, Any]] = deque(maxlen=self.room)
        self._at = -1

    def read(self, number: int) -> NDArray[np.uint8]:
        """(H, W, 3) RGB, as it is stored."""
        with self.lock:
            frame = self._converter.reformat(self._find(number), *self.video.stored_size, "rgb24", threads=1)
            pixels: NDArray[np.uint8] = frame.to_ndarray()
            return pixels

    def _find(self, number: int) -> Any:
        key = self.video.key_before(number)
        if key - self.room <= self._at < number:
            self._advance(number)
        # Where key frames refresh the picture bit by bit, the frames just after one need an earlier start.
        starts = [0, self.video.key_before(key - 1), key]
        while number not in (recent := dict(self._recent)):
            if not starts:
                raise _unreadable(self.video.file, f"frame {number + 1} can't be decoded")
            self._seek(starts.pop())
            self._advance(number)
        return recent[number]

    def _seek(self, key: int) -> None:
        first = int(self.video.shown[key]) if key else 0
        if key:
            times = [int(self.video.packets[name][first]) for name in ("pts", "dts")]
            time = min((time for time in times if time != NO_TIME), default=0)
            self._container.seek(time, stream=self._container.streams.video[0])
        else:  # a seek can't reach what lies before the first key frame
            self._container = _open(self.video.file)
        self._frames, self._at = _decode(self._container, self.video.packets, first), key - 1

    def _advance(self, number: int) -> None:
        for frame in self._frames:
            self._at = int(self._numbers[frame.pts])
            self._recent.append((self._at, frame))
            if self._at >= number:
                return


class Pool:
    """The most recently used cursors. Threads that read near each other share one, and others get their own."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._cursors: deque[Cursor] = deque(maxlen=CURSORS)
        self._lock = Lock()

    def choose(self, video: VideoFile, number: int) -> Cursor:
        key = video.key_before(number)
        with self._lock:
            own = [cursor for cursor in self._cursors if cursor.video is video]
            near = [cursor for cursor in own if key - cursor.room <= cursor.aim < number + cursor.room]
            idle = [cursor for cursor in own if not cursor.lock.locked()]
            if near or idle:
                cursor = max(near, key=lambda cursor: cursor.aim) if near else idle[0]
                self._cursors.remove(cursor)
            else:
                cursor = Cursor(video)
            self._cursors.append(cursor)
            cursor.aim = number
            return cursor


_POOL = Pool()
if hasattr(os, "register_at_fork"):  # a forked worker would otherwise move its parent's place in the file
    os.register_at_fork(after_in_child=_POOL.clear)


def _av() -> ModuleType:
    return optional("av", "video", "Reading a video file")


def _open(path: str | Path) -> Any:
    # FFmpeg goes by a file's content, so without this list a playlist under a video's name would open other files.
    container = _av().open(str(path), container_options={"format_whitelist": "mov,avi,matroska"})
    require(container.streams.video, f"{path}: there is no video in this file. Give one with pictures.")
    if (codec := container.streams.video[0].codec_context) is None:
        raise _unreadable(path, "PyAV has no decoder for it")
    codec.thread_count = 1  # clips are read in parallel already, and a decoder's threads don't survive a fork
    return container


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    av = _av()
    try:
        yield
    except av.FFmpegError as error:
        gone = isinstance(error, FileNotFoundError | PermissionError)
        raise (_unreadable(path, error.strerror) if gone else _unreadable(path)) from None


def _unreadable(path: str | Path, cause: str = "it is cut short, damaged or not a video") -> FeintError:
    return FeintError(f"{path}: this video can't be read ({cause}). Copy or export it again.")


def _list_packets(path: Path, container: Any) -> NDArray[np.void]:
    """A packet's hash covers those since the key frame, because by itself it holds only what has changed."""
    stream, rows, digest = container.streams.video[0], array("q"), b""
    ends = [0] * len(container.streams)
    for packet in container.demux():
        if not packet.size:
            continue
        if packet.is_corrupt:
            raise _unreadable(path, "it is cut short or damaged")
        number, pts, dts = packet.stream_index, packet.pts, packet.dts
        ends[number] = max(ends[number], (pts or dts or 0) + (packet.duration or 0))
        if number == stream.index:
            digest = blake2b(packet, digest_size=8, key=b"" if packet.is_keyframe else digest).digest()
            times = (NO_TIME if time is None else time for time in (pts, dts))
            flags = packet.is_keyframe, packet.is_discard
            rows.extend((packet.pos or 0, packet.size, *times, *flags, int.from_bytes(digest, signed=True)))
    packets = np.frombuffer(rows, PACKET)
    found = max(float(end * (other.time_base or 0)) for end, other in zip(ends, container.streams, strict=True))
    # FFmpeg shortens the duration of an AVI that is cut off, but not its count of frames.
    stated = (
        float(stream.frames * stream.time_base) if container.format.name == "avi" else (container.duration or 0) / 1e6
    )
    longest = np.diff(np.sort(packets["dts"][packets["dts"] != NO_TIME])).max(initial=1) * float(stream.time_base)
    if found < stated - 2.5 * longest:
        raise _unreadable(path, f"it is cut short: it has {found:.1f} of its {stated:.1f} seconds")
    return packets


def _order_is_stored(container: Any, packets: NDArray[np.void]) -> bool:
    """Whether each packet is one frame, and carries the time at which it is shown. If not, only decoding tells."""
    codec, times = container.streams.video[0].codec_context, packets["pts"]
    reordered = container.format.name == "avi" and codec.has_b_frames
    pictureless = codec.name == "vp8" or (codec.name == "mpeg4" and packets["size"].min() <= EMPTY_BYTES)
    return not (reordered or pictureless or NO_TIME in times or len(np.unique(times)) < len(times))


def _decode(container: Any, packets: NDArray[np.void], first: int) -> Iterator[Any]:
    """The frames from packet `first` on. Each one's `pts` is the number of its packet, since times can't be trusted."""
    stream, start = container.streams.video[0], int(packets["position"][first]) if first else 0
    filled = (packet for packet in container.demux(stream) if packet.size)
    for number, packet in enumerate(dropwhile(lambda packet: first and packet.pos != start, filled), first):
        if number == len(packets):  # the file has grown since it was indexed
            break
        packet.pts = packet.dts = number
        yield from stream.decode(packet)
    yield from stream.decode(None)


def _read_turn(frame: Any) -> tuple[bool, int, int]:
    """The display matrix moves (x, y) to (ax + cy, bx + dy). It holds the rotation tag, and any mirroring."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
    swapped = abs(b) > abs(a)
    down, across = (b, c) if swapped else (d, a)
    return swapped, -1 if down < 0 else 1, -1 if across < 0 else 1
