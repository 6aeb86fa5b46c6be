"""The module round the graph: who answers, what trains, what is written, and what it survives."""

import copy
import pickle

import fake_gpu
import onnx
import pytest
import torch
from onnx_graphs import build, deployed, differentiate, randn, save
from torch import nn

from feint import FeintError, series
from feint.core.engine.frozen import frozen
from feint.core.engine.scoring import scoring
from feint.core.fingerprint import fingerprint
from feint.core.state import pack_state, unpack_state
from feint.importers.onnx import Port, load_onnx
from feint.importers.onnx.operators import elementwise

NET = """
    centred = Sub(x, mean) c = Conv(centred, w, b) n = BatchNormalization(c, gain, shift, average, variance)
    t = Tanh(n) f = Reshape(t, flat) turned = Transpose(head) m = MatMul(f, turned) y = Add(m, bias)
"""
LEARNED = {"w": (3, 4, 3), "b": (3,), "gain": (3,), "shift": (3,), "head": (2, 12), "bias": (2,)}
FIXED = {"mean": (4, 1), "average": (3,), "variance": [1.0, 2, 3]}
X = randn(5, 4, 6)


def net(folder, declared=1, baked=1):
    graph = build(NET, (declared, 4, 6), **LEARNED, **FIXED, flat=[baked, 12])
    onnx.helper.set_model_props(graph, {"names": "{0: 'a'}"})
    return save(graph, folder)


def score(model, x):
    with scoring():
        return model(x)


@pytest.mark.parametrize(("declared", "baked"), [(1, 1), (4, 4), ("n", -1), ("n", 1), ("n", 2)])
def test_any_batch_size_runs_whatever_the_files_is(declared, baked, tmp_path):
    expected = deployed(net(tmp_path), X)
    model = load_onnx(net(tmp_path, declared, baked))
    for count in (2, 1, 5, 4):
        assert torch.allclose(model(X[:count]), expected[:count], atol=1e-5)
        assert torch.allclose(score(model, X[:count]), expected[:count], atol=1e-5)
    assert model.obstacle is None and not model.cache.needs_loop


def test_ports_and_metadata_are_the_files(tmp_path):
    model = load_onnx(net(tmp_path, "n", -1))
    assert model.inputs == [Port("x", torch.float32, (None, 4, 6))] and model.metadata == {"names": "{0: 'a'}"}
    with pytest.raises(FeintError, match=r"takes 'x' of shape \(N, 4, 6\), not \(5, 6, 4\)"):
        model(X.mT)


def test_several_inputs_and_outputs(tmp_path):
    graph = build("f = Cast<to=1>(n) y = Mul(x, f) z = Neg(x)", (1, 3), outputs="float[?] y, float[?] z")
    graph.graph.input.append(onnx.helper.make_tensor_value_info("n", onnx.TensorProto.INT64, [1, 1]))
    model, x, n = load_onnx(save(graph, tmp_path)), randn(4, 3), torch.arange(4)[:, None]
    torch.testing.assert_close(model(x.double(), n), (x * n, -x))
    assert model.obstacle is None


def test_onnxruntime_scores_with_the_present_weights(tmp_path):
    model = load_onnx(path := net(tmp_path))
    assert torch.equal(score(model, X), deployed(path, X)) and model.export() == path.read_bytes()
    for weight in model.parameters():
        weight.detach().numpy()[:] *= 0.5  # as a CUDA graph would, without torch's knowing
    assert torch.equal(score(model, X), deployed(model.export(), X))
    assert torch.allclose(score(model, X), model(X), atol=1e-5) and not torch.allclose(model(X), deployed(path, X))


def test_only_what_layers_learn_is_trained_and_written(tmp_path):
    model = load_onnx(path := net(tmp_path))
    model(X).square().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    old, new = onnx.load(path), onnx.load_model_from_string(model.export())
    pairs = zip(old.graph.initializer, new.graph.initializer, strict=True)
    assert {a.name for a, b in pairs if a != b} == LEARNED.keys()
    old.graph.ClearField("initializer"), new.graph.ClearField("initializer")
    assert old == new


