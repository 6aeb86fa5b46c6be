import torch
from hypothesis import given
from hypothesis import strategies as st

from feint.core.budget import Budget


@given(st.integers(0, 999), st.sampled_from(["linf", "l2"]), st.floats(1e-4, 10), st.sampled_from([0, 1, 1e4]))
def test_rounding_never_takes_a_change_past_eps(seed, norm, eps, level):
    x, change = torch.randn(2, 4, 3, 9, generator=torch.Generator().manual_seed(seed))
    budget = Budget(norm, torch.tensor(eps))
    assert budget.spent(budget.apply(100 * change, x + level).double() - (x + level).double()).max() <= 1 + 1e-12


@given(st.integers(0, 999), st.sampled_from(["linf", "l2"]))
def test_an_allowed_change_is_left_alone(seed, norm):
    x, change = torch.randn(2, 4, 3, 9, generator=torch.Generator().manual_seed(seed))
    budget = Budget(norm, torch.tensor(1.0), (torch.tensor(-9.0), torch.tensor(9.0)), quantum=torch.tensor(0.125))
    once = budget.apply(change, x)
    torch.testing.assert_close(budget.apply(once - x, x), once)


def test_l2_scales_a_change_and_linf_clips_it():
    change, x = torch.tensor([[3.0, -4.0]]), torch.zeros(1, 2)
    torch.testing.assert_close(Budget("l2", torch.tensor(1.0)).apply(change, x), torch.tensor([[0.6, -0.8]]))
    assert Budget("linf", torch.tensor(3.5)).apply(change, x).tolist() == [[3, -3.5]]


def test_a_thin_l2_change_is_gathered_into_whole_quanta():
    change = torch.linspace(0.05, 0.25, 100)[None]
    whole = Budget("l2", torch.tensor(2.0), quantum=torch.tensor(1.0)).apply(change, torch.zeros(1, 100))
    assert whole[0].tolist() == [0] * 98 + [1] * 2


def test_three_quanta_of_a_tenth_fit_in_three_tenths():
    whole = Budget("linf", torch.tensor(0.3), quantum=torch.tensor(0.1)).apply(torch.ones(1, 1), torch.zeros(1, 1))
    torch.testing.assert_close(whole, torch.tensor([[0.3]]))
