"""Seconds to read 10 MB and 100 MB of series in each text format, beside aeon where it has a reader.

Run: python benchmarks/reading.py
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from aeon.datasets import load_from_arff_file, load_from_ts_file, load_from_tsv_file

from feint.series.formats import read

STEPS, REPEATS = 500, 3
Rows = list[list[str]]


def ts(rows: Rows) -> Iterator[str]:
    yield "@problemName a\n@timeStamps false\n@univariate true\n@equalLength true\n@classLabel true 0 1\n@data"
    yield from (f"{','.join(row)}:{number % 2}" for number, row in enumerate(rows))


def tsv(rows: Rows) -> Iterator[str]:
    yield from ("\t".join([str(number % 2), *row]) for number, row in enumerate(rows))


def arff(rows: Rows) -> Iterator[str]:
    yield "@relation a"
    yield from (f"@attribute t{step} numeric" for step in range(STEPS))
    yield "@attribute target {0,1}\n@data"
    yield from (f"{','.join(row)},{number % 2}" for number, row in enumerate(rows))


def wide(rows: Rows) -> Iterator[str]:
    yield ",".join(["label", *(f"t{step}" for step in range(STEPS))])
    yield from (",".join([str(number % 2), *row]) for number, row in enumerate(rows))


def long(rows: Rows) -> Iterator[str]:
    yield "id,time,label,value"
    yield from (f"{n},{step},{n % 2},{value}" for n, row in enumerate(rows) for step, value in enumerate(row))


# The writer, the bytes that it takes for one value, and aeon's reader.
FORMATS = {
    "a.ts": (ts, 10.5, load_from_ts_file),
    "a.tsv": (tsv, 10.5, load_from_tsv_file),
    "a.arff": (arff, 10.5, load_from_arff_file),
    "wide.csv": (wide, 10.5, None),
    "long.csv": (long, 21, None),
}


def seconds(reader: Callable[..., object], *arguments: object) -> float:
    """The least processor time of a few runs."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        reader(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    pool = [[f"{value:.7f}" for value in row] for row in np.random.default_rng(0).normal(size=(1_000, STEPS))]
    print("| File | MB | feint | aeon | feint on a tenth | Ratio |\n| --- | --- | --- | --- | --- | --- |")
    for name, (writer, size, peer) in FORMATS.items():
        with TemporaryDirectory() as folder:
            path, times = Path(folder, name), []
            for total in (10e6, 100e6):
                rows = [pool[row % len(pool)] for row in range(int(total / size / STEPS))]
                path.write_text("\n".join(writer(rows)) + "\n")
                times.append(seconds(read, path, {}))
            theirs = f"{seconds(peer, str(path)):.2f} s" if peer else ""
            small, large = times
            megabytes = path.stat().st_size / 1e6
            print(f"| {name} | {megabytes:.0f} | {large:.2f} s | {theirs} | {small:.2f} s | {large / small:.1f} |")


if __name__ == "__main__":
    main()
