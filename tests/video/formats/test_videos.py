"""Video files, checked against PyAV's own decoding from start to end."""

import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import torch

from feint.core.errors import FeintError
from feint.video import divide, frames, load
from feint.video.formats import decoding

B_FRAMES = {"bf": "2", "b_strategy": "0"}


@pytest.fixture(autouse=True)
def without_caches(monkeypatch):
    """So that each read has to find its frame in the file."""
    monkeypatch.setattr(frames.CACHE, "limit", 0)
    monkeypatch.setattr(decoding, "RECENT_FRAMES", 1)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"options": B_FRAMES}),
        ("a.MOV", {"options": B_FRAMES, "start": 70}),
        ("trimmed.mp4", {"options": B_FRAMES, "start": -3}),
        ("fragments.mp4", {"options": B_FRAMES, "movflags": "frag_keyframe+empty_moov"}),
        ("open.mp4", {"options": B_FRAMES | {"x264-params": "open-gop=1"}}),
        ("refresh.mp4", {"options": {"x264-params": "intra-refresh=1"}}),
        ("a.mkv", {"options": B_FRAMES}),
        ("late.mkv", {"options": B_FRAMES, "start": 70}),
        ("live.mkv", {"options": B_FRAMES, "live": "1"}),
        ("a.avi", {"options": B_FRAMES}),
        ("xvid.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("opencv.mp4", {"codec": "mpeg4"}),
        ("jpeg.avi", {"codec": "mjpeg"}),
        ("hevc.mp4", {"codec": "libx265", "options": {"x265-params": "log-level=none"}}),
        ("vp8.webm", {"codec": "libvpx"}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
    ],
)
def test_frames_in_any_order_equal_pyavs(disk, name, settings):
    clips, expected = load(disk.video(name, 23, **settings), frames=1), disk.decoded(name)
    assert len(clips) == len(expected) >= 20 and not clips.labelled
    for row in [*np.random.default_rng(0).permutation(len(clips)), *range(len(clips))]:
        np.testing.assert_array_equal(clips[row].frames[0], expected[row])


