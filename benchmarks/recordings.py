"""Time and memory to load a recording of 2.4 and of 24 hours at 360 Hz, beside the library that reads its format.

Run: python benchmarks/recordings.py [SUFFIX ...]
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import edfio
import numpy as np
import pandas as pd
import wfdb
from turns import best

from feint import series
from feint.series.formats.tabulate import open_table
from feint.series.recordings.signals import SIGNALS
from feint.series.recordings.tables import read_table

RATE, WINDOW = 360, 256
OPTIONS: dict[str, Any] = {".hea": {"events": "atr"}, ".edf": {}, ".parquet": {}, ".csv": {}}


def write(path: Path, hours: float) -> None:
    """Two channels, with a beat every 0.8 s or a label that changes every minute."""
    steps = round(hours * 3600) * RATE
    digital = np.random.default_rng(0).integers(-1000, 1000, (steps, 2), np.int16)
    if path.suffix == ".hea":
        scale = {"fmt": ["212"] * 2, "adc_gain": [200] * 2, "baseline": [0] * 2}
        wfdb.wrsamp("a", RATE, ["mV"] * 2, ["I", "II"], d_signal=digital, write_dir=str(path.parent), **scale)
        beats = np.arange(200, steps, 288)
        wfdb.wrann("a", "atr", beats, ["NV"[beat % 5 == 0] for beat in beats.tolist()], write_dir=str(path.parent))
    elif path.suffix == ".edf":
        notes = [edfio.EdfAnnotation(60 * minute, 60, "ab"[minute % 2]) for minute in range(round(hours * 60))]
        edfio.Edf([edfio.EdfSignal(digital[:, n] / 200, RATE, label=f"C{n}") for n in (0, 1)], annotations=notes).write(
            path
        )
    else:
        labels = pd.Categorical.from_codes(np.arange(steps) // (60 * RATE) % 2, pd.Index(["rest", "walk"]))
        frame = pd.DataFrame(np.float32(digital / 200), columns=["a", "b"])
        frame = frame.assign(time=(np.arange(steps) / RATE).round(5), label=labels)
        if path.suffix == ".csv":
            from pyarrow import Table, csv

            csv.write_csv(Table.from_pandas(frame), path, csv.WriteOptions(quoting_style="none"))
        else:
            frame.to_parquet(path)


def read_with_feint(path: Path) -> object:
    if path.suffix in SIGNALS:
        return SIGNALS[path.suffix](path, OPTIONS[path.suffix])
    return list(read_table(open_table(path, {}), "a", needs_labels=True))


def load_with_feint(path: Path) -> object:
    return series.load(path, window=WINDOW, **OPTIONS[path.suffix])


def read_with_library(path: Path) -> object:
    if path.suffix == ".hea":
        return wfdb.read_record(path, layout="uniform"), wfdb.read_annotations(path.with_suffix(".atr"))
    if path.suffix == ".edf":
        edf = edfio.read_edf(path)
        return [signal.data for signal in edf.signals], edf.annotations
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def time_readers(path: Path) -> list[float]:
    return best([partial(reader, path) for reader in (read_with_library, read_with_feint, load_with_feint)])


def measure_memory(path: Path) -> float:
    """The peak in GiB, if the process is new."""
    load_with_feint(path)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    print("| Format | Hours | The library reads | feint reads | feint reads, cuts and splits | Peak memory |")
    print("| --- " * 6 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for suffix in sys.argv[1:] or OPTIONS:
            for hours in (2.4, 24):
                with TemporaryDirectory() as folder:
                    pool.submit(write, path := Path(folder, f"a{suffix}"), hours).result()
                    results, peak = pool.submit(time_readers, path).result(), pool.submit(measure_memory, path).result()
                times = " | ".join(f"{seconds:.2f} s" for seconds in results)
                print(f"| `{suffix}` | {hours} | {times} | {peak:.2f} GiB |", flush=True)


if __name__ == "__main__":
    main()
