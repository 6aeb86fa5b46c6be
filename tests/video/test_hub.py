import pytest
import torch
from PIL import Image

from feint import FeintError, video
from feint.video.job import open_job


def their_detections(hub, clip, threshold):
    picture = Image.fromarray(clip.frames[-1].permute(1, 2, 0).numpy())
    with torch.no_grad():
        outputs = hub.network(**hub.processor(images=picture, return_tensors="pt"))
    return hub.processor.post_process_object_detection(outputs, threshold, [picture.size[::-1]])[0]


@pytest.fixture
def folder(tmp_path):
    import transformers as hf

    backbone = hf.ResNetConfig(depths=[1] * 4, hidden_sizes=[8] * 4, embedding_size=8, out_features=["stage4"])
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in (("layers", 1), ("ffn_dim", 16))}
    config = hf.DetrConfig(
        backbone_config=backbone, d_model=32, num_queries=6, id2label={0: "person", 1: "car"}, **sizes
    )
    hf.DetrForObjectDetection(config).save_pretrained(tmp_path)
    hf.DetrImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 128}).save_pretrained(tmp_path)
    return tmp_path


def test_a_model_in_a_folder_is_read_as_its_own_pipeline_reads_it(folder, streets):
    hub = video.load_hub(str(folder))
    theirs, ours = their_detections(hub, streets[0], 0.01), video.evaluate(hub, streets.subset([0])).detections[0]
    order = theirs["scores"].argsort(descending=True, stable=True)
    torch.testing.assert_close(ours.scores, theirs["scores"][order], atol=1e-4, rtol=0)
    assert ours.labels.tolist() == (1 - theirs["labels"][order]).tolist()  # the data's classes are car, pedestrian


PADDED = {"size": {"max_height": 64, "max_width": 64}, "pad_size": {"height": 96, "width": 80}}
SETTINGS = [
    {},
    PADDED,
    PADDED | {"do_pad": False},
    PADDED | {"do_rescale": False, "do_normalize": False},
    {"rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 1.0},
    {"do_resize": False},
    {"resample": Image.Resampling.NEAREST, "size": {"height": 80, "width": 192}},
    {"resample": Image.Resampling.BICUBIC},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_network_gets_what_its_processor_makes(folder, streets, settings):
    import transformers as hf

    processor = hf.DetrImageProcessorPil(**{"size": {"shortest_edge": 64, "longest_edge": 128}} | settings)
    processor.save_pretrained(folder)
    hub, frames, given = video.load_hub(str(folder)), streets[0].frames, []
    hub.network.register_forward_pre_hook(lambda _, args, inputs: given.append(inputs), with_kwargs=True)
    x = frames[:, None] / 255
    hub(x)
    hub(x.requires_grad_())
    theirs = dict(processor([Image.fromarray(f.permute(1, 2, 0).numpy()) for f in frames], return_tensors="pt"))
    theirs["pixel_values"] = theirs["pixel_values"].float()
    torch.testing.assert_close(given[0], theirs, atol=0, rtol=0)
    # Pillow rounds to bytes after each of its two passes.
    level = 1 if settings.get("do_rescale") is False else settings.get("rescale_factor", 1 / 255 / 0.224)
    torch.testing.assert_close(given[1], theirs, atol=1.4 * level, rtol=0)
    assert given[1]["pixel_values"].requires_grad
    assert torch.equal(given[1].get("pixel_mask", torch.ones(1)), theirs.get("pixel_mask", torch.ones(1)))


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(FeintError, match="--model hf:"):
        video.load_hub(str(tmp_path))


def test_detr_on_kitti(real_data):
    hub = video.load_hub("facebook/detr-resnet-50")
    clips = video.load(f"{real_data}/kitti_tracking@0001").subset([0])
    theirs, clean = their_detections(hub, clips[0], 0.01), video.evaluate(hub, clips)
    cars = theirs["labels"] == hub.classes.index("car")
    order = theirs["scores"][cars].argsort(descending=True)
    torch.testing.assert_close(clean.detections[0].scores, theirs["scores"][cars][order], atol=1e-4, rtol=0)
    torch.testing.assert_close(clean.detections[0].boxes, theirs["boxes"][cars][order], atol=0.1, rtol=0)
    with open_job(hub, clips) as job:
        assert clean.map > 0.5 and job.searched(True).kernels.folds.norms
