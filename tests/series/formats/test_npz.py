import numpy as np
import pytest

from feint.core.errors import FeintError
from feint.series.loading import load

X, Y = np.arange(24.0).reshape(8, 3), np.arange(8) % 2


@pytest.fixture
def saved(tmp_path):
    def saved(**arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return tmp_path / "a.npz"

    return saved


def test_its_own_split_in_either_case(saved):
    data = load(saved(X_train=X[:6], y_train=Y[:6], X_TEST=X[6:], Y_test=Y[6:], groups=np.arange(8) // 2))
    assert data.test.x[:, 0].tolist() == X[6:].tolist()
    assert data.train.groups.tolist() == [0, 0, 1, 1, 2, 2]


def test_several_labels_a_series(saved):
    assert load(saved(x=X, y=np.stack([Y, 1 - Y, Y], 1))).train.y.shape == (6, 3)


def test_labels_as_bytes(saved):
    assert load(saved(x=X, y=np.array([b"up", b"down"] * 4))).classes == ["down", "up"]


def test_a_pickle_is_never_opened(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "opened").touch, ()

    with pytest.raises(FeintError, match="pickled objects"):
        load(saved(x=X, y=np.array([Trap()] * 8)))
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X}, r"it holds \['arr_0'\]"),
        ({"x_train": X, "y_train": Y, "x_test": X}, "Save x and y, or"),
        ({"x": X, "X": X, "y": Y}, "same name"),
        ({"x": X, "y": Y[:3]}, "8 series need 8 labels"),
        ({"x": X[:0], "y": Y[:0]}, "empty"),
    ],
)
def test_refusals(saved, arrays, message):
    with pytest.raises(FeintError, match=message):
        load(saved(**arrays))
