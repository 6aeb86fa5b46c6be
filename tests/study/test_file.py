import re

import pytest

import feint
from feint.study.file import read_study
from feint.study.planner import plan_cells

TYPOS = [
    ({"atacks": ["pgd"]}, "Did you mean 'attacks'"),
    ({"attacks": ["pgd", "naturel"]}, "Did you mean 'natural'"),
    ({"attacks": "pgd"}, "attacks must be a list"),
    ({"attacks": []}, "The list is empty"),
    ({"attacks": ["pgd", "pgd"]}, "Two entries are called 'pgd'"),
    ({"attacks": [{"steps": 3}]}, 'Add attack = "..."'),
    ({"attacks": [{"attack": "pgd", "step": 3}]}, "Did you mean 'steps'"),
    ({"attacks": [{"attack": "pgd", "steps": 2.5}]}, "steps must be a whole number"),
    ({"attacks": [{"attack": "pgd", "steps": 0}]}, "steps must be at least 1"),
    ({"attacks": [{"attack": "pgd", "eps": [0.1, 0.2]}]}, "eps"),
    ({"attacks": [{"attack": "pgd", "each": {"eps": 0.1}}]}, "each must be a table whose values are each a list"),
    ({"attacks": [{"attack": "pgd+sum", "grid": {"alpa": [1]}}]}, "Did you mean 'alpha'"),
    ({"attacks": [{"attack": "natural", "guides": ["outliers"]}]}, "Did you mean 'outlier'"),
    ({"attacks": [{"attack": "pgd+sum", "guides": []}]}, "needs a monitor to hide from"),
    ({"attacks": [{"attack": "pgd+sum", "guides": ["s4"]}], "protocol": "paper"}, "the only guide"),
    ({"attacks": ["onw.py:fragile"]}, "onw.py: no such file"),
    ({"attacks": ["own.py:fragil"]}, "no function named fragil"),
    ({"attacks": ["own.py:no_attack"]}, "Return an Attack"),
    ({"attacks": ["no_such_package.attacks:make"]}, "There is no module"),
    ({"models": ["resnn"]}, "Did you mean 'rescnn'"),
    ({"models": [{"model": "s4", "widht": 8}]}, "Did you mean 'width'"),
    ({"models": [{"model": "s4", "state": 3}]}, "must be even"),
    ({"models": ["model.safetensors"]}, "no such file"),
    ({"models": ["own.py:linear"], "hardening": ["pgd"]}, "can't harden your own model"),
    ({"data": ["waves.csv", "ucr/Cofee"]}, "Cofee: no such file or folder"),
    ({"data": [{"path": "waves.csv", "lable": "label"}]}, "Did you mean 'label'"),
    ({"hardening": ["trade"]}, "Did you mean 'trades'"),
    ({"hardening": [{"method": "fast", "update": 3}]}, "Did you mean 'updates'"),
    ({"seeds": [0, 0]}, "each seed once"),
    ({"effort": "fast"}, "effort must be 'quick' or"),
    ({"effort": "quik"}, "Did you mean 'quick'"),
    ({"attacks": [{"attack": "pgd", "eps": "wide"}]}, "eps must be a number or a list"),
    ({"attacks": [{"attack": "pgd", "bounds": 3}]}, "bounds must be a list of 2"),
    ({"attacks": [{"attack": "pgd", "bounds": [0]}]}, "bounds must be a pair"),
    ({"attacks": [{"attack": "pgd", "bounds": ["low", "high"]}]}, "bounds"),
    ({"attacks": [{"attack": "natural", "spaces": [{"width": 3}]}]}, "spaces must be"),
    ({"seeds": [True]}, "seeds must be a list (each a whole number)"),
    ({"limit": 0}, "limit must be at least 1"),
    ({"eps": -1}, "eps"),
    ({"judges": ["entropi"]}, "Did you mean 'entropy'"),
    ({"metrics": ["sucess"]}, "Did you mean 'success'"),
    ({"scatter": [["pgd", "owm"]]}, "Did you mean 'own'"),
    ({"published": ["paper.csv"]}, "Can't read these published figures"),
    ({"table1.limit": 3}, "Unknown experiment 'table1'"),
    ({"pictures": True}, "Unknown key 'pictures'"),
]
VIDEO = """
kind = "video"
data = [{ path = "synthetic@0", test = "synthetic@1", size = [64, 32] }]
models = ["tiny"]
attacks = ["noise"]
"""
VIDEO_TYPOS = [
    ({"attacks": ["pach"]}, "Did you mean 'patch'"),
    ({"attacks": [{"attack": "noise", "objective": "vansh"}]}, "Did you mean 'vanish'"),
    ({"attacks": [{"attack": "noise", "frames": [4]}]}, "to 3"),
    ({"attacks": [{"attack": "noise", "keep": [4]}]}, "to 3"),
    ({"attacks": [{"attack": "patch", "keep": [0]}]}, "keep is for universal noise"),
    ({"attacks": [{"attack": "patch", "side": 71}]}, "from 1 to 32"),
    ({"attacks": [{"attack": "noise", "eps": 5}]}, "5/255"),
    ({"models": ["tinny"]}, "Did you mean 'tiny'"),
    ({"models": [{"model": "tiny", "classes": ["cars"]}]}, "Did you mean 'car'"),
    ({"hardening": [{"method": "reuse", "threats": "noise"}]}, "Unknown threat"),
    ({"data": ["kitti@0001"]}, "no such file or folder"),
    ({"data": [{"path": "synthetic@0,1", "test": "synthetic@1"}]}, "share frames"),
]


