from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from feint.core.errors import FeintError
from feint.series.formats import read
from feint.series.loading import load

pytestmark = pytest.mark.filterwarnings("error")

LABELS = ["1", "-1", "2.5", "007", "walk", "Défaut", "故障", "<script>", "$x^$", "[red]", "=1+1", "NA", "None"]
SCRAPS = [
    *",;:\t\n\r \"'?@#%(){}\\-.e0\0é",
    "",
    "\\n",
    "1e999",
    "nan",
    "@data",
    "label",
    "time",
    "2024-01-01",
    "9" * 30,
]


@st.composite
def data_sets(draw, channels):
    shape = draw(st.integers(2, 6)), draw(st.integers(1, channels)), draw(st.integers(2, 6))
    values = st.floats(width=32, allow_infinity=False, allow_nan=False) | st.just(np.nan)
    x = draw(arrays(np.float32, shape, elements=values))
    x[:, 0, 0] = x[0, 0, -1] = 0.25  # so that no series is empty, and the last step isn't all padding
    labels = draw(st.lists(st.sampled_from(LABELS), min_size=2, max_size=2, unique=True))
    return x, [labels[row % 2] for row in range(len(x))]


@given(st.data())
def test_round_trip(encode, parse, name, data):
    x, y = data.draw(data_sets(1 if name.startswith("ucr") else 3))
    options = {"header": False, "label": "1"} if name.startswith("ucr") else {}
    records = parse(name, encode(name, x, y), **options)
    assert_array_equal(records.x, x, strict=True)
    assert list(records.y) == y


@settings(max_examples=120)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 12), st.sampled_from(SCRAPS)), min_size=1, max_size=4))
def test_damage_gives_feint_s_own_error(encode, parse, name, edits):
    x = np.random.default_rng(0).normal(size=(4, 2, 3)).round(2).astype(np.float32)
    content = encode(name, x, ["a", "b"] * 2)
    for place, size, scrap in edits:
        place %= len(content)
        content = content[:place] + scrap.encode() + content[place + size :]
    with suppress(FeintError):
        parse(name, content)


@given(st.binary(max_size=40) | st.lists(st.sampled_from(SCRAPS)).map("".join))
def test_noise_gives_feint_s_own_error(parse, name, content):
    with suppress(FeintError):
        parse(name, content)


def test_gunpoint_is_the_same_in_every_format(encode, parse, name):
    train = load("GunPoint").train
    y = [train.classes[index] for index in train.y]
    records = parse(name, encode(name, train.x.numpy(), y))
    assert_array_equal(records.x, train.x)
    assert list(records.y) == y


def test_labels_stay_as_text(encode, parse, name):
    x = np.random.default_rng(0).normal(size=(2 * len(LABELS), 1, 5)).astype(np.float32)
    assert list(parse(name, encode(name, x, LABELS * 2)).y) == LABELS * 2


@pytest.mark.parametrize(
    "paths",
    [
        ["ucr/GunPoint/GunPoint_TRAIN.tsv", *(f"series_formats/GunPoint/GunPoint_TRAIN.{e}" for e in ("ts", "arff"))],
        ["series_formats/BasicMotions/BasicMotions_TRAIN.ts", "series_formats/BasicMotions/BasicMotions_TRAIN.arff"],
    ],
)
def test_the_archive_s_own_files_agree(real_data, paths):
    [first], *others = (read(real_data / path, {}) for path in paths)
    for [other] in others:
        assert_array_equal(other.x, first.x)
        assert_array_equal(other.y, first.y)


def test_the_archive_s_txt_agrees_to_its_eight_digits(real_data):
    [text], [ts] = (read(real_data / f"series_formats/GunPoint/GunPoint_TRAIN.{e}", {}) for e in ("txt", "ts"))
    assert_array_equal(text.x, ts.x)
    assert_array_equal(text.y, ts.y)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("a.pkl", {}, "never opens a pickle"),
        ("a.docx", {}, "feint reads series from .ts"),
        ("a.ts", {"group": "patient"}, "--group is for tables"),
        ("a.csv", {"lable": "x"}, "Unknown option 'lable'"),
    ],
)
def test_files_that_are_not_opened(parse, file, options, message):
    with pytest.raises(FeintError, match=message):
        parse(file, "", **options)
