"""Makes clips from images whose video and place in it are given only by their file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from feint.core.errors import require
from feint.video.formats.index import IndexBuilder
from feint.video.formats.request import natural_key

ROBOFLOW_SUFFIX = re.compile(r"(_[a-z]{3,4})?\.rf\.[0-9a-z]+$", re.I)
LABEL_STUDIO_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}(?:-|__)(?=[^/]+$)")
CLOCK_TIME = re.compile(
    r"(?:(?<!\d)(\d\d)\D(\d\d)\D(\d\d)|(?<=\d{8}\D)(\d\d)(\d\d)(\d\d))(?:[._-](\d{3})|\.(\d+))?(?=\D*$)"
)
NUMBER = re.compile(r"(\d{9,}\.\d+|\d+)")  # only a Unix time has a fraction
VIDEO_NAME = re.compile(r"_(mp4|mov|avi|mkv|webm|m4v)-\d*$", re.I)  # Roboflow names frames VIDEO_mp4-NUMBER
NO_VIDEO_NAME = re.compile(r"(.*/)?(frame|image|img)?[\W_]*", re.I)


class Position(NamedTuple):
    """A file name, split at the number that counts frames or gives the time."""

    before: str
    number: float
    after: str


def clips_by_name(
    index: IndexBuilder, where: object, stems: Sequence[str], step: float = 0
) -> Iterator[tuple[str, list[int]]]:
    """Yields each clip's video and its frames, as indices into `stems`, which are file names without extension."""
    names = _original_names(stems)
    positions = _positions(names)
    videos: dict[tuple[str, str], dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(range(len(names)), key=stems.__getitem__):
        videos[positions[row].before, positions[row].after][positions[row].number].append(row)
    step = step or _frame_step([sorted(video) for video in videos.values()], names != list(stems), positions)
    if index.request.frames == 1:
        clips = [[row] for row in range(len(names))]
    else:
        require(
            step,
            f"{where}: the order of these images can't be told from their names ({', '.join(sorted(stems)[:3])}). "
            "Number the frames of each video in even steps, or use --frames 1.",
        )
        clips = []
        for (video_name, _), video in videos.items():
            _skip_copies(index, where, video_name, [[stems[row] for row in rows] for rows in video.values()])
            frames, place = {}, 0
            for earlier, number in pairwise([min(video), *sorted(video)]):
                place += 1 if number - earlier <= 1.5 * step else 2  # a missing place ends the clips before it
                frames[place] = video[number][0]
            clips += [clip for _, clip in index.windows(frames)]
            index.skip("image(s) with no neighbouring frame by name", len(video) == 1)
    for clip in sorted(clips, key=lambda clip: natural_key(names[clip[-1]])):
        yield positions[clip[-1]].before if step else "", clip


def step_across(index: IndexBuilder, splits: Sequence[Sequence[str]]) -> float:
    """The step between frames if a video's frames were dealt out to several splits, and else 0.

    One split alone may hold every fifth frame, and those aren't consecutive.
    """
    if len(splits) < 2:
        return 0
    stems = [stem for split in splits for stem in split]
    names = _original_names(stems)
    positions = _positions(names)
    owners = (number for number, split in enumerate(splits) for _ in split)
    videos: dict[tuple[str, str], dict[float, set[int]]] = defaultdict(lambda: defaultdict(set))
    for owner, position in zip(owners, positions, strict=True):
        videos[position.before, position.after][position.number].add(owner)
    shared = [video for video in videos.values() if len(set().union(*video.values())) > 1]
    repeated = sum(len(found) > 1 for video in shared for found in video.values())
    if not shared or 2 * repeated > min(map(len, splits)):  # then each split numbers its own video from the start
        return 0
    if step := _frame_step([sorted(video) for video in shared], names != stems, positions):
        index.notes.append(
            f"By their names, the splits of {index.request.name} hold frames of the same video. Neighbouring frames "
            "look alike, which flatters a detector that trained on them."
        )
    return step


def name_original(path: Path) -> str | None:
    """What Roboflow's augmented copies of one image have in common, unless the name could be any video's."""
    name, copied = ROBOFLOW_SUFFIX.subn("", path.stem)
    return name if copied and not NO_VIDEO_NAME.fullmatch(name.rstrip("0123456789")) else None


def _original_names(stems: Sequence[str]) -> list[str]:
    """The names without what Roboflow and Label Studio add to them."""
    names = [ROBOFLOW_SUFFIX.sub("", stem) for stem in stems]
    prefixes = [found[0] for name in dict.fromkeys(names) if (found := LABEL_STUDIO_PREFIX.search(name))]
    # A prefix that repeats names a video, and one without letters is a date or a frame number.
    random = len(set(prefixes)) == len(prefixes) and re.search("[a-f]", "".join(prefixes))
    return [LABEL_STUDIO_PREFIX.sub("", name) for name in names] if random else names


def _positions(names: Sequence[str]) -> list[Position]:
    split = [NUMBER.split(name) for name in names]
    if len(names) > 2 and all(len(parts) > 1 and parts[0] == split[0][0] for parts in split):
        numbers = [float(parts[1]) for parts in split]
        counts_up = all(later - earlier == 1 for earlier, later in pairwise(sorted(numbers)))
        if counts_up and not any(map(VIDEO_NAME.search, names)):  # then whatever follows the number is a remark
            return [Position(split[0][0], number, "") for number in numbers]
    positions: dict[str, Position] = {}
    patterns = defaultdict(list)  # names that differ only in their numbers, each split into text, number, text, ...
    for name in dict.fromkeys(names):
        if clock := CLOCK_TIME.search(name):
            hours, minutes, seconds, *fraction = filter(None, clock.groups())
            time = 3600 * int(hours) + 60 * int(minutes) + float(".".join([seconds, *fraction]))
            positions[name] = Position(name[: clock.start()], time, name[clock.end() :])
        elif len(parts := NUMBER.split(name)) > 1:
            patterns[tuple(parts[::2])].append(parts)
        else:
            positions[name] = Position(name, 0, "")
    for group in patterns.values():
        counter = _counter(group)
        unique = len({parts[counter] for parts in group}) == len(group)  # if so, later numbers don't name a camera
        for parts in group:
            after = "".join(parts[counter + 1 :: 2 if unique else 1])
            positions["".join(parts)] = Position("".join(parts[:counter]), float(parts[counter]), after)
    return [positions[name] for name in names]


def _counter(group: list[list[str]]) -> int:
    """Which part counts frames: a number named as such, else the first that never repeats, else the last to vary."""
    first = group[0]
    distinct = {part: len({parts[part] for parts in group}) for part in range(1, len(first), 2)}
    varying = [part for part, count in distinct.items() if count > 1]
    return [
        *(part for part in distinct if first[part - 1].endswith("-") and VIDEO_NAME.search("".join(first[:part]))),
        *(part for part in varying if re.search(r"frame[\W_]?$", first[part - 1], re.I)),
        *(part for part in varying if distinct[part] == len(group)),
        *reversed(varying),
        max(distinct),
    ][0]


def _frame_step(videos: list[list[float]], exported: bool, positions: list[Position]) -> float:
    """The usual difference between the numbers of consecutive frames, or 0 if they don't look like video."""
    steps = [later - earlier for numbers in videos for earlier, later in pairwise(numbers)]
    if exported and (1 in steps or any(VIDEO_NAME.search(position.before) for position in positions)):
        return 1  # an export may hold few of a video's frames, so the usual difference can be a gap
    if len(positions) == 1:
        return 1
    if not steps:
        return 0
    ((commonest, count),) = Counter(steps).most_common(1)
    usual = commonest if count > 1 else median_high(steps)
    even = sum(abs(step - usual) <= usual / 4 for step in steps)
    alone = sum(len(numbers) == 1 for numbers in videos)
    return usual if 2 * even >= len(steps) and alone <= len(steps) else 0


def _skip_copies(index: IndexBuilder, where: object, video_name: str, frames: list[list[str]]) -> None:
    """Several files for one frame are Roboflow's augmented copies if they name their video, and else ambiguous."""
    for stems in (stems for stems in frames if len(stems) > 1):
        require(
            all(map(ROBOFLOW_SUFFIX.search, stems)) and not NO_VIDEO_NAME.fullmatch(video_name),
            f"{where}: {stems[0]} and {stems[1]} have the same frame number, so the order of the frames can't be "
            "told. Put each video's name before its frame numbers, or use --frames 1.",
        )
        index.skip("further copies of a frame, made by Roboflow", len(stems) - 1)
