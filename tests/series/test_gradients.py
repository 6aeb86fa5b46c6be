"""Gradients for models that give none, against autograd and the closed form for a linear model."""

import pytest
import torch
import toys
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from feint import FeintError, series
from feint.series.auditing.querying import cap_queries
from feint.series.evaluation import prepare_classifier

DATA = toys.data()
X, Y = DATA.test.x, DATA.test.y
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
DISTANCE = LINEAR.distance(X, Y, "linf")
MEDIAN = float(DISTANCE.sort().values[23:25].mean())


class Counted:
    """A model behind NumPy, which counts the rows that it is asked about."""

    def __init__(self, function=LINEAR):
        self.function, self.rows = function, 0

    def __call__(self, x):
        self.rows += len(x)
        return self.function(torch.from_numpy(x.numpy())).detach().numpy()


def cosines(function, differences, x=X[:6]):
    """Between the estimated and the true gradient of each series' margin."""
    with prepare_classifier(Counted(function), x, Y[:6], None, "cpu") as model:
        logits = differences.attach(model)(z := x.clone().requires_grad_())
        (estimate,) = torch.autograd.grad(logits.diff().sum(), z)
    (true,) = torch.autograd.grad(function(z).diff().sum(), z)
    return torch.cosine_similarity(estimate.flatten(1), true.flatten(1))


def test_fine_differences_give_the_whole_gradient():
    assert cosines(lambda x: LINEAR(x.sin() * x), series.Differences()).min() > 0.999


@pytest.mark.parametrize("differences", [series.Differences(12), series.Differences(64, width=0.1)], ids=str)
def test_fewer_or_wider_probes_still_point_uphill(differences):
    assert cosines(LINEAR, differences).mean() > 0.3


def test_values_far_from_zero_and_missing_ones():
    x = X[:6].index_fill(2, torch.tensor([23]), torch.nan) + 1e3
    assert cosines(lambda x: LINEAR(x - 1e3), series.Differences(), x).min() > 0.99


@pytest.mark.parametrize(("rounded", "fine"), [(False, True), (True, False)])
def test_the_width_suits_the_model(rounded, fine):
    function = (lambda x: LINEAR((x * 50).round() / 50)) if rounded else LINEAR
    with prepare_classifier(Counted(function), X, Y, None, "cpu") as model:
        assert series.Differences().fit(model).fine == fine


def test_a_pipeline_gets_the_closed_form_and_passes_a_gate(audit):
    pipeline = LogisticRegression().fit(DATA.train.x.flatten(1).numpy(), DATA.train.y.numpy())
    distance = abs(pipeline.decision_function(X.flatten(1).numpy())) / abs(pipeline.coef_).sum()
    eps = float(sum(sorted(distance)[11:13]) / 2)
    report = audit(pipeline, DATA, eps=eps, attacks="pgd", fail_under=0.5, limit=None)
    assert report.robust_accuracy == 0.75 == 1 - report.attacks["pgd"]["success"]
    assert report.conclusive and report.gate["passed"]


def test_with_too_few_queries_the_audit_is_inconclusive(audit):
    report = audit(Counted(), DATA, eps=0.01, attacks="pgd", fail_under=0.5, limit=8, queries=500)
    assert report.robust_accuracy == 1 and not report.conclusive and "--queries" in " ".join(report.details)


@pytest.mark.parametrize("queries", [300, 3000])
def test_an_attack_keeps_to_the_cap_on_queries(queries):
    model, attack = Counted(lambda x: x.amax((1, 2)) - 1), series.PGD(eps=0.1, gradient=series.Differences())
    x, y = torch.linspace(0.7, 1.2, 100).view(1, 1, -1), torch.tensor([1])
    with prepare_classifier(model, x, y, None, "cpu") as prepared:
        assert not prepared.tuner.slope.any()
        model.rows = 0
        cap_queries(attack, queries, 100)(prepared, x, y)
    assert queries / 10 < model.rows <= 1.1 * queries


def test_labels_alone_never_pass_a_model_that_is_fragile(audit):
    """Every series lies inside the budget, but only just."""
    eps = 1.02 * float(DISTANCE.max())
    report = audit(Counted(lambda x: torch.eye(2)[LINEAR(x).argmax(1)]), DATA, eps=eps, attacks="pgd", limit=8)
    assert report.robust_accuracy == 0 or not report.conclusive


def test_a_forest_falls_to_wide_differences():
    forest = RandomForestClassifier(10, random_state=0).fit(DATA.train.x.flatten(1).numpy(), DATA.train.y.numpy())
    result = series.PGD(eps=0.6, gradient=series.Differences(64, width=1.0))(forest, X[:4], Y[:4])
    assert result.fooled.all() and "queries" not in result.notes  # which the fallback on Boundary would note


def test_a_surrogate_lends_its_gradients_and_the_model_decides(audit):
    """The surrogate's own boundary lies elsewhere."""
    model, twin = Counted(), toys.Wrapped(LINEAR, lambda inner, x: inner(x) + torch.tensor([2.0, 0]))
    report = audit(model, DATA, eps=MEDIAN, attacks="pgd", surrogate=twin, limit=None, queries=100)
    assert torch.equal(report.adversarial["pgd"].fooled, DISTANCE[report.test_rows] < MEDIAN)
    with pytest.raises(FeintError, match="--surrogate needs"):
        audit(model, DATA, surrogate=Counted())


@pytest.mark.parametrize("hide", [torch.Tensor.detach, lambda x: (x * 1000).round() / 1000], ids=["cut", "rounded"])
def test_more_queries_find_what_a_channel_without_gradients_hides(audit, hide):
    """Every series lies inside the budget, but only if both channels move."""
    model = toys.Wrapped(LINEAR, lambda inner, x: inner(torch.cat([hide(x[:, :1]), x[:, 1:]], 1)))
    report = audit(model, DATA, eps=1.05 * float(DISTANCE.max()), attacks="pgd", limit=8)
    assert report.attacks["pgd"]["success"] == 0 and report.robust_accuracy == 0
