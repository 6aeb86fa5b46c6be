import pytest
import torch
import toys

from feint import FeintError, series
from feint.series.models import MODELS, build_model
from feint.series.models.s4 import StateSpace, hippo_legs


@pytest.mark.parametrize("name", MODELS)
def test_input_gradients_are_right(name):
    torch.manual_seed(0)
    model = build_model(name, channels=2, length=20, classes=list("abc"), width=8).double().eval()
    assert torch.autograd.gradcheck(model, torch.randn(2, 2, 20, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("name", MODELS)
def test_training_copes_with_scales_gaps_and_padding(name):
    x, y = toys.waves(count=90, classes=3)
    x = x * torch.tensor([[1e-3], [1e4]])
    x[::2, :, 22:], x[::3, 0, 3] = torch.nan, torch.nan
    data = series.Data(x, y)
    model = series.train(name, data.train, updates=80, width=16, quiet=True)
    assert series.evaluate(model, data.test).accuracy > 0.9
    (slope,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
    assert slope.isfinite().all() and not slope[x.isnan()].any()


def test_a_rare_class_is_learned():
    x, y = toys.waves(count=400)
    keep = (y == 0) | (torch.arange(400) < 8)
    model = series.train("patchtst", series.Split(x[keep], y[keep], ["common", "rare"]), updates=60, quiet=True)
    assert (model(x[y == 1]).argmax(1) == 1).float().mean() > 0.9


def test_training_repeats_and_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    first, second, other = (
        series.train("s4", toys.data().train, seed=seed, updates=3, quiet=True) for seed in (1, 1, 2)
    )
    assert torch.equal(first.head.weight, second.head.weight) and not torch.equal(first.head.weight, other.head.weight)
    assert torch.equal(state, torch.get_rng_state())


def test_rescnn_has_the_authors_size():
    model = build_model("rescnn", channels=1, length=150, classes=["a", "b"])
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(256_000, rel=0.01)


def test_s4_starts_from_hippo_legs():
    """Two systems are the same if they have the same moments B* A^k B."""
    roots = (2 * torch.arange(8.0, dtype=torch.float64) + 1).sqrt()
    legs = -torch.outer(roots, roots).tril(-1) - torch.diag(torch.arange(1.0, 9))
    poles, p, b = (torch.cat([half, half.conj()]) for half in hippo_legs(8))
    ours = poles.diag() - torch.outer(p, p.conj())
    for power in range(5):
        torch.testing.assert_close(
            (b.conj() @ ours.matrix_power(power) @ b).real, roots @ legs.matrix_power(power) @ roots
        )


@pytest.mark.parametrize("length", [16, 21])
def test_s4s_convolution_is_its_recurrence(length):
    torch.manual_seed(0)
    layer, u, eye = StateSpace(3, 8, length).double(), torch.randn(3, length, dtype=torch.float64), torch.eye(8)
    poles, p, b, c = layer.system()
    for channel, step in enumerate(layer.log_step.exp()):
        a = poles.diag() - torch.outer(p, p.conj())
        back = torch.linalg.inv(eye - step / 2 * a)
        a_bar, b_bar = back @ (eye + step / 2 * a), back @ (step * b)
        c_bar = c[channel] @ torch.linalg.inv(eye - a_bar.matrix_power(length))
        state, outputs = torch.zeros_like(b), []
        for value in u[channel]:
            state = a_bar @ state + b_bar * value
            outputs.append((c_bar @ state).real + layer.d[channel, 0] * value)
        torch.testing.assert_close(layer(u[None])[0, channel], torch.stack(outputs))


def test_attention_refuses_long_series_and_names_a_model_that_fits():
    with pytest.raises(FeintError, match="Use rescnn or s4"):
        build_model("rnn-attention", channels=1, length=5000, classes=["a", "b"])
