import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from feint.core.errors import FeintError
from feint.video.loading import load


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture(scope="module")
def clips():
    return load("synthetic@0,1,2,3,4")


def paths(clips):
    return [clip.path for clip in clips]


def test_a_clip_has_the_promised_types(clips):
    clip = clips[-1]
    assert clip.frames.shape == (4, 3, 96, 256) and clip.frames.dtype == torch.uint8
    assert clip.boxes.dtype == clip.ignore.dtype == torch.float32 and clip.regions.dtype == torch.bool
    assert clip.labels.dtype == clip.ignore_labels.dtype == torch.int64
    assert clips[torch.tensor(49)].path == clip.path
    with pytest.raises(IndexError):
        clips[50]


def test_changing_a_clip_changes_neither_the_cache_nor_the_index(clips):
    clips[0].frames.zero_()
    clips[0].boxes.zero_()
    assert clips[0].frames.any() and clips[0].boxes.any()


def test_at_scales_boxes_keeps_the_last_frames_and_reorders_classes(clips):
    small = clips.at(size=(128, 24), classes=["Pedestrian", "car"])
    assert small.shape == (128, 24) and small[0].frames.shape == (4, 3, 24, 128) and clips.size is None
    assert torch.equal(small.truth(0).boxes, clips[0].boxes * torch.tensor([0.5, 0.25, 0.5, 0.25]))
    assert torch.equal(small.truth(0).labels, 1 - clips[0].labels)
    assert torch.equal(clips.at(frames=2)[0].frames, clips[0].frames[2:])
    with pytest.raises(FeintError, match=r"have 2 frame\(s\), not 3"):
        clips.at(frames=2).at(frames=3)


def test_mirror_images_follow_the_clips(clips):
    both = clips.mirrored()
    clip, mirror = both[0], both[50]
    assert len(both) == 100 and torch.equal(mirror.frames, clip.frames.flip(-1))
    assert torch.equal(mirror.boxes[:, [2, 0]], 256 - clip.boxes[:, [0, 2]])
    assert torch.equal(mirror.boxes[:, 1::2], clip.boxes[:, 1::2])


def test_adding_joins_clips_and_classes(clips):
    other = load("synthetic@7", classes="pedestrian")
    both = other + clips.subset([3]) + other.subset(torch.arange(10) == 2)
    assert paths(both) == [*paths(other), clips[3].path, other[2].path] and both.classes == ["pedestrian", "car"]
    assert len(clips.subset([]) + other) == 10
    with pytest.raises(FeintError, match="differ in frames"):
        clips + other.at(frames=1)


def test_a_sample_is_seeded_sorted_and_keeps_a_rare_class(clips):
    index = clips.indexes[0]
    kinds = np.zeros_like(index.kinds)
    kinds[np.flatnonzero(~index.regions)[70]] = 1
    rare = replace(clips, indexes=(replace(index, kinds=kinds),))
    samples = [rare.sample(3, seeded(seed)) for seed in (0, 0, 1, 2)]
    assert all(len(one) == 3 and one.counts()["pedestrian"] and paths(one) == sorted(paths(one)) for one in samples)
    assert paths(samples[0]) == paths(samples[1]) != paths(samples[2])
    assert rare.sample(None, seeded()) is rare.sample(50, seeded()) is rare
    with pytest.raises(FeintError, match="--limit"):
        rare.sample(0, seeded())


def test_whole_sequences_are_held_out(clips):
    kept, held = clips.held_out(0.2, seeded())
    assert (len(kept), len(held)) == (40, 10) and len({path.parent for path in paths(held)}) == 1
    assert held.digest() == clips.held_out(0.2, seeded())[1].digest()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("source", "stride"), [("synthetic@0", 1), ("synthetic@0", 2), ("synthetic@0,1", 1)])
def test_a_block_is_held_out_where_sequences_are_too_few(source, stride, seed):
    clips = load(source, stride=stride).mirrored()
    kept, held = clips.held_out(0.2, seeded(seed))
    times = sorted({int(path.stem) for path in paths(held)})
    assert len(held) == len(clips) / 5 == 2 * (times[-1] - times[0] + 1)
    assert len(kept) and held.shared_with(kept) == kept.shared_with(held) == 0


@pytest.mark.parametrize("count", [0, 1, 4])
def test_clips_that_all_overlap_cannot_be_split(clips, count):
    with pytest.raises(FeintError, match="--test"):
        clips.subset(range(count)).held_out(0.25, seeded())


def test_shared_frames_are_counted_by_clip(clips):
    assert clips.shared_with(load("synthetic@0").subset([0])) == 4
    assert clips.at(frames=1).shared_with(clips.subset([0])) == 1


def test_the_digest_follows_content_and_settings(clips):
    views = (
        clips,
        clips.mirrored(),
        clips.at(frames=3),
        clips.at(classes="car"),
        clips.at(size=(8, 8)),
        clips.subset([0]),
    )
    assert len({view.digest() for view in views}) == len(views)
    copy = pickle.loads(pickle.dumps(clips))
    assert copy.digest() == clips.digest() and torch.equal(copy[7].frames, clips[7].frames)
