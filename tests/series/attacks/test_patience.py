"""Searches take the steps that their progress earns, and say so where they were cut off."""

from dataclasses import replace

import pytest
import torch
import toys

from feint import series
from feint.audit.attack import list_attacks
from feint.core.patience import Patient
from feint.core.search import SearchResult

X, Y = toys.waves()
LINEAR = toys.Linear(X, Y)
PATIENT = {entry.kind for entry in list_attacks("series").values() if issubclass(entry.kind, Patient)}

RAMP, ONE = torch.linspace(0.7, 1.2, 100).expand(2, 1, -1), torch.ones(2, dtype=torch.long)


def peak(x):
    """Its gradient is for one value at a time. On `RAMP`, 40 must come down, the highest by 0.2."""
    return x.amax((1, 2)) - 1


def count_gradients(attack, model, x, y):
    counted = []
    watched = toys.Wrapped(model, lambda inner, x: counted.append(len(x) * x.requires_grad) or inner(x))
    return attack(watched, x, y), sum(counted) / len(x)


def test_runs_double_while_the_gain_would_make_a_difference():
    """After n steps the samples have 1 - 16 / n, which levels off short of 2, n / 100, and nothing at all."""
    runs = []

    def run(steps, best, done):
        runs.append((steps, done.tolist()))
        return SearchResult(best.change, torch.tensor([1 - 16 / steps, steps / 100, 0]).masked_fill(done, -torch.inf))

    start = SearchResult(torch.zeros(3, 1), torch.tensor([-1.0, 0, 0]))
    found = Patient.lengthen(series.PGD(eps=1, patience=12), run, start, 16, lambda merit: (2 - merit).clamp_min(0))
    assert [steps for steps, done in runs if not done[0]] == [16, 32, 64, 128, 256]
    assert [steps for steps, done in runs if not done[2]] == [16]
    assert not found.notes["gaining"].any() and found.merit[0] == 1 - 16 / 256


@pytest.mark.parametrize("kind", sorted(PATIENT, key=str))
def test_a_search_has_stopped_gaining_or_says_that_it_has_not(kind):
    attack = kind(eps=0.25)
    cut_off, whole = (replace(attack, ceiling=ceiling)(peak, RAMP, ONE) for ceiling in (16, 2048))
    assert not cut_off.fooled.any() and cut_off.notes["gaining"].all()
    assert whole.fooled.all() and not whole.notes["gaining"].any()


def test_a_smooth_model_costs_few_steps():
    eps = 0.5 * float(LINEAR.distance(X, Y, "linf").min())
    result, patient = count_gradients(series.PGD(eps=eps), LINEAR, X, Y)
    assert not result.fooled.any() and patient < count_gradients(series.PGD(eps=eps, steps=50), LINEAR, X, Y)[1] - 15


def test_explicit_steps_are_exact():
    costs = [
        count_gradients(series.PGD(eps=0.1, steps=n, restarts=0), toys.Wrapped(None, lambda _, x: peak(x)), RAMP, ONE)[
            1
        ]
        for n in (5, 12)
    ]
    assert costs[1] - costs[0] == 7


def test_a_class_that_looks_far_may_be_the_easy_one():
    """The second class is nearer but out of reach, and the third is far but steep."""

    def model(x):
        return torch.stack(
            [0 * x[:, 0, 0], 0.1 * x[:, 0, 0].tanh() - 0.2, 50 * x[:, 0, 1] - 30 - 100 * x[:, 0, 0].relu()], 1
        )

    x, y = torch.zeros(1, 1, 2), torch.tensor([0])
    assert series.PGD(eps=1.0)(model, x, y).fooled.all()
    assert not series.PGD(eps=1.0, steps=16)(model, x, y).fooled.any()


def test_a_network_on_log_powers_falls_as_far_as_a_long_search_takes_it():
    """The margin is won by cancelling one frequency to within a thousandth, which only fine steps do."""
    time, generator = torch.arange(64), torch.Generator().manual_seed(0)
    x = 0.1 * torch.randn(8, 1, 64, generator=generator) + 0.1 * torch.sin(2 * torch.pi * 5 * time / 64)

    def model(x):
        return torch.fft.rfft(x)[:, 0, 5].abs().clamp_min(1e-9).log() + 5

    assert series.PGD(eps=0.2)(model, x, torch.ones(8, dtype=torch.long)).fooled.all()
