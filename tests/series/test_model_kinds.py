"""Estimators, other shapes, lengths, ONNX layouts, `prepare` and `weights`. Most hide the rule of one linear model."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
import toys
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsOneClassifier, OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import feint
from feint import FeintError, series
from feint.series.preparing import centre, zscore

DATA, SINGLE = toys.data(), toys.data(channels=1)
X, Y = DATA.test.x[:12], DATA.test.y[:12]
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)


def check_closed_form(model, data=DATA):
    """PGD fools just those series that lie within its budget of the linear model's boundary."""
    x, y = data.test.x[:32], data.test.y[:32]
    distance = toys.Linear(data.train.x, data.train.y).distance(x, y, "linf")
    eps = float(distance.sort().values[15:17].mean())
    assert torch.equal(series.PGD(eps=eps, steps=5)(model, x, y).fooled, distance < eps)


def flat(x):
    return np.asarray(x).reshape(len(x), -1)


class Shaped(nn.Module):
    """The linear model behind an input of just this shape, with steps or channels first."""

    def __init__(self, shape, layout="ncl", data=DATA):
        super().__init__()
        self.shape, self.layout, self.linear = shape, layout, toys.Linear(data.train.x, data.train.y)

    def forward(self, x):
        assert x.shape[1:] == self.shape
        return self.linear(x.reshape(len(x), 24, -1).mT if self.layout == "nlc" else x)


SHAPES = {
    "(N, L)": ((24,), "ncl", SINGLE),
    "(N, 1, 1, L)": ((1, 1, 24), "ncl", SINGLE),
    "(N, C·L)": ((48,), "ncl", DATA),
    "(N, L·C)": ((48,), "nlc", DATA),
    "(N, 1, C, L)": ((1, 2, 24), "ncl", DATA),
    "(N, C, 1, L)": ((2, 1, 24), "ncl", DATA),
    "(N, L, C, 1)": ((24, 2, 1), "nlc", DATA),
}
DECLARED = SHAPES | {
    "(N, C, L)": ((2, 24), "ncl", DATA),
    "(N, L, C)": ((24, 2), "nlc", DATA),
    "(N, L, 1)": ((24, 1), "nlc", SINGLE),
}


@pytest.mark.parametrize(("shape", "layout", "data"), SHAPES.values(), ids=SHAPES)
def test_a_modules_shape_is_found_by_trying(shape, layout, data):
    check_closed_form(Shaped(shape, layout, data), data)


def test_a_layout_that_the_labels_leave_open_is_asked_for():
    model = Shaped((48,), "nlc")
    with pytest.raises(FeintError, match=r"different answers.*--layout"):
        series.PGD(eps=0.1)(model, X[:2], Y[:2])
    assert not series.PGD(eps=0.01)(series.Classifier(model, layout="nlc"), X[:2], Y[:2]).fooled.any()


def test_a_model_of_one_channel_and_any_length_is_not_given_two_end_to_end():
    convolution = nn.Conv1d(1, 2, 3)
    with pytest.raises(FeintError, match="made for this data"):
        series.evaluate(series.Classifier(lambda x: convolution(x[:, None]).mean(2), layout="ncl"), DATA.test)


def write_onnx(path, shape, layout="ncl", data=DATA, outputs="float[N, 2] z", body="", inputs=""):
    """The linear model, which gives `z`, followed by `body`."""
    linear, sizes = toys.Linear(data.train.x, data.train.y), ", ".join(map(str, shape))
    weight = linear.weight.detach().view(2, -1, 24)
    weight = (weight.mT if layout == "nlc" else weight).flatten(1)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 1]> net (float[N, {sizes}] x{inputs}) => ({outputs})'
        f"{{ f = Flatten(x) z = Gemm<transB = 1>(f, w, b) {body} }}"
    )
    weights = {"w": weight, "b": linear.bias.detach() - 3 * weight.sum(1)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w.numpy(), name) for name, w in weights.items())
    onnx.save(model, path / "net.onnx")
    return series.load_onnx(path / "net.onnx")


@pytest.mark.parametrize(("shape", "layout", "data"), DECLARED.values(), ids=DECLARED)
def test_an_onnx_files_shape_lays_the_series_out(shape, layout, data, tmp_path):
    check_closed_form(write_onnx(tmp_path, shape, layout, data), data)


