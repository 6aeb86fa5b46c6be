import json

import numpy as np
import pytest
import squares
import torch
from PIL import Image

from feint import video
from feint.video.evaluation import score_clips
from feint.video.job import open_job
from feint.video.letterbox import Letterbox, resize_like_opencv


class Watched(squares.Brightness):
    size = (48, 48)

    def forward(self, clips):
        self.seen.append(clips.detach())
        return super().forward(clips)


def watched():
    model = Watched()
    model.seen = []
    return model


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The second video is upright, so 32x48."""
    path = squares.footage(tmp_path_factory.mktemp("mixed"), videos=2, length=2)
    coco = json.loads(path.read_text())
    for image in coco["images"][2:]:
        file = path.parent / image["file_name"]
        Image.open(file).transpose(Image.Transpose.TRANSPOSE).save(file)
    for box in coco["annotations"][4:]:
        box["bbox"][:2] = box["bbox"][1::-1]
    path.write_text(json.dumps(coco))
    return video.load(path, frames=2)


@pytest.mark.parametrize(
    ("letterbox", "expected"),
    [
        (Letterbox((640, 640)), ((640, 193), (640, 640), (0, 223))),
        (Letterbox((640, 640), stride=32), ((640, 193), (640, 224), (0, 15))),
        (Letterbox((416, 416), corner=True), ((416, 125), (416, 416), (0, 0))),
        (Letterbox((640, 640), stretch=True), ((640, 640), (640, 640), (0, 0))),
        (Letterbox(None, stride=32), ((1242, 375), (1248, 384), (3, 4))),
    ],
)
def test_where_a_frame_lands(letterbox, expected):
    place, boxes = letterbox.place((1242, 375)), torch.tensor([[3.0, 40, 1242, 375]])
    assert (place.content, place.canvas, place.offset) == expected
    assert torch.allclose(place.to_frame(place.to_canvas(boxes)), boxes, atol=1e-3)


def test_resizing_gives_opencvs_bytes():
    """The expected values are those of cv2.resize in OpenCV 5.1."""
    image = torch.from_numpy(np.arange(35).reshape(1, 1, 5, 7) ** 3 % 256) / 255
    shrunk = [18, 80, 64, 176, 133, 6, 181, 116, 125, 117, 10, 149]
    taller = [3, 110, 20, 125, 48, 151, 46, 177, 35, 202, 98, 161, 140, 122, 104, 91, 82, 73]
    for size, expected in ((4, 3), shrunk), ((2, 9), taller):
        assert (resize_like_opencv(image, size) * 255).round().flatten().tolist() == expected
        smooth = resize_like_opencv(image.clone().requires_grad_(), size) * 255
        assert (smooth.flatten() - torch.tensor(expected)).abs().max() < 1


def test_size_pads_and_the_padding_is_never_attacked(unseen):
    model = watched()
    assert video.evaluate(model, unseen).map == 1
    assert video.evaluate(model, unseen, video.InstanceNoise(eps=12 / 255, steps=5)).map == 0
    seen = torch.cat(model.seen)
    assert seen.shape[3:] == (48, 48) and (seen[..., [*range(8), *range(40, 48)], :] == 114 / 255).all()


def test_a_model_may_ask_to_be_stretched(unseen):
    model = watched()
    model.stretch = True
    video.evaluate(model, unseen)
    assert model.seen[-1].shape[3:] == (48, 48) and model.seen[-1].min() > 116 / 255
    own = video.TemporalDetector("tiny", 2, unseen.classes, (64, 64))
    with open_job(own, unseen) as job:
        assert job.clips.shape == (64, 64) and not job.clips.padded


def test_the_loss_gets_its_targets_in_the_models_pixels(unseen):
    model, batch = watched(), video.stacked([unseen[0]])
    model.size, model.loss = (96, 96), lambda outputs, targets: targets["boxes"][0, 0, 1]
    detector = video.Detector(model)
    assert detector.loss(detector(batch["x"]), batch) == 2 * batch["boxes"][0, 0, 1] + 16


def test_a_letterboxed_detector_is_hardened_on_its_own_size(known):
    class Square(squares.Learner):
        size = 48

        def logits(self, clips):
            assert clips.shape[3:] == (48, 48)
            return super().logits(clips)

    hardened = video.adversarial_training(model := Square(), known, updates=2, quiet=True)
    assert not torch.equal(hardened.model.layers[0].weight, model.layers[0].weight)


def test_frames_of_several_shapes_each_keep_their_own(mixed):
    with open_job(watched(), mixed) as job:
        assert [clip.window.tolist() for clip in job.clips] == [[0, 8, 48, 32], [8, 0, 32, 48]]
        assert score_clips(job).map == 1
        for clip in job.clips.mirrored():
            left, top, right, bottom = clip.boxes[0].int().tolist()
            assert (clip.frames[..., top:bottom, left:right] == squares.BRIGHT).all()


@pytest.mark.parametrize(
    ("attack", "changed"),
    [
        (video.Added(torch.full((2, 3, 48, 48), 0.1)), 48 * 32),
        (video.Pasted(torch.ones(3, 6, 6), (0.99, 0.99)), 36),
        (video.InstancePatch(side=6, position=(0, 0), steps=2), 36),
        (video.Pasted(torch.ones(3, 6, 6), None), None),
    ],
)
def test_attacks_land_on_each_frames_picture(attack, changed, mixed):
    model = watched()
    with open_job(model, mixed) as job:
        score_clips(job, attack)
        moved = (model.seen[-1] != job.batch([0, 1])["x"]).any(2)[:, -1].sum((1, 2))
    assert moved.tolist() == [changed] * 2 if changed else moved.min() > 15
    for clips in (seen for seen in model.seen if len(seen) == 2):
        assert (clips[0, ..., :8, :] == 114 / 255).all() and (clips[1, ..., 40:] == 114 / 255).all()
