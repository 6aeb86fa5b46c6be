import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from feint.core.errors import FeintError
from feint.series.data import Data
from feint.series.formats import limits, read, text


def claiming(shape):
    """An .npz whose header promises an array that isn't there."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return buffer.getvalue()


PAST = {
    "steps.tsv": (lambda: "1" + "\t0" * 100_001 + "\n", "100,001 steps"),
    "steps.ts": (lambda: "@data\n" + "0," * 100_000 + "0:a", "100,001 steps"),
    "steps.npz": (lambda: claiming((2, 100_001)), "100,001 steps"),
    "channels.ts": (lambda: "@data\n" + "0:" * 2_001 + "a", "2,001 channels"),
    "channels.csv": (lambda: "id,time,label" + ",c" * 2_001 + "\na,0,b" + ",0" * 2_001, "2,001 channels"),
    "channels.npz": (lambda: claiming((2, 2_001, 5)), "2,001 channels"),
    "classes.tsv": (lambda: "".join(f"{row}\t0.5\t0.25\n" for row in range(1_001)), "1,001 classes"),
    "padding.ts": (lambda: "@data\n" + "0," * 99_999 + "0:a\n" + "0:a\n" * 22_000, "8.2 GiB"),
    "values.npz": (lambda: claiming((10**6, 10, 1_000)), "37.3 GiB"),
}


@pytest.mark.parametrize("file", PAST)
def test_input_past_a_limit_is_refused_before_memory_is_taken(parse, file):
    content, amount = PAST[file]
    tracemalloc.start()
    try:
        with pytest.raises(FeintError, match=f"{amount} is past the limit"):
            parse(file, content())
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_a_header_that_promises_too_much(parse):
    with pytest.raises(FeintError, match="cut short"):
        parse("a.npz", claiming((10**5, 10**4)))


def test_arrays_are_measured_before_they_are_copied():
    with pytest.raises(FeintError, match="GiB is past the limit"):
        Data(np.broadcast_to(0.0, (10**6, 10, 1_000)), [0, 1])


def test_the_unpacked_size_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((2, 3)), y=[0, 1], other=np.zeros(10_000))
    with pytest.raises(FeintError, match=r"unpacked: .* past the limit"):
        read(tmp_path / "a.npz", {})


def test_the_start_of_a_large_file_decides_limits_and_nothing_else(parse, monkeypatch):
    monkeypatch.setattr(text, "PREVIEW_BYTES", 32)
    monkeypatch.setattr(limits, "MAX_STEPS", 3)
    assert len(parse("a.ts", ("@data\n" + "1,2,3:a\n" * 100).encode("utf-16")).x) == 100
    with pytest.raises(FeintError, match="4 steps"):
        parse("a.ts", "@data\n" + "1,2,3,4:a\n" * 100 + "\0")