LABEL = "label = ArgMax<axis = 1, keepdims = 0>"
SATURATED = "k = Constant<value_float = 500.0>() d = Mul(z, k) e = Softmax(d)"
INT8 = "s = Constant<value_float = 0.00390625>() o = Constant<value = int8 {-128}>()"


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("int64[N] label, float[N, 2] p", f"p = Softmax(z) {LABEL}(p)"),
        ("float[N, 1] p", "k = Constant<value = float[2, 1] {-50, 50}>() d = MatMul(z, k) p = Sigmoid(d)"),
        ("float[N, 2] p", f"{SATURATED} {INT8} q = QuantizeLinear(e, s, o) p = DequantizeLinear(q, s, o)"),
        (
            "float[N, 2] p",
            f"{SATURATED} {INT8} q = QuantizeLinear(e, s, o) r = Flatten(q) p = DequantizeLinear(r, s, o)",
        ),
        ("float[N, 2, 1, 1] p", f"{SATURATED} a = Constant<value_ints = [2, 3]>() p = Unsqueeze(e, a)"),
        ("float[N, 1, 2] p", "a = Constant<value_ints = [1]>() p = Unsqueeze(z, a)"),
    ],
    ids=["label and probabilities", "saturated sigmoid", "int8 softmax", "and reshaped", "(N, K, 1, 1)", "(N, 1, K)"],
)
def test_an_onnx_files_outputs_are_read(outputs, body, tmp_path):
    check_closed_form(write_onnx(tmp_path, (2, 24), outputs=outputs, body=body))


@pytest.mark.parametrize(
    "end",
    [lambda z: z.half().softmax(1), lambda z: z.softmax(1).double(), lambda z: z.diff().sigmoid().squeeze(1).half()],
    ids=["half", "double", "sigmoid"],
)
def test_a_cast_after_the_last_activation_hides_no_gradient(end):
    check_closed_form(lambda x: end(500 * LINEAR(x)))


def test_probabilities_that_a_cast_makes_equal_decide_as_equal():
    def model(x):
        return (1e-5 * LINEAR(x).sign()).softmax(1).half()

    assert series.evaluate(model, DATA.test).accuracy == (model(DATA.test.x).argmax(1) == DATA.test.y).double().mean()


def test_true_and_false_stand_for_the_second_class_and_the_first(tmp_path):
    body = f"{LABEL}(z) y = Cast<to = 9>(label)"
    assert series.evaluate(write_onnx(tmp_path, (2, 24), outputs="bool[N] y", body=body), DATA.test).accuracy == 1


@pytest.mark.parametrize("outputs", ["int64[N] label, float[N, 2] z", "int64[N] label"])
def test_an_onnx_files_label_decides(outputs, tmp_path):
    shift = float(LINEAR(DATA.test.x).detach().diff()[DATA.test.y == 1].sort(0).values[5:7].mean())
    body = f"k = Constant<value = float[2] {{{shift}, 0}}>() s = Add(z, k) {LABEL}(s)"
    assert series.evaluate(write_onnx(tmp_path, (2, 24), outputs=outputs, body=body), DATA.test).accuracy == 42 / 48


def test_an_onnx_files_own_classes_are_matched_by_name(tmp_path):
    settings = "classlabels_ints = [7, 3], coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0]"
    body = f"label, p = ai.onnx.ml.LinearClassifier<{settings}>(z)"
    model = write_onnx(tmp_path, (2, 24), outputs="int64[N] label, float[N, 2] p", body=body)
    assert series.evaluate(model, series.Split(X, 1 - Y, ["3", "7"])).accuracy == 1


