import torch

from feint.core.budget import Budget
from feint.core.directions import total
from feint.core.search import search
from feint.core.spaces import Additive
from feint.core.step import Outcome, Step
from feint.core.updates import Steepest


def climb(objective, count, steps, **settings):
    ones = torch.ones(count, 1)
    state = {"x": 0 * ones, "z": 0 * ones, "unit": ones, "rate": ones, "goal": torch.arange(count)}
    return search(Step(Additive(Budget()), objective, total, Steepest("linf")), state, steps, **settings)


def test_it_keeps_each_samples_best_iterate_and_can_trace_them_all():
    def objective(change, state):
        return Outcome([change[:, 0]], -(change[:, 0] - state["goal"]).abs(), notes={"at": change[:, 0]})

    found = climb(objective, 8, 5, trace=True)
    assert found.change[:, 0].tolist() == [0, 1, 2, 3, 4, 5, 5, 5]
    assert found.notes["at"][0].tolist() == [0, 1, 2, 3, 4, 5]


def test_finished_samples_are_frozen_and_dropped():
    sizes, shares = [], []

    def objective(change, state):
        sizes.append(len(change))
        return Outcome([change[:, 0]], change[:, 0], done=change[:, 0] >= state["goal"])

    found = climb(objective, 40, 100, tick=shares.append)
    assert found.change[:, 0].tolist() == found.notes["steps"].tolist() == list(range(40))
    assert len(sizes) == 40 and sum(sizes) < 0.6 * 40 * 40 and abs(sum(shares) - 1) < 1e-9
