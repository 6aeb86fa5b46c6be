import pytest
import torch

from feint.core.errors import FeintError
from feint.video.formats.street import street
from feint.video.formats.synthetic import TIMES, Drawing
from feint.video.loading import load


def test_frames_arrive_oldest_first_at_any_stride():
    clips = load("synthetic@3")
    assert torch.equal(clips[0].frames[1:], clips[1].frames[:-1])
    assert torch.equal(load("synthetic@3", frames=2, stride=3)[0].frames, clips[0].frames[::3])
    assert torch.equal(load("synthetic@3", frames=1)[0].frames, clips[0].frames[-1:])


def test_a_sequence_is_the_same_in_any_company():
    drawn = Drawing(9999, 100).image((256, 96)).tobytes()
    street.cache_clear()
    assert Drawing(9999, 100).image((256, 96)).tobytes() == drawn
    assert load("synthetic@2").digest() == load("synthetic").subset(range(20, 30)).digest()


def hidden(sequence, thing, time):
    left, _, right, _ = thing.box(time)
    pillars = (other.box(time) for other in street(sequence).things if other.kind == "pillar")
    return any(min(right, end) - max(left, start) > 0.6 * thing.width for start, _, end, _ in pillars)


@pytest.mark.parametrize("kind", ["car", "pedestrian"])
def test_some_objects_are_hidden_in_the_last_frame_but_not_in_earlier_ones(kind):
    objects = [(number, thing) for number in range(24) for thing in street(number).things if thing.kind == kind]
    labelled = [(number, thing, time) for number, thing in objects for time in TIMES if 0 < thing.box(time)[0] < 220]
    lost = [case for case in labelled if hidden(*case)]
    assert 0.1 < len(lost) / len(labelled) < 0.35
    assert not any(all(hidden(number, thing, time - ago) for ago in (1, 2)) for number, thing, time in lost)


@pytest.mark.parametrize("part", ["10000", "-1", "train"])
def test_parts_are_numbers(part):
    with pytest.raises(FeintError, match="numbers from 0 to 9999"):
        load(f"synthetic@{part}")
