"""Draws the made-up street."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, sin

from PIL import Image, ImageDraw

from feint.video.formats.index import Box
from feint.video.formats.street import HEIGHT, PAINTS, WIDTH, Colour, Street, Thing
from feint.video.frames import Size

SUPERSAMPLING = 3  # drawn this many times too large, then scaled down, for smooth edges
WHITE, DARK, GLASS, LIGHT = (255, 255, 255), (28, 30, 36), (176, 212, 230), (255, 236, 170)
SKINS = (240, 200, 168), (198, 144, 104), (130, 88, 62)
GROUND = (54, (186, 182, 174)), (60, (140, 138, 134)), (61, (88, 92, 100)), (88, (206, 202, 194)), (89, (176, 172, 164))


@dataclass(frozen=True)
class Pen:
    """Draws within a box whose sides run from 0 to 1. A box given from right to left draws the mirror image."""

    draw: ImageDraw.ImageDraw
    box: Box

    def shape(self, colour: Colour, *points: tuple[float, float]) -> None:
        self.draw.polygon([self._at(*point) for point in points], colour)

    def block(self, colour: Colour, *box: float, radius: float = 0) -> None:
        self.draw.rounded_rectangle(self._within(*box), round(radius * (self.box[3] - self.box[1])), colour)

    def oval(self, colour: Colour, *box: float) -> None:
        self.draw.ellipse(self._within(*box), colour)

    def _at(self, x: float, y: float) -> tuple[int, int]:
        left, top, right, bottom = self.box
        return round(left + x * (right - left)), round(top + y * (bottom - top))

    def _within(self, *box: float) -> Box:
        (x1, y1), (x2, y2) = self._at(*box[:2]), self._at(*box[2:])
        return min(x1, x2), y1, max(x1, x2), y2


def paint(street: Street, time: int, size: Size) -> Image.Image:
    scale = max(SUPERSAMPLING, ceil(size[0] / WIDTH))
    image = Image.new("RGB", (WIDTH * scale, HEIGHT * scale))
    draw = ImageDraw.Draw(image)
    _backdrop(Pen(draw, (0, 0, scale, scale)), street, time)
    for thing in street.things:
        left, top, right, bottom = (side * scale for side in thing.box(time))
        if right > 0 and left < image.width:
            box = (left, top, right, bottom) if thing.forward else (right, top, left, bottom)
            PAINTERS[thing.kind](Pen(draw, box), thing, time)
    return image.resize(size, Image.Resampling.BOX if size == (WIDTH, HEIGHT) else Image.Resampling.BILINEAR)


def _mix(a: Colour, b: Colour, share: float) -> Colour:
    red, green, blue = (round(x + share * (y - x)) for x, y in zip(a, b, strict=True))
    return red, green, blue


def _backdrop(pen: Pen, street: Street, time: int) -> None:
    """Sky, pavements and road, in the picture's own pixels."""
    zenith = _mix((110, 170, 232), (104, 112, 176), street.dusk)
    horizon = _mix((222, 236, 246), (252, 206, 160), street.dusk)
    for y in range(0, 54, 2):
        pen.block(_mix(zenith, horizon, y / 54), 0, y, WIDTH, y + 2)
    for y, colour in GROUND:
        pen.block(_mix(colour, DARK, street.dusk / 5), 0, y, WIDTH, HEIGHT)
    for x in range(0, WIDTH + 32, 32):
        left = x - street.pace * time % 32
        pen.block((226, 224, 212), left, 74, left + 14, 74.7)


def _tower(pen: Pen, thing: Thing, time: int) -> None:
    pen.block(thing.colour, 0, 0, 1, 1)


def _house(pen: Pen, thing: Thing, time: int) -> None:
    pen.block(thing.colour, 0, 0, 1, 1)
    pen.block(_mix(thing.colour, DARK, 0.35), 0, 0, 1, 0.05)
    columns, floors = round(thing.width / 9), round(thing.height / 9)
    for column in range(columns):
        for floor in range(floors):
            lit = sin(99 * thing.style * (column + 1) + 7 * floor) > 0.8
            left, top = (column + 0.28) / columns, (floor + 0.35) / floors
            colour = _mix(thing.colour, LIGHT if lit else (70, 92, 120), 0.6)
            pen.block(colour, left, top, left + 0.44 / columns, top + 0.42 / floors)


