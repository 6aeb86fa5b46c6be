"""Files in int8 and float16: attacked as their float originals are, and written back in their own types."""

import numpy as np
import onnx
import pytest
import torch
from onnx_graphs import build, deployed, differentiate, export, quantise, randn, save
from torch import nn

from feint import series
from feint.core.engine.scoring import scoring
from feint.importers.onnx import load_onnx
from feint.importers.onnx.operators.quantised import LEAK

FORMS = ["QDQ", "QOperator", "dynamic"]
X = randn(100, 2, 16)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.lstm, self.head = nn.Conv1d(2, 8, 3), nn.LSTM(8, 8), nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.lstm(self.conv(x).relu().permute(2, 0, 1))[0].mean(0))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    torch.manual_seed(0)
    net = Net()
    with torch.no_grad():
        net.head.weight *= 100
        net.head.bias -= net(X).mean(0)
    source = export(net, X[:1], tmp_path_factory.mktemp("int8") / "float.onnx", free=True)
    return {"float": source} | {form: quantise(source, X, form, per_channel=form != "dynamic") for form in FORMS}


@pytest.mark.parametrize("form", FORMS)
def test_an_int8_file_is_attacked_to_within_three_points_of_its_original(files, form):
    y, attack = deployed(files["float"], X).argmax(1), series.PGD(eps=0.06, steps=16)
    results = {name: attack(load_onnx(files[name]), X, y) for name in ("float", form)}
    fooled = {name: deployed(files[name], result.adversarial).argmax(1) != y for name, result in results.items()}
    assert torch.equal(fooled[form], results[form].fooled)
    assert 20 < fooled["float"].sum() < 80 and fooled[form].sum() >= fooled["float"].sum() - 3
    ours, theirs = (differentiate(load_onnx(files[name]), X)[1].flatten() for name in (form, "float"))
    assert torch.cosine_similarity(ours, theirs, 0) > 0.97


@pytest.mark.parametrize("form", FORMS)
def test_trained_int8_weights_are_written_back_as_int8(files, form):
    model, y = load_onnx(files[form]), deployed(files[form], X).argmin(1)
    assert sum(weight.numel() for weight in model.parameters()) == sum(w.numel() for w in Net().parameters())
    optimiser, before = torch.optim.Adam(model.parameters(), 0.01), deployed(files[form], X)
    for _ in range(10):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(X), y).backward()
        optimiser.step()
    trained = model(X).detach()
    model.round_weights()
    after = deployed(model.export(), X)
    torch.testing.assert_close(model(X), trained)
    assert (after - trained).norm() < 0.05 * after.norm()
    assert nn.functional.cross_entropy(after, y) < 0.7 * nn.functional.cross_entropy(before, y)
    old, new = onnx.load(files[form]).graph, onnx.load_model_from_string(model.export()).graph
    changed = [(a, b) for a, b in zip(old.initializer, new.initializer, strict=True) if a != b]
    assert old.node == new.node and all(a.data_type == b.data_type and a.dims == b.dims for a, b in changed)
    assert any(a.data_type != a.FLOAT for a, _ in changed) and not any("scale" in a.name for a, _ in changed)


def test_saturation_all_but_stops_the_gradient_as_the_relu_that_it_replaced_did(tmp_path):
    graph = build("q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", (1, 3), s=0.1, z=np.uint8(0))
    x = torch.tensor([[-1.0, 0.52, 30.0]], requires_grad=True)
    (y := load_onnx(save(graph, tmp_path))(x)).sum().backward()
    torch.testing.assert_close((y, x.grad), (torch.tensor([[0, 0.5, 25.5]]), torch.tensor([[LEAK, 1, LEAK]])))


@pytest.mark.parametrize("end", ["y = DequantizeLinear(q, s, z)", "r = Flatten(q) y = DequantizeLinear(r, s, z)"])
def test_saturated_logits_dont_stop_a_search(end, tmp_path):
    body = f"f = Flatten(x) m = MatMul(f, w) q = QuantizeLinear(m, s, z) {end}"
    model = load_onnx(save(build(body, (1, 1, 64), w=[[-1.0, 1]] * 64, s=0.01, z=np.int8(0)), tmp_path))
    x, y = 0.5 + 0.1 * randn(3, 1, 64), torch.ones(3, dtype=torch.long)
    assert series.PGD(eps=0.6, constant=True)(model, x, y).fooled.all()


def test_a_file_that_takes_and_gives_bytes_has_gradients(tmp_path):
    body = "d = DequantizeLinear(x, s, z) y = QuantizeLinear(d, t, z)"
    graph = build(body, (1, 2), kind="uint8", outputs="uint8[?] y", s=0.5, t=0.25, z=np.uint8(0))
    model, x = load_onnx(save(graph, tmp_path)), torch.tensor([[3.4, 7.6]], requires_grad=True)
    (y := model(x)).sum().backward()
    with scoring():
        assert y.tolist() == model(x).tolist() == [[6, 16]] and x.grad.tolist() == [[2, 2]]


def test_a_win_that_onnxruntime_denies_is_searched_on(tmp_path, monkeypatch):
    """Torch's copy is made to err by 0.2, so a search that stops at its first win has won there alone."""
    model = load_onnx(save(build("y = MatMul(x, w)", (1, 1, 2), w=[[0.0, 1], [0, 1]]), tmp_path))
    x, y, run = torch.tensor([[[0.3, 0.4]], [[0.5, 0.2]]]), torch.ones(2, dtype=torch.long), model._run_in_torch
    model(x), model(x[:1])
    monkeypatch.setattr(model, "_run_in_torch", lambda inputs: [run(inputs)[0] - torch.tensor([0, 0.2])])
    attack = series.PGD(eps=2.0, steps=100, constant=True)
    assert attack(nn.Sequential(model, nn.Flatten()), x, y).fooled.all()


def test_a_float16_file_is_computed_in_float32_and_written_back_in_float16(tmp_path):
    weight = randn(6, 3).half()
    graph = build("y = MatMul(x, w)", (1, 6), kind="float16", outputs="float16[?] y", w=weight.numpy())
    model, x = load_onnx(save(graph, tmp_path)), randn(4, 6).requires_grad_()
    (1e-9 * model(x)).sum().backward()
    torch.testing.assert_close(x.grad, 1e-9 * weight.float().sum(1).expand(4, 6), atol=0, rtol=1e-5)
    model.weights[0].data += 0.1
    model.round_weights()
    written = onnx.numpy_helper.to_array(onnx.load_model_from_string(model.export()).graph.initializer[0])
    assert written.dtype == np.float16 and torch.equal(torch.tensor(written).float(), model.weights[0])
    with scoring():
        assert torch.equal(model(x), deployed(model.export(), x.half()).float())
