"""What labelling tools export: names that hide the order of frames, and fields that change a box's meaning."""

from hashlib import md5

import numpy as np
import pytest

from feint.core.errors import FeintError
from feint.video import divide

RLE = {"counts": [10, 5, 2033], "size": [32, 64]}


def noise(seed, digits=32):
    return md5(str(seed).encode()).hexdigest()[:digits]


def export(disk, names, annotations=({},), file="labels.json", folder="", **tables):
    """Image i has the shade i, and the file lists the images backwards. The annotations are of image 0."""
    for shade, name in enumerate(names):
        disk.image(f"{folder}{name}.png", shade)
    images = [{"id": len(names) - n if n else 0, "file_name": f"{name}.png"} for n, name in enumerate(names)]
    boxes = [{"image_id": 0, "category_id": 1, "bbox": [20, 12, 16, 6], **more} for more in annotations]
    document = {"images": images[::-1], "annotations": boxes, "categories": [{"id": 1, "name": "boat"}]}
    disk.json(file, document | tables)


@pytest.fixture(params=["coco", "unlabelled"])
def pairs(request, disk):
    def read(names, frames=2):
        export(disk, names)
        if request.param == "unlabelled":
            disk.place("labels.json").unlink()
        return disk.shades(frames=frames)

    return read


def roboflow(*names):
    return [f"{name}_jpg.rf.{noise(n)}" for n, name in enumerate(names)]


def label_studio(*names, joint="-"):
    return [f"images/{noise(n, 8)}{joint}{name}" for n, name in enumerate(names)]


@pytest.mark.parametrize(
    ("names", "clips"),
    [
        (label_studio("f8", "f9", "f10", "f11"), [[0, 1], [1, 2], [2, 3]]),
        (label_studio("f1", "f2", "f7", joint="__"), [[0, 1]]),
        (label_studio("a_5", "a_10", "b_15", "b_20"), [[0, 1], [2, 3]]),
        (roboflow("pier_mp4-0004", "pier_mp4-0005", "quay_mp4-0006", "quay_mp4-0007"), [[0, 1], [2, 3]]),
        (roboflow("v2_MOV-1", "v2_MOV-4", "v2_MOV-7", "v2_MOV-9", "v2_MOV-10"), [[3, 4]]),
        (roboflow("shot_10", "shot_20", "shot_30", "shot_60"), [[0, 1], [1, 2]]),
        (["cam1_001", "cam1_002", "cam2_001", "cam2_002"], [[0, 1], [2, 3]]),
        (["cam1_001", "cam1_002", "cam2_003", "cam2_004"], [[0, 1], [2, 3]]),
        (["frame1_cam1", "frame1_cam2", "frame2_cam1", "frame2_cam2"], [[0, 2], [1, 3]]),
        (["1_left", "1_right", "2_left", "2_right"], [[0, 2], [1, 3]]),
        (["f1", "f2", "f3", "f7", "f8", "thumbnail"], [[0, 1], [1, 2], [3, 4]]),
        (["0a1b2c3d-1", "0a1b2c3d-2", "ffa1b2c3-3", "ffa1b2c3-4"], [[0, 1], [2, 3]]),
        (["00000009-front", "00000010-front"], [[0, 1]]),
        (["1_empty", "2_boat", "3_empty"], [[0, 1], [1, 2]]),
        (["1_033ms", "2_067ms", "3_100ms"], [[0, 1], [1, 2]]),
        (["1700000000.95", "1700000001.001", "1700000001.05", "1700000009.0"], [[0, 1], [1, 2]]),
        (["2024-05-01_09-59-58", "2024-05-01_09-59-59", "2024-05-01_10-00-00"], [[0, 1], [1, 2]]),
        (["20240501_095959_500", "20240501_100000_000", "20240501_100000_500"], [[0, 1], [1, 2]]),
    ],
)
def test_a_clip_has_consecutive_frames_of_one_video(pairs, names, clips):
    assert pairs(names) == clips


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (label_studio("harbour", "beach", "cliff"), "order of these images can't be told"),
        ([noise(n) for n in range(30)], "order of these images can't be told"),
        ([f"{n:012}" for n in (139, 285, 632, 724, 776, 785, 802, 1872)], "order of these images can't be told"),
        (label_studio("f1", "f2", "f1", "f2"), "same frame number"),
        (roboflow("frame_1", "frame_2", "frame_1", "frame_2"), "same frame number"),
        (roboflow("v1_mp4-3", "v2_mp4-3", "v3_mp4-3"), "no clip here"),
    ],
)
def test_images_in_an_unknown_order_serve_only_as_single_frames(pairs, names, message):
    with pytest.raises(FeintError, match=message):
        pairs(names)
    assert sorted(pairs(names, frames=1)) == [[shade] for shade in range(len(names))]