def test_an_onnx_file_gets_lengths_and_no_nan(tmp_path):
    body = "k = Constant<value = int64[1] {20}>() long = Greater(n, k) y = Cast<to = 1>(long)"
    model = write_onnx(tmp_path, (2, 24), inputs=", int64[N] n", outputs="float[N] y", body=body)
    x = X.clone()
    x[Y == 0, :, 20:] = torch.nan
    assert series.evaluate(model, series.Split(x, Y, ["short", "long"])).accuracy == 1


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, toys.data(length=30), r"takes \(N, 2, 24\), but the series have 2 channels of 30 steps.*--window"),
        ({}, SINGLE, r"takes \(N, 2, 24\), but the series have 1 channel of 24 steps"),
        ({"shape": (48, 1)}, DATA, r"takes \(N, 48, 1\)"),
        ({"shape": (3, "H", "W")}, DATA, "feint video"),
        ({"outputs": "float[N, 2, 24] y", "body": "y = Relu(x)"}, DATA, "not a detector, a forecaster"),
        (
            {"shape": (1, 24), "data": SINGLE, "outputs": "float[N, 1, 24] y", "body": "y = Relu(x)"},
            SINGLE,
            "not a detector, a forecaster",
        ),
        (
            {"outputs": "float[N, 1] y", "body": "k = Constant<value_ints = [1]>() y = ReduceSum(z, k)"},
            toys.data(classes=3),
            "regression",
        ),
        ({"shape": ("A", "B")}, toys.data(channels=6, length=6), "6 channels and as many steps.*--layout"),
        ({"inputs": ", float[N, 1] age"}, DATA, "needs 'age'"),
    ],
    ids=[
        "length",
        "channels",
        "one long channel",
        "images",
        "forecaster",
        "denoiser",
        "regression",
        "square",
        "second input",
    ],
)
def test_an_onnx_file_that_does_not_fit_says_why(settings, data, message, tmp_path):
    write_onnx(tmp_path, **{"shape": (2, 24)} | settings)
    with pytest.raises(FeintError, match=message):
        series.audit(tmp_path / "net.onnx", data, quiet=True)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(2, 3, batch_first=True)

    def forward(self, x, lengths):
        assert not x.isnan().any()
        return self.rnn(pack_padded_sequence(x.mT - 3, lengths, batch_first=True))[1][0]


def test_a_model_that_takes_lengths_answers_as_it_does_on_each_series_alone():
    torch.manual_seed(0)
    model, lengths = Packed(), torch.tensor([9, 24, 5, 17, 24, 12])
    x = X[:6].masked_fill(torch.arange(24) >= lengths[:, None, None], torch.nan)

    def decide(x):
        return torch.cat([model(row[None, :, :n], n[None]).argmax(1) for row, n in zip(x, lengths, strict=True)])

    result = series.PGD(eps=3, steps=10)(model, x, decide(x))
    assert result.fooled.all() and torch.equal(result.predicted, decide(result.adversarial))
    assert torch.equal(result.adversarial.isnan(), x.isnan())


def test_a_second_argument_is_given_lengths_only_if_it_is_named_so():
    def optional(x, scale=2, *, seq_lens=None):
        return LINEAR(x) * scale * (seq_lens[:, None] == 24)

    for model in (optional, lambda x, max_len=None: LINEAR(x) * (max_len is None)):
        assert series.evaluate(model, DATA.test).accuracy == 1
    with pytest.raises(FeintError, match="needs 'padding_mask'"):
        series.evaluate(lambda x, padding_mask: LINEAR(x), DATA.test)


@dataclass
class Answer:
    hidden: torch.Tensor
    probs: torch.Tensor


def test_the_scores_are_told_by_their_name_where_nothing_else_tells():
    assert series.PGD(eps=0.01)(
        lambda x: Answer(-LINEAR(x), LINEAR(x).softmax(1)), X[:2], Y[:2]
    ).predicted.tolist() == [0, 1]