def test_weights_in_constant_nodes_train_but_masks_and_fixed_kernels_dont(tmp_path):
    body = "w = Constant<value=float[2,2] {0.1,0.2,0.3,0.4}>() a = MatMul(x, w) b = MatMul(a, bins) y = Add(b, mask)"
    model = load_onnx(save(build(body, (1, 2), bins=[[0.0, 1], [2, 3]], mask=[0, -1e9]), tmp_path))
    (weight,) = model.parameters()
    weight.data.copy_(torch.eye(2))
    assert deployed(model.export(), torch.ones(1, 2))[0, 0] == 2


def test_weights_in_a_loop_train_whether_it_holds_them_or_is_handed_them(tmp_path):
    body = """y, unused = Loop(n, go, x, w) <body = g (int64 i, bool on, float[1,2] a, float[2,2] u) =>
        (bool still, float[1,2] b, float[2,2] same) <float[2] bias = {0.5, 0.25}>
        { still = Identity(on) same = Identity(u) m = MatMul(a, u) b = Add(m, bias) }>"""
    model = load_onnx(save(build(body, (1, 2), n=2, go=True, w=(2, 2)), tmp_path))
    weight, bias = model.parameters()
    weight.data.copy_(2 * torch.eye(2)), bias.data.fill_(1)
    x = torch.tensor([[1.0, 2.0]])
    assert deployed(model.export(), x).tolist() == model(x).tolist() == [[7, 11]]


def test_a_network_from_scikit_learn_keeps_its_gradient_through_zipmap(tmp_path):
    body = "p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s=[9,7]>(p)"
    graph = build(body, ("n", 2), outputs="seq(map(int64, float)) y")
    model, x = load_onnx(save(graph, tmp_path)), randn(3, 2)
    torch.testing.assert_close(differentiate(model, x), differentiate(nn.Softmax(1), x))
    torch.testing.assert_close(score(model, x), x.softmax(1))


def test_copies_and_states_keep_the_model_and_its_fingerprint(tmp_path):
    model, fresh = load_onnx(net(tmp_path)), load_onnx(net(tmp_path))
    unused = fingerprint(model)
    with frozen(model):
        expected = score(model, X), *differentiate(model, X)
    assert fingerprint(model) == unused
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double()):
        torch.testing.assert_close((score(other, X), *differentiate(other, X)), expected, atol=0, rtol=0)
    model.weights[0].data += 1
    assert fingerprint(model) != unused and not torch.equal(model(X), expected[1])
    fresh.load_state_dict(unpack_state(pack_state(model), fresh))
    assert torch.equal(score(fresh, X), score(model, X)) and fingerprint(fresh) == fingerprint(model)


def test_a_first_call_in_inference_mode_or_bfloat16_leaves_no_trace(tmp_path):
    expected = differentiate(load_onnx(net(tmp_path)), X)
    with torch.inference_mode():
        model = load_onnx(net(tmp_path))
    with frozen(model):
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            model(X)
        torch.testing.assert_close(differentiate(model, X), expected, atol=0, rtol=0)


def test_a_step_can_be_captured_as_a_graph(tmp_path):
    model, x, graph = load_onnx(net(tmp_path)), X.clone().requires_grad_(), fake_gpu.Graph()

    def step():
        return torch.autograd.grad(model(x).square().sum(), x)

    step()
    graph.capture_begin(None)
    try:
        captured = step()
    finally:
        graph.capture_end()
    x.data.neg_()
    graph.replay()
    torch.testing.assert_close(captured, step())


def test_constants_follow_the_input_to_its_device(tmp_path):
    model = load_onnx(net(tmp_path))
    model(X)
    assert model.to("meta")(X.to("meta")).is_meta


def test_an_unknown_operator_is_named_and_onnxruntime_answers(tmp_path):
    path = save(build("h = Hardmax(x) y = Add(h, x)"), tmp_path)
    model = load_onnx(path)
    assert torch.equal(model(X), deployed(path, X))
    with pytest.raises(FeintError, match="no gradient for the operator 'Hardmax'"):
        differentiate(model, X)


