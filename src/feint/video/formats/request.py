"""What a reader is asked for: a path, the parts after its `@`, and the shape of a clip."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from feint.core.errors import FeintError, require
from feint.video.formats.text import read_lines
from feint.video.frames import SUFFIXES, ImageFile

MAX_FRAMES = 32
DEPTH = 3  # how far down a folder is searched, so that a mistyped path such as / isn't searched to its end


@dataclass(frozen=True)
class Request:
    """The parsed data argument and the clip settings. `path` is None for the synthetic clips."""

    source: str
    path: Path | None
    parts: tuple[str, ...]
    frames: int
    stride: int

    @classmethod
    def parse(cls, source: str | Path, frames: int, stride: int) -> Self:
        """Splits `PATH@PART,PART` after the longest path that exists, since paths may hold an `@` too."""
        require(1 <= frames <= MAX_FRAMES, f"--frames is {frames}, but a clip has from 1 to {MAX_FRAMES} frames.")
        require(stride >= 1, f"--stride is {stride}, but it must be 1 or more.")
        text = str(source)
        for end in len(text), *(at for at in reversed(range(len(text))) if text[at] == "@"):
            head, parts = text[:end], tuple(filter(None, map(str.strip, text[end + 1 :].split(","))))
            built_in = head == "synthetic" and isinstance(source, str)
            if built_in or os.path.exists(os.path.expanduser(head)):  # noqa: PTH110, PTH111 (Path's would raise)
                require(parts or end == len(text), f"{text}: name a part after the @, or leave the @ out.")
                return cls(text, None if built_in else Path(head).expanduser().absolute(), parts, frames, stride)
        raise FeintError(f"{text.partition('@')[0]}: no such file or folder. Give a path, or 'synthetic'.")

    @property
    def name(self) -> str:
        """The source without its folders."""
        head = self.path.resolve().name if self.path else "synthetic"
        return f"{head}@{_some([Path(part).name for part in self.parts], ',')}" if self.parts else head

    @property
    def span(self) -> int:
        """How many frames before its last a clip begins."""
        return (self.frames - 1) * self.stride

    def with_parts(self, parts: Iterable[str]) -> Self:
        return replace(self, parts=tuple(parts))

    def pick(self, kind: str, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The names that the parts ask for, in natural order, and notes on listed names that the data lacks."""
        names = sorted(names, key=natural_key)
        if not self.parts:
            return names, []
        known = {_key(name): name for name in names} | {name: name for name in names}
        picked, notes = set(), []
        for part in self.parts:
            if name := known.get(part, known.get(_key(part))):
                picked.add(name)
                continue
            file = self._list(part, kind, names)
            listed = [_entry(line, known) for _, line in read_lines(file)]
            require(any(listed), f"{file}: it names no {kind} of {self.path}. Give one a line: {_some(names)}.")
            picked.update(filter(None, listed))
            if absent := listed.count(None):
                notes.append(f"{absent:,} of the {len(listed):,} {kind}s in {file.name} aren't in {self.name}.")
        return [name for name in names if name in picked], notes

    def _list(self, part: str, kind: str, names: list[str]) -> Path:
        """The file that a part names: by its path, beside the data, or under `ImageSets`."""
        folders = [self.path, self.path.parent] if self.path else []
        places = [Path(part).expanduser()]
        places += [f / inner / (part + end) for f in folders for inner in ("ImageSets", "") for end in ("", ".txt")]
        for place in filter(Path.is_file, places):
            return place
        raise FeintError(
            f"{self.source}: {part!r} is neither a {kind} here ({_some(names)}) nor a file that lists some."
        )


def images_in(folder: Path) -> dict[str, ImageFile]:
    """A folder's images by stem. If two share a stem, the one whose format comes first in `SUFFIXES` is kept."""
    files = files_in(folder, SUFFIXES)
    files.sort(key=lambda file: -SUFFIXES.index(file.suffix.lower()))
    return {file.stem: ImageFile(str(file)) for file in files}


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    names = (entry.name for entry in _entries(folder) if not entry.is_dir())
    return [folder / name for name in sorted(names) if name[name.rfind(".") :].lower() in suffixes]


def folders_in(folder: Path) -> list[Path]:
    return sorted(folder / entry.name for entry in _entries(folder) if entry.is_dir())


def folders_under(path: Path, depth: int = DEPTH) -> Iterator[Path]:
    """The path and the folders below it."""
    yield path
    for inner in folders_in(path) if depth else ():
        yield from folders_under(inner, depth - 1)


def files_under(path: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of these kinds in and below a folder, or the path itself if it is one."""
    if path.is_file():
        return [path] if path.suffix.lower() in suffixes else []
    return [file for folder in folders_under(path) for file in files_in(folder, suffixes)]


def name_within(home: Path, paths: Sequence[Path]) -> dict[str, Path]:
    """The paths by their names from `home`. Files go without their suffix, unless two would then have one name."""
    full = {path.name if path == home else path.relative_to(home).as_posix(): path for path in paths}
    short = {name.removesuffix(path.suffix) if path.is_file() else name: path for name, path in full.items()}
    return short if len(short) == len(full) else full


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """What isn't hidden in a folder. One that is missing or closed to the user has nothing."""
    try:
        return [entry for entry in os.scandir(folder) if entry.name[0] != "."]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame2` before `frame10`."""
    return [int(run) if place % 2 else run for place, run in enumerate(re.split(r"(\d+)", name.casefold()))], name


def _key(name: str) -> str:
    return str(int(name)) if name.isdecimal() else name.casefold()


def _entry(line: str, known: dict[str, str]) -> str | None:
    """The name on a list's line, which may also be a file's path or the first of several columns."""
    first = re.split(r"[\s,;]", line)[0].strip("\"'")
    spellings = line, _key(line), _key(first), _key(Path(first.replace("\\", "/")).stem)
    return next((known[spelling] for spelling in spellings if spelling in known), None)


def _some(names: list[str], comma: str = ", ") -> str:
    return comma.join(names if len(names) < 7 else [*names[:4], "...", names[-1]])
