"""Attacks against closed forms and against Foolbox."""

import foolbox
import pytest
import torch
import toys
from sklearn.linear_model import LogisticRegression

from feint import FeintError, series

DATA = toys.data()
X, Y = DATA.test.x[:12], DATA.test.y[:12]
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
LABELS_ONLY = toys.Wrapped(LINEAR, lambda inner, x: torch.eye(2)[inner(x).argmax(1)])


@pytest.fixture(scope="module")
def trained():
    data = series.load("GunPoint")
    model, test = series.train("rescnn", data.train, width=32, updates=200, quiet=True), data.test[:20]
    return model, test[model(test.x).argmax(1) == test.y], foolbox.PyTorchModel(model, bounds=(-100, 100))


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_minimal_finds_the_closed_form_in_any_units(norm, classes, scale):
    torch.manual_seed(0)
    model, x = toys.Linear(*toys.waves(classes=classes)), 3 + torch.randn(30, 2, 24)
    model.weight.data = torch.randn_like(model.weight) * torch.rand(classes, 1).add(0.2)
    y = model(x).argmax(1)
    sizes = series.Minimal(norm=norm)(toys.Wrapped(model, lambda inner, x: inner(x / scale)), x * scale, y).size
    torch.testing.assert_close(sizes / scale, model.distance(x, y, norm), rtol=0.01, atol=5e-5)


