import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal

from feint.core.errors import FeintError
from feint.series.data import Data

X, Y = np.arange(48, dtype=np.float32).reshape(16, 3), np.arange(16) % 2
SEVERAL = np.stack([Y, np.arange(16) < 4, np.ones(16)], 1)


@pytest.mark.parametrize(
    "x",
    [X, X[:, None], X.astype(int), X.tolist(), list(X), pd.DataFrame(X), torch.tensor(X).bfloat16().requires_grad_()],
)
@pytest.mark.parametrize("y", [Y, Y[:, None], Y.astype(float), Y.astype(bool), torch.tensor(Y), pd.Series(Y)])
def test_kinds_of_array(x, y):
    data = Data(x, y, x, y)
    assert_array_equal(data.test.x.numpy(), X[:, None], strict=True)
    assert_array_equal(data.test.y.numpy(), Y, strict=True)
    assert data.classes == ["0", "1"]


def test_both_sides_are_padded_to_one_length():
    data = Data([[1], [2, 3]], ["a", "b"], np.ma.masked_equal([[4, -9, 6]], -9), ["b"])
    assert_array_equal(data.train.x[:, 0], [[1, np.nan, np.nan], [2, 3, np.nan]])
    assert_array_equal(data.test.x[:, 0], [[4, np.nan, 6]])


def test_the_caller_s_arrays_are_copied():
    x, y = X.copy(), SEVERAL.astype(np.int64)
    for data in (Data(x, y), Data(x, y, x, y)):
        for tensor in (data.train.x, data.train.y, data.test.x, data.test.y):
            tensor.zero_()
    assert_array_equal(x, X)
    assert_array_equal(y, SEVERAL)


@pytest.mark.parametrize(
    ("y", "given", "classes", "indices"),
    [
        (["10", "9", "-1", "9.0000000e+00"], None, ["-1", "9", "10"], [2, 1, 0, 1]),
        (["10", "9", "b", "None"], None, ["10", "9", "None", "b"], [0, 1, 3, 2]),
        (["a", "b", "a", "b"], ["b", "unused", "a"], ["b", "unused", "a"], [2, 0, 2, 0]),
        ([0, 1, 0, 1], [1, 0], ["1", "0"], [1, 0, 1, 0]),
        ([0, 1, 0, 1], "normal,fault", ["normal", "fault"], [0, 1, 0, 1]),
        ([[0, 1], [1, 1], [1, 0], [0, 0]], ["z", "a"], ["z", "a"], [[0, 1], [1, 1], [1, 0], [0, 0]]),
    ],
)
def test_classes(y, given, classes, indices):
    data = Data(X[:4], y, X[:4], y, classes=given)
    assert (data.classes, data.train.y.tolist()) == (classes, indices)


def test_a_quarter_of_each_class_is_held_out_by_the_seed():
    y = [0] * 12 + [1] * 3 + [2]
    first, again, other = (Data(X, y, seed=seed) for seed in (0, 0, 1))
    assert first.test.y.tolist() == [0, 0, 0, 1]
    assert sorted(torch.cat([first.train.x, first.test.x])[:, 0].tolist()) == X.tolist()
    assert torch.equal(first.test.x, again.test.x)
    assert not torch.equal(first.test.x, other.test.x)


@pytest.mark.parametrize("y", [Y, SEVERAL])
def test_a_group_stays_on_one_side(y):
    data = Data(X, y, groups=[f"patient {row // 2}" for row in range(16)])
    assert len(data.test) == 4
    assert not torch.isin(data.test.groups, data.train.groups).any()


def test_groups_of_the_training_series_alone():
    data = Data(X, Y, X[:2], Y[:2], groups=np.arange(16) // 4)
    assert len(data.train.groups.unique()) == 4
    assert data.test.groups is None


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (([], []), {}, "no series"),
        ((X[0], Y[:3]), {}, r"x has the shape \(3,\)"),
        ((X.astype(str), Y), {}, "expected real numbers"),
        ((X * 1j, Y), {}, "expected real numbers"),
        (([[1], [np.inf]], [0, 1]), {}, "series 1: a value is infinite"),
        (([[1], [1e39]], [0, 1]), {}, "series 1: .*too large for float32"),
        (([[1], []], [0, 1]), {}, "series 1: the series has no values"),
        (([np.ones((2, 3)), np.ones((3, 3))], [0, 1]), {}, "series 1: the number of channels isn't 2"),
        ((X, Y[1:]), {}, "16 series need 16 labels"),
        ((X[:2], ["a", np.nan]), {}, "series 1: the label is missing"),
        ((X, 0 * Y), {}, "same label"),
        ((X, 2 * SEVERAL), {}, "0 or 1"),
        ((X[:2], Y[:2]), {}, "too few series"),
        ((X, Y), {"groups": Y}, "too few groups"),
        ((X, Y, X), {}, "both x_test and y_test"),
        ((X, Y, X, Y + 1), {}, "test label '2' never occurs"),
        ((X, Y, X.reshape(16, 3, 1), Y), {}, "channels must match"),
        ((X, Y, X, SEVERAL), {}, "label columns must match"),
        ((X, Y, X[:1], Y[:1]), {"groups": [*range(16), 7]}, "group '7' is in arrays too"),
        ((X, Y + 1), {"classes": ["a", "b"]}, "List every label"),
        ((X, Y), {"classes": ["a", "a"]}, "twice"),
        ((X, SEVERAL), {"classes": list("abcd")}, "one name for each label"),
    ],
)
def test_refusals(arrays, options, message):
    with pytest.raises(FeintError, match=message):
        Data(*arrays, **options)
