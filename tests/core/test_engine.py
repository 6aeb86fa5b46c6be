import pytest
import torch
import toys
from torch import nn
from torch.nn.functional import conv1d, cosine_similarity

from feint import FeintError
from feint.core.engine import Kernels, Tuner, frozen, pick_device, repeatable
from feint.core.engine.folding import find_folds
from feint.series.models import MODELS, build_model

X = toys.waves(count=8, length=96)[0]
cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


def with_statistics(model):
    model.train()(torch.randn_like(X) + X)
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm1d)):
        nn.init.uniform_(norm.weight, 0.5, 2), nn.init.normal_(norm.bias)
    return model.eval()


def run(forward):
    x = X.clone().requires_grad_()
    output = forward(x)
    return output.detach(), torch.autograd.grad(output[:, 0].sum(), x)[0].flatten(1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("half", [False, True])
def test_the_tuned_path_agrees_with_the_plain_one(name, half):
    torch.manual_seed(0)
    model = with_statistics(build_model(name, channels=2, length=96, classes=["a", "b"]))
    expected, slope = run(model)
    with frozen(model):
        kernels = Kernels(half, find_folds(model, X))
        output, fast_slope = run(lambda x: kernels.run(model, x))
        assert type(Tuner(model, X).path(tuned=True, half=half).kernels) is Kernels
    torch.testing.assert_close(output, expected, rtol=0, atol=0.05 if half else 1e-4)
    assert cosine_similarity(slope, fast_slope).min() > (0.98 if half else 0.9999)


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("name", ["rescnn", "patchtst"])
@pytest.mark.parametrize("half", [False, True])
def test_kept_weights_give_the_same_answers(name, half, device):
    torch.manual_seed(0)
    model = with_statistics(build_model(name, channels=2, length=96, classes=["a", "b"])).to(device)
    with frozen(model), repeatable():
        x = X.to(device)
        kernels = Kernels(half, find_folds(model, x))
        expected = kernels.run(model, x)
        with kernels.keeping_weights():
            kernels.run(model, x)
        assert kernels._kept and torch.equal(kernels.run(model, x), expected)


def test_a_weight_that_the_model_works_out_in_each_call_is_not_kept():
    torch.manual_seed(0)
    layer, scale = nn.Conv1d(32, 32, 3), [1.0]
    model = toys.Wrapped(layer, lambda layer, x: conv1d(x.repeat(1, 16, 1), scale[0] * layer.weight, layer.bias))
    with frozen(model):
        tuned = Tuner(model, X).exact
        scale[0] = 2.0
        assert type(tuned.kernels) is Kernels
        torch.testing.assert_close(tuned(X), model(X), rtol=1e-4, atol=1e-4)


def test_training_gradients_are_the_plain_ones():
    torch.manual_seed(0)
    model = build_model("rescnn", channels=2, length=96, classes=["a", "b"], width=32)
    plain, fast = (
        torch.autograd.grad(f(X).square().sum(), model.parameters()) for f in (model, lambda x: Kernels().run(model, x))
    )
    torch.testing.assert_close(fast, plain, rtol=1e-2, atol=1e-3)


def test_every_batch_norm_of_rescnn_is_folded():
    model = build_model("rescnn", channels=2, length=96, classes=["a", "b"]).eval()
    assert len(find_folds(model, X).norms) == 7


@pytest.mark.parametrize(
    "forward",
    [
        lambda layers, x: (layers[1](h := layers[0](x)) + h).mean(2),
        lambda layers, x: layers[1](layers[0](x).relu_()).mean(2),
        lambda layers, x: layers(x).view(len(x), -1)[:, :2],
        lambda layers, x: layers(x).mean(2) * (1 if x.sum() > 0 else -1),
        lambda layers, x: (layers(x) + layers[0](x.flip(2))).mean(2),
    ],
    ids=["second reader", "in place", "view", "control flow", "shared layer"],
)
def test_an_awkward_model_still_gets_the_right_result(forward):
    torch.manual_seed(0)
    model = with_statistics(toys.Wrapped(nn.Sequential(nn.Conv1d(2, 4, 3, padding="same"), nn.BatchNorm1d(4)), forward))
    with frozen(model):
        torch.testing.assert_close(run(Tuner(model, X).fastest), run(model))


def test_an_unknown_device_is_named():
    with pytest.raises(FeintError, match="tpu"):
        pick_device("tpu")


@pytest.mark.parametrize(("depth", "kernel"), [(1, 3), (2, 3), (3, 3), (4, 3), (3, 5), (4, 5), (8, 5)])
def test_weight_gradients_are_right_for_short_clips(depth, kernel):
    layer, x = nn.Conv3d(32, 32, (kernel, 3, 3), padding=(kernel // 2, 1, 1)), torch.randn(8, 32, depth, 3, 5)
    (plain,) = torch.autograd.grad(layer(x).square().sum(), layer.weight)
    for _ in range(3):
        torch.full((1 << 18,), torch.nan)  # for memory that isn't written to show
        (fast,) = torch.autograd.grad(Kernels(half=True).run(layer, x).float().square().sum(), layer.weight)
        assert (fast - plain).norm() < 0.02 * plain.norm()
