import io

import numpy as np
import pytest

from feint.series.formats import read
from feint.series.formats.records import join


def cells(values, missing):
    return [missing if np.isnan(value) else str(value) for value in values]


def unpadded(series):
    return series[:, : np.flatnonzero(~np.isnan(series).all(0))[-1] + 1]


def as_tsv(x, y):
    return ["\t".join([label, *cells(series[0], "NaN")]) for series, label in zip(x, y, strict=True)]


def as_txt(x, y):
    return ["   " + line.replace("\t", "  ") for line in as_tsv(x, y)]


def as_ts(x, y):
    rows = [":".join(",".join(cells(channel, "?")) for channel in unpadded(series)) for series in x]
    tags = ["# a comment", f"@dimensions {x.shape[1]}", f"@classLabel true {' '.join(sorted(set(y)))}", "@data"]
    return [*tags, *(f"{row}:{label}" for row, label in zip(rows, y, strict=True))]


def as_arff(x, y):
    rows = ["\\n".join(",".join(cells(channel, "?")) for channel in series) for series in x]
    steps = [f"@attribute t{step} numeric" for step in range(x.shape[2])]
    if x.shape[1] > 1:
        rows, steps = [f"'{row}'" for row in rows], ["@attribute bag relational", *steps, "@end bag"]
    tags = ["@relation test", *steps, f"@attribute kind {{{','.join(sorted(set(y)))}}}", "@data"]
    return [*tags, *(f"{row},{label}" for row, label in zip(rows, y, strict=True))]


def as_wide(x, y):
    names = [f"{channel}{step}" for channel in "abcdef"[: x.shape[1]] for step in range(x.shape[2])]
    rows = [[str(row), *cells(series.ravel(), ""), y[row]] for row, series in enumerate(x)]
    return [",".join(row) for row in [["id", *names, "label"], *rows]]


def as_long(x, y):
    rows = [
        ",".join([f"s{row}", str(step), y[row], *cells(values, "")])
        for row, series in enumerate(x)
        for step, values in enumerate(unpadded(series).T)
    ]
    return [",".join(["id", "time", "label", *"abcdef"[: x.shape[1]]]), *np.random.default_rng(0).permutation(rows)]


WRITERS = {
    "ucr.tsv": as_tsv,
    "ucr.txt": as_txt,
    "set.ts": as_ts,
    "set.arff": as_arff,
    "wide.csv": as_wide,
    "long.csv": as_long,
}


@pytest.fixture(scope="session")
def encode():
    """The bytes of a file called `name` that holds x (N, C, L) and the text labels y."""

    def encode(name, x, y):
        if name in WRITERS:
            return ("\n".join(WRITERS[name](x, y)) + "\n").encode()
        np.savez_compressed(buffer := io.BytesIO(), x=x, y=np.array(y, str))
        return buffer.getvalue()

    return encode


@pytest.fixture(params=[*WRITERS, "set.npz"], scope="session")
def name(request):
    return request.param


@pytest.fixture(scope="session")
def parse(tmp_path_factory):
    """Reads text or bytes as a file called `name`."""
    folder = tmp_path_factory.mktemp("files")

    def parse(name, content, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return join(read(folder / name, options))

    return parse
