import json

import pytest

from feint.core.errors import FeintError

BOX = {"image_id": 10, "category_id": 7, "bbox": [8, 4, 16, 8]}


@pytest.fixture
def document(disk):
    for number in 10, 9, 2:
        disk.image(f"images/a/f{number}.png", number)
    return {
        "images": [{"id": n, "file_name": f"a\\f{n}.png", "width": 64, "height": 32} for n in (10, 9, 2)],
        "annotations": [BOX, {**BOX, "category_id": "12", "iscrowd": 1}, {**BOX, "bbox": [1, 1, 0, 5]}],
        "categories": [{"id": 12, "name": "Person"}, {"id": 7, "name": "Fork lift"}],
    }


@pytest.mark.parametrize("file", ["labels.json", "annotations/instances_default.json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_frames_follow_the_natural_order_of_their_names(disk, document, file, encoding):
    disk.place(file).write_text(json.dumps(document), encoding)
    disk.json("settings.json", {"fps": 10})
    assert disk.shades(frames=2) == disk.shades(f"/{file}@a", frames=2) == [[2, 9], [9, 10]]


def test_boxes_become_corners_and_crowds_are_ignored(disk, document):
    disk.json("labels.json", document)
    clips = disk.load(frames=3)
    clip = clips[0]
    assert clips.classes == ["Fork lift", "Person"] and "without width or height (1)" in clips.notes[0]
    assert clip.boxes.tolist() == clip.ignore.tolist() == [[8, 4, 24, 12]]
    assert (clip.labels.tolist(), clip.ignore_labels.tolist(), clip.regions.tolist()) == ([0], [1], [True])
    assert len(clips.at(classes="FORK LIFT")[0].ignore) == 0


@pytest.mark.parametrize(
    ("videos", "numbers", "shades"),
    [
        ((1, 1, 1), (0, 1, 2), [[10, 9], [9, 2]]),
        ((1, 1, 1), (3, 8, 13), [[10, 9], [9, 2]]),
        ((1, 1, 1), (0, 2, 3), [[9, 2]]),
        ((1, 2, 1), (1, 1, 0), [[2, 10]]),
    ],
)
def test_video_and_frame_ids_come_before_names(disk, document, videos, numbers, shades):
    for image, video, number in zip(document["images"], videos, numbers, strict=True):
        image.update(video_id=video, frame_id=number)
    disk.json("labels.json", {**document, "videos": [{"id": 1, "name": "dock"}, {"id": 2, "name": "yard"}]})
    assert disk.shades(frames=2) == disk.shades("@dock", frames=2) == shades


def test_a_scaled_image_stands_in_but_another_shape_does_not(disk, document):
    disk.json("labels.json", document)
    disk.image("images/a/f10.png", 10, (32, 16))
    assert disk.load(frames=3)[0].frames.shape == (3, 3, 32, 64)
    disk.image("images/a/f10.png", 10, (32, 64))
    with pytest.raises(FeintError, match=r"f10.png: the image is 32x64 when upright, but its labels are for 64x32"):
        disk.load(frames=3)[0]


@pytest.mark.parametrize(
    ("table", "entry", "message"),
    [
        ("annotations", {**BOX, "bbox": [1, 2, 3]}, r"annotations\[3\]: \[1, 2, 3\] isn't a bbox"),
        ("annotations", {**BOX, "bbox": [1, 2, -3, 4]}, "isn't a bbox"),
        ("annotations", {**BOX, "bbox": [1, 2, None, 4]}, "wrong kind of value"),
        ("annotations", {**BOX, "image_id": 5}, "no image has the id 5"),
        ("annotations", {**BOX, "category_id": 5}, "no category has the id 5"),
        ("annotations", {"image_id": 2}, "it has no 'category_id'"),
        ("annotations", 3, "expected an object"),
        ("categories", {"id": 8, "name": None}, "its name is empty"),
        ("categories", {"id": 7, "name": "bus"}, "has the id 7 too"),
        ("images", {"id": 2, "file_name": "a/f2.png"}, r"images\[3\]: an earlier image has the id 2"),
        ("images", {"id": 3, "file_name": "a/f3.png"}, r"f3.png: labels.json lists this image, but it is missing"),
        ("images", {"id": 3, "file_name": "a/f2.png", "frame_id": 0}, "a frame_id is missing or repeated"),
        ("images", {"id": 3, "file_name": "a/f2.png", "width": 9000, "height": 9000}, "64 megapixels"),
    ],
)
def test_a_bad_entry_is_named(disk, document, table, entry, message):
    document[table].append(entry)
    disk.json("labels.json", document)
    with pytest.raises(FeintError, match=message):
        disk.load(frames=1)


def test_a_bad_file_is_named(disk, document):
    disk.text("a.json")
    with pytest.raises(FeintError, match=r"a.json, line 1: this isn't valid JSON"):
        disk.load()
    disk.text("a.json", json.dumps(document, indent=1)[:100])
    with pytest.raises(FeintError, match=r"a.json, line \d+: this isn't valid JSON"):
        disk.load()
    disk.json("b.json", {**document, "categories": [{"id": n, "name": f"c{n}"} for n in range(1001)]})
    with pytest.raises(FeintError, match="1,001 classes is past the limit"):
        disk.load("/b.json")
    with pytest.raises(FeintError, match=r"several COCO files \(a.json, b.json\)"):
        disk.load()
    disk.json("c.json", [BOX])
    with pytest.raises(FeintError, match="lists no 'images'"):
        disk.load("/c.json")
