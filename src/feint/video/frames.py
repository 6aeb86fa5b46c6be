"""Single frames: their size and identity without decoding, and their pixels through one bounded cache."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from math import isclose
from pathlib import Path
from threading import Lock
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from feint.core.errors import FeintError, require

Size = tuple[int, int]  # width, height
Pixels = NDArray[np.uint8]  # (3, H, W)

COMPRESSED = (".png", ".jpg", ".jpeg", ".webp")
SUFFIXES = (*COMPRESSED, ".bmp", ".tif", ".tiff", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
DECODERS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "PPM")
MAX_PIXELS = 64_000_000
CACHE_BYTES = 512 * 2**20
PROBE_BYTES = 4096


class Picture(Protocol):
    """An image that is decoded or drawn only when it is needed. It must be hashable."""

    def image(self, size: Size) -> Image.Image | NDArray[np.uint8]:
        """The frame in RGB, scaled to `size`. An array is (H, W, 3)."""


class Frame(Picture, Protocol):
    """A picture of a data set."""

    @property
    def path(self) -> Path: ...

    @property
    def size(self) -> Size: ...

    @property
    def fingerprint(self) -> int:
        """64 bits that are equal for copies of one frame, under any name."""


@dataclass(eq=False, slots=True)
class ImageFile:
    """A frame on disk. Where labels declare its size, the file may be a scaled copy of that image."""

    file: str  # a Path takes several times the memory
    _size: Size | None = None
    _fingerprint: int | None = None

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def size(self) -> Size:
        if self._size is None:
            with self._opened() as image:
                self._size = _upright(image, image.size)
        return self._size

    @property
    def fingerprint(self) -> int:
        if self._fingerprint is None:
            with self._reading():
                self._fingerprint = fingerprint_of(_probe(self.path))
        return self._fingerprint

    def image(self, size: Size) -> Image.Image:
        with self._opened() as image:
            found = _upright(image, image.size)
            width, height = self._size = self._size or found
            require(
                isclose(found[0] / found[1], width / height, rel_tol=0.02),
                f"{self.file}: the image is {found[0]}x{found[1]} when upright, but its labels are for "
                f"{width}x{height}. Correct the labels, or the image's EXIF orientation.",
            )
            require(image.mode != "F", f"{self.file}: its pixels are floating-point. Save it with 8 or 16 bits.")
            image.draft("RGB", _upright(image, size))
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image).resize(size, Image.Resampling.BILINEAR)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        with self._reading(), Image.open(self.file, formats=DECODERS) as image:
            check_size(self.file, image.size)
            yield image

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FeintError:
            raise
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise FeintError(f"{self.file}: it is past the limit of 64 megapixels a frame. Scale it down.") from None
        except (OSError, SyntaxError, ValueError) as error:  # pillow raises all three for damaged files
            cause = getattr(error, "strerror", None) or "it is damaged, cut short or not an image"
            raise FeintError(f"{self.file}: this image can't be read ({cause}). Replace or remove it.") from None


class Cache:
    """The most recently used frames, up to `limit` bytes. Threads may share it."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self._held: OrderedDict[tuple[Picture, Size], Pixels] = OrderedDict()
        self._lock = Lock()

    def pixels(self, frame: Picture, size: Size) -> Pixels:
        key = frame, size
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
        pixels = np.ascontiguousarray(np.asarray(frame.image(size)).transpose(2, 0, 1))
        with self._lock:
            if self._held.setdefault(key, pixels) is pixels:  # another thread may have added it meanwhile
                self.used += pixels.nbytes
            while self.used > self.limit:
                self.used -= self._held.popitem(last=False)[1].nbytes
        return pixels


CACHE = Cache(CACHE_BYTES)


def fingerprint_of(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def check_size(where: object, size: Size) -> None:
    width, height = size
    require(min(size) > 0, f"{where}: {width}x{height} isn't a size. Give a width and a height of 1 pixel or more.")
    require(
        width * height <= MAX_PIXELS,
        f"{where}: {width}x{height} is past the limit of 64 megapixels a frame. Scale it down.",
    )


def _probe(path: Path) -> bytes:
    """The bytes to hash. In a compressed file a change shifts all that follows, so its length and two samples do."""
    if path.suffix.lower() not in COMPRESSED:
        return path.read_bytes()
    with path.open("rb", buffering=0) as file:
        length = file.seek(0, os.SEEK_END)
        probes = [b"%d" % length]
        for offset in (length - PROBE_BYTES) // 2, length - PROBE_BYTES:
            file.seek(max(offset, 0))
            probes.append(file.read(PROBE_BYTES))
    return b"".join(probes)


def _upright(image: Image.Image, size: Size) -> Size:
    """`size` with its sides swapped if the image is stored on its side. Pillow swaps a TIFF's by itself."""
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # PNG's own method decodes the pixels
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) and image.format != "TIFF" else size


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return (image.convert("RGBA") if image.has_transparency_data else image).convert("RGB")
