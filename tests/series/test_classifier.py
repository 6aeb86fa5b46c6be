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
from torch.export import Dim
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
    "auxiliary head": lambda: wrapped(lambda f, x: (f(x), x[:, :, 3])),
    "one logit and an embedding": lambda: wrapped(lambda f, x: (f(x).diff(), x[:, :, 3])),
    "float64 logits with an offset": lambda: wrapped(lambda f, x: f(x).double() + 1e9),
    "batches of up to 5": lambda: torch.export.export(
        LINEAR, (X[:3],), dynamic_shapes=({0: Dim("n", max=5)},)
    ).module(),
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


@pytest.mark.parametrize("name", ["embedding first", "squeezed input", "squeezed output", "batch of 4"])
def test_one_series_is_enough(name):
    assert [bool(series.PGD(eps=eps)(MODELS[name](), X[:1], Y[:1]).fooled) for eps in (0.01, 1)] == [False, True]


def test_one_series_with_huge_logits_does_not_blunt_the_search_on_the_others():
    x = torch.cat([X[:1] * 1e9, X[1:]])
    torch.testing.assert_close(series.Minimal()(LINEAR, x, Y).size[1:], DISTANCE[1:], rtol=0.01, atol=0)


@pytest.mark.parametrize("offset", [1e6, 1e7, 1e9])
@pytest.mark.parametrize("module", [True, False])
def test_float64_series_far_from_zero(offset, module, audit):
    model = toys.Wrapped(nn.Linear(1, 1).double(), lambda _, x: LINEAR((x - offset).float()))
    model, x = model if module else model.forward, X.double() + offset
    for bounds in (None, (offset + 1.3, offset + 5.7)):
        assert torch.equal(series.PGD(eps=EPS, bounds=bounds)(model, x, Y).fooled, DISTANCE < EPS)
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


def rounded(x):
    return (x * 500).round() / 500


@pytest.mark.parametrize(
    "hide",
    [
        lambda x: torch.cat([rounded(x[:, :1]), x[:, 1:]], 1),
        lambda x: torch.cat([rounded(x[..., :12]), x[..., 12:]], 2),
        lambda x: rounded(x) + 0.01 * (x - 3).mean((1, 2), keepdim=True),
        lambda x: (x / (step := x.amax((1, 2), keepdim=True) / 127)).round() * step,
    ],
    ids=["one channel", "half of the steps", "beside a smooth path", "by each series' own scale"],
)
def test_a_gradient_that_is_partly_hidden_is_not_robustness(hide, audit):
    model = wrapped(lambda f, x: f(hide(x)))
    for attack in (series.PGD(eps=EPS), series.Minimal()):
        with pytest.raises(FeintError, match="gradient"):
            attack(model, X, Y)
    with pytest.raises(FeintError, match="gradient"):
        series.adversarial_training(model, DATA.train, updates=1, quiet=True)
    gated = partial(audit, model, DATA, eps=0.01, attacks="pgd", fail_under=0.5, limit=6)
    assert not gated(queries=1000).gate["passed"]
    assert not (report := gated()).gate["passed"] or "More queries won nothing more" in " ".join(report.details)


@pytest.mark.parametrize(
    "function",
    [
        lambda f, x: f(x + (rounded(x) - x).detach()),
        lambda f, x: f(x.bfloat16().float()).bfloat16(),
        lambda f, x: f(x) + 0.3 * (40 * x).sin().mean(2),
        lambda f, x: f(F.dropout(x - 3, 0.01) + 3),
        lambda f, x: x.amax(2) * torch.tensor([1, 0]) - 2,
    ],
    ids=["straight through", "bfloat16", "ripples", "dropout", "maximum"],
)
def test_a_rough_but_sound_gradient_is_not_refused(function):
    model = wrapped(function)
    assert series.PGD(eps=1e-3)(model, X, Y).size.max() <= 1e-3 >= series.PGD(eps=1e-3)(model, X[:1], Y[:1]).size


def test_series_in_a_flat_spot_of_a_sound_model_are_searched_by_queries():
    """The margin is clipped at a level that every series exceeds, so none has a gradient."""
    model = wrapped(lambda f, x: f(x).diff().clamp(-1, 1))
    result = series.Minimal()(model, X, Y)
    assert result.notes["flat"].sum() >= 6 and 1 <= (result.size / DISTANCE).median() < 1.2


def test_large_outputs_do_not_hide_a_dependence_on_the_batch():
    """A series at a time, this model is at chance."""
    assert series.evaluate(wrapped(lambda f, x: f(x - x.mean(0) + 3) + 1e4), DATA.test).accuracy == 0.5
    with pytest.raises(FeintError, match="others in its batch"):
        series.evaluate(wrapped(lambda f, x: F.pad(f(x - x.mean(0) + 3), (0, 2), value=-1e9)), DATA.test)


def test_an_own_mask_is_kept_within_the_audits(audit):
    report = audit(LINEAR, DATA, attacks=[series.PGD(eps=1, mask=[[True], [False]])], only_steps=[(0, 12)], limit=48)
    changed = (report.adversarial["pgd"].adversarial != DATA.test.x).any(0)
    assert torch.equal(changed, series.mask(X, [0], [(0, 12)]))


class Remembering(nn.Module):
    last = None

    def __init__(self, only_last=False):
        super().__init__()
        self.only_last = only_last

    def forward(self, x):
        logits = LINEAR(x) + (0 if self.last is None else self.last)
        self.last = (LINEAR(x)[-1] if self.only_last else logits.mean(0)).detach()
        return logits


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wrapped(lambda f, x: f(x - x.mean(0) + 3)), "others in its batch"),
        (wrapped(lambda f, x: f(x).cumsum(0)), "others in its batch"),
        (Remembering(), "state from one batch to the next"),
        (Remembering(only_last=True), "state from one batch to the next"),
        (wrapped(lambda f, x: (f(x).flip(1), x[:, :, 3], x[:, :, :3].sum(1), F.pad(f(x), (0, 1), value=-99))), "tuple"),
        (wrapped(lambda f, x: {}["key"]), r"KeyError: 'key'\. Check that the model was made for this data[^-]*$"),
        (wrapped(lambda f, x: nn.Conv1d(24, 2, 2)(x)[..., 0]), "--layout nlc"),
    ],
    ids=["batch statistics", "recurrent over the batch", "state", "last call", "two tables", "own error", "layout"],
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
