import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feint import FeintError
from feint.series.formats.shape import Shape
from feint.series.loading import load, load_new

X = np.random.default_rng(0).normal(size=(24, 3, 8)).round(3).astype(np.float32)
WHOLE = (X * 1000).round()
STEPS = [f"t{step}" for step in range(8)]


@pytest.fixture
def new(tmp_path):
    def new(name, content, shape=(1, 8), **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_new(tmp_path / name, None, Shape(*shape), options)

    return new


def table(rows, header=None, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in ([header] if header else []) + list(rows))


def ts(x):
    return "@classLabel false\n@data\n" + "".join(table(series).strip().replace("\n", ":") + "\n" for series in x)


def arff(x, names=STEPS):
    steps = "".join(f"@attribute {name} numeric\n" for name in names)
    if x.shape[1] == 1:
        return f"{steps}@data\n{table(x[:, 0])}"
    rows = "".join("'" + table(series).strip().replace("\n", "\\n") + "'\n" for series in x)
    return f"@attribute bag relational\n{steps}@end bag\n@data\n{rows}"


def npz(x):
    np.savez(buffer := io.BytesIO(), x=x)
    return buffer.getvalue()


def wide(x):
    return table(x.reshape(len(x), -1), [f"{name}{step}" for name in "xyz"[: x.shape[1]] for step in range(8)])


def long(x):
    rows = [[f"s{99 - row}", step, *series[:, step]] for step in range(8) for row, series in enumerate(x)]
    return table(rows, ["id", "time", *"xyz"[: x.shape[1]]])


WRITERS = {"a.ts": ts, "a.arff": arff, "a.npz": npz, "wide.csv": wide, "long.csv": long}


@pytest.mark.parametrize("values", [X, WHOLE], ids=["fractions", "whole"])
@pytest.mark.parametrize("count", [1, 2, 24])
class TestEveryFormat:
    @pytest.mark.parametrize("channels", [1, 3])
    @pytest.mark.parametrize("file", WRITERS)
    def test_without_labels(self, new, file, values, count, channels):
        x = values[:count, :channels]
        records = new(file, WRITERS[file](x), (channels, 8))
        assert_array_equal(records.x, x)
        assert not any(records.y)

    @pytest.mark.parametrize(("file", "delimiter"), [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", "  ")])
    def test_without_labels_or_header(self, new, file, delimiter, values, count):
        records = new(file, table(values[:count, 0], delimiter=delimiter))
        assert_array_equal(records.x, values[:count, :1])
        assert not any(records.y)

    @pytest.mark.parametrize("label", ["1", "fault"])
    def test_with_one_class(self, new, encode, name, label, values, count):
        records = new(name, encode(name, values[:count, :1], [label] * count))
        order = np.argsort([int(id[1:]) for id in records.ids]) if name == "long.csv" else slice(None)
        assert_array_equal(records.x[order], values[:count, :1])
        assert list(records.y) == [label] * count


def test_ids_keep_the_order_of_the_file(new):
    assert list(new("a.csv", long(X[:3]), (3, 8)).ids) == ["s99", "s98", "s97"]
    records = new("a.csv", table([name, *row] for name, row in zip("dbca", X[:, 0], strict=False)))
    assert list(records.ids) == list("dbca") and not any(records.y)


@pytest.mark.parametrize("length", [9, 12, None])
def test_a_label_beside_short_series_is_never_a_step(new, length):
    text = table([row % 2, *series] for row, series in enumerate(X[:, 0]))
    with pytest.raises(FeintError, match="--label 1, or --label none"):
        new("a.tsv", text, (1, length))
    assert_array_equal(new("a.tsv", text, (1, length), label="1").x[..., :8], X[:, :1])
    assert_array_equal(new("a.tsv", text, (1, length), label="none").x[..., 1:9], X[:, :1])


def test_a_step_that_is_always_zero_is_never_a_label(new):
    x = X[:, :1] - X[:, :1, :1]
    with pytest.raises(FeintError, match="--label none"):
        new("a.tsv", table(x[:, 0]))
    assert_array_equal(new("a.tsv", table(x[:, 0]), label="none").x, x)


def test_a_label_is_never_a_channel(new):
    x = X[:4, :2].copy()
    x[:, 1] = np.arange(4)[:, None] % 2
    assert list(new("a.csv", long(x)).y) == ["0", "1", "0", "1"]
    with pytest.raises(FeintError, match="--label y, or --label none"):
        new("a.csv", long(x), (2, 8))
    assert_array_equal(new("a.csv", long(x), (2, 8), label="none").x, x)


@pytest.mark.parametrize(
    ("text", "channels"),
    [
        (table(X[0, :1].T), 1),
        (table(X[0, :1].T, ["volts"]), 1),
        (table(X[0].T), 3),
        (table(X[0].T, ["x", "y", "z"]), 3),
        (table([[step, *X[0, :, step]] for step in reversed(range(8))], ["time", "x", "y", "z"]), 3),
    ],
)
def test_one_series_with_a_step_a_line(new, text, channels):
    assert_array_equal(new("a.csv", text, (channels, 8)).x, X[:1, :channels])


def test_some_labels_may_be_missing(new, encode):
    for name, gap in (("wide.csv", ""), ("wide.csv", "?"), ("set.arff", "?"), ("set.ts", "?")):
        assert list(new(name, encode(name, X[:3, :1], ["a", gap, "b"])).y) == ["a", "", "b"]


def test_label_none_drops_labels_that_are_there(new, encode, name):
    if not name.startswith("ucr"):
        records = new(name, encode(name, X[:1, :1], ["1"]), label="none")
        assert_array_equal(records.x, X[:1, :1])
        assert not any(records.y)


@pytest.mark.parametrize(
    ("file", "text", "shape", "message"),
    [
        ("a.csv", table(X[:, 0]), (1, 6), "up to 6 steps, but the longest series has 8"),
        ("a.csv", long(X), (1, 8), "'y' differs|1 channel, but these have"),
        ("a.csv", long(X[:, :1]) + "Total,28,3.5\n", (1, 8), "looks like a summary"),
        ("a.npz", npz(X.transpose(0, 2, 1)), (3, 8), "swap the last two"),
        ("a.csv", table(X[:3, 0].T), (1, 8), "transpose"),
        ("a.csv", table([[1, *WHOLE[0, 0]]]), (1, 8), "columns 1 and 9 both look like labels"),
        ("a.ts", "@classLabel false\n@data\n1,2:1\n", (2, 8), "every line ends with a label"),
        ("a.arff", arff(X[:, :1], [*STEPS[:7], "class"]), (1, 8), "class, may hold labels"),
    ],
    ids=range(8),
)
def test_what_doesnt_fit_is_refused(new, file, text, shape, message):
    with pytest.raises(FeintError, match=message):
        new(file, text, shape)


@pytest.mark.parametrize("file", WRITERS)
def test_training_still_needs_labels(new, tmp_path, file):
    new(file, WRITERS[file](X[:, :1]))
    with pytest.raises(FeintError):
        load(tmp_path / file)


WALKS = X[:, 0].cumsum(1)
TOO_LONG = {
    "starts at zero": WALKS - WALKS[:, :1],
    "ends at zero": WALKS - WALKS[:, -1:],
    "starts at a hundred": 100 + WALKS - WALKS[:, :1],
    "starts at a half": 0.5 + WALKS - WALKS[:, :1],
    "starts at a set point": WALKS - WALKS[:, :1] + 20 + 5 * (np.arange(24)[:, None] % 3),
    "counts": WHOLE[:, 0],
    "coarse counts": X[:, 0].round(),
}


@pytest.mark.parametrize("count", [3, 24])
@pytest.mark.parametrize(("file", "header"), [("a.csv", STEPS), ("a.csv", None), ("a.tsv", None)])
@pytest.mark.parametrize("x", TOO_LONG.values(), ids=TOO_LONG)
def test_a_step_too_many_is_never_a_label(new, x, file, header, count):
    with pytest.raises(FeintError, match=r"series has 8|have 8 where the monitor takes 7|both look like labels"):
        new(file, table(x[:count], header), (1, 7))


def test_labels_that_are_all_zero_need_their_option(new):
    text = table([0, *series] for series in X[:, 0])
    with pytest.raises(FeintError, match="--label 1"):
        new("a.tsv", text)
    assert_array_equal(new("a.tsv", text, label="1").x, X[:, :1])


@pytest.mark.parametrize("values", [X, WHOLE], ids=["fractions", "whole"])
def test_a_spare_column_of_classes_is_the_label(new, values):
    records = new("a.csv", table([*series, row % 2] for row, series in enumerate(values[:, 0])))
    assert_array_equal(records.x, values[:, :1])
    assert list(records.y) == ["0", "1"] * 12