def test_wrong_scores_are_noticed_beside_large_boxes(tmp_path, monkeypatch):
    monkeypatch.setitem(elementwise.UNARY, "Sigmoid", lambda x: torch.sigmoid(x / 2))
    path = save(build("s = Sigmoid(x) b = Mul(x, wide) y = Concat<axis=1>(b, s)", wide=600.0), tmp_path)
    with pytest.raises(FeintError, match="Sigmoid"):
        differentiate(load_onnx(path), X)


def test_log_scores_far_below_zero_keep_their_gradient(tmp_path):
    model = load_onnx(save(build("z = Mul(x, steep) s = Sigmoid(z) y = Log(s)", steep=10.0), tmp_path))
    (slope,) = torch.autograd.grad(model(x := X.clone().requires_grad_()).sum(), x)
    torch.testing.assert_close(slope, 10 * torch.sigmoid(-10 * X))


def test_so_do_those_that_were_rearranged_and_kept_away_from_zero(tmp_path):
    body = "z = Mul(x, steep) s = Sigmoid(z) f = Flatten(s) p = Add(f, least) y = Log(p)"
    model = load_onnx(save(build(body, steep=10.0, least=1e-9), tmp_path))
    (slope,) = torch.autograd.grad(model(x := X.clone().requires_grad_()).sum(), x)
    torch.testing.assert_close(slope, torch.autograd.grad(((10 * x).sigmoid() + 1e-9).log().sum(), x)[0])


def test_a_disagreement_is_traced_to_its_operator(tmp_path, monkeypatch):
    monkeypatch.setitem(elementwise.UNARY, "Tanh", torch.sin)
    model = load_onnx(path := net(tmp_path))
    assert torch.equal(model(X), deployed(path, X))
    with pytest.raises(FeintError, match="disagree at the operator Tanh that makes 't'"):
        differentiate(model, X)
    result = series.PGD(eps=3.0)(model, X, y := model(X).argmax(1))  # on finite differences
    assert result.fooled.any() and torch.equal(result.fooled, deployed(path, result.adversarial).argmax(1) != y)


def test_a_blank_input_doesnt_pass_for_the_check(tmp_path, monkeypatch):
    monkeypatch.setitem(elementwise.UNARY, "Tanh", torch.sin)
    model = load_onnx(save(build("y = Tanh(x)"), tmp_path))
    model(0 * X), model(X)
    assert "Tanh" in model.obstacle


def test_a_setting_that_torch_lacks_is_named(tmp_path):
    model = load_onnx(save(build("y = AveragePool<kernel_shape=[2], dilations=[2]>(x)"), tmp_path))
    assert (
        model(X).shape == (5, 4, 4) and "AveragePool that makes 'y' fails in torch (it has dilations)" in model.obstacle
    )


@pytest.mark.parametrize("labels", ["classlabels_ints=[7,9]", 'classlabels_strings=["low","high"]'])
def test_a_classifier_from_scikit_learn_is_attacked_without_gradients(labels, tmp_path):
    kind, mapped = ("string", labels) if "strings" in labels else ("int64", labels.replace("ints", "int64s"))
    body = f"""label, p = ai.onnx.ml.LinearClassifier<{labels}, coefficients=[-1.0,-1.0,1.0,1.0], intercepts=[0.0,0.0],
        post_transform="SOFTMAX">(x) y = ai.onnx.ml.ZipMap<{mapped}>(p)"""
    graph = build(body, ("n", 2), outputs=f"{kind}[n] label, seq(map({kind}, float)) y")
    graph.graph.output[1].type.sequence_type.elem_type.map_type.value_type.tensor_type.ClearField("shape")
    model, x = load_onnx(save(graph, tmp_path)), torch.tensor([[1.0, 2.0], [-1.0, 0.5]])
    torch.testing.assert_close(model(x)[1][:, 1], (2 * x.sum(1)).sigmoid())
    assert "ai.onnx.ml.LinearClassifier" in model.obstacle and len(model.classes) == 2
    attack = series.Boundary()
    result = attack(nn.Sequential(nn.Flatten(), model), x[:, None], torch.tensor([1, 0]))
    assert result.fooled.all()
