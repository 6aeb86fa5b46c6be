"""What was read, and what was left out."""

from collections import Counter
from dataclasses import asdict, dataclass

import numpy as np

from feint.series.formats.records import Records, in_order, lengths_of

BLOCK_VALUES = 2**22
MOST_NAMES = 12


@dataclass(frozen=True)
class Info:
    """A summary of every series read. `length` is the shortest and the longest; `missing` doesn't count padding."""

    series: int
    channels: int
    length: tuple[int, int]
    classes: dict[str, int]
    missing: int
    mean: float
    std: float

    def __str__(self) -> str:
        return "\n".join(f"{name:11}{value}" for name, value in self._list_lines().items() if value != "")

    def _list_lines(self) -> dict[str, object]:
        shortest, longest = self.length
        return {
            "series": self.series,
            "channels": self.channels,
            "length": longest if shortest == longest else f"{shortest} to {longest}",
            "classes": ", ".join(f"{name!r}: {count}" for name, count in self.classes.items()) or "none",
            "missing": self.missing,
            "mean": f"{self.mean:.6g}",
            "std": f"{self.std:.6g}",
        }


@dataclass(frozen=True)
class DetailedInfo(Info):
    """The summary of data that says more of itself.

    `recordings` counts each one's windows. `left_out` counts series by the reason, and `unused` names the columns,
    channels and files that weren't read.
    """

    rate: float | None
    channel_names: list[str] | None
    units: list[str] | None
    groups: int | None
    recordings: dict[str, int]
    left_out: dict[str, int]
    unused: list[str]

    def _list_lines(self) -> dict[str, object]:
        lines = super()._list_lines()
        names = self.channel_names or [str(number + 1) for number in range(self.channels)]
        units = self.units or [""] * self.channels
        if self.channel_names or self.units:
            named = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]
            lines["channels"] = f"{self.channels}: {_abridge(named)}"
        if self.rate:
            lines["length"] = f"{lines['length']} steps at {self.rate:g} Hz, {self.length[1] / self.rate:.4g} s"
        windows = _abridge([f"{name} ({count})" for name, count in self.recordings.items()])
        return lines | {
            "recordings": f"{len(self.recordings)}: {windows}" if windows else "",
            "groups": self.groups or "",
            "left out": ", ".join(f"{count} {reason}" for reason, count in self.left_out.items()),
            "not read": _abridge(self.unused),
        }


def summarise(records: Records) -> Info:
    x, y, windows = records.x, records.y, records.windows
    counts = Counter(dict(zip(records.classes, y.sum(0).tolist(), strict=True)) if records.classes else y.tolist())
    blocks = np.array_split(x, min(len(x), x.size // BLOCK_VALUES + 1))
    lengths = np.concatenate([lengths_of(block) for block in blocks])
    present = sum(int((~np.isnan(block)).sum()) for block in blocks)
    mean = sum(np.nansum(block, dtype=np.float64) for block in blocks) / present
    basics = Info(
        series=len(x),
        channels=x.shape[1],
        length=(int(lengths.min()), int(lengths.max())),
        classes={name: counts[name] for name in records.classes or in_order(filter(None, counts))},
        missing=int(lengths.sum()) * x.shape[1] - present,
        mean=float(mean),
        std=float(np.sqrt(sum(np.nansum((block.astype(float) - mean) ** 2) for block in blocks) / present)),
    )
    sizes = np.bincount(windows.recording, minlength=len(windows.names)).tolist() if windows else []
    recordings: Counter[str] = Counter()
    for name, size in zip(windows.names if windows else [], sizes, strict=True):
        recordings[name] += size
    detailed = DetailedInfo(
        **asdict(basics),
        rate=records.rate,
        channel_names=list(records.channels) or None,
        units=list(records.units) or None,
        groups=None if records.groups is None else len(set(records.groups) - {""}),
        recordings=dict(recordings),
        left_out=dict(records.left_out),
        unused=list(records.unused),
    )
    return detailed if any(value for name, value in vars(detailed).items() if name not in vars(basics)) else basics


def _abridge(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + f" and {len(names) - MOST_NAMES} more" * (len(names) > MOST_NAMES)
