"""The names of a YOLO's classes."""

from collections.abc import Iterable, Mapping

COCO = (
    """
person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign,
parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, handbag,
tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, surfboard,
tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier,
toothbrush
""".strip()
    .replace("\n", " ")
    .split(", ")
)
"""The 80 classes of COCO (Lin et al. 2014), in the order in which detectors score them."""


def list_names(names: object) -> list[str] | None:
    """The names in a list, or in a mapping from each class's number. None for anything else, such as a count."""
    if isinstance(names, Mapping):
        numbered = all(str(key).isdecimal() for key in names)  # JSON's keys are text, where "10" comes before "2"
        names = [names[key] for key in sorted(names, key=int if numbered else str)]
    return [str(name) for name in names] if isinstance(names, Iterable) and not isinstance(names, str) else None


def split_names(given: str | Iterable[str] | None) -> list[str] | None:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else list_names(given)
