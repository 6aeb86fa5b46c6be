import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from feint import FeintError, series
from feint.series.leakage import count_shared
from feint.series.windows import to_steps


@pytest.mark.parametrize(
    ("length", "rate", "steps"),
    [(256, None, 256), ("256", None, 256), ("30ms", 360, 11), ("2s", 50, 100), ("1.5 min", 2, 180), ("0ms", 5, 0)],
)
def test_lengths(length, rate, steps):
    assert to_steps(length, rate) == steps


@pytest.mark.parametrize(
    ("length", "rate", "message"),
    [
        ("30ms", None, "--rate"),
        ("1ms", 50, "shorter than a step"),
        (2.5, 50, "whole"),
        (-4, 50, "whole"),
        ("2m", 1, "5min"),
    ],
)
def test_bad_lengths(length, rate, message):
    with pytest.raises(FeintError, match=message):
        to_steps(length, rate)


def steps_of(x):
    return set(x[~x.isnan()].tolist())


@settings(derandomize=True, max_examples=80)
@given(st.data())
def test_no_step_is_on_both_sides_of_a_split_or_a_fold(tmp_path_factory, data):
    """Each step's value is its own number, so the values alone show what is shared."""
    lengths = data.draw(st.lists(st.integers(80, 400), min_size=1, max_size=5))
    window, hop, run, seed = (data.draw(st.integers(*span)) for span in ((2, 24), (1, 30), (5, 150), (0, 99)))
    steps, ids = np.arange(sum(lengths)), np.repeat(range(len(lengths)), lengths)
    source = pd.DataFrame({"id": ids, "who": ids // 2, "value": steps, "label": steps // run % 3})
    kind = data.draw(st.sampled_from(["ids", "groups", "events", "folders"]))
    options = {"hop": hop, "group" if kind == "groups" else "ignore": "who"}
    if kind == "events":
        source, options = (
            source.assign(label=(source.label + 1).where(steps % hop == 0)),
            {"events": "label", "ignore": "who"},
        )
    elif kind == "folders":
        source, options = tmp_path_factory.mktemp("classes"), {"hop": hop}
        for number in range(len(lengths)):
            (source / "abb"[number % 3]).mkdir(exist_ok=True)
            np.save(source / "abb"[number % 3] / f"{number}.npy", steps[ids == number])
    try:
        loaded = series.load(source, window=window, seed=seed, **options)
    except FeintError as error:
        assert "same label" in str(error) or "too few" in str(error)
        assume(False)
    train, generator = loaded.train, torch.Generator().manual_seed(seed)
    assert not steps_of(train.widen(40)) & steps_of(loaded.test.x)
    assert not steps_of(train.x) & steps_of(loaded.test.widen(40))
    assert set(loaded.test.y.tolist()) <= set(train.y.tolist())
    held, folds = train.held_out(4, generator), train.folds(3, generator)
    assert set(train[train.apart_from(held)].y.tolist()) == set(train.y.tolist())
    for rows in (held, *(folds == fold for fold in range(3))):
        assert not steps_of(train.x[rows]) & steps_of(train.x[train.apart_from(rows)])
    for fold in range(3):
        assert not steps_of(train.x[folds == fold]) & steps_of(train.x[folds > fold])


def test_a_lone_recording_is_tested_on_its_end():
    steps = np.arange(1000)
    data = series.load(pd.DataFrame({"volts (mV)": steps, "label": steps // 50 % 2}), window=10, hop=5, rate=100)
    assert (data.test.starts.tolist(), data.train.starts.max()) == (list(range(745, 991, 5)), 735)
    assert data.train.folds(4, torch.Generator()).unique_consecutive().tolist() == [0, -1, 1, -1, 2, -1, 3]
    part = data.train[torch.tensor([3, 0])][:2]
    assert (part.rate, part.channels, part.units, part.recordings) == (100, ["volts"], ["mV"], ["table"] * 2)
    assert_array_equal(part.widen(2)[:, 0], [range(13, 27), [np.nan, np.nan, *range(12)]])


def test_arrays_take_a_rate_names_and_units():
    data = series.Data(np.zeros((8, 2, 4)), [0, 1] * 4, rate=50, channels=["a", "b"], unit="g")
    assert (data.rate, data.test.channels, data.units, data.test.starts) == (50, ["a", "b"], ["g", "g"], None)


def split(x):
    x = torch.tensor(np.array(x), dtype=torch.float32)
    return series.Split(x if x.ndim == 3 else x[:, None], torch.zeros(len(x), dtype=torch.long), ["a"])


@pytest.mark.parametrize("length", [16, 128, 1000])
@pytest.mark.parametrize("overlap", [0, 0.5, 0.94])
@pytest.mark.parametrize("channels", [1, 3])
def test_shared_stretches_are_counted(length, overlap, channels):
    random, hop = np.random.default_rng(0), round(length * (1 - overlap))
    signal = random.normal(size=(channels, 200 * hop + length))
    windows = sliding_window_view(signal, length, 1)[:, ::hop].swapaxes(0, 1)
    is_test, starts = random.random(len(windows)) < 0.5, np.arange(len(windows)) * hop
    expected = (np.abs(starts[is_test, None] - starts[~is_test]) < length).any(1).sum()
    assert count_shared(split(windows[~is_test]), split(windows[is_test])) == expected


def test_flat_stretches_and_chance_are_not_shared():
    random = np.random.default_rng(0)
    resting = np.pad(random.normal(size=(400, 20)), ((0, 0), (50, 50)))
    resting[::7] = 0
    padded = np.pad(random.normal(size=(400, 20)), ((0, 0), (0, 100)), constant_values=np.nan)
    for x in (resting, padded, random.integers(0, 2, (400, 48)), random.integers(-1, 2, (400, 64)).cumsum(1)):
        assert count_shared(split(x[:200]), split(x[200:])) == 0
    assert count_shared(split(resting[:200]), split(resting[1:4])) == 3
