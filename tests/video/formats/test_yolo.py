import pytest

from feint.core.errors import FeintError
from feint.video import InstanceNoise, TemporalDetector, audit, divide, info

BOX = "1 0.5 0.25 0.25 0.5"  # from (24, 0) to (40, 16)


def fill(disk, pattern, numbers, line=BOX):
    """`pattern` has {} where `images` or `labels` goes."""
    for number in numbers:
        disk.image(f"{pattern.format('images')}/f{number}.png", number)
        if line:
            disk.text(f"{pattern.format('labels')}/f{number}.txt", line)


def shades(sides):
    return [[int(clip.frames[-1].max()) for clip in side] for side in sides]


@pytest.mark.parametrize("start", ["", "/data.yaml"])
@pytest.mark.parametrize(
    ("pattern", "config"),
    [
        ("{}/SPLIT", "path: ../datasets/set\ntrain: images/train\nval: images/val\ntest:\nnames:\n  0: no\n  1: boat"),
        ("{}/SPLIT", "train: [/content/set/images/train]\nval: images\\val\nnames: [no, boat]"),
        ("SPLIT/{}", "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: ['no', 'boat']"),
        ("{}/SPLIT", "train: train.txt\nValidation: images/val\nnames: [no, boat]"),
    ],
)
def test_a_data_yaml_gives_classes_and_splits(disk, start, pattern, config):
    fill(disk, pattern.replace("SPLIT", "train"), [1, 2, 3])
    fill(disk, pattern.replace("SPLIT", "val"), [4, 5])
    disk.text("train.txt", *(f"data/images/train/f{number}.png" for number in (1, 2, 3)))
    disk.text("data.yaml", config)
    clips = disk.load(start, frames=2)
    assert clips.classes == ["no", "boat"] and shades(divide(clips)) == [[2, 3], [5]]
    assert (clips[0].boxes.tolist(), clips[0].labels.tolist()) == ([[24, 0, 40, 16]], [1])


@pytest.mark.parametrize(("test_line", "tested"), [(BOX, 3), (None, 2)])
def test_the_test_split_is_tested_on_if_it_has_labels(disk, test_line, tested):
    for number, (split, line) in enumerate({"train": BOX, "valid": BOX, "test": test_line}.items(), 1):
        fill(disk, split + "/{}", [number], line)
    assert shades(divide(disk.load(frames=1))) == [[1], [tested]]
    assert disk.shades("@valid", frames=1) == disk.shades("/valid", frames=1) == [[2]]


def test_every_fifth_frame_of_a_video_makes_no_clip(disk):
    fill(disk, "{}/train", [number for number in range(25) if number % 5])
    fill(disk, "{}/val", range(0, 25, 5))
    assert all(later - earlier == 1 for earlier, later in disk.shades(frames=2))
    assert "frames of the same video" in "".join(disk.load(frames=2).notes)
    with pytest.raises(FeintError, match="no clip here"):
        disk.load("@val", frames=2)


def test_an_image_in_both_splits_is_not_trained_on(disk):
    fill(disk, "{}/train", [1, 2, 3])
    fill(disk, "{}/val", [3, 4])
    summary = info(disk.root, frames=1)
    assert shades(divide(disk.load(frames=1))) == [[1, 2], [3, 4]] and summary.splits == {"train": 3, "val": 2}
    assert "1 training clip(s) share a frame" in str(summary)


@pytest.mark.parametrize(
    ("line", "more", "track"),
    [
        ("1 .375 0 .625 .25 .5 .5", "", -1),
        (BOX + " 12", "", 12),
        (BOX + " 0.9 0.9 2", "kpt_shape: [1, 3]", -1),
        ("\ufeff1.0\t5e-1 .25 .25 .5\r\n", "", -1),
    ],
)
def test_polygons_tracks_and_keypoints(disk, line, more, track):
    fill(disk, "{}", [1], line)
    disk.text("data.yaml", "train: images", "val: images", "names: [a, b]", more)
    (clip,) = disk.load(frames=1)
    assert (clip.boxes.tolist(), clip.tracks.tolist()) == ([[24, 0, 40, 16]], [track])


@pytest.mark.parametrize(
    ("pattern", "listing", "classes"),
    [("{}", "classes.txt", ["a", "b"]), ("obj_train_data", "obj.names", ["a", "b"]), ("{}/val/dock", "x", ["1"])],
)
def test_without_a_yaml_and_with_empty_images(disk, pattern, listing, classes):
    fill(disk, pattern, [1])
    fill(disk, pattern, [2], None)
    disk.text(pattern.format("labels") + "/f9.txt", BOX)
    disk.text(listing, "a", "b")
    for start in "", "/" + pattern.format("images"):
        clips = disk.load(start, frames=1)
        assert clips.classes == classes and [len(clip.boxes) for clip in clips] == [1, 0]
        assert "1 label file(s) without an image" in clips.notes[-1]


@pytest.mark.parametrize(
    ("line", "config", "message"),
    [
        ("2 .5 .5 .1 .1", "", "f1.txt, line 1: no class has the number 2"),
        ("1 30 20 10 10", "", "aren't shares"),
        (BOX + " 0.83", "", "found 6 numbers"),
        ("1 0,5 0,5 0,1 0,1", "", "'0,5' isn't a number"),
        (BOX, "names: [a", "isn't valid YAML"),
        (BOX, "names: a", "'names' must be a list"),
        (BOX, "train: gone", "leads to no images.* gone"),
    ],
)
def test_bad_files_are_named(disk, line, config, message):
    fill(disk, "{}", [1], line)
    disk.text("data.yaml", "train: images", "names: [a, b]", config)
    for start in "", "/data.yaml":
        with pytest.raises(FeintError, match=message):
            disk.load(start, frames=1)


def test_photos_in_no_order_serve_only_as_single_frames(disk):
    for shade, name in enumerate(["harbour", "beach", "cliff"]):
        disk.image(f"images/{name}.png", shade)
        disk.text(f"labels/{name}.txt", BOX)
    with pytest.raises(FeintError, match="order of these images can't be told"):
        disk.load(frames=2)
    assert len(disk.load(frames=1)) == 3


def test_an_audit_tests_on_the_own_split_and_reports_its_leak(disk):
    fill(disk, "{}/train", [1, 2, 3])
    fill(disk, "{}/val", [3, 4])
    detector = TemporalDetector("tiny", 1, ["1"], (64, 32))
    report = audit(detector, disk.root, attacks=[InstanceNoise(steps=1)], effort="quick", quiet=True)
    assert any("1 of the 2 test clips share a frame" in check["message"] for check in report.diagnostics)
