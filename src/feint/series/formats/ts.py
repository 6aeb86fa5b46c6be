"""The `.ts` format of aeon and sktime: tags, then a series a line, with `:` after each channel and the label last."""

import re

import numpy as np

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.cells import comma_separated
from feint.series.formats.grid import place_on_grid
from feint.series.formats.limits import check_shape
from feint.series.formats.records import Array, Origin, Records, gather, name_of, stack_channels
from feint.series.formats.shape import Shape
from feint.series.formats.text import Text
from feint.series.formats.times import read_times

PAIR = re.compile(r"\(([^(),]*),([^(),]*)\)")
PAIRS = re.compile(rf"\s*({PAIR.pattern}\s*(,\s*{PAIR.pattern}\s*)*)?")


def parse(text: Text, options: ReadOptions, shape: Shape | None) -> Records:
    header, body = text.sections()
    source = text.origin.source
    tags = {name: values for name, *values in (line.lower().split() for line in header.lines)}
    require(not _tag_is(tags, "@targetlabel", "true"), f"{source}: @targetLabel means regression. feint needs classes.")
    if shape is not None and not _has_labels(tags, body):
        lines = [(body.origin.at(row), line.rstrip(": \t")) for row, line in enumerate(body.lines)]
        series = [_parse_series(where, line, len(lines)) for where, line in lines]
        return _check_tags(body.origin, tags, series, gather(body.origin, series, None, optional=True))
    require(not _tag_is(tags, "@classlabel", "false"), f"{source}: @classLabel is false. feint needs labelled series.")
    series, labels = [], []
    for row, line in enumerate(body.lines):
        where = body.origin.at(row)
        values, colon, label = line.rpartition(":")
        series.append(_parse_series(where, values or line, len(body.lines)))
        require(colon and "," not in label, f"{where}: there is no label. It comes last, after a colon.")
        labels.append("" if shape is not None and label.strip() == "?" else label)
    return _check_tags(body.origin, tags, series, gather(body.origin, series, labels, optional=shape is not None))


def _has_labels(tags: dict[str, list[str]], body: Text) -> bool:
    """Whether there are labels. The tag decides; without one, a label is a single word after a line's last colon."""
    seen = bool(body.lines) and all(re.search(r":\s*[^,():\s][^,():]*$", line) for line in body.lines)
    require(
        not (seen and _tag_is(tags, "@classlabel", "false")),
        f"{body.origin.source}: @classLabel is false, but every line ends with a label. Correct the lines or the tag.",
    )
    return seen or _tag_is(tags, "@classlabel", "true")


def _tag_is(tags: dict[str, list[str]], tag: str, value: str) -> bool:
    return tags.get(tag, [])[:1] == [value]


def _parse_series(where: str, values: str, count: int) -> Array:
    return (_parse_pairs if "(" in values else _parse_values)(where, values, count)


def _parse_values(where: str, values: str, count: int) -> Array:
    return stack_channels(where, [comma_separated(where, channel) for channel in values.split(":")], count)


def _parse_pairs(where: str, values: str, count: int) -> Array:
    """(C, L) from `(time,value)` pairs, with a step for each time that any channel has."""
    channels = re.split(r":(?![^()]*\))", values)
    require(all(map(PAIRS.fullmatch, channels)), f"{where}: expected (time,value) pairs with commas between them.")
    pairs = [(row, time.strip(), value) for row, text in enumerate(channels) for time, value in PAIR.findall(text)]
    rows, times, cells = zip(*pairs, strict=True)
    # Channels with times of their own may start on either side of midnight, so their days can't be counted.
    shared = len({tuple(time.strip() for time, _ in PAIR.findall(text)) for text in channels}) == 1
    ranks, moments = read_times(lambda _: where, np.array(times, object), np.array(rows), unwrap=shared)
    _, firsts, places = np.unique(ranks, return_index=True, return_inverse=True)
    steps = place_on_grid(moments[firsts], np.zeros_like(firsts))[places]
    require(len({*zip(rows, steps, strict=True)}) == len(pairs), f"{where}: a channel has a time twice. Keep one.")
    check_shape(where, count, len(channels), int(steps.max()) + 1)
    series = np.full((len(channels), steps.max() + 1), np.nan)
    series[rows, steps] = comma_separated(where, ",".join(cells))
    return series


def _check_tags(origin: Origin, tags: dict[str, list[str]], series: list[Array], records: Records) -> Records:
    """Returns the records, unless they contradict the tags, which shows that the file is damaged."""
    advice = "Correct the line or the tag."
    if declared := {name_of(word) for word in tags.get("@classlabel", [])[1:]}:
        unknown = [not declared.issuperset(label.lower().split()) for label in records.y]
        origin.refuse(unknown, f"the label isn't among those of @classLabel. {advice}")
    for tag in ("@dimension", "@dimensions"):
        if tags.get(tag) and not _tag_is(tags, tag, str(records.x.shape[1])):
            raise FeintError(f"{origin.at(0)}: {records.x.shape[1]} channels, but {tag} is {tags[tag][0]}. {advice}")
    if _tag_is(tags, "@equallength", "true"):
        lengths = np.array([values.shape[1] for values in series])
        usual = np.bincount(lengths).argmax()
        origin.refuse(lengths != usual, f"the series doesn't have {usual} steps, but @equalLength is true. {advice}")
    return records
