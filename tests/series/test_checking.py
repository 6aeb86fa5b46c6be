import json

import numpy as np
import pytest
import torch
import toys
import typer
from typer.testing import CliRunner

import feint
from feint import FeintError, series
from feint.cli.series import check as command
from feint.series.checking import check
from feint.series.models import build_model

X, Y = toys.waves(seed=3)
LINEAR = toys.Linear(X, Y)

# The monitor's score is the first value, with the alarm above 95. The model says whether the second is positive.
FIRST = series.Custom(lambda x: x[:, 0, 0]).calibrate(torch.arange(1.0, 100)[:, None])
TABLE = "id,label,t0,t1\nd,up,1.5,2\nb,up,96,-1\nc,down,95,-3\na,down,2,4\ne,,200,1\n"


def sign(x):
    return 5 * x[:, 0, 1]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "new.csv").write_text(TABLE)
    return tmp_path / "new.csv"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    feint.save(toys.guide(), folder / "monitor.safetensors")
    feint.save(build_model("rescnn", channels=2, length=24, classes=["a", "b"], width=4), folder / "model.safetensors")
    return folder / "monitor.safetensors", folder / "model.safetensors"


def test_every_figure_by_hand(file):
    result = check(file, FIRST, sign).as_dict()
    assert [tuple(row.values()) for row in result.pop("series")] == [
        (1, "d", 1.5, False, "up", "up"),
        (2, "b", 96, True, "down", "up"),
        (3, "c", 95, False, "down", "down"),
        (4, "a", 2, False, "up", "down"),
        (5, "e", 200, True, "up", None),
    ]
    counts = {"format": 1, "source": str(file), "threshold": 95, "count": 5, "alarms": 2, "padded": 0, "labelled": 4}
    assert result == counts | {"incomplete": 0, "accuracy": 1 / 2, "accuracy_without_alarm": 2 / 3}


def test_the_command_prints_strict_json_and_exits_with_0_on_alarms(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(series, "check", check, raising=False)
    x = torch.cat([X[:3], X[3:6] + 0.3 * torch.randn(3, 2, 24, generator=torch.Generator().manual_seed(0))])
    np.savez(tmp_path / "new.npz", x=x.numpy())
    app = typer.Typer()
    app.command()(command)
    arguments = [tmp_path / "new.npz", "--monitor", saved[0], "--model", saved[1], "--json", "--quiet"]
    run = CliRunner().invoke(app, list(map(str, arguments)))
    rows = json.loads(run.stdout, parse_constant=pytest.fail)["series"]
    assert run.exit_code == 0 and all(row["alarm"] for row in rows[3:])
    assert [row["score"] for row in rows] == pytest.approx(toys.guide()(x).tolist(), rel=1e-4)
    assert [row["predicted"] for row in rows] == ["ab"[k] for k in feint.load(saved[1])(x).argmax(1)]


@pytest.mark.parametrize("source", [X[:1], X[0], X[0].numpy(), [X[0]], X[0].tolist(), X[0].clone().requires_grad_()])
def test_one_series_in_any_form(source):
    [one] = check(source, toys.guide(), LINEAR).series
    assert one.score == pytest.approx(float(toys.guide()(X[:1]))) and one.predicted == "0"


def test_short_series_are_padded_with_nan():
    result = check([X[0, :, :20], X[1, :, :17]], toys.guide())
    padded = X[:2].clone()
    padded[0, :, 20:] = padded[1, :, 17:] = torch.nan
    assert [one.score for one in result.series] == pytest.approx(toys.guide()(padded).tolist()) and result.padded == 2


def test_one_class_doesnt_say_which_output_it_is():
    with pytest.raises(FeintError, match="--classes"):
        check(X[Y == 1], toys.guide(), LINEAR, y=Y[Y == 1])
    assert check(X[Y == 1], toys.guide(), LINEAR, y=Y[Y == 1], classes="1,2").accuracy == 0
    named = check(X[Y == 1], toys.guide(), LINEAR, y=Y[Y == 1], classes="calm,fault")
    assert named.accuracy == 1 and named.series[0].label == "fault"


def test_an_estimator_names_its_own_classes():
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(X.flatten(1).numpy(), np.array(["up", "down"])[Y])
    result = check(X, toys.guide(), model)
    assert [one.predicted for one in result.series] == list(model.predict(X.flatten(1).numpy()))


def test_several_labels_a_series():
    x, model = np.array([[3.0, -3], [3, 3], [-3, -3]]), lambda x: x[:, 0]
    expected = [("p",), ("p", "q"), ()]
    assert [one.predicted for one in check(x, FIRST, model, thresholds=0.5, classes="p,q").series] == expected
    assert check(x, FIRST, model, y=[[1, 0], [1, 0], [0, 0]], classes="p,q").accuracy == 2 / 3


def test_a_score_that_is_nan_is_an_alarm_and_null():
    result = check([[np.nan, 1.0]], FIRST).as_dict()
    assert result["series"][0]["score"] is None and result["alarms"] == result["incomplete"] == 1


def test_the_text_is_short_and_steers_no_terminal(file):
    text = str(check(np.arange(5000.0)[:, None].repeat(2, 1), FIRST))
    assert "4,904 of 5,000" in text and "4999" in text and len(text.splitlines()) < 30
    file.write_text(TABLE.replace("\nd,", "\n\x1b[2J,"))
    assert "\\x1b[2J" in str(check(file, FIRST))


def test_mistakes_are_named(saved):
    monitor, model = saved
    for arguments, settings, message in [
        ((X, model), {}, "is a classifier"),
        ((X, monitor, monitor), {}, "is a monitor"),
        ((X, LINEAR), {}, "isn't a monitor"),
        ((X, monitor, "rescnn"), {}, "trains nothing"),
        ((X[:, :1], monitor), {}, "2 channels, but these have 1"),
        ((X.repeat(1, 1, 2), monitor), {}, "up to 24 steps"),
        ((X, monitor), {"fill": 0}, "--fill describes a model"),
        ((X, monitor, model), {"y": ["c"] * len(X)}, "the model's classes are a, b"),
        ((X, monitor, LINEAR), {"classes": "a,b,c"}, "needs 2 different names"),
    ]:
        with pytest.raises(FeintError, match=message):
            check(*arguments, **settings)


def test_a_saved_model_remembers_that_series_have_several_labels(tmp_path):
    x, y = toys.waves()
    data = series.Split(x, torch.stack([y, torch.ones_like(y)], 1), ["a", "b"])
    series.train("s4", data, updates=80, out=tmp_path / "m.safetensors", quiet=True)
    monitor = series.fit_monitor("outlier", data)
    assert [one.predicted for one in check(x[:2], monitor, tmp_path / "m.safetensors").series] == [("b",), ("a", "b")]
