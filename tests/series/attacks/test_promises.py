"""What holds for every attack in the registry."""

import random
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import fields
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
import toys
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from feint import FeintError, series
from feint.audit.attack import list_attacks
from feint.core.engine import Tuner, frozen, tuning
from feint.series.models import MODELS

DATA = toys.data()
X, Y = DATA.test.x[:6], DATA.test.y[:6]
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
LENIENT = series.Custom(lambda x: x.diff().square().mean((1, 2)) - 3)
OFFERED = {"reference": DATA.train, "eps": 0.6, "norm": "linf"}
SHORTER = {
    series.IFGSM: {"step_size": 0.1, "steps": 10},
    series.PGD: {"steps": 16, "restarts": 1},
    series.SimBA: {"step_size": 0.6, "queries": 120},
    series.SGM: {"steps": 50, "smoothness": 0.01, "l2": 0.01},
    series.Minimal: {"steps": 15},
    series.Natural: {"guides": [toys.guide()], "steps": 12},
    series.NaturalBlackbox: {"guides": [toys.guide()], "queries": 200},
    series.Boundary: {"queries": 200},
    series.Transfer: {"surrogates": [toys.Linear(*toys.waves(seed=5))]},
}
"""Settings that suit the toy data. An attack that isn't here runs with its defaults."""


ATTACKS = list_attacks("series")


@pytest.fixture(params=ATTACKS)
def make(request):
    entry = ATTACKS[request.param]
    settings = {field.name: OFFERED[field.name] for field in fields(entry.kind) if field.name in OFFERED}
    settings |= SHORTER.get(entry.kind, {}) | entry.fixed
    if (way := settings.get("conceal")) is not None:
        settings |= {"guides": [LENIENT], "conceal": series.Sum(1e-4) if isinstance(way, series.Sum) else way}
    return partial(entry.kind, **settings)


def layered():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return toys.Layered(DATA.train.x, DATA.train.y)


def test_it_fools_a_linear_model(make):
    result = make()(LINEAR, X, Y)
    if make.func is series.Noise:  # the control aims at nothing: it moves every value, up as often as down
        change = result.adversarial - X
        assert (change.abs() > 0.5999).all() and abs(change.sign().mean()) < 0.15 and not result.fooled.all()
    else:
        assert result.fooled.float().mean() >= 0.5
    assert result.size[result.fooled].tolist() == (result.adversarial - X).abs().amax((1, 2))[result.fooled].tolist()


@pytest.mark.parametrize(("norm", "eps"), [("linf", [0.05, 0.7]), ("l2", [1.0, 3.0])])
def test_it_keeps_to_its_budget_and_never_clamps(make, norm, eps):
    change = make(eps=eps, norm=norm)(LINEAR, X, Y).adversarial.double() - X.double()
    spent = (change / torch.tensor(eps, dtype=torch.float64)[:, None]).flatten(1)
    assert spent.norm(torch.inf if norm == "linf" else 2, dim=1).max() <= 1 + 1e-12


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.9), ("l2", 4.0)])
def test_it_respects_bounds_quanta_masks_and_missing_values(make, norm, eps):
    x = X.clone()
    x[0, :, 20:], x[1, 0, 5] = torch.nan, torch.nan
    mask = series.mask(x, steps=[(4, 22)])
    result = make(eps=eps, norm=norm, bounds=(2.5, 4.4), quantum=0.125, mask=mask)(LINEAR, x, Y)
    change = (result.adversarial - x).nan_to_num()
    assert change.any() and torch.equal(result.adversarial.isnan(), x.isnan())
    assert not change[:, ~mask].any()
    assert not ((result.adversarial < 2.5) | (result.adversarial > 4.4)).any()
    torch.testing.assert_close(change, (change * 8).round() / 8, atol=1e-5, rtol=0)
    assert result.size[result.fooled].le(eps + 1e-6).all()
    assert torch.equal(result.fooled, LINEAR(result.adversarial).argmax(1) != Y)


