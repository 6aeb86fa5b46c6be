"""Made-up series, detections and footage, of any size."""

import io
import json

import torch
from PIL import Image

from feint import series, video
from feint.video.truth import Truth

BOXES = 8
KITTI_LINES = [f"Car 0 0 0 {100 * n} 150 {100 * n + 80} 220 1 1 1 0 0 9 0" for n in range(BOXES)]


def waves(count, channels=1, length=150, classes=2):
    """NoiseAttack sines, with a frequency for each class."""
    generator, y = torch.Generator().manual_seed(0), torch.arange(count) % classes
    phase = 6.28 * torch.rand(count, channels, 1, generator=generator)
    x = (torch.linspace(0, 6.28, length) * (y[:, None, None] + 1) + phase).sin()
    return series.Split(x + 0.1 * torch.randn(x.shape, generator=generator), y, [str(n) for n in range(classes)])


def streets(count, size):
    """`count` synthetic clips."""
    sequences = ",".join(map(str, range(-(-count // 10))))
    return video.load(f"synthetic@{sequences}", size=size).subset(range(count))


def judged(count, classes=10):
    """Class names, and for `count` clips 100 detections each and the 20 objects that they lie around."""
    detections, truths, nothing = [], [], torch.zeros(0, dtype=torch.long)
    for _ in range(count):
        corners, labels = 1000 * torch.rand(20, 2), torch.randint(classes, (20,))
        boxes, scores = torch.cat([corners, corners + 60], 1), torch.rand(100).sort(descending=True).values
        detections.append(video.Detections(boxes.repeat(5, 1) + 8 * torch.randn(100, 4), scores, labels.repeat(5)))
        truths.append(Truth(boxes, labels, torch.zeros(0, 4), nothing, nothing.bool()))
    return [str(n) for n in range(classes)], detections, truths


def kitti_object(root, count):
    names = [f"{n:06}" for n in range(count)]
    earlier = [f"prev_2/{name}_{back:02}.png" for name in names for back in (1, 2, 3)]
    _pictures(root, [*(f"image_2/{name}.png" for name in names), *earlier])
    for name in names:
        _write(root / f"label_2/{name}.txt", "\n".join(KITTI_LINES).encode())


def kitti_tracking(root, count):
    _pictures(root, [f"image_02/0000/{n:06}.png" for n in range(count + 3)])
    lines = (f"{n} {track} {line}" for n in range(count + 3) for track, line in enumerate(KITTI_LINES))
    _write(root / "label_02/0000.txt", "\n".join(lines).encode())


def folders(root, count):
    _pictures(root, [f"drive/{n}.jpg" for n in range(count + 3)])


def coco(root, count):
    folders(root, count)
    images = [{"id": n, "file_name": f"drive/{n}.jpg", "frame_id": n, "video_id": 0} for n in range(count + 3)]
    boxes = [{"image_id": n // BOXES, "category_id": 1, "bbox": [9, 9, 80, 70]} for n in range(BOXES * len(images))]
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    _write(root / "labels.json", json.dumps(document).encode())


def nuscenes(root, count):
    tokens, pose = [str(n) for n in range(count + 3)], {"rotation": [1, 0, 0, 0], "translation": [0, 0, 0]}
    _pictures(root, [f"samples/{n}.jpg" for n in tokens], (1600, 900))
    view = {"is_key_frame": True, "calibrated_sensor_token": "0", "ego_pose_token": "0", "width": 1600, "height": 900}
    box = pose | {"instance_token": "0", "translation": [0, 0, 20], "size": [2, 4, 2]}
    tables = {
        "scene": [{"name": "scene"}],
        "sample": [{"timestamp": int(n), "scene_token": "0"} for n in tokens],
        "sensor": [{"channel": "CAM_FRONT"}],
        "calibrated_sensor": [pose | {"sensor_token": "0", "camera_intrinsic": [999, 0, 800, 0, 999, 450, 0, 0, 1]}],
        "sample_data": [view | {"sample_token": n, "filename": f"samples/{n}.jpg"} for n in tokens],
        "ego_pose": [pose],
        "category": [{"name": "vehicle.car"}],
        "instance": [{"category_token": "0"}],
        "sample_annotation": [box | {"sample_token": n} for n in tokens for _ in range(BOXES)],
    }
    for name, rows in tables.items():
        numbered = [entry | {"token": str(n)} for n, entry in enumerate(rows)]
        _write(root / f"v1.0-mini/{name}.json", json.dumps(numbered).encode())


def _pictures(root, names, size=(1242, 375)):
    """One grainy picture under every name, as hard links."""
    grain = torch.randint(256, (size[1] // 4, size[0] // 4, 3), dtype=torch.uint8).numpy()
    Image.fromarray(grain).resize(size).save(encoded := io.BytesIO(), "PNG" if names[0].endswith("png") else "JPEG")
    _write(first := root / names[0], encoded.getvalue())
    for path in (root / name for name in names[1:]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(first)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


LAYOUTS = {writer.__name__: writer for writer in (kitti_object, kitti_tracking, nuscenes, coco, folders)}