def test_an_augmented_copy_is_never_the_next_frame(disk):
    export(disk, roboflow("pier_mp4-0", "pier_mp4-1", "pier_mp4-1", "pier_mp4-2"))
    assert disk.shades(frames=3) in ([[0, 1, 3]], [[0, 2, 3]])
    assert "1 further copies" in disk.load(frames=3).notes[0] and len(disk.load(frames=1)) == 4


@pytest.mark.parametrize(("used", "classes"), [(1, ["boat"]), (0, ["vessels", "boat"])])
def test_roboflows_root_category_is_a_class_only_if_it_has_boxes(disk, used, classes):
    root, boat = {"id": 0, "name": "vessels", "supercategory": "none"}, {"id": 1, "name": "boat"}
    export(disk, ["a"], [{"category_id": used}], categories=[root, boat | {"supercategory": "vessels"}])
    assert disk.load(frames=1).classes == classes


@pytest.mark.parametrize(
    ("fields", "ignored"),
    [
        ({"iscrowd": 1, "segmentation": RLE, "attributes": {"occluded": True}}, False),
        ({"iscrowd": 1, "segmentation": RLE}, True),
        ({"iscrowd": 1, "segmentation": [], "attributes": {"occluded": False}}, True),
        ({"iscrowd": False, "ignore": True}, True),
        ({"ignore": "1"}, True),
        ({"ignore": 0}, False),
    ],
)
def test_which_annotations_are_ignored(disk, fields, ignored):
    export(disk, ["a"], [{}, fields])
    clip = disk.load(frames=1)[0]
    assert (len(clip.boxes), len(clip.ignore)) == (2 - ignored, ignored)


def test_a_file_of_nothing_but_crowds_is_refused(disk):
    export(disk, ["a"], [{"iscrowd": 1, "segmentation": RLE}])
    with pytest.raises(FeintError, match="iscrowd"):
        disk.load(frames=1)


@pytest.mark.parametrize("degrees", [0, 30, 90, 135.5, 180, -20, 350])
def test_a_rotated_box_becomes_the_bounds_of_its_corners(disk, degrees):
    turn = {"attributes": {"rotation": degrees}}
    export(disk, ["a"], [turn, turn | {"segmentation": RLE}])
    corners = 28 + 15j + np.array([8 + 3j, 8 - 3j, -8 + 3j, -8 - 3j]) * np.exp(1j * np.radians(degrees))
    bounds = [corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()]
    np.testing.assert_allclose(disk.load(frames=1)[0].boxes, [bounds, [20, 12, 36, 18]], atol=1e-5)


def test_a_subset_with_an_underscore_gets_its_own_images(disk):
    export(disk, ["frame_0"], file="annotations/instances_night_val.json", folder="images/night_val/")
    disk.image("images/val/frame_0.png", 99)
    assert disk.shades(frames=1) == [[0]]


YOLO, MOT = "0 0.5 0.5 0.2 0.1", "1,1,5,5,20,10,1,1,1"
VOC = "<annotation><object><bndbox><xmin>1</xmin></bndbox></object></annotation>"
COCO = '{"images": [{"file_name": "1.png"}], "annotations": [{"category_id": 1}]}'