@pytest.mark.parametrize("fails", [False, True])
def test_it_leaves_model_inputs_and_random_state_as_found(make, fails):
    model, x, y, calls = layered(), X.clone(), Y.clone(), []
    model.front[1].training = False
    model.front[0].bias.requires_grad = False
    model.linear.weight.grad = torch.ones_like(model.linear.weight)

    def hook(*_):
        calls.append(1)
        if fails and len(calls) == 5:
            raise KeyboardInterrupt

    def snapshot():
        tensors = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
        weights = [(w.requires_grad, None if w.grad is None else w.grad.tolist()) for w in model.parameters()]
        modules = [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in model.modules()]
        chance = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
        return tensors, weights, modules, chance, model.rnn.dropout, x.tolist(), y.tolist(), x.requires_grad

    model.register_forward_hook(hook)
    before = snapshot()
    if fails:
        with pytest.raises(KeyboardInterrupt):
            make()(model, x, y)
    else:
        make()(model, x, y)
    assert snapshot() == before


def test_it_attacks_the_model_as_deployed_and_reports_what_that_says(make):
    model = layered()
    evaluated = toys.deployed(deepcopy(model))
    result = make()(model, X, Y)
    assert torch.equal(result.adversarial, make()(evaluated, X, Y).adversarial)
    assert torch.equal(result.fooled, evaluated(result.adversarial).argmax(1) != Y)


@pytest.mark.parametrize(
    "wrap", [lambda model: model.forward, lambda model: lambda x: model(x)], ids=["method", "lambda"]
)
def test_a_function_around_a_module_is_as_safe_as_the_module(wrap):
    model = layered()
    result = series.PGD(eps=0.6)(wrap(model), X, Y)
    assert model.training and model.calls == 0 and model.front[1].num_batches_tracked == 0
    assert torch.equal(result.adversarial, series.PGD(eps=0.6)(model, X, Y).adversarial)


