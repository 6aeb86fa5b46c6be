import base64
import hashlib
import json
import os
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from feint import FeintError
from feint.report import Command, Figure, Report, Section, Table, check_folder, printable

LABELS = ["<script>alert(1)</script>", "$x^$", "[red]", "=1+1", ":smile:", "故障"]


def report(**attachments):
    def draw(figure):
        figure.subplots().set_xticks(range(len(LABELS)), LABELS)

    parts = [Table(["Class"], [[label] for label in LABELS]), Figure(draw, LABELS[0])]
    fields = {"size": float("inf"), "sizes": [float("nan")], "versions": {"feint": "0"}}
    return Report(LABELS[0], "\x1b[2Jverdict", LABELS, [Section("Classes", parts, brief=True)], fields, attachments)


def test_users_text_stays_text():
    page, summary = report().html(), str(report())
    _, picture = re.findall(r'base64,([^"]+)', page)
    drawn = list(ElementTree.fromstring(base64.b64decode(picture)).itertext())
    assert "<script" not in page and "&lt;script&gt;" in page and "\x1b" not in page + summary
    assert all(label in drawn and summary.count(label) >= 2 for label in LABELS)
    assert printable("a\x07\n") == "a\\x07\n"


def test_json_is_strict(tmp_path):
    report().save(tmp_path)
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert (saved["format"], saved["size"], saved["sizes"]) == (1, None, [None])


def test_an_earlier_report_is_replaced_only_by_a_whole_one(tmp_path):
    def full():
        raise OSError(28, "No space left on device")

    report(data=lambda: b"first").save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="No space"):
        replace(report(data=full), verdict="second").save(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    report(data=lambda: b"third").save(tmp_path)
    assert (tmp_path / "data").read_bytes() == b"third"


@pytest.mark.parametrize("name", ["report.json", "report.html", "data"])
@pytest.mark.parametrize("earlier", [False, True])
def test_files_that_feint_did_not_write_are_never_touched(tmp_path, name, earlier):
    if earlier:
        report(data=lambda: b"ours").save(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(FeintError, match="isn't from an earlier report"):
        report(data=lambda: b"ours").save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_an_earlier_reports_attachments_go_but_its_models_and_edited_files_stay(tmp_path):
    report(**dict.fromkeys(["old.npz", "edited.png", "model.safetensors"], lambda: b"first")).save(tmp_path)
    (tmp_path / "edited.png").write_text("mine")
    for _ in range(2):
        report().save(tmp_path)
        saved = json.loads((tmp_path / "report.json").read_text())
        assert (list(saved["files"]), list(saved["kept"])) == (["report.html"], ["model.safetensors"])
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", "edited.png", *saved["files"], *saved["kept"]}


def test_a_save_that_stopped_half_way_can_be_repeated_but_never_over_a_users_file(tmp_path, monkeypatch):
    def stop(source, target, move=os.replace):
        if target.name == "data":
            raise OSError(5, "Input/output error")
        move(source, target)

    report(data=lambda: b"first").save(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(FeintError):
        patch.setattr(os, "replace", stop)
        replace(report(data=lambda: b"second"), verdict="second").save(tmp_path)
    assert not (tmp_path / "report.json").exists() and (tmp_path / "data").read_bytes() == b"first"
    (tmp_path / "data").write_text("mine")
    with pytest.raises(FeintError, match="edited"):
        report(data=lambda: b"third").save(tmp_path)
    report().save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", "report.html", "data"}


@pytest.mark.parametrize("text", ["{", "7", json.dumps([["../mine", hashlib.sha256(b"mine").hexdigest()]])])
def test_a_damaged_list_of_pending_files_is_not_followed(text, tmp_path):
    (tmp_path / "mine").write_text("mine")
    report().save(tmp_path / "out").with_name(".feint-pending").write_text(text)
    report().save(tmp_path / "out")
    assert (tmp_path / "mine").exists()


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_listed_file_outside_the_folder_is_never_removed(tmp_path):
    (tmp_path / "mine").write_text("mine")
    page = report().save(tmp_path / "out")
    rewrite(page.with_name("report.json"), kept={"../mine": hashlib.sha256(b"mine").hexdigest()})
    report().save(tmp_path / "out", force=True)
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize("attempt", [check_folder, report().save])
def test_a_report_from_a_newer_feint_is_refused_by_name(attempt, tmp_path):
    report().save(tmp_path)
    rewrite(tmp_path / "report.json", format=2)
    with pytest.raises(FeintError, match=r"report\.json has format 2, from a newer feint"):
        attempt(tmp_path)


def test_products_are_read_but_not_saved(tmp_path):
    made = replace(report(), products={"model": (model := object())})
    made.save(tmp_path)
    assert made.model is model and "model" not in json.loads((tmp_path / "report.json").read_text())


def test_the_summary_has_commands_on_one_line_with_their_paragraphs():
    command = "feint series harden [x].csv" + " --eps 0.1" * 20
    sections = [Section("Next", ["Harden it:", Command(command)], True), Section("More", ["Page only."], True)]
    summary = str(replace(report(), sections=sections))
    assert summary.endswith(f"Harden it:\n\n    {command}")
