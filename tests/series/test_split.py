import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feint.series.split import Split


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def split(y, groups=None):
    y = torch.as_tensor(y)
    classes = [str(index) for index in range(y.shape[1] if y.ndim == 2 else int(y.max()) + 1)]
    return Split(torch.zeros(len(y), 1, 2), y, classes, None if groups is None else torch.as_tensor(groups))


@st.composite
def splits(draw):
    size = draw(st.integers(1, 30))
    label = draw(st.sampled_from([st.integers(0, 3), st.lists(st.integers(0, 1), min_size=4, max_size=4)]))
    y, groups = (st.lists(each, min_size=size, max_size=size) for each in (label, st.integers(0, 8)))
    return split(draw(y), draw(st.none() | groups))


SKEWED = split([0] * 600 + [1] * 399 + [2])


@pytest.mark.parametrize(("count", "expected"), [(11, [6, 4, 1]), (3, [1, 1, 1]), (None, [600, 399, 1])])
def test_a_sample_keeps_the_shares_and_the_rare_class(count, expected):
    assert SKEWED.y[SKEWED.sample(count, seeded())].bincount().tolist() == expected


@given(splits(), st.integers(4, 40))
def test_a_sample_is_sorted_and_has_every_class(series, count):
    rows = series.sample(count, seeded())
    assert len(rows) == min(count, len(series))
    assert torch.equal(rows, rows.unique())
    assert torch.equal(series[rows].members.any(0), series.members.any(0))


def test_folds_share_out_each_class():
    folds = SKEWED.folds(5, seeded())
    assert folds.bincount().tolist() == [200] * 5
    assert folds[SKEWED.y == 0].bincount().tolist() == [120] * 5


def test_grouped_folds_share_out_each_class():
    series = split([0] * 40 + [1] * 8, torch.arange(48) // 2)
    folds = series.folds(4, seeded())
    assert [folds[series.y == label].bincount().tolist() for label in (0, 1)] == [[10] * 4, [2] * 4]


@given(splits())
def test_groups_stay_whole_and_every_class_stays_for_training(series):
    folds, held = series.folds(3, seeded()), series.held_out(4, seeded())
    assert set(folds.tolist()) <= {0, 1, 2}
    assert torch.equal(series[~held].members.any(0), series.members.any(0))
    for group in [] if series.groups is None else series.groups.unique():
        assert len(folds[series.groups == group].unique()) == len(held[series.groups == group].unique()) == 1


@pytest.mark.parametrize("groups", [None, torch.arange(60) // 3])
@pytest.mark.parametrize("method", [Split.sample, Split.folds, Split.held_out])
def test_all_randomness_comes_from_the_generator(method, groups):
    series, state = split(torch.arange(60) % 2, groups), torch.get_rng_state()
    first, again, other = (method(series, 4, seeded(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)
