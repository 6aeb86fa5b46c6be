from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feint.core.errors import FeintError
from feint.series.formats import read


def test_agrees_with_aeon_on_the_sets_in_its_wheel():
    datasets = pytest.importorskip("aeon.datasets")
    compared = 0
    for path in Path(find_spec("aeon").origin).parent.glob("datasets/data/*/*.ts"):
        if "TimeStamps" in path.name:  # which aeon misreads
            continue
        x, y, meta = datasets.load_from_ts_file(str(path), return_meta_data=True)
        if meta["classlabel"]:
            [records] = read(path, {})
            assert [label.lower() for label in records.y] == [label.removesuffix(".0") for label in y], path
            for ours, theirs in zip(records.x, x, strict=True):
                assert_array_equal(ours[:, : theirs.shape[1]], theirs.astype(np.float32))
                assert np.isnan(ours[:, theirs.shape[1] :]).all()
            compared += 1
    assert compared >= 20


def test_tags_in_any_case_comments_and_unequal_channels(parse):
    records = parse("a.ts", "% note\n@DIMENSION 2\n@Data\n1,?,3:4:Up\n\n# note\n5:6,7:down\n")
    assert_array_equal(records.x, [[[1, np.nan, 3], [4, np.nan, np.nan]], [[5, np.nan, np.nan], [6, 7, np.nan]]])
    assert list(records.y) == ["Up", "down"]


def test_timestamps_order_the_values_and_align_the_channels(parse):
    line = "(2007-01-01 00:02:00,3),(2007-01-01 00:00:00,1):(2007-01-01 00:01:00,5),(2007-01-01 00:02:00,?):a"
    assert_array_equal(parse("a.ts", f"@timeStamps true\n@data\n{line}").x, [[[1, np.nan, 3], [np.nan, 5, np.nan]]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@targetLabel true\n@data\n1,2:0.5", "@targetLabel means regression"),
        ("@classLabel false\n@data\n1,2", "needs labelled series"),
        ("@problemName a\n1,2:a", "line 2: expected a tag"),
        ("@problemName a", "no @data line"),
        ("@data", "no series"),
        ("@data\n1,2:a\n1,2", "line 3: there is no label"),
        ("@data\n1,x:a", "line 2: 'x' isn't a number"),
        ("@data\n1,2:a\n1,2:3,4:a", "line 3: the number of channels isn't 1"),
        ("@data\n(0,1),(0,2):a", "line 2: a channel has a time twice"),
        ("@data\n(0,1),2:a", "line 2: expected .time,value. pairs"),
        ("@classLabel true a b\n@data\n1,2:c", "line 3: the label isn't among"),
        ("@dimensions 2\n@data\n1,2:a", "line 3: 1 channels, but @dimensions is 2"),
        ("@equalLength true\n@data\n1,2:a\n1:a\n1,2:b", "line 4: the series doesn't have 2 steps"),
    ],
)
def test_refusals(parse, text, message):
    with pytest.raises(FeintError, match=message):
        parse("a.ts", text)
