import csv

import pytest

from feint.report import Table
from feint.study.file import read_study
from feint.study.planner import plan_cells
from feint.study.reporting import tables
from feint.study.reporting.published import Published
from feint.study.reporting.results import Results

SUCCESS = {  # of the attacks pgd and ifgsm, by model and seed
    ("rescnn", 0): (0.2, 0.1),
    ("rescnn", 1): (0.4, 0.4),
    ("s4", 0): (0.6, 0.9),
    ("s4", 1): (0.8, 0.2),
}


@pytest.fixture
def made_up(file, tmp_path):
    (tmp_path / "paper.csv").write_text("# Table 9\ndata,model,attack,success\n(mean),,pgd,12.30\n,s4,ifgsm,4.5*\n")
    changes = {"models": ["rescnn", "s4"], "attacks": ["pgd", "ifgsm"], "seeds": [0, 1], "metrics": ["success"]}
    (experiment,) = read_study(file, None, (), changes | {"published": ["paper.csv"]}).experiments
    cells = list(plan_cells(experiment))
    rows = [cell.labels | {"seconds": 1} for cell in cells]
    for row in rows:
        row["success"] = SUCCESS[row["model"], row["seed"]][row["attack"] == "ifgsm"]
    return lambda count=None: Results(experiment, Published.of(experiment), cells, rows[:count])


def test_means_have_their_spread_over_seeds_and_the_published_figure(made_up):
    table = tables.means(made_up())
    assert table.rows == [["pgd", "50.0 ± 14.1 [12.30]"], ["ifgsm", "40.0 ± 14.1"]]
    assert "as published: Table 9" in table.caption
    assert tables.by_model(made_up(), "success").rows[1] == ["s4", "70.0 ± 14.1", "55.0 ± 49.5 [4.5*]"]


def test_tied_attacks_share_their_ranks(made_up):
    assert tables.mean_ranks(made_up()).rows == [["pgd", "1.375 ± 0.177"], ["ifgsm", "1.625 ± 0.177"]]


def test_means_leave_out_a_model_on_which_some_attack_is_missing(made_up):
    table = tables.means(made_up(3))
    assert table.rows == [["pgd", "20.0 [12.30]"], ["ifgsm", "10.0"]]
    assert "only 1 of the 4" in table.caption
    assert tables.means(made_up(1)).rows == []


def test_names_stay_text(file, out, run):
    names = ["=1+1", r"<script>$\frac$"]
    attacks = [{"attack": attack, "name": name} for attack, name in zip(["pgd", "ifgsm+harmonic"], names, strict=True)]
    models = [{"model": "rescnn", "width": 4, "name": "@\x1b[0m"}]
    report = run(file, out, settings={"attacks": attacks, "models": models, "scatter": [names], "bars": True})
    with (out / "results.csv").open(newline="") as text:
        first, second = csv.DictReader(text)
    assert (first["attack"], first["model"], second["attack"]) == ("'=1+1", r"'@\x1b[0m", names[1])
    page = (out / "report.html").read_text()
    assert "<script>" not in page and page.count("<img") == 2 and "\x1b" not in page + str(report)


def test_the_papers_protocol_is_marked(file, out, run):
    assert "chosen on the test series" not in str(run(file, out).details)
    report = run(file, out, settings={"protocol": "paper", "attacks": ["ifgsm+harmonic", "minimal"]})
    assert [row["chosen_on_test"] for row in report.results] == [True, False]
    assert "chosen on the test series" in str(report.details)
    assert any(isinstance(part, Table) for part in report.sections[0].parts)


def test_hardened_and_own_models_get_rows(file, out, run):
    report = run(file, out, settings={"hardening": ["none", "fast"], "attacks": ["pgd"]})
    assert [(row["hardening"], "hardening_seconds" in row) for row in report.results] == [("none", 0), ("fast", 1)]
    assert run(file, out, settings={"models": ["own.py:linear"], "attacks": ["pgd"]}).complete
