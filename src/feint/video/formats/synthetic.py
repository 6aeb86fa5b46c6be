"""Clips of made-up streets. Objects stay labelled while something hides them, so earlier frames help."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from feint.core.errors import require
from feint.video.formats.index import ClassNames, IndexBuilder, Label
from feint.video.formats.painting import paint
from feint.video.formats.request import Request
from feint.video.formats.street import HEIGHT, WIDTH, street
from feint.video.frames import Size, fingerprint_of

CLASSES = "car", "pedestrian"
SEQUENCES, MAX_SEQUENCE = 24, 9999
TIMES = range(100, 110)  # when a sequence's clips end; late enough to leave room for earlier frames
MIN_INSIDE = 0.5  # an object with less of its width in the picture is ignored


@dataclass(frozen=True, slots=True)
class Drawing:
    """A frame of a street."""

    sequence: int
    time: int

    @property
    def path(self) -> Path:
        """A name for it. There is no such file."""
        return Path(f"synthetic/{self.sequence:04}/{self.time:06}.png")

    @property
    def size(self) -> Size:
        return WIDTH, HEIGHT

    @property
    def fingerprint(self) -> int:
        return fingerprint_of(b"street %d at %d" % (self.sequence, self.time))

    def image(self, size: Size) -> Image.Image:
        return paint(street(self.sequence), self.time, size)

    def labels(self) -> Iterator[Label]:
        for thing in (thing for thing in street(self.sequence).things if thing.kind in CLASSES):
            left, top, right, bottom = thing.box(self.time)
            left, right = max(left, 0), min(right, WIDTH)
            if left < right:
                yield Label(thing.kind, (left, top, right, bottom), region=right - left < MIN_INSIDE * thing.width)


def read(request: Request) -> IndexBuilder:
    for part in request.parts:
        require(
            part.isdecimal() and int(part) <= MAX_SEQUENCE,
            f"{request.source}: {part!r} isn't a sequence. Give numbers from 0 to {MAX_SEQUENCE}, as in synthetic@0,1.",
        )
    index = IndexBuilder(request, ClassNames(CLASSES, CLASSES))
    for sequence in sorted(set(map(int, request.parts))) or range(SEQUENCES):
        for end in TIMES:
            frames = [Drawing(sequence, time) for time in range(end - request.span, end + 1, request.stride)]
            index.add(frames, frames[-1].labels(), str(sequence))
    return index
