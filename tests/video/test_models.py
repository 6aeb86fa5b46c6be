from random import Random

import pytest
import torch

import feint
from feint import FeintError, video
from feint.core import training
from feint.video.augment import augment
from feint.video.models import yolo
from feint.video.models.stems import ResidualStem
from feint.video.training import init_detector


@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
@pytest.mark.parametrize("frames", [1, 2, 3, 4])
def test_every_frame_reaches_the_output(preset, frames):
    model = video.TemporalDetector(preset, frames, ["a", "b", "c"], (45, 27))
    x = torch.rand(2, frames, 3, 27, 45, requires_grad=True)
    boxes, log_scores, *_ = model(x)
    assert boxes.shape == (2, 6 * 4 * 8, 4) and log_scores.shape == (2, 6 * 4 * 8, 3)
    assert torch.autograd.grad(log_scores.sum(), x)[0].abs().amax((0, 2, 3, 4)).all()


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1224, 370), (1024, 576)])
def test_the_paper_preset_trains_and_is_attacked_at_full_size(size):
    clips = video.load("synthetic@0", size=size).subset([0])
    model, start = video.train(clips, preset="paper", updates=1, quiet=True), init_detector(clips, "paper")
    assert model.size == size and not torch.equal(model.head[1].bias, start.head[1].bias)
    noise = video.Noise(steps=1).fit(model, clips).values
    assert noise.shape == (4, 3, *size[::-1]) and noise.abs().mean() > 0.5 / 255


def test_anchors_find_the_clusters():
    generator, centres = torch.Generator().manual_seed(0), 4 * 1.7 ** torch.arange(8.0)[:, None] * torch.tensor([2, 1])
    sides = centres.repeat(30, 1) * (1 + 0.01 * torch.randn(240, 2, generator=generator))
    torch.testing.assert_close(yolo.cluster_anchors(sides, generator), centres, rtol=0.02, atol=0)
    assert yolo.cluster_anchors(sides[:1], generator).isfinite().all()


@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_their_objects_through_augmentation(seed):
    frames, box, none = (
        torch.zeros(2, 3, 60, 120, dtype=torch.uint8),
        torch.tensor([[50.0, 20, 66, 40]]),
        torch.empty(0),
    )
    frames[..., 20:40, 50:66] = 255
    clip = video.Clip(box, torch.zeros(1).long(), none.view(0, 4), none, none, frames, None)
    view = augment(clip, (112, 64), Random(seed), "cpu")
    grey = view.frames[0].mean(0)
    rows, columns = (grey > 0.9 * grey.max()).nonzero().T
    seen = torch.tensor([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()
    torch.testing.assert_close(view.boxes[0], seen, atol=1.6, rtol=0)
    assert torch.equal(view.frames[0], view.frames[1])


@pytest.mark.slow
def test_it_learns_and_earlier_frames_help():
    clips, test = video.load("synthetic"), video.load("synthetic@100,101,102,103,104,105,106,107")
    four, one = (video.train(clips.at(frames=n), updates=800, quiet=True) for n in (4, 1))
    assert video.evaluate(four, test).map > max(0.8, video.evaluate(one, test).map + 0.05)


def test_a_saved_detector_detects_the_same_at_any_size(streets, tmp_path):
    model = video.train(streets, updates=80, quiet=True, out=tmp_path / "d.safetensors")
    loaded, x = feint.load(tmp_path / "d.safetensors"), streets[0].frames[None] / 255
    assert (loaded.frames, loaded.size, loaded.classes) == (2, (96, 40), ["car", "pedestrian"])
    assert [path.name for path in tmp_path.iterdir()] == ["d.safetensors"]
    found, larger = loaded.detect(x)[0], loaded.detect(x.repeat_interleave(2, 3).repeat_interleave(2, 4))[0]
    torch.testing.assert_close(found, model.detect(x)[0])
    assert len(found.boxes) and (found.boxes * 2 - larger.boxes[0]).abs().amax(1).min() < 4


def test_interrupted_training_resumes_to_the_same_weights(streets, tmp_path, monkeypatch):
    whole, update, calls = video.train(streets, updates=6, quiet=True), training._Run.update, []

    def interrupted(run, batch):
        calls.append(run.taken)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return update(run, batch)

    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    monkeypatch.setattr(training._Run, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        video.train(streets, updates=6, quiet=True, out=tmp_path / "d.safetensors")
    resumed = video.train(streets, updates=6, quiet=True, out=tmp_path / "d.safetensors")
    assert calls == [0, 1, 2, 3, 3, 4, 5]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_class_that_the_training_data_lacks(real_data):
    with pytest.raises(FeintError, match=r"no box of the class 'pedestrian'.*--classes"):
        video.train(video.load(f"{real_data}/kitti_tracking@0001", classes="car,pedestrian"))


def test_the_pretrained_stem_computes_what_resnet_does(tmp_path):
    from transformers import ResNetConfig, ResNetModel

    resnet = ResNetModel(ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 8, 8], layer_type="basic"))
    resnet(torch.rand(4, 3, 64, 64))  # so that the norms have statistics of their own
    resnet.eval().save_pretrained(tmp_path)
    stem, x = ResidualStem().eval(), torch.rand(1, 3, 32, 48)
    stem.load_pretrained(str(tmp_path))
    theirs = resnet((x - stem.mean) / stem.std, output_hidden_states=True).hidden_states[2]
    torch.testing.assert_close(stem(x), theirs, atol=1e-4, rtol=1e-4)
