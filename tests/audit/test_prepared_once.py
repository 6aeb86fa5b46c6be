"""An audit probes, tunes and captures no more than it must. Counting needs no GPU."""

from collections import Counter

import pytest
import squares
import toys

from feint import series, video
from feint.core.engine import Replay, Tuner
from feint.series import evaluation
from feint.video import job

DATA = toys.data()


@pytest.fixture
def counts(monkeypatch):
    """How often each user's model is probed and tuned, and how many steps would each capture a graph."""
    counted = Counter()

    def count(owner, name, key):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counted.update([key(*given)]) or original(*given))

    for module in (evaluation, job):
        count(module, "probe", lambda adapter, *_: ("probed", adapter.model))
    count(
        Tuner, "__init__", lambda _, forward, x: ("tuned", getattr(getattr(forward, "__self__", None), "model", None))
    )
    count(Replay, "__call__", lambda replay, state: ("replay", replay))
    return counted


def test_a_series_audit_probes_and_tunes_the_model_once(counts, hasty_monitors):
    model = toys.Linear(DATA.train.x, DATA.train.y)
    series.audit(model, DATA, effort="quick", judges=["roughness"], limit=8, quiet=True)
    assert counts["probed", model] == counts["tuned", model] == 1


def test_a_video_audit_probes_and_tunes_the_model_once(counts, tmp_path):
    model = squares.Brightness()
    video.audit(model, squares.clips(tmp_path), effort="quick", quiet=True)
    assert counts["probed", model] == counts["tuned", model] == 1


@pytest.mark.parametrize(("steps", "kinds"), [(50, 1), (None, 2)])  # the opening runs have a schedule of their own
def test_restarts_batches_and_later_calls_replay_one_step(steps, kinds, counts):
    x, y = DATA.test.x, DATA.test.y
    with evaluation.prepare_classifier(toys.Linear(x, y), x, y, None, "cpu") as model:
        fooled = [bool(series.PGD(eps=eps, steps=steps, batch_size=16)(model, x, y).fooled.any()) for eps in (0.01, 1)]
    assert fooled == [False, True] and sum(kind == "replay" for kind, _ in counts) == kinds
