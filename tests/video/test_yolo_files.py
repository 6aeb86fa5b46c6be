"""YOLOs in ONNX files, against onnxruntime with the usual steps before and after it."""

import numpy as np
import onnxruntime
import pytest
import squares
import torch
from torch import nn
from yolos import HEADS, Around, Toy, export, predict

from feint import FeintError, video
from feint.importers.onnx import OnnxModel

NAMES, QUICK = {0: "square", 1: "other"}, {"effort": "quick", "quiet": True}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "yolo.onnx"


def check_closed_form(detector, clips):
    """The squares are four levels above the toy's threshold, and the ground four below."""
    mild, strong = (video.InstanceNoise(eps=levels / 255, steps=8, objective="outrank") for levels in (3, 12))
    assert video.evaluate(detector, clips, mild).map == 1 and video.evaluate(detector, clips, strong).map < 0.05


@pytest.mark.parametrize("head", HEADS)
def test_detections_are_those_of_the_usual_pipeline(head, path):
    """The toy scores three classes, of which the data has two, and in another order."""
    export(Toy(head, classes=3, noise=4), path, names=["person", "truck", "car"])
    clips = video.load("synthetic@0", frames=1, size=(144, 60), classes="car,pedestrian").subset([0, 5])
    session, detector, seen = onnxruntime.InferenceSession(path), video.load_onnx(path), []
    for clip, found in zip(clips, video.evaluate(detector, clips).detections, strict=True):
        expected = predict(session, head, clip.frames[0].permute(1, 2, 0).numpy())
        seen += expected[:, 5].tolist()
        expected = expected[expected[:, 5] != 1]
        ours = torch.column_stack([found.boxes, found.scores, 2 - 2 * found.labels]).numpy()
        # The padding's cells tie, so the order is open.
        assert len(ours) == len(expected) and np.abs(ours[:, None] - expected).max(2).min(0).max() < 1e-3
    assert detector.head.name == head and len(set(seen)) > 1


def test_large_frames_are_attacked_at_the_models_scale_with_the_same_detections(path, monkeypatch):
    detector = video.load_onnx(export(Toy("yolov8", noise=4), path, names=["person", "car"]))
    clips = video.load("synthetic@0", frames=1, classes="car,pedestrian").subset([0])
    (whole,) = video.evaluate(detector, clips).detections
    monkeypatch.setattr("feint.video.job.MOST_PIXELS", 1000)
    (scaled,) = video.evaluate(detector, clips).detections
    assert len(whole.scores) > 9 and torch.equal(scaled.scores, whole.scores)
    assert torch.allclose(scaled.boxes * 256 / 48, whole.boxes, atol=1e-3)
    assert video.InstanceNoise(steps=1)(detector, clips).values.shape == (1, 1, 3, 18, 48)


@pytest.mark.parametrize("head", [*HEADS, "yolov10"])
def test_each_head_is_attacked_by_its_gradient(head, path, unseen):
    check_closed_form(video.load_onnx(export(Toy(head), path, names=NAMES)), unseen)


def as_bytes(network, x):
    return network(x.permute(0, 3, 1, 2).float() / (1 if network.kind == "yolox" else 255))


def as_shares(network, x):
    return network(x) / torch.tensor([48.0] * 4 + [1] * 2)[:, None]


def as_yolov6(network, x):
    rows = network(x).transpose(1, 2)
    return torch.cat([rows[..., :4], torch.ones_like(rows[..., :1]), rows[..., 4:]], 2)


BYTES = torch.zeros(1, 48, 48, 3, dtype=torch.uint8)
FORMS = {
    "bytes, channels last": (Around(Toy("yolov5"), as_bytes), {"example": BYTES}),
    "yolox on bytes": (Around(Toy("yolox"), as_bytes), {"example": BYTES}),
    "boxes as shares": (Around(Toy("yolov8"), as_shares), {}),
    "yolov8 in rows": (Around(Toy("yolov8"), lambda network, x: network(x).transpose(1, 2)), {}),
    "yolov6": (Around(Toy("yolov8"), as_yolov6), {}),
    "with raw maps": (Around(Toy("yolov5"), lambda network, x: (network(x), 2 * x[None])), {}),
    "any size": (Toy("yolov8"), {"dynamic": True, "imgsz": [48, 48], "stride": 16}),
    "saturated float16": (Toy("yolov5", gain=16).half(), {"example": torch.zeros(1, 3, 48, 48).half()}),
}


@pytest.mark.parametrize(("network", "settings"), FORMS.values(), ids=FORMS)
def test_other_forms(network, settings, path, unseen):
    check_closed_form(video.load_onnx(export(network, path, names=NAMES, **settings)), unseen)