def _tree(pen: Pen, thing: Thing, time: int) -> None:
    pen.block((104, 80, 60), 0.44, 0.5, 0.56, 1)
    pen.oval(_mix(thing.colour, DARK, 0.15), 0, 0.2, 1, 0.72)
    pen.oval(thing.colour, 0.14, 0, 0.86, 0.55)


def _lamp(pen: Pen, thing: Thing, time: int) -> None:
    pen.block(thing.colour, 0, 0, 0.12, 1)
    pen.block(thing.colour, 0, 0, 1, 0.02)
    pen.oval(LIGHT, 0.5, 0.02, 1, 0.07)


def _pillar(pen: Pen, thing: Thing, time: int) -> None:
    """An advertising column with its poster."""
    poster = _mix(PAINTS[int(thing.style * len(PAINTS))], WHITE, 0.55)
    pen.oval(thing.colour, 0.1, 0, 0.9, 0.18)
    pen.block(thing.colour, 0, 0.08, 1, 0.13, radius=0.02)
    pen.block(thing.colour, 0.04, 0.1, 0.96, 1)
    pen.block(poster, 0.13, 0.18, 0.87, 0.8)
    pen.oval(_mix(poster, WHITE, 0.7), 0.28, 0.25, 0.72, 0.25 + 0.44 * thing.width / thing.height)
    for top, right in (0.58, 0.76), (0.64, 0.76), (0.7, 0.56):
        pen.block(_mix(poster, DARK, 0.45), 0.24, top, right, top + 0.02)


def _car(pen: Pen, thing: Thing, time: int) -> None:
    tail = 0.04 + 0.14 * thing.style  # the boot's length, from an estate's to a saloon's
    roof = tail + 0.05 + 0.07 * thing.style
    pen.oval((58, 60, 68), 0, 0.86, 1, 1)
    pen.shape(thing.colour, (tail, 0.42), (roof, 0), (0.62, 0), (0.8, 0.42))
    pen.shape(GLASS, (tail + 0.05, 0.38), (roof + 0.03, 0.09), (0.6, 0.09), (0.73, 0.38))
    pen.block(thing.colour, 0.44, 0.02, 0.47, 0.42)
    pen.block(thing.colour, 0, 0.38, 1, 0.84, radius=0.14)
    pen.block(_mix(thing.colour, DARK, 0.3), 0.02, 0.74, 0.98, 0.84)
    pen.block(LIGHT, 0.94, 0.48, 0.995, 0.58)
    pen.block((150, 20, 24), 0.005, 0.48, 0.04, 0.58)
    half = 0.2 * thing.height / thing.width
    for axle in 0.21, 0.79:
        pen.oval(DARK, axle - half, 0.6, axle + half, 1)
        pen.oval((190, 194, 200), axle - half / 2, 0.7, axle + half / 2, 0.9)


def _pedestrian(pen: Pen, thing: Thing, time: int) -> None:
    swing = 0.25 + 0.13 * sin(0.9 * time + 6 * thing.style)
    skin, trousers = SKINS[int(thing.style * len(SKINS))], _mix(DARK, (40, 60, 120), thing.style)
    for side in -swing, swing:
        pen.shape(trousers, (0.3, 0.54), (0.7, 0.54), (0.62 + side, 1), (0.38 + side, 1))
        hand = 0.5 + 1.1 * side
        pen.shape(_mix(thing.colour, DARK, 0.25), (0.34, 0.22), (0.66, 0.22), (hand + 0.08, 0.56), (hand - 0.08, 0.56))
    pen.block(thing.colour, 0.25, 0.2, 0.75, 0.58, radius=0.06)
    pen.oval((52, 38, 32), 0.27, 0, 0.71, 0.18)
    pen.oval(skin, 0.36, 0.04, 0.74, 0.21)


PAINTERS: dict[str, Callable[[Pen, Thing, int], None]] = {
    "tower": _tower,
    "house": _house,
    "tree": _tree,
    "lamp": _lamp,
    "pillar": _pillar,
    "car": _car,
    "pedestrian": _pedestrian,
}
