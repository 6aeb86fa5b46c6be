import numpy as np
import pytest

from feint.core.errors import FeintError
from feint.video import divide, info

LINES = "2,7,10,4,20,8,1,1,0.9", "2,8,1,1,5,5,0,1,1", "2,9,2,2,5,5,0,7,1", "2,10,3,3,5,5,0,3,1", "3,7,11,4,20,8,1,1,1"


def sequence(disk, folder, lines=LINES, shade=0, first=1):
    for number in range(3):
        disk.image(f"{folder}/img1/{first + number:06}.png", shade + number)
    if lines:
        disk.text(f"{folder}/gt/gt.txt", *lines)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("start", ["", "/walk", "/walk/img1", "@walk"])
def test_frames_count_from_one_and_a_zero_means_ignore(disk, start, first):
    sequence(disk, "walk", first=first)
    clips = disk.load(start, frames=1)
    assert clips.classes == ["pedestrian"] and [clip.tracks.tolist() for clip in clips] == [[], [7], [7]]
    assert clips[1].boxes.tolist() == [[10, 4, 30, 12]] and clips[1].frames.max() == 1
    assert clips[1].ignore.tolist() == [[1, 1, 6, 6], [2, 2, 7, 7]]


@pytest.mark.parametrize("file", ["gt/gt.txt", "gt.txt", "walk.txt", "gt/walk.txt", "walk.csv"])
@pytest.mark.parametrize("start", ["", "/walk.mp4"])
def test_labels_beside_a_video(disk, file, start):
    disk.video("walk.mp4", 3)
    disk.text(file, "3,-1,10,4,20,8,1,-4.15,-7.3,0")
    (clip,) = disk.load(start, frames=3)
    assert (clip.boxes.tolist(), clip.tracks.tolist()) == ([[10, 4, 30, 12]], [-1])
    np.testing.assert_array_equal(clip.frames, disk.decoded("walk.mp4"))


def test_cvat_names_the_classes(disk):
    sequence(disk, "task", ["1,1,1,1,5,5,1,2,1", "1,2,1,1,5,5,1,1,1", "2,1,1,1,5,5,1,2,1"])
    disk.text("task/gt/labels.txt", "boat", "fork lift")
    summary = info(disk.root, frames=1)
    assert (summary.boxes, summary.tracks) == ({"boat": 1, "fork lift": 2}, 2)


def test_a_benchmarks_root_keeps_its_splits_and_leaves_out_what_has_no_labels(disk):
    sequence(disk, "train/a")
    sequence(disk, "val/b", shade=10)
    sequence(disk, "test/c", None, shade=20)
    clips = disk.load(frames=3)
    assert [[clip.path.parts[-3] for clip in side] for side in divide(clips)] == [["a"], ["b"]]
    assert "1 sequence(s) without labels" in clips.notes[0] and disk.shades("@val", frames=3) == [[10, 11, 12]]
    assert not disk.load("/test/c", frames=3).labelled and not disk.load("@test/c/img1", frames=3).labelled


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "gt.txt: it is empty"),
        (["0,1,1,1,5,5"], "line 1: .* count from 1"),
        (["4,1,1,1,5,5"], "labels for frame 4, but walk.mp4 has 3"),
        (["1,1,1,1,5"], "5 columns"),
        (["1,1,1,1,5,5", "1,1,1,5,1,5,5"], "line 2: it has 7 columns"),
        (["1;1;1,5;1;5;5"], "'1,5' isn't a number"),
        (["1,1,1,1,-5,5"], "below 0"),
        (["1,1,1,1,5,5,1,0,1"], "class 0 has no name"),
        (["1,1,1,1,5,5,1,4,0,0", "1,2,1,1,5,5,1,1,0,0"], "column 8 seems to hold classes"),
        (["1,1,1,1,5,5,0,1,1"], "every line .* ignore"),
    ],
)
def test_bad_labels_are_named(disk, lines, message):
    disk.video("walk.mp4", 3)
    disk.text("gt/gt.txt", *lines)
    with pytest.raises(FeintError, match=message):
        disk.load(frames=1)