def test_a_series_result_does_not_depend_on_its_batch(make):
    whole, apart = make()(LINEAR, X, Y), make(batch_size=4)(LINEAR, X, Y)
    assert torch.equal(whole.fooled, apart.fooled)
    torch.testing.assert_close(whole.adversarial, apart.adversarial, atol=0.02, rtol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_with_autograd_switched_off(make, mode):
    expected = make()(LINEAR, X, Y)
    with mode():
        result = make()(LINEAR, X.clone(), Y.clone())
    assert torch.equal(result.adversarial, expected.adversarial)


def test_it_takes_one_float64_numpy_series(make):
    x, y = X[:1].double().numpy(), Y[:1].numpy()
    for model in (LINEAR, deepcopy(LINEAR).double()):
        result = make()(model, x, y)
        assert result.adversarial.dtype == np.float64 and np.abs(result.adversarial - x).max() <= 0.6
        assert result.fooled.tolist() == make()(LINEAR, X[:1], Y[:1]).fooled.tolist()


@pytest.mark.parametrize(
    "head",
    [lambda z: z[:, 1] - z[:, 0], lambda z: z.softmax(1), lambda z: (z[:, 1:] - z[:, :1]).sigmoid()],
    ids=["one logit", "probabilities", "one probability"],
)
def test_it_reads_other_kinds_of_output(make, head):
    result = make()(toys.Wrapped(LINEAR, lambda inner, x: head(inner(x))), X, Y)
    assert torch.equal(result.fooled, make()(LINEAR, X, Y).fooled)
    assert torch.equal(result.fooled, LINEAR(result.adversarial).argmax(1) != Y)


@pytest.mark.parametrize(
    "hide",
    [
        torch.Tensor.detach,
        lambda x: (x * 100).round() / 100,
        lambda x: x + (x - x).sqrt(),
        lambda x: torch.from_numpy(x.numpy()),
    ],
    ids=["missing", "zero", "NaN", "NumPy"],
)
def test_a_hidden_gradient_is_never_taken_for_robustness(make, hide):
    model, attack = toys.Wrapped(LINEAR, lambda inner, x: inner(hide(x))), make()
    x, y = X[:4], Y[:4]
    if attack.gradients and not torch.equal(
        hide(X), X
    ):  # it is flat between steps, so no fine difference shows a slope
        with pytest.raises(FeintError, match="gradient"):
            attack(model, X, Y)
    elif attack.gradients:
        assert torch.equal(attack(model, x, y).fooled, attack(LINEAR, x, y).fooled)
    else:
        assert torch.equal(attack(model, X, Y).fooled, attack(LINEAR, X, Y).fooled)


@pytest.mark.parametrize("value", [-1e9, torch.finfo(torch.float32).min, -torch.inf])
def test_a_masked_class_changes_nothing(make, value):
    model = toys.Wrapped(LINEAR, lambda inner, x: torch.nn.functional.pad(inner(x), (0, 1), value=value))
    masked, plain = make()(model, X, Y), make()(LINEAR, X, Y)
    assert torch.equal(masked.fooled, plain.fooled)
    torch.testing.assert_close(masked.size, plain.size, rtol=0.02, atol=0)


def test_what_it_finds_counts_in_an_audit(make, audit):
    """Beside it runs an attack that finds nothing, and then the checks, which may find more."""
    attacks = {"idle": series.PGD(eps=1e-6, steps=1), "own": make()}
    report = audit(LINEAR, DATA, eps=0.6, attacks=attacks, limit=6)
    result = report.adversarial["own"]
    inside = (result.adversarial - DATA.test.x[report.test_rows]).abs().amax((1, 2)) <= 0.6
    assert report.robust_accuracy <= 1 - float((result.fooled & inside).float().mean()) + 1e-6
    assert report.attacks["own"]["success_in_budget"] == pytest.approx(float((result.fooled & inside).float().mean()))


def test_a_targeted_attack_reaches_its_target_or_changes_nothing(make):
    x, y = toys.waves(count=6, classes=3, seed=1)
    model = toys.Linear(*toys.waves(classes=3))
    result = make(target=2, eps=1.0, **({"surrogates": [model]} if make.func is series.Transfer else {}))(model, x, y)
    changed = (result.adversarial != x).flatten(1).any(1)
    assert torch.equal(changed, (result.predicted == 2) & (y != 2)) and torch.equal(changed, result.fooled)
    assert changed.any() or make.func is series.Noise


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_gpu_gives_what_the_cpu_does(make):
    model = layered()
    assert torch.equal(make(device="cuda")(model, X, Y).fooled, make()(model, X, Y).fooled)
    assert not model.linear.weight.is_cuda


def test_a_batch_that_runs_out_of_memory_is_halved(make):
    def cramped(inner, x):
        if len(x) > 8 * (1 if x.requires_grad else 8):
            raise torch.OutOfMemoryError
        return inner(x)

    x, y = DATA.test.x[:20], DATA.test.y[:20]
    assert torch.equal(make()(toys.Wrapped(LINEAR, cramped), x, y).fooled, make()(LINEAR, x, y).fooled)


@pytest.fixture(scope="module", params=MODELS)
def trained(request):
    with patch("feint.core.training.has_bfloat16", return_value=False):  # the same model on every processor
        model, (x, y) = series.train(request.param, DATA.train, updates=60, quiet=True), toys.waves(100, seed=2)
    sizes = series.Minimal(steps=10, restarts=0, tuned=False)(model, x[:16], y[:16]).size
    return model, float(sizes.quantile(0.75)) * 1.3


class WideProducts(TorchDispatchMode):
    """Multiplies bfloat16 as the hardware does, summing in float32. Without that hardware, torch is far slower."""

    PRODUCTS = ("convolution", "convolution_backward", "mm", "addmm", "bmm")

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket.__name__ not in self.PRODUCTS or args[0].dtype != torch.bfloat16:
            return operation(*args, **(kwargs or {}))
        wide = tree_map_only(torch.Tensor, torch.Tensor.float, args)
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, operation(*wide, **(kwargs or {})))


@pytest.mark.slow
def test_half_precision_succeeds_as_often_as_plain_float32(make, trained, monkeypatch):
    """bfloat16 is forced on, whatever the model's size, and is emulated where the processor has none."""
    monkeypatch.setattr(tuning, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(tuning, "HALF_PAYS", 0)
    (model, eps), (x, y) = trained, toys.waves(100, seed=2)
    with frozen(model):
        assert Tuner(model, x).fastest.half
    with WideProducts() if make().gradients and not torch.ops.mkldnn._is_mkldnn_bf16_supported() else nullcontext():
        tuned = make(eps=eps)(model, x, y).fooled.sum()
    plain = make(eps=eps, tuned=False)(model, x, y).fooled.sum()
    # Half of these series sit on the budget's edge. A search that zigzags between model and guide amplifies rounding.
    # The tuned path may win a few more: it polishes near misses, and the plain model confirms every win.
    assert -5 <= plain - tuned <= (3 if make().guides else 1)