def keys(file, **changes):
    (experiment,) = read_study(file, None, (), changes).experiments
    return {cell.labels["attack"]: cell.job.key for cell in plan_cells(experiment)}


@pytest.mark.parametrize(("changes", "message"), TYPOS + VIDEO_TYPOS, ids=str)
def test_a_typo_is_caught_before_any_work(changes, message, file, tmp_path):
    if (changes, message) in VIDEO_TYPOS:
        file.write_text(VIDEO)
    with pytest.raises(feint.FeintError, match=f"study.toml: .*{re.escape(message)}"):
        feint.study.run(file, tmp_path / "out", settings=changes, stop_after=0)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind = series", "isn't TOML"),
        ("", "Add kind"),
        ('kind = "serie"', "'series'"),
        ('kind = "series"', "Add data"),
    ],
)
def test_a_file_that_is_no_study_is_refused(text, message, file):
    file.write_text(text)
    with pytest.raises(feint.FeintError, match=message):
        read_study(file, None, (), {})


def test_each_makes_an_entry_for_each_combination(file):
    swept = {"attack": "pgd", "each": {"eps": [0.1, "1/4"], "norm": ["linf", "l2"]}}
    named = {"attack": "ifgsm", "name": "{steps} steps", "each": {"steps": [1, 2]}}
    found = keys(file, attacks=[swept, named])
    assert list(found)[2:] == ["pgd eps=1/4 norm=linf", "pgd eps=1/4 norm=l2", "1 steps", "2 steps"]
    assert len(set(found.values())) == 6


def test_experiments_replace_the_top_of_the_file_and_changes_replace_both(file):
    file.write_text(file.read_text() + "limit = 5\n[experiments.a]\nlimit = 6\n[experiments.b]\n[experiments.c]\n")

    def limits(only=(), **changes):
        return [(each.name, each.limit) for each in read_study(file, None, only, changes).experiments]

    assert limits() == [("a", 6), ("b", 5), ("c", 5)]
    assert limits(["c", "a"], limit=7, **{"c.limit": 8}) == [("c", 8), ("a", 7)]


def test_a_hash_follows_content_and_not_names_or_places(file, tmp_path, monkeypatch):
    before = keys(file)
    assert keys(file, models=[{"model": "rescnn", "width": 4, "name": "other"}], title="New") == before
    (tmp_path / "waves.csv").rename(tmp_path / "moved.csv")
    assert keys(file, data=["moved.csv"]) == before

    with (tmp_path / "own.py").open("a") as code:
        code.write("# changed\n")
    edited = keys(file, data=["moved.csv"])
    assert [name for name in before if edited[name] != before[name]] == ["own"]

    for changes in ({"seeds": [1]}, {"limit": 4}, {"eps": 0.3}, {"judges": ["entropy"]}):
        assert not {*keys(file, data=["moved.csv"], **changes).values()} & {*edited.values()}
    (tmp_path / "waves.csv").write_text((tmp_path / "moved.csv").read_text().replace("0.", "1.", 1))
    assert not {*keys(file).values()} & {*edited.values()}
    monkeypatch.setattr(feint, "__version__", "99")
    assert not {*keys(file, data=["moved.csv"]).values()} & {*edited.values()}