def test_a_file_that_returns_boxes_and_log_scores(path, unseen):
    def pair(network, clips):
        rows = network(clips.mean(1)).transpose(1, 2)[:, :36]
        return torch.cat([rows[..., :2] - 4, rows[..., :2] + 4], 2), rows[..., 4:5].log()

    detector = video.load_onnx(export(Around(Toy("yolov8", gain=1), pair), path, torch.zeros(1, 2, 3, 48, 48)))
    assert (detector.frames, detector.size) == (2, (48, 48))
    check_closed_form(detector, unseen)


def test_onnxruntime_gives_every_figure(path, known, unseen, monkeypatch):
    """Here it differs from torch, by less than the self-check minds, and only its scores are below the confidence."""
    deployed = OnnxModel._run_deployed

    def lower(self, inputs):
        return [deployed(self, inputs)[0] * torch.tensor([1, 1, 1, 1, 0.9995, 1])[:, None]]

    monkeypatch.setattr(OnnxModel, "_run_deployed", lower)
    export(Toy("yolov8"), path, names=NAMES)
    report = video.audit(path, known, unseen, attacks="instance-noise", eps=1 / 255, confidence=0.9994, **QUICK)
    assert report.clean_map == 1 and report.found == 0 and report.conclusive


def test_a_graph_without_gradients_is_not_called_robust(path, known, unseen):
    determinant = Around(Toy("yolov8"), lambda network, x: network(x) + 0 * torch.linalg.det(x[:, 0, :2, :2]))
    export(determinant, path, names=NAMES)
    report = video.audit(path, known, unseen, attacks="instance-noise", eps=2 / 255, **QUICK)
    assert report.clean_map == 1 and not report.conclusive and "query-noise" in report.attacks


def test_where_names_come_from(path, tmp_path):
    many = Toy("yolov8", classes=11)
    names = {str(number): f"class {number}" for number in range(11)}
    assert video.load_onnx(export(many, path, names=names)).classes == list(names.values())
    assert video.load_onnx(path, classes="a,b,c,d,e,f,g,h,i,j,k").classes == list("abcdefghijk")
    code = f"[open({str(tmp_path / 'ran')!r}, 'w').name] * 11"
    assert video.load_onnx(export(many, path, names=code)).classes is None and not (tmp_path / "ran").exists()
    coco = video.load_onnx(export(Toy("yolox", classes=80), path)).classes
    assert (coco[0], coco[2], coco[11], coco[56], coco[79]) == ("person", "car", "stop sign", "chair", "toothbrush")


def some_rows(network, x):
    return network(x)[:, :100]


def test_decoded_yolox(path, unseen):
    assert video.load_onnx(export(Toy("yolox", decoded=True, gain=0.1), path)).head.name == "yolox"
    check_closed_form(video.load_onnx(export(Toy("yolox", decoded=True), path, names=NAMES), head="yolox"), unseen)


def test_a_named_head_needs_no_usual_shape(path, unseen):
    export(Around(Toy("yolov5"), some_rows), path, names=NAMES)
    assert video.evaluate(video.load_onnx(path, head="yolov5"), unseen).map == 1


BAD = {
    "unusual shape": (Around(Toy("yolov5"), some_rows), {}, {}, "can't be told from that. Name it with --head"),
    "logits": (Around(Toy("yolov8"), lambda network, x: network(x) - 2), {}, {}, "no --head reads"),
    "wrong head": (Toy("yolox"), {}, {"head": "yolov10"}, "isn't what --head yolov10 reads"),
    "unknown head": (Toy("yolox"), {}, {"head": "yolo5"}, "Did you mean 'yolov5'"),
    "too few names": (Toy("yolov5"), {}, {"classes": ["a"]}, "scores 2 classes, but there are 1 names"),
    "no names": (Toy("yolov10"), {}, {}, "--names"),
    "masks": (Toy("yolov8"), {"task": "segment"}, {}, "for the task 'segment'"),
    "image classifier": (nn.Sequential(nn.Conv2d(3, 5, 48), nn.Flatten()), {}, {}, r"returns \(1, 5\), so it isn't a"),
    "series classifier": (nn.Conv1d(1, 5, 9), {"example": torch.zeros(1, 1, 9)}, {}, "use feint series"),
}


@pytest.mark.parametrize(("network", "settings", "given", "message"), BAD.values(), ids=BAD)
def test_what_is_refused(network, settings, given, message, path):
    with pytest.raises(FeintError, match=message):
        video.load_onnx(export(network, path, **settings), **given)


def test_footage_without_labels_takes_the_files_classes(path, tmp_path):
    squares.footage(tmp_path / "frames", videos=1, length=8).unlink()
    export(Toy("yolox"), path, names=NAMES)
    report = video.audit(path, tmp_path / "frames", attacks="instance-noise", eps=9 / 255, **QUICK)
    assert (
        list(report.classes) == ["square", "other"] and report.attacks["instance-noise"]["vanished"] == report.found > 0
    )
