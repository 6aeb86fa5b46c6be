import pickle
import shutil

import pytest
from PIL import Image

from feint.core.errors import FeintError
from feint.video.loading import info, load


@pytest.fixture
def kitti(tmp_path):
    for folder in "image_2", "label_2":
        (tmp_path / "kitti" / folder).mkdir(parents=True)
    Image.new("RGB", (64, 32)).save(tmp_path / "kitti/image_2/000000.jpg")
    (tmp_path / "kitti/label_2/000000.txt").write_text("Cyclist 0 0 0 1 2 3 4 0 0 0 0 0 0 0\n")
    return tmp_path / "kitti"


def test_info_counts_what_load_gives():
    summary, clips = info("synthetic"), load("synthetic")
    assert (summary.layout, summary.clips, summary.sequences, summary.size) == ("synthetic", 240, 24, (256, 96))
    labels = [clips.classes[label] for row in range(len(clips)) for label in clips.truth(row).labels]
    assert summary.boxes == {"car": labels.count("car"), "pedestrian": labels.count("pedestrian")}
    assert "clips      240" in str(summary)


def test_info_lists_more_classes_than_load_unless_told(kitti):
    assert load(kitti, frames=1).classes == ["car"]
    assert info(kitti, frames=1).boxes == {"car": 0, "pedestrian": 0, "cyclist": 1}
    assert info(kitti, frames=1, classes=" Tram,tram, ").boxes == {"tram": 0}


def test_layouts_mix_but_labelled_and_unlabelled_footage_does_not(kitti):
    clips = load([kitti, "synthetic@0"], frames=1, classes="cyclist,car", size=(32, 16))
    assert clips.layout == "kitti-object + synthetic" and clips.name == "kitti + synthetic@0"
    assert clips[0].labels.tolist() == [0] and set(clips[1].labels.tolist()) == {1}
    with pytest.raises(FeintError, match="only one of them has labels"):
        load([kitti, kitti / "image_2"], frames=1)


def test_the_digest_ignores_the_folder_but_not_the_labels(kitti):
    copy = shutil.copytree(kitti, kitti.with_name("copy"))
    before = load(kitti, frames=1, classes="cyclist").digest()
    assert load(copy, frames=1, classes="cyclist").digest() == before
    (copy / "label_2/000000.txt").write_text("Cyclist 0 0 0 1 2 3 5 0 0 0 0 0 0 0\n")
    assert load(copy, frames=1, classes="cyclist").digest() != before


def test_the_index_takes_a_few_hundred_bytes_a_clip():
    clips = load("synthetic@" + ",".join(map(str, range(200))))
    assert len(pickle.dumps(clips)) < 300 * len(clips)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("synthetic", {"classes": "cars"}, "--classes .* Did you mean 'car'"),
        ("synthetic", {"classes": ""}, "--classes names no class"),
        ("synthetic", {"frames": 33}, "--frames is 33"),
        ("synthetic", {"frames": 0}, "--frames is 0"),
        ("synthetic", {"stride": 0}, "--stride is 0"),
        ("synthetic", {"size": (0, 5)}, "--size: 0x5"),
        ("synthetic", {"size": (9000, 9000)}, "64 megapixels"),
        ("synthetic@", {}, "name a part"),
        ("nowhere@1", {}, "nowhere: no such file"),
        ("empty", {}, "isn't a layout"),
        ("drive.mp4", {}, "this video can't be read"),
        ("kitti", {}, "prev_2: no earlier frames"),
        ("kitti@drive.mp4", {"frames": 1}, "drive.mp4: it names no sample"),
        ([], {}, "no footage"),
    ],
)
def test_bad_requests_say_what_to_change(source, options, message, kitti, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "drive.mp4").touch()
    with pytest.raises(FeintError, match=message):
        load(source, **options)