@pytest.mark.parametrize("offset", [300, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("make", [series.Minimal, lambda **norm: series.Boundary(queries=300, **norm)])
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_a_win_at_the_boundary_survives_a_large_offset(offset, dtype, make, norm):
    model = toys.Wrapped(LINEAR, lambda inner, x: inner(x - offset))
    assert make(norm=norm)(model, X.to(dtype) + offset, Y).fooled.all()


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_minimal_does_not_leap_over_a_band_of_the_other_class(norm):
    """The slope where it starts promises a boundary millions away, and past the band the class is right again."""
    model = toys.Wrapped(LINEAR, lambda inner, x: 6 * torch.exp(-(((x - X[0]).mean((1, 2)) - 4) ** 2)) - 3)
    size = series.Minimal(norm=norm)(model, X[:1], torch.zeros(1)).size / (1 if norm == "linf" else 48**0.5)
    assert size.item() == pytest.approx(4 - 0.6931**0.5, rel=0.01)


def test_minimal_gives_zero_where_wrong_already_and_inf_where_it_finds_nothing():
    bounded = toys.Wrapped(LINEAR, lambda inner, x: (0.01 * inner(x)).sin() + torch.tensor([2.0, -1.0]))
    result = series.Minimal()(bounded, X[:2], Y[:2])
    assert result.size.tolist() == [torch.inf, 0] and torch.equal(result.adversarial, X[:2])


def test_minimal_flips_the_nearest_of_several_labels_at_their_thresholds():
    model, thresholds = toys.Linear(*toys.waves(classes=4)), torch.tensor([0.3, 0.5, 0.6, 0.9])
    margins = model(X).detach() - thresholds.logit()
    result = series.Minimal(norm="l2")(series.Classifier(model, thresholds=thresholds.tolist()), X, margins > 0)
    torch.testing.assert_close(result.size, (margins.abs() / model.weight.norm(dim=1)).amin(1), rtol=0.01, atol=0)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_pgd_fools_exactly_the_series_within_reach(norm):
    distance = LINEAR.distance(X, Y, norm)
    eps = float(distance.sort().values[5:7].mean())
    assert torch.equal(series.PGD(eps=eps, norm=norm)(LINEAR, X, Y).fooled, distance < eps)


@pytest.mark.parametrize("squash", [lambda z: z.softmax(1), lambda z: torch.sigmoid(z[:, 1] - z[:, 0]), lambda z: z])
def test_an_overconfident_model_is_no_harder_to_fool(squash):
    model = toys.Wrapped(LINEAR, lambda inner, x: squash(1000 * inner(x)))
    assert series.PGD(eps=0.6)(model, X, Y).fooled.all()


def test_ifgsm_takes_all_its_steps_along_the_sign():
    change = series.IFGSM(step_size=0.05, steps=20)(LINEAR, X, Y).adversarial - X
    torch.testing.assert_close(change.flatten(1), (LINEAR.weight[1 - Y] - LINEAR.weight[Y]).sign().detach())


def test_pgd_is_at_least_as_strong_as_foolbox(trained):
    model, test, peer = trained
    sizes = series.Minimal()(model, test.x, test.y).size.sort().values[5:15]
    widest = sizes.diff().argmax()
    eps = float(sizes[widest : widest + 2].mean())  # not on any series' boundary, where rounding would decide
    theirs = foolbox.attacks.LinfPGD(steps=50, rel_stepsize=0.05, random_start=False)(
        peer, test.x, test.y, epsilons=eps
    )
    assert series.PGD(eps=eps)(model, test.x, test.y).fooled.sum() >= theirs[2].sum() > 0


@pytest.mark.parametrize(
    ("norm", "attack"), [("linf", foolbox.attacks.LInfFMNAttack), ("l2", foolbox.attacks.DDNAttack)]
)
def test_minimal_is_as_small_as_foolbox(trained, norm, attack):
    model, test, peer = trained
    change = attack()(peer, test.x, test.y, epsilons=None)[0] - test.x
    theirs = change.flatten(1).norm(torch.inf if norm == "linf" else 2, dim=1)
    assert series.Minimal(norm=norm)(model, test.x, test.y).size.median() <= 1.02 * theirs.median()


@pytest.mark.parametrize("model", [LINEAR, LABELS_ONLY], ids=["scores", "labels"])
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_boundary_comes_close_to_the_closed_form(model, norm):
    ratio = series.Boundary(norm=norm, reference=DATA.train)(model, X, Y).size / LINEAR.distance(X, Y, norm)
    assert ratio.min() >= 1 and ratio.median() < 1.15


@pytest.mark.parametrize("attack", [series.Boundary, series.NaturalBlackbox])
def test_queries_are_counted_and_capped(attack):
    seen = []
    counting = toys.Wrapped(LABELS_ONLY, lambda inner, x: seen.append(len(x)) or inner(x))
    result = attack(reference=DATA.train, queries=500)(counting, X, Y)
    assert result.fooled.all()
    assert sum(seen) - 16 * len(X) <= result.notes["queries"].sum() <= sum(seen) <= 500 * len(X)


def test_one_hot_labels_are_not_silently_taken_for_several_labels():
    with pytest.raises(FeintError, match="one-hot"):
        series.PGD(eps=0.1)(LINEAR, X, torch.eye(2)[Y])


def test_an_estimator_is_attacked_through_predict_proba():
    estimator = LogisticRegression().fit(DATA.train.x.flatten(1), DATA.train.y)
    result = series.NaturalBlackbox(reference=DATA.train, queries=600)(estimator, X, Y)
    distance = abs(estimator.decision_function(X.flatten(1))) / (estimator.coef_**2).sum() ** 0.5
    assert (estimator.predict(result.adversarial.flatten(1)) != Y.numpy()).all()
    assert (result.size / torch.from_numpy(distance)).median() < 1.5


def test_simba_reshuffles_when_every_value_has_had_its_turn():
    result = series.SimBA(step_size=0.05)(LINEAR, X, Y)
    assert result.fooled.all() and result.size.min() > 0.14 and (result.notes["queries"] < 2000).all()


def test_smoothness_smooths_sgm():
    def roughness(smoothness):
        result = series.SGM(eps=1.0, steps=300, smoothness=smoothness, l2=0)(LINEAR, X, Y)
        assert result.fooled.all()
        return (result.adversarial - X).diff(dim=2).abs().sum()

    assert roughness(0.1) < 0.8 * roughness(0)


def test_a_grid_gives_what_each_of_its_settings_does():
    grid = series.paper_grid("pgd+sum", torch.ones(2), guides=[toys.guide()], steps=8)[::5]
    for attack, result in zip(grid, series.Attack.grid(grid, LINEAR, X, Y), strict=True):
        torch.testing.assert_close(result.adversarial, attack(LINEAR, X, Y).adversarial)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("steps", 5, 9),
        ("mask", series.mask(X, [0]), series.mask(X, [1])),
        ("bounds", (0, 9), (0, 5)),
        ("quantum", [0.1, 0.1], [0.1, 0.2]),
        ("guides", [], [toys.guide()]),
    ],
)
def test_a_grid_refuses_settings_that_it_could_not_honour(name, first, second):
    with pytest.raises(FeintError, match=f"differ only.*not in {name}"):
        series.Attack.grid([series.PGD(eps=0.1, **{name: value}) for value in (first, second)], LINEAR, X, Y)


