"""Models as users bring them. Each hides the rule of one linear model, whose distances are known in closed form."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toys
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch.nn import functional as F

from feint import FeintError, series

DATA = toys.data()
X, Y = DATA.test.x[:12], DATA.test.y[:12]
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
DISTANCE = LINEAR.distance(X, Y, "linf")
EPS = float(DISTANCE.sort().values[5:7].mean())


def wrapped(function):
    return toys.Wrapped(LINEAR, function)


def exported(batch):
    return torch.export.export(LINEAR, (X[:1].repeat(batch, 1, 1),)).module()


MODELS = {
    "masked by addition": lambda: wrapped(lambda f, x: F.pad(f(x), (0, 3)) + torch.tensor([0, 0, -1e9, -1e9, -1e4])),
    "offset logits": lambda: wrapped(lambda f, x: f(x) + 1e4),
    "embedding first": lambda: wrapped(lambda f, x: (x.flatten(1)[:, :8], f(x))),
    "loss first": lambda: wrapped(lambda f, x: (f(x).sum(), f(x), None)),
    "logits and softmax": lambda: wrapped(lambda f, x: [f(x), f(x).softmax(1)]),
    "dict": lambda: wrapped(lambda f, x: {"features": x.flatten(1), "scores": f(x)}),
    "prediction_logits": lambda: wrapped(lambda f, x: {"hidden": x[:, :, 0], "prediction_logits": f(x)}),
    "prediction_outputs": lambda: wrapped(lambda f, x: SimpleNamespace(prediction_outputs=f(x))),
    "one log-probability": lambda: wrapped(lambda f, x: F.logsigmoid(f(x).diff())),
    "squeezed input": lambda: wrapped(lambda f, x: f(x[..., None].squeeze())),
    "squeezed output": lambda: wrapped(lambda f, x: f(x).softmax(1).squeeze()),
    "batch of 1": lambda: exported(1),
    "batch of 4": lambda: exported(4),
    "batch of 50": lambda: exported(50),
    "compiled": lambda: torch.compile(LINEAR, backend="aot_eager"),
    "float64 function": lambda: lambda x: (x - 3).flatten(1) @ LINEAR.weight.double().T + LINEAR.bias,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_an_ordinary_model_gets_the_closed_form(make):
    model = make()
    assert torch.equal(series.PGD(eps=EPS)(model, X, Y).fooled, DISTANCE < EPS)
    torch.testing.assert_close(series.Minimal()(model, X, Y).size, DISTANCE, rtol=0.01, atol=0)
    assert series.PGD(eps=1)(model, X[:1], Y[:1]).fooled.all()


def test_one_series_with_huge_logits_does_not_blunt_the_search_on_the_others():
    x = torch.cat([X[:1] * 1e9, X[1:]])
    torch.testing.assert_close(series.Minimal()(LINEAR, x, Y).size[1:], DISTANCE[1:], rtol=0.01, atol=0)


@pytest.mark.parametrize("offset", [1e6, 1e7, 1e9])
@pytest.mark.parametrize("module", [True, False])
def test_float64_series_far_from_zero(offset, module, audit):
    model = toys.Wrapped(nn.Linear(1, 1).double(), lambda _, x: LINEAR((x - offset).float()))
    model, x = model if module else model.forward, X.double() + offset
    assert torch.equal(series.PGD(eps=EPS)(model, x, Y).fooled, DISTANCE < EPS)
    with pytest.raises(FeintError, match="float32"):
        audit(model, series.Data(DATA.train.x.double() + offset, DATA.train.y, x, Y), eps=EPS)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("walled", [np.s_[:, :1, 8:9], np.s_[:, :1, :], np.s_[:, :, :]], ids=["one", "channel", "all"])
def test_a_search_stays_where_the_model_does_not_answer_nan(walled, sign):
    """Where a value has a wall, the closed form is that of the box which the wall cuts out of the budget."""
    wall = float(sign * (sign * X[walled]).min()) - sign * 0.01
    model = wrapped(lambda f, x: f(x) + 0 * (sign * (x[walled] - wall)).sqrt().sum((1, 2))[:, None])
    worst = X + (eps := 1.3 * EPS) * (LINEAR.weight[1 - Y] - LINEAR.weight[Y]).sign().view_as(X)
    worst[walled] = sign * (sign * worst[walled]).clamp_min(sign * wall)
    result = series.PGD(eps=eps)(model, X, Y)
    assert torch.equal(result.fooled, LINEAR(worst).argmax(1) != Y) and result.fooled.any()
    assert model(result.adversarial).isfinite().all()


def test_nan_inside_the_budget_fails_a_gate_unless_bounds_rule_it_out(audit):
    low = float(min(DATA.train.x.min(), DATA.test.x.min()))
    model = wrapped(lambda f, x: f(x) + 0 * (x - low + 0.01).log().sum((1, 2))[:, None])
    options = {"eps": 0.1, "attacks": "pgd", "fail_under": 0.9, "limit": None}
    report = audit(model, DATA, **options)
    assert not report.gate["passed"] and "answer NaN" in " ".join(report.details)
    assert audit(model, DATA, bounds=(low, 9), **options).gate["passed"]


def test_a_gradient_that_is_hidden_on_one_channel_is_refused():
    model = wrapped(lambda f, x: f(torch.cat([(x[:, :1] * 100).round() / 100, x[:, 1:]], 1)))
    for attack in (series.PGD(eps=EPS), series.Minimal()):
        with pytest.raises(FeintError, match="gradient"):
            attack(model, X, Y)


class Remembering(nn.Module):
    last = None

    def forward(self, x):
        logits = LINEAR(x) + (0 if self.last is None else self.last)
        self.last = logits.detach().mean(0)
        return logits


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wrapped(lambda f, x: f(x - x.mean(0) + 3)), "others in its batch"),
        (wrapped(lambda f, x: f(x).cumsum(0)), "others in its batch"),
        (Remembering(), "state from one batch to the next"),
        (wrapped(lambda f, x: (x[:, :, 3], f(x))), "tuple"),
        (wrapped(lambda f, x: {}["key"]), r"KeyError: 'key'\. Check that the model was made for this data[^-]*$"),
        (wrapped(lambda f, x: nn.Conv1d(24, 2, 2)(x)[..., 0]), "--layout nlc"),
    ],
    ids=["batch statistics", "recurrent over the batch", "state", "two tables", "own error", "layout"],
)
def test_a_model_that_cannot_be_read_is_refused_with_the_cause(model, message, audit):
    for call in (lambda: series.PGD(eps=EPS)(model, X, Y), lambda: audit(model, DATA)):
        with pytest.raises(FeintError, match=message):
            call()
    assert getattr(model, "last", None) is None


def test_the_users_precision_flags_are_neither_read_nor_changed(monkeypatch, request):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    for owner, precision in ((torch.backends.cudnn.conv, "ieee"), (torch.backends.cuda.matmul, "tf32")):
        request.addfinalizer(partial(setattr, owner, "fp32_precision", owner.fp32_precision))
        owner.fp32_precision = precision
    seen = []

    def model(x):
        seen.append((torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.deterministic))
        return LINEAR(x)

    assert torch.equal(series.PGD(eps=EPS)(model, X, Y).fooled, DISTANCE < EPS)
    assert {precision for precision, _ in seen} == {"tf32"} and seen[-1] == ("tf32", False)


def flat(x):
    return np.asarray(x).reshape(len(x), -1)


@pytest.mark.parametrize("threshold", [0.02, 0.97])
def test_an_estimator_is_judged_by_its_own_predict(threshold):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(flat(DATA.train.x), DATA.train.y)
    assert series.evaluate(model, DATA.test).accuracy == model.score(flat(DATA.test.x), DATA.test.y) < 1
    result, linear = series.Boundary(reference=DATA.train, queries=600)(model, X, Y), model.estimator_
    assert result.fooled.tolist() == (model.predict(flat(result.adversarial)) != Y.numpy()).tolist()
    margin = (linear.decision_function(flat(X)) - np.log(threshold / (1 - threshold))) * (2 * Y.numpy() - 1)
    ratio = result.size[margin > 0].numpy() / (margin[margin > 0] / np.abs(linear.coef_).sum())
    assert ratio.min() > 0.999 and np.median(ratio) < 1.5


@pytest.mark.parametrize("name", [str, lambda label: label + 1, lambda label: "zyxwvutsrqpo"[label]])
@pytest.mark.parametrize("unseen", [None, 0, 5])
def test_an_estimators_classes_are_matched_by_name(name, unseen):
    y = np.arange(48) % 12
    x, labels = 5 * np.eye(12, dtype="float32")[y], np.array([name(int(label)) for label in y])
    model = LogisticRegression().fit(x[y != unseen], labels[y != unseen])
    assert series.evaluate(model, series.Data(x, labels, x, labels).test).accuracy == model.score(x, labels)


def test_a_label_that_was_never_on_in_training():
    y = torch.stack([DATA.train.y, 0 * DATA.train.y], 1)
    model = MultiOutputClassifier(DecisionTreeClassifier()).fit(flat(DATA.train.x), y)
    assert series.evaluate(model, series.Split(DATA.train.x, y, ["common", "rare"])).accuracy == 1


@pytest.mark.parametrize("head", [lambda z: z.log_softmax(1), lambda z: z, lambda z: F.logsigmoid(z.diff())])
def test_predict_proba_may_hold_logarithms_or_logits(head):
    model = SimpleNamespace(predict_proba=lambda x: head(LINEAR(torch.from_numpy(x))).detach().numpy())
    assert series.evaluate(model, DATA.test).accuracy == 1
