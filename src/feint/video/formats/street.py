"""A made-up street, seen from the side by a moving camera. Everything in it is a function of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple

from feint.video.formats.index import Box

Colour = tuple[int, int, int]

WIDTH, HEIGHT = 256, 96
MARGIN = 80  # things leave the picture by this much before they come round again
LAP = WIDTH + 2 * MARGIN

PAINTS = (206, 48, 44), (36, 92, 190), (240, 240, 236), (244, 190, 40), (30, 140, 104), (232, 120, 36), (140, 70, 170)
WALLS = (214, 190, 160), (188, 140, 120), (170, 180, 188), (226, 212, 186), (160, 168, 150), (200, 168, 150)
LEAVES = (62, 122, 66), (84, 140, 70), (52, 104, 72), (150, 140, 60)
POSTS = (52, 60, 70), (70, 84, 80)


class Row(NamedTuple):
    """Things of one kind at one distance. Pairs are ranges. `parallax` multiplies the camera's speed."""

    kind: str
    number: tuple[int, int]
    ground: float
    height: tuple[float, float]
    aspect: tuple[float, float]
    speed: tuple[float, float]
    parallax: float
    colours: tuple[Colour, ...]


# From far to near. The nearest pass so quickly that what they hide was in view a frame or two before.
ROWS = (
    Row("tower", (9, 12), 54, (26, 48), (0.5, 0.9), (0, 0), 0.1, ((168, 186, 206), (180, 196, 214))),
    Row("house", (8, 10), 54, (24, 42), (1.0, 1.5), (0, 0), 0.5, WALLS),
    Row("tree", (2, 4), 56, (24, 32), (0.6, 0.8), (0, 0), 0.6, LEAVES),
    Row("lamp", (3, 3), 59, (36, 36), (0.2, 0.2), (0, 0), 0.7, POSTS),
    Row("pedestrian", (1, 2), 59, (21, 25), (0.42, 0.46), (-1.5, 1.5), 0.7, PAINTS),
    Row("car", (2, 3), 72, (15, 19), (2.2, 2.7), (-3, -1.5), 0.8, PAINTS),
    Row("car", (1, 3), 86, (20, 25), (2.2, 2.7), (2.5, 5), 1.0, PAINTS),
    Row("pedestrian", (1, 2), 94, (28, 34), (0.42, 0.46), (-1.5, 1.5), 1.2, PAINTS),
    Row("pillar", (2, 2), 104, (64, 76), (0.7, 0.9), (-56, -48), 3.0, POSTS),
)


@dataclass(frozen=True)
class Thing:
    kind: str
    start: float
    speed: float  # pixels a frame, as the camera sees it
    forward: bool  # whether it faces right
    ground: float
    width: float
    height: float
    colour: Colour
    style: float  # from 0 to 1

    def box(self, time: int) -> Box:
        middle = (self.start + self.speed * time) % LAP - MARGIN
        return middle - self.width / 2, self.ground - self.height, middle + self.width / 2, self.ground


@dataclass(frozen=True)
class Street:
    pace: float  # the camera's speed
    dusk: float  # from 0 to 1
    things: tuple[Thing, ...]  # from far to near


@lru_cache(maxsize=64)
def street(number: int) -> Street:
    random = Random(number)
    pace = random.uniform(0.5, 2)
    return Street(pace, random.random() ** 2, tuple(thing for row in ROWS for thing in _fill(row, pace, random)))


def _fill(row: Row, pace: float, random: Random) -> Iterator[Thing]:
    """A lane's things are spaced along a loop and share one speed, so that they never collide."""
    count, offset, speed = random.randint(*row.number), random.uniform(0, LAP), random.uniform(*row.speed)
    for place in range(count):
        height = random.uniform(*row.height)
        yield Thing(
            kind=row.kind,
            start=offset + (place + random.uniform(0, 0.4)) * LAP / count,
            speed=speed - row.parallax * pace,
            forward=speed > 0,
            ground=row.ground,
            width=height * random.uniform(*row.aspect),
            height=height,
            colour=random.choice(row.colours),
            style=random.random(),
        )