@pytest.mark.parametrize(
    ("images", "file", "text", "kind"),
    [
        ("image_2", "labels/1.txt", YOLO, "YOLO"),
        ("train/walk-02/shots", "train/walk-02/gt/gt.txt", MOT, "MOT"),
        ("sequences/uav1", "annotations/uav1.txt", MOT, "MOT or VisDrone"),
        ("train", "train/_annotations.csv", "filename,xmin", "Roboflow"),
        ("JPEGImages", "Annotations/1.xml", VOC, "Pascal VOC"),
        ("shots", "shots/2.xml", VOC, "Pascal VOC"),
        ("shots", "shots/2.json", '{"shapes": []}', "LabelMe"),
        ("images", "annotations.xml", '<annotations><track><box frame="0" xtl="1"/>', "CVAT"),
        ("images", "boxes.csv", "file,xmin,ymin\n1.png,2,3", "box"),
    ],
)
def test_labels_that_cannot_be_read_are_named(disk, images, file, text, kind):
    for number in 1, 2:
        disk.image(f"{images}/{number}.png", number)
    disk.text(file, text)
    for start in "", f"/{images.partition('/')[0]}", f"/{images}":
        with pytest.raises(FeintError, match=f"have {kind} labels .*{file}.* can't read them"):
            disk.load(start, frames=1)


@pytest.mark.parametrize(
    ("images", "file", "start", "kind"),
    [
        ("a/train", "a/train/_annotations.coco.json", "", "Roboflow"),
        ("images", "result.json", "/images", "COCO"),
        ("images/default", "annotations/instances_default.json", "/images/default", "COCO"),
        ("a/images", "a/result.json", "", "COCO"),
    ],
)
def test_a_coco_file_nearby_is_pointed_out(disk, images, file, start, kind):
    disk.image(f"{images}/1.png", 1)
    disk.text(file, COCO)
    with pytest.raises(FeintError, match=f"have {kind} labels .*{file}.* Give that file"):
        disk.load(start, frames=1)


def test_other_files_are_not_taken_for_labels(disk):
    disk.image("images/test/7.png", 7)
    disk.text("images/test/7.txt", "A boat at 5 knots")
    disk.text("images/test/times.csv", "7.png,0.25")
    disk.text("labels/train/7.txt", YOLO)
    disk.text("annotations/train.json", COCO)
    assert not disk.load("/images/test", frames=1).labelled


@pytest.mark.parametrize(
    ("file", "folder", "splits"),
    [
        ("{}/_annotations.coco.json", "{}/", ["train", "valid", "test"]),
        ("annotations/instances_{}.json", "images/{}/", ["day_Train", "Validation", "night_Test"]),
    ],
)
def test_an_export_is_read_from_its_root_with_its_splits(disk, file, folder, splits):
    for number, split in enumerate(splits):
        categories = [{"id": 1, "name": "boat"}, {"id": 2, "name": "buoy"}][: number + 1]
        export(disk, ["f0", "f1"], [{"image_id": 1}], file.format(split), folder.format(split), categories=categories)
        for frame in 0, 1:
            disk.image(f"{folder.format(split)}f{frame}.png", 10 * number + frame)
    clips = disk.load(frames=2)
    assert [[clip.path.parent.name for clip in side] for side in divide(clips)] == [splits[:1], splits[2:]]
    assert clips.classes == ["boat", "buoy"] and disk.shades(f"@{splits[1]}", frames=2) == [[10, 11]]


@pytest.mark.parametrize("seed", range(4))
def test_augmented_copies_of_a_frame_stay_on_one_side(disk, seed):
    export(disk, roboflow(*(f"pier_mp4-{number // 3}" for number in range(15))))
    kept, held = ({int(clip.frames.max()) // 3 for clip in side} for side in divide(disk.load(frames=1), seed=seed))
    assert kept and held and not kept & held


def test_track_ids(disk):
    given = [{"attributes": {"track_id": 0}}, {"instance_id": 5.0}, {"track_id": "6"}, {}, {"track_id": 8, "ignore": 1}]
    export(disk, ["a"], [*given, *({"instance_id": name} for name in "xyx")])
    *numbered, x, y, again = disk.load(frames=1)[0].tracks.tolist()
    assert numbered == [0, 5, 6, -1] and 0 <= x == again != y
