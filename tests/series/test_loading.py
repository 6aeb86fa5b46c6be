from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from feint.core.errors import FeintError
from feint.series import archive
from feint.series.loading import info, load

TRAIN, TEST = "a\t1\tNaN\t3\nb\t5\t7\tNaN\n" * 2, "b\t4\t4\n"


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEINT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archive, "_download", lambda *_: pytest.fail("tried to download"))

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)

    return write


def test_gunpoint_is_built_in():
    data = load("GunPoint")
    assert (data.name, data.classes) == ("GunPoint", ["1", "2"])
    assert (data.train.x.shape, data.test.x.shape) == ((50, 1, 150), (150, 1, 150))


def test_the_built_in_gunpoint_is_the_archive_s(real_data):
    ours, theirs = load("GunPoint"), load(real_data / "ucr/GunPoint")
    for side in ("train", "test"):
        assert torch.equal(getattr(ours, side).x, getattr(theirs, side).x)
        assert torch.equal(getattr(ours, side).y, getattr(theirs, side).y)


def test_unequal_lengths_and_many_channels(real_data):
    summary = info(real_data / "series_formats/JapaneseVowels")
    assert (summary.series, summary.channels, summary.length, summary.missing) == (640, 12, (7, 29), 0)


def test_a_folder_gives_the_set_of_its_own_name(write):
    write({"Pump/Pump_TRAIN.tsv": TRAIN, "Pump/pump_test.txt": TEST, "Pump/PumpDimension1_TRAIN.ts": ""})
    data = load("Pump")
    assert (data.name, len(data.train), data.test.y.tolist()) == ("Pump", 4, [1])


def test_one_file_is_split_unless_test_series_are_given(write):
    write({"a.tsv": TRAIN, "b.tsv": TEST})
    assert load("a.tsv").test.y.tolist() == [0, 1]
    assert load("a.tsv", test="b.tsv", classes=["b", "a"]).test.y.tolist() == [0]


def test_groups_and_label_columns_in_the_model_s_order(write):
    write({"a.csv": "patient,af,st,t0,t1\n" + "".join(f"p{row // 2},{row % 2},1,{row},0\n" for row in range(8))})
    data = load("a.csv", label="af,st", group="patient", classes=["st", "af"])
    assert data.test.y.tolist() == [[1, 0], [1, 1]]
    assert len(data.test.groups.unique()) == 1
    assert info("a.csv", label="af,st", group="patient").classes == {"af": 4, "st": 8}


def test_info_covers_everything_read(write):
    write({"set/a_TRAIN.tsv": TRAIN, "set/a_TEST.tsv": TEST})
    assert asdict(info("set")) == {
        "series": 5,
        "channels": 1,
        "length": (2, 3),
        "classes": {"a": 2, "b": 3},
        "missing": 2,
        "mean": 4,
        "std": pytest.approx(2),
    }


def test_info_needs_no_split(write):
    write({"set/a_TRAIN.tsv": TEST})
    assert info("set").series == info("set/a_TRAIN.tsv").series == 1


@pytest.mark.parametrize("source", ["typo.csv", "data/Coffee", "./Coffee", Path("Coffee"), "my data"])
def test_a_missing_path_is_not_downloaded(source):
    with pytest.raises(FeintError, match="no such file"):
        load(source)


def test_refusals(write):
    write({"two/a_TRAIN.tsv": TRAIN, "two/b_TRAIN.tsv": TRAIN, "none/notes.txt": "", "a.tsv": TRAIN})
    write({"ab.csv": "id,time,label,a,b\n0,0,x,1,2\n0,1,x,1,2\n", "ba.csv": "id,time,label,b,a\n0,0,x,1,2\n0,1,x,1,2"})
    np.savez("both.npz", x_train=np.eye(2), y_train=[0, 1], x_test=np.eye(2), y_test=[0, 1])
    for source, test, message in [
        ("two", None, r"several sets \(a, b\)"),
        ("none", None, r"no \*_TRAIN file"),
        ("a.tsv", "typo.tsv", "typo.tsv: no such file"),
        ("a.tsv", "a.tsv", "--test needs another file"),
        ("both.npz", "a.tsv", "two sets of test series"),
        ("ab.csv", "ba.csv", "channels must match"),
    ]:
        with pytest.raises(FeintError, match=message):
            load(source, test=test)