def test_a_grid_takes_equal_masks_and_a_budget_of_zero():
    grid = [series.PGD(eps=eps, mask=series.mask(X, [0])) for eps in (0, 1)]
    idle, strong = series.Attack.grid(grid, LINEAR, X, Y)
    assert torch.equal(idle.adversarial, X) and torch.equal(strong.adversarial, grid[1](LINEAR, X, Y).adversarial)


def test_natural_gets_past_a_monitor_that_catches_pgd(trained):
    model, test, _ = trained
    reference = series.load("GunPoint").train
    judge = series.fit_monitor(["outlier", "entropy"], reference)
    result = series.Natural(reference=reference)(model, test.x, test.y)
    assert result.fooled.all() and judge.alarm(result.adversarial).float().mean() < 0.3
    assert judge.alarm(series.PGD(eps=0.1)(model, test.x, test.y).adversarial).all()


def test_natural_heeds_a_guide():
    guide = series.Custom(lambda x: 30 * (x[:, 0, 8] - x[:, 0, 16]).abs() - 12)
    x, y = X[guide.alarm(X)], Y[guide.alarm(X)]
    heeding, heedless = (series.Natural(reference=DATA.train, guides=g)(LINEAR, x, y) for g in ([guide], []))
    assert len(x) and heeding.fooled.all() and not guide.alarm(heeding.adversarial).any()
    assert guide.score(heeding.adversarial).mean() < guide.score(heedless.adversarial).mean()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: series.PGD(eps=-1), "eps must be 0 or more"),
        (lambda: series.PGD(eps=float("nan")), "eps must be 0 or more"),
        (lambda: series.PGD(), "needs a budget"),
        (lambda: series.PGD(eps=[1, 2, 3]), "one for each of 2 channels"),
        (lambda: series.PGD(eps=1, norm="l1"), "linf or l2"),
        (lambda: series.PGD(eps=1, steps=0), "at least 1"),
        (lambda: series.PGD(eps=1, bounds=(0, 1)), "outside the bounds"),
        (lambda: series.PGD(eps=1, mask=[True, False]), "The mask must be"),
        (lambda: series.PGD(eps=1, target=2), "class index from 0 to 1"),
        (lambda: series.PGD(eps=1, conceal=series.Sum()), "needs a monitor"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(FeintError, match=message):
        make()(LINEAR, X, Y)


@pytest.mark.parametrize("ripple", [0, 1e-7])
@pytest.mark.parametrize("eps", [None, 0.5])
def test_the_smallest_change_to_a_flat_series(ripple, eps):
    x, y = 0.3 + ripple * torch.tensor([1.0, -1]).repeat(1, 1, 6), torch.ones(1)
    assert series.Minimal(eps=eps, steps=15)(lambda x: x.mean((1, 2)), x, y).size == pytest.approx(0.3, rel=0.01)
    assert series.Boundary(eps=eps)(lambda x: x.mean((1, 2)).sign(), x, y).size == pytest.approx(0.3, rel=0.05)
