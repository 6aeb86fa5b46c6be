import json

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from feint.core.errors import FeintError
from feint.video.formats.nuscenes import MERGED
from feint.video.formats.projection import project
from feint.video.loading import load

STILL = {"rotation": [1, 0, 0, 0], "translation": [0, 0, 0]}
LENS = {**STILL, "camera_intrinsic": [[10, 0, 32], [0, 10, 16], [0, 0, 1]]}
CAMERAS = {"CAM_FRONT": 0, "CAM_BACK": 100}


@pytest.fixture
def tables(disk):
    """One scene of five samples, listed out of order, with a child 9 to 11 m ahead in the last."""
    steps = [3, 0, 4, 1, 2]
    shots = [
        {
            "token": f"{camera}{step}{key}",
            "sample_token": f"s{step}",
            "calibrated_sensor_token": camera,
            "ego_pose_token": "pose",
            "is_key_frame": key,
            "filename": f"{'samples' if key else 'sweeps'}/{camera}/{step}.png",
            "width": 64,
            "height": 32,
        }
        for camera in CAMERAS
        for step in steps
        for key in (True, False)
    ]
    child = {"sample_token": "s4", "instance_token": "i", "visibility_token": "", "size": [1.8, 3.6, 2]}
    tables = {
        "scene": [{"token": "a", "name": "scene-0001"}],
        "sample": [{"token": f"s{step}", "timestamp": step, "scene_token": "a"} for step in steps],
        "sensor": [{"token": camera, "channel": camera} for camera in CAMERAS],
        "calibrated_sensor": [{"token": camera, "sensor_token": camera, **LENS} for camera in CAMERAS],
        "ego_pose": [{"token": "pose", **STILL}],
        "category": [{"token": "c", "name": "human.pedestrian.child"}],
        "instance": [{"token": token, "category_token": "c"} for token in "ghi"],
        "sample_annotation": [{"token": "box", **STILL, "translation": [0, 0, 10], **child}],
        "sample_data": shots,
    }
    for name, rows in tables.items():
        disk.json(f"v1.0-mini/{name}.json", rows)
    for camera, base in CAMERAS.items():
        for step in steps:
            disk.image(f"samples/{camera}/{step}.png", base + step)
    return tables


def test_the_front_camera_runs_forwards_and_the_rear_backwards(disk, tables):
    assert disk.shades("@CAM_FRONT") == [[0, 1, 2, 3], [1, 2, 3, 4]]
    assert disk.shades("@scene-0001,cam_back") == [[103, 102, 101, 100], [104, 103, 102, 101]]
    disk.text("train.txt", "scene-0001")
    assert len(disk.load()) == len(disk.load("/v1.0-mini")) == len(disk.load("@train")) == 4


def test_a_box_is_projected_with_its_length_along_x(disk, tables):
    before, last = disk.load("@CAM_FRONT")
    assert len(before.boxes) == 0 and last.labels.tolist() == [1] and last.tracks.tolist() == [2]
    assert last.boxes[0].tolist() == pytest.approx([30, 15, 34, 17])


def test_a_missing_key_frame_is_a_gap(disk, tables):
    disk.place("samples/CAM_FRONT/2.png").unlink()
    assert disk.shades("@CAM_FRONT", frames=2) == [[0, 1], [3, 4]]
    assert "1 key frame(s)" in disk.load().notes[0]


def test_the_hull_is_cut_rather_than_its_bounds():
    sliver = [[-10, 0, 1], [10, 20, 1], [-10, 20, 1]] + [[50, 50, -1]] * 5
    past_the_corner = [[-10, 5, 1], [5, -10, 1], [-10, -10, 1]] + [[0, 0, 0]] * 5
    assert list(project(np.array([sliver, past_the_corner], float), np.eye(3), (64, 32))) == [(0, (0, 10, 10, 20))]


def test_errors_name_the_table_or_the_part(disk, tables):
    with pytest.raises(FeintError, match="CAM_SIDE has no key frames"):
        disk.load("@CAM_SIDE")
    with pytest.raises(FeintError, match="'scene-2' is neither a scene"):
        disk.load("@scene-2")
    disk.json("v1.0-mini/sample_annotation.json", [{**tables["sample_annotation"][0], "size": [1]}])
    with pytest.raises(FeintError, match=r"sample_annotation.json, row box: a box needs"):
        disk.load()
    disk.json("v1.0-mini/category.json", [{"token": "c"}])
    with pytest.raises(FeintError, match=r"category.json, row c: 'name' is missing"):
        disk.load()
    disk.place("v1.0-mini/ego_pose.json").unlink()
    with pytest.raises(FeintError, match=r"ego_pose.json: this table is missing"):
        disk.load()


def test_real_boxes_match_the_devkit(real_data):
    root = real_data / "nuscenes"
    reference = json.loads((root / "reference_boxes_2d.json").read_text())
    clips = load(root, frames=1)
    clips = clips.at(classes=clips.known_classes)
    assert len(clips) == len(reference)
    for row in range(len(clips)):
        path, truth = clips._frames(row)[-1].path, clips.truth(row)
        expected = reference[path.relative_to(root.absolute()).as_posix()]
        assert len(truth.boxes) == len(expected), path
        errors = np.abs(truth.boxes.numpy()[:, None] - np.reshape([box["box"] for box in expected], (-1, 4))).max(2)
        for ours, theirs in zip(*linear_sum_assignment(errors), strict=True):
            category = expected[theirs]["category"]
            assert errors[ours, theirs] < 0.1 and clips.classes[truth.labels[ours]] == MERGED.get(category, category)
