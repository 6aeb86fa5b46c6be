"""Timing sides in turn, and the table's line for the outcome."""

from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import torch
from common import duration, heading, row
from machine import rate, timed


class Lap(NamedTuple):
    """`seconds` is what counts of the `whole` call. A higher `score` is better. `peak` is bytes of GPU memory."""

    seconds: float
    whole: float
    score: float
    result: Any = None
    peak: int = 0


@dataclass(frozen=True)
class Timing:
    """One way's laps, the cold one first."""

    name: str
    laps: list[Lap]

    @property
    def warm(self):
        return median(lap.seconds for lap in self.laps[1:])

    @property
    def best(self):
        return max(self.laps, key=lambda lap: lap.score)


def attempt(attack):
    """The lap of a function that says which series it fooled."""
    seconds, fooled = timed(attack)
    return Lap(seconds, seconds, float(fooled.double().mean()), fooled)


def race(sides, repeats, lap=attempt, tolerance=None):
    """A timing for each side, which names its ways to do the job. All ways run once, and each side's fastest goes on.

    With `tolerance`, a way must score within that of the first side's best. A side with none fields its strongest.
    """
    cold = trials = [{name: lap(way) for name, way in side.items()} for side in sides]
    if torch.cuda.is_initialized():  # a GPU's first call says little about the next
        trials = [
            {name: lap(way) for name, way in side.items()} if len(side) > 1 else laps
            for side, laps in zip(sides, cold, strict=True)
        ]
    bar = -torch.inf if tolerance is None else max(trial.score for trial in trials[0].values()) - tolerance
    names = [_fastest(laps, bar) for laps in trials]
    timings = [Timing(name, [laps[name]]) for name, laps in zip(names, cold, strict=True)]
    for _ in range(repeats):
        for side, timing in zip(sides, timings, strict=True):
            timing.laps.append(lap(side[timing.name]))
    return timings


def _fastest(laps, bar):
    return max(laps, key=lambda name: (min(laps[name].score, bar), -laps[name].seconds))


@dataclass(frozen=True)
class Line:
    """`goals` are for a CPU and a GPU. feint's score may be lower by `slack`, and `flops` is its work in a lap."""

    job: str
    ours: Timing
    theirs: Timing
    goals: tuple = (None, None)
    score: str = "fooled"
    slack: float = 0
    flops: float = 0
    notes: tuple = ()

    @property
    def ratio(self):
        return self.theirs.warm / self.ours.warm

    @property
    def as_strong(self):
        return self.ours.best.score >= self.theirs.best.score - self.slack - 1e-9

    def show(self, device):
        sides = self.ours, self.theirs
        scores = [1 - side.best.score if "robust" in self.score else side.best.score for side in sides]
        row(
            self.job,
            self.theirs.name,
            *_judged(self.ratio, self.goals, self.as_strong, device),
            *(f"{duration(side.warm)} ({duration(side.laps[0].whole)})" for side in sides),
            f"{self.score} {scores[0]:.1%}, {scores[1]:.1%}",
            rate(self.flops / self.ours.warm) if self.flops else "",
            "; ".join(filter(None, self.notes)),
        )


@dataclass(frozen=True)
class Mean:
    """The geometric mean of some lines."""

    job: str
    lines: list[Line]
    goals: tuple

    def show(self, device):
        ratio, as_strong = geometric_mean(line.ratio for line in self.lines), all(line.as_strong for line in self.lines)
        job = f"{self.job}, geometric mean of {len(self.lines)}"
        row(job, "", *_judged(ratio, self.goals, as_strong, device), *[""] * 5)


@dataclass(frozen=True)
class Skipped:
    job: str
    reason: str

    def show(self, device):
        row(self.job, *[""] * 9, f"skipped: {self.reason}")


def show_heading():
    times = "feint, warm (cold)", "Peer, warm (cold)"
    heading("Job", "Peer", "Ratio", "CPU goal", "GPU goal", "Met", *times, "feint, peer", "feint's rate", "Notes")


def _judged(ratio, goals, as_strong, device):
    goal = goals[device.type == "cuda"]
    met = "no: weaker" if not as_strong else "" if goal is None else "yes" if ratio >= goal else "no"
    return f"{ratio:.2f}x", *("" if goal is None else f"{goal:g}x" for goal in goals), met