ESTIMATORS = {
    "binary": (LinearSVC, 2),
    "one-vs-rest": (RidgeClassifier, 4),
    "one-vs-one": (lambda: SVC(decision_function_shape="ovo"), 4),
    "one-vs-one of three": (lambda: make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")), 3),
    "votes": (lambda: OneVsOneClassifier(RidgeClassifier()), 3),
    "predict alone": (lambda: OutputCodeClassifier(RidgeClassifier(), code_size=4, random_state=0), 3),
}


@pytest.mark.parametrize(("make", "classes"), ESTIMATORS.values(), ids=ESTIMATORS)
def test_an_estimator_without_probabilities_is_attacked_by_its_own_rule(make, classes):
    data = toys.data(classes=classes)
    x, y, model = data.test.x[:6], data.test.y[:6], make().fit(flat(data.train.x), data.train.y)
    result = series.Boundary(reference=data.train, queries=100)(model, x, y)
    assert result.fooled.all() and result.size.min() > 0
    assert result.predicted.tolist() == model.predict(flat(result.adversarial)).tolist()


@pytest.mark.parametrize("classes", [3, 4])
def test_one_vs_one_margins_guide_a_search_by_scores(classes):
    data = toys.data(classes=classes)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(flat(data.train.x), data.train.y)
    attack = series.SimBA(eps=0.4, step_size=0.4, queries=100)
    assert attack(model, data.test.x[:6], data.test.y[:6]).fooled.all()


@pytest.mark.parametrize("names", [["b", "a", "c"], [1, 2, 3], [0, 1, 2]])
def test_hard_labels_need_no_classes_attribute(names):
    data, names = toys.data(classes=3), np.array(names)
    linear = toys.Linear(data.train.x, data.train.y)
    model = SimpleNamespace(predict=lambda x: names[linear(torch.from_numpy(x)).argmax(1).numpy()].reshape(-1))
    named = series.Data(data.train.x, names[data.train.y], data.test.x, names[data.test.y])
    assert series.evaluate(model, named.test).accuracy == 1


@pytest.mark.slow
def test_hard_labels_never_pass_a_gate(audit):
    model = SimpleNamespace(predict=lambda x: LINEAR(torch.from_numpy(x)).argmax(1).numpy())
    report = audit(model, DATA, eps=0.01, attacks="boundary", fail_under=0.5, limit=6)
    assert report.robust_accuracy == 1 and not report["conclusive"] and not report.gate["passed"]


def test_an_estimator_that_picks_its_columns_by_name_gets_a_dataframe():
    table = pd.DataFrame(flat(DATA.train.x)).add_prefix("step")
    model = make_pipeline(make_column_transformer((StandardScaler(), ["step8", "step16"])), LogisticRegression())
    assert series.evaluate(model.fit(table, DATA.train.y), DATA.train).accuracy == model.score(table, DATA.train.y)


def test_a_regressor_is_refused():
    with pytest.raises(FeintError, match="LinearRegression, which predicts numbers"):
        series.evaluate(LinearRegression().fit(flat(X), Y), DATA.test)


def padded():
    x = X.clone()
    x[::2, :, 17:] = torch.nan
    return x


def test_zscore_and_centre_leave_out_padding_and_bear_constant_series():
    x = padded()
    x[1, 0], x[2, 1], x[3] = 0.1, torch.nan, (x[3] - 3) * 1e-30
    with np.errstate(invalid="ignore"), pytest.warns(RuntimeWarning):
        values = x.double().numpy()
        centred = values - np.nanmean(values, 2, keepdims=True)
        scaled = centred / np.nanstd(values, 2, keepdims=True)
    scaled[1, 0] = 0
    for function, expected in ((centre, centred), (zscore, scaled)):
        result = function(given := x.clone().requires_grad_())
        np.testing.assert_allclose(result.detach(), expected, atol=1e-5)
        assert torch.autograd.grad((result * torch.arange(24)).nansum(), given)[0].isfinite().all()
    assert torch.autograd.gradcheck(
        lambda x: zscore(x).nan_to_num(), padded()[:2].double().requires_grad_(), fast_mode=True
    )


def test_a_budget_stays_in_the_datas_units():
    check_closed_form(series.Classifier(lambda x: LINEAR(x / 1000), prepare=lambda x: x.mul_(1000)))


@pytest.mark.parametrize(
    "prepare",
    [lambda x: x - x.mean(2, keepdim=True), lambda x: (x - np.mean(x, 2, keepdims=True))[..., ::-1][..., ::-1]],
    ids=["torch", "numpy"],
)
def test_the_users_function_never_sees_padding(prepare):
    seen = []
    model = series.Classifier(lambda x: seen.append(x) or LINEAR(x + 3), prepare=prepare, fill=0)
    series.evaluate(model, series.Split(padded(), Y, ["a", "b"]))
    torch.testing.assert_close(seen[-1], centre(padded()).nan_to_num())


def test_a_numpy_function_is_not_taken_for_robustness():
    check_closed_form(series.Classifier(LINEAR, prepare=lambda x: x.astype("float64")))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LINEAR, {"prepare": "center"}, "Did you mean 'centre'"),
        (LINEAR, {"prepare": lambda x: x.lead}, "--prepare <lambda> was given"),
        (LINEAR, {"prepare": lambda x: x.sum()}, r"returned the shape \(\)"),
        ("rescnn", {"prepare": "zscore"}, "--prepare is for a trained model"),
        (LINEAR.forward, {"weights": "m.safetensors"}, "--weights loads into an nn.Module"),
    ],
)
def test_an_option_that_cannot_work_is_refused(model, options, message):
    with pytest.raises(FeintError, match=message):
        series.audit(model, DATA, quiet=True, **options)


def test_weights_go_into_a_copy_of_the_model(tmp_path):
    feint.save(LINEAR, tmp_path / "m.safetensors")
    model, monitor = toys.Linear(DATA.train.x, 1 - DATA.train.y), series.Custom(lambda x: x.amax((1, 2)))
    checked = series.check(X, monitor, model, y=Y, weights=tmp_path / "m.safetensors", quiet=True)
    assert [row.predicted for row in checked.series] == [*map(str, Y.tolist())]
    assert torch.equal(model(X).argmax(1), 1 - Y)
