"""Seconds to read 10 MB and 100 MB of series in each text format, beside aeon or pandas.

Run: python benchmarks/reading.py
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from aeon.datasets import load_from_arff_file, load_from_ts_file, load_from_tsv_file
from turns import best

from feint.series.formats import read

STEPS = 500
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


def decimal_commas(rows: Rows) -> Iterator[str]:
    yield from (line.replace(",", ";").replace(".", ",") for line in wide(rows))


def empty_cells(rows: Rows) -> Iterator[str]:
    yield from wide([["" if value.endswith("0") else value for value in row] for row in rows])


def long(rows: Rows) -> Iterator[str]:
    yield "id,time,label,value"
    yield from (f"{n},{step},{n % 2},{value}" for n, row in enumerate(rows) for step, value in enumerate(row))


# The writer, the bytes that it takes for one value, and the library's reader.
FORMATS = {
    "a.ts": (ts, 10.5, load_from_ts_file),
    "a.tsv": (tsv, 10.5, load_from_tsv_file),
    "a.arff": (arff, 10.5, load_from_arff_file),
    "wide.csv": (wide, 10.5, pd.read_csv),
    "commas.csv": (decimal_commas, 10.5, partial(pd.read_csv, sep=";", decimal=",")),
    "gaps.csv": (empty_cells, 9.55, pd.read_csv),
    "long.csv": (long, 21, pd.read_csv),
}


def main() -> None:
    pool = [[f"{value:.7f}" for value in row] for row in np.random.default_rng(0).normal(size=(1_000, STEPS))]
    print("| File | MB | feint | The library | feint on a tenth | Ratio |\n| --- | --- | --- | --- | --- | --- |")
    for name, (writer, size, peer) in FORMATS.items():
        with TemporaryDirectory() as folder:
            path, times = Path(folder, name), []
            for total in (10e6, 100e6):
                rows = [pool[row % len(pool)] for row in range(int(total / size / STEPS))]
                path.write_text("\n".join(writer(rows)) + "\n")
                times.append(best([partial(read, path, {}), partial(peer, str(path))]))
            (small, _), (large, theirs) = times
            megabytes = path.stat().st_size / 1e6
            print(
                f"| {name} | {megabytes:.0f} | {large:.2f} s | {theirs:.2f} s | {small:.2f} s | {large / small:.1f} |"
            )


if __name__ == "__main__":
    main()
