"""Replayed steps against eager ones, with real CUDA graphs and with their imitation on the CPU."""

import random

import fake_gpu
import numpy as np
import pytest
import squares
import torch
import toys
from torch import nn
from torch.nn import functional as F

from feint import series, video
from feint.core.engine import Replay, is_scoring, seeded
from feint.core.training import fit
from feint.series.evaluation import prepare_classifier
from feint.video.hardening.methods import METHODS

X, Y = toys.waves(count=24)
cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


@pytest.fixture(params=["cpu", cuda])
def device(request, monkeypatch):
    if request.param == "cpu":
        fake_gpu.install(monkeypatch)
    return request.param


@pytest.fixture
def compare(device, monkeypatch):
    """Checks that `work()` gives the same with graphs as without, and that each of its steps could be captured."""

    def compare(work):
        call, replays = Replay.__call__, set()
        monkeypatch.setattr(Replay, "__call__", lambda replay, state: replay.advance(state))
        eager = work()
        monkeypatch.setattr(Replay, "__call__", lambda replay, state: replays.add(replay) or call(replay, state))
        torch.testing.assert_close(work(), eager, rtol=0, atol=1e-4 * (device == "cuda"))
        assert any(replay.graphs for replay in replays) and all(replay.capturable for replay in replays)
        return eager

    return compare


def network():
    with seeded(0):
        return nn.Sequential(
            nn.Conv1d(2, 4, 3, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Flatten(), nn.Linear(88, 2)
        )


@pytest.mark.parametrize("early_stop", [False, True])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.04), ("l2", 0.2)])
def test_replayed_pgd_is_eager_pgd(norm, eps, early_stop, device, compare):
    """The second call reuses the graphs of the first, with other series and another budget."""
    model = network().eval()
    model[4].bias.data -= model(X).mean(0).detach()  # so that some series lie near the boundary
    y = model(X).argmax(1)

    def work():
        with prepare_classifier(model, X, y, None, device) as prepared:
            results = [
                series.PGD(eps=size, norm=norm, steps=24, restarts=1, early_stop=early_stop)(prepared, X[rows], y[rows])
                for size, rows in ((eps, slice(12)), (2 * eps, slice(12, 24)))
            ]
        return torch.cat([result.adversarial for result in results]), torch.cat([result.fooled for result in results])

    assert 0 < compare(work)[1].sum() < len(X)


def test_pgd_with_restarts_runs_the_model_for_one_eager_step_and_one_capture(device):
    model, passes = network().eval(), []
    y, attack = model(X).argmax(1), series.PGD(eps=1e-4, steps=48, early_stop=False, tuned=False)
    model.register_forward_pre_hook(lambda *_: passes.append(not is_scoring()))
    with prepare_classifier(model, X, y, None, device) as prepared:
        prepared.score_once(X)
        for expected in (2, 0):
            passes.clear()
            attack(prepared, X, y)
            assert sum(passes) == expected


def test_replayed_training_is_eager_training(device, compare):
    def batches(start):
        return ({"x": X[row : row + 8], "y": Y[row : row + 8]} for row in range(start, 12))

    def work():
        model = network().to(device)
        fit(model, lambda batch: F.cross_entropy(model(batch["x"]), batch["y"]), batches, updates=12, rate=0.01)
        return model.cpu().state_dict()

    trained, before = compare(work), network().state_dict()
    assert trained["1.num_batches_tracked"] == 12 and (trained["0.weight"] - before["0.weight"]).abs().max() > 0.01


@pytest.mark.parametrize("device", ["cpu"], indirect=True)  # a real graph draws other random numbers than eager code
@pytest.mark.parametrize("method", METHODS)
def test_replayed_hardening_of_a_detector_is_eager_hardening(method, device, compare, tmp_path):
    clips = squares.clips(tmp_path, videos=3, length=3)
    with seeded(0):
        model = squares.Learner()
    settings = {"method": method, "updates": 6, "device": device, "quiet": True}
    compare(lambda: video.adversarial_training(model, clips, **settings).model.state_dict())


def test_each_call_takes_effect_once_and_each_shape_gets_a_graph(device):
    total, calls = torch.zeros((), device=device), []

    def advance(state):
        calls.append(1)
        return {"x": state["x"] + total.add_(state["x"].sum())}

    replay, expected = Replay(advance), 0
    for number, length in enumerate([2, 2, 2, 3, 2, 3, 3, 2, 3]):
        expected += number * length
        assert (
            replay({"x": torch.full((length,), float(number), device=device)})["x"].tolist()
            == [number + expected] * length
        )
    assert len(replay.graphs) == 2 and len(calls) == 5  # the first call, then a rehearsal and a capture for each shape


def test_a_step_that_reads_a_value_stays_eager_without_a_failed_capture(device):
    calls = []
    replay = Replay(lambda state: calls.append(1) or {"x": state["x"] + state["x"].max().item()})
    state = {"x": torch.ones(3, device=device)}
    for _ in range(5):
        state = replay(state)
    assert state["x"].tolist() == [32] * 3 and not replay.graphs and len(calls) == 5


def test_a_step_whose_capture_fails_goes_on_eagerly(device):
    total, calls = torch.zeros(1, device=device), []

    def advance(state):
        calls.append(total.add_(1))
        if len(calls) == 3:
            raise ValueError("the model's own error")
        return {"x": state["x"] + total}

    replay, state = Replay(advance), {"x": torch.zeros(1, device=device)}
    for _ in range(5):
        state = replay(state)
    assert state["x"].item() == 1 + 2 + 3 + 4 + 5 and not replay.graphs


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("source", ["random", "numpy", "torch"])
def test_a_step_that_tosses_a_coin_on_the_host_stays_eager(source, pure, device):
    """The coin nearly always falls the same way, so no comparison would show it."""
    if source == "torch" and device == "cpu":
        pytest.skip("in the imitation, torch's generator is the GPU's")
    draw = {"random": random.random, "numpy": np.random.rand, "torch": lambda: torch.rand(()).item()}[source]
    calls = []
    replay = Replay(lambda state: calls.append(1) or {"x": state["x"] + (draw() < 1e-9)}, pure=pure)
    for _ in range(6):
        replay({"x": torch.ones(3, device=device)})
    assert not replay.graphs and len(calls) == 6


def test_a_graph_that_differs_from_its_eager_step_is_dropped(device):
    """Nothing shows that the step draws from a generator of its own, but its result."""
    own, drawn = random.Random(0), []

    def advance(state):
        drawn.append(own.random())
        return {"x": state["x"] + drawn[-1]}

    replay = Replay(advance, pure=True)
    seen = [replay({"x": torch.zeros(3, device=device)})["x"][0].item() for _ in range(5)]
    assert not replay.graphs and seen == pytest.approx([drawn[0], *drawn[2:]])


def test_a_step_that_draws_on_the_device_is_replayed_with_fresh_numbers(device):
    replay = Replay(lambda state: {"x": state["x"] + torch.rand_like(state["x"])}, pure=True)
    seen = {replay({"x": torch.zeros(3, device=device)})["x"][0].item() for _ in range(5)}
    assert replay.graphs and len(seen) == 5