def test_a_recording_that_begins_before_its_first_key_frame(disk):
    with av.open(disk.video("whole.mkv", 20)) as source, av.open(disk.place("tail.mkv"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][2:]:
            packet.stream = stream
            target.mux(packet)
    clips = disk.load("/tail.mkv", frames=1)
    np.testing.assert_array_equal([clips[row].frames[0] for row in reversed(range(15))], disk.decoded("tail.mkv")[::-1])
    assert len(clips) == clips.shared_with(disk.load("/whole.mkv", frames=1)) == 15


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_the_rotation_tag_is_respected(disk, quarters, mirrored):
    clips = load(disk.video("a.mp4", turn=(90 * quarters, mirrored)), frames=2)
    upright = np.rot90(disk.decoded("a.mp4")[:2], quarters, (2, 3))  # the tag counts anticlockwise
    np.testing.assert_array_equal(clips[0].frames, upright[..., ::-1] if mirrored else upright)
    assert clips.shape == upright.shape[:1:-1] and clips.at(size=(8, 6))[0].frames.shape == (2, 3, 6, 8)


def test_a_clip_costs_no_more_than_the_frames_since_its_key_frame(disk, monkeypatch):
    decoded, decode = [], decoding._decode
    clips = load(disk.video("a.mp4", 200), frames=1)
    monkeypatch.setattr(decoding, "_decode", lambda *given: (decoded.append(1) or frame for frame in decode(*given)))
    assert clips.digest() and clips.shape and not decoded
    assert clips[198] and clips[53] and len(decoded) <= 10
    decoded.clear()
    assert len(list(clips)) == len(decoded) == 200


def test_threads_and_pickled_copies_read_the_same_clips(disk):
    clips, expected = load(disk.video("a.mp4", 40), frames=3, stride=2), disk.decoded("a.mp4")
    rows = np.random.default_rng(0).integers(len(clips), size=60)
    assert clips[0].path.name == "a.mp4"
    copy = pickle.loads(pickle.dumps(clips))
    with ThreadPoolExecutor(4) as pool:
        for row, clip in zip(rows, pool.map(copy.__getitem__, rows), strict=True):
            np.testing.assert_array_equal(clip.frames, expected[row : row + 5 : 2])
    assert copy.digest() == clips.digest()


def test_each_video_of_a_folder_is_a_sequence(disk):
    for seed, (name, count) in enumerate({"day/a.mp4": 6, "b.mkv": 5, "short.avi": 2}.items()):
        disk.video(name, count, seed=seed)
    disk.image("b.jpg", 0)
    disk.text("b.txt", "Filmed at 5 knots")
    clips = disk.load()
    assert [clip.path.name for clip in clips] == ["b.mkv"] * 2 + ["a.mp4"] * 3 and len(disk.load("@day/a")) == 3
    assert "1 image(s)" in clips.notes[0] and "1 video(s) shorter" in clips.notes[1]


@pytest.mark.parametrize("seed", range(3))
def test_no_frame_is_on_both_sides_although_a_video_is_there_twice(disk, seed):
    shutil.copy(disk.video("a.mp4", 40), disk.place("copy.mp4"))
    sides = [
        {frame.numpy().tobytes() for clip in side for frame in clip.frames} for side in divide(disk.load(), seed=seed)
    ]
    assert all(sides) and not sides[0] & sides[1]


@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.8])
@pytest.mark.parametrize("name", ["a.mp4", "faststart.mp4", "a.mkv", "a.avi"])
def test_a_video_that_is_cut_off_is_refused(disk, name, kept, capfd):
    path = disk.video(name, 60, **({"movflags": "faststart"} if "fast" in name else {}))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    capfd.readouterr()
    with pytest.raises(FeintError, match=f"{name}: this video can't be read .*cut short"):
        load(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_sound_that_outlasts_the_pictures_is_not_a_cut(disk, name):
    with av.open(disk.video("silent.mp4", codec="mpeg4")) as source, av.open(disk.place(name), "w") as target:
        sound, pictures = target.add_stream("aac", 8000), target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = pictures
            target.mux(packet)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        target.mux([*sound.encode(silence), *sound.encode()])
    clips = disk.load(f"/{name}", frames=1)
    np.testing.assert_array_equal([clips[row].frames[0] for row in range(12)[::-1]], disk.decoded(name)[::-1])


def test_tags_that_are_not_utf8_do_no_harm(disk):
    path = disk.video("a.avi")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xe9\xe9\xe9"))
    assert len(load(path)) == 9


def test_without_pyav_the_message_names_the_extra(disk, monkeypatch):
    path = disk.video("a.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(FeintError, match=r"pip install '.\[video\]'"):
        load(path)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("set/annotations.xml", '<annotations><track><box frame="0" xtl="1"/>'),
        ("set/drive.json", '{"annotations": [{"category_id": 1}]}'),
        ("set/export.json", '[{"video": "1-drive.mp4", "type": "videorectangle"}]'),
        ("set/drive.csv", "frame,id,x,y,w,h\n1,1,2,2,5,5"),
        ("set/drive.txt", "frame,id,x,y,w,h\n1,1,2,2,5,5"),
        ("set/drive_gt.txt", "1,1,2,2,5,5"),
        ("set/labels/000001.txt", "0 0.5 0.5 0.2 0.1"),
        ("labels/drive_1.txt", "0 0.5 0.5 0.2 0.1"),
        ("annotations/drive/1.xml", "<annotation><object/></annotation>"),
    ],
)
def test_a_video_with_labels_that_cannot_be_read_is_refused(disk, file, text):
    disk.video("set/drive.mp4")
    disk.text(file, text)
    for start in "", "/set", "/set/drive.mp4":
        with pytest.raises(FeintError, match=f"labels lie with this footage .*{file}"):
            disk.load(start)


@pytest.mark.parametrize(("source", "file"), [("pets", "pets/video.avi"), ("dashcam.mp4", "dashcam.mp4")])
def test_real_videos_equal_pyavs_decoding(real_data, source, file):
    clips = load(real_data / source, frames=1)
    with av.open(real_data / file) as container:
        frames = enumerate(container.decode(video=0))
        expected = {row: frame.to_ndarray(format="rgb24") for row, frame in frames if row % 55 == 0}
    for row in reversed(expected):
        assert torch.equal(clips[row].frames[0].permute(1, 2, 0), torch.from_numpy(expected[row]))
