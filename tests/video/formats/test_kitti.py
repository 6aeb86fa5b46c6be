import pytest
import torch

from feint.core.errors import FeintError
from feint.video.loading import info, load


def line(kind="Car", box="8 4 24 12"):
    return f"{kind} 0.00 0 -1.59 {box} 1.36 1.69 3.38 0.28 2.08 17.74 -1.58"


def sample(disk, name, shade, *lines, earlier=3):
    disk.image(f"training/image_2/{name}.png", shade)
    disk.text(f"training/label_2/{name}.txt", *lines)
    for back in range(1, earlier + 1):
        disk.image(f"training/prev_2/{name}_0{back}.png", shade - back)


def sequence(disk, name, numbers, *lines, base=0):
    disk.text(f"training/label_02/{name}.txt", *lines)
    for number in numbers:
        disk.image(f"training/image_02/{name}/{number:06}.png", base + number)


@pytest.mark.parametrize(
    ("frames", "stride", "shades"), [(4, 1, [7, 8, 9, 10]), (2, 1, [9, 10]), (2, 3, [7, 10]), (1, 9, [10])]
)
def test_object_frames_arrive_oldest_first(disk, frames, stride, shades):
    sample(disk, "000001", 10)
    assert (
        disk.shades(frames=frames, stride=stride) == disk.shades("/training", frames=frames, stride=stride) == [shades]
    )


def test_samples_without_earlier_frames_are_skipped_and_counted(disk):
    sample(disk, "000001", 10)
    sample(disk, "000002", 20, earlier=2)
    summary = info(disk.root)
    assert (summary.layout, summary.clips, summary.skipped) == ("kitti-object", 1, 1)
    assert "1 sample(s) without" in str(summary) and "leaks" in str(summary)
    with pytest.raises(FeintError, match=r"no clip here.*skips 1 sample"):
        disk.load("@2")
    with pytest.raises(FeintError, match=r"--frames 4 with --stride 2"):
        disk.load(stride=2)


def test_lookalikes_are_ignored_for_their_class_and_dontcare_for_all(disk):
    sample(disk, "000001", 10, *map(line, ["Pedestrian", "Van", "Car", "Person_sitting", "DontCare", "Tram"]))
    truth = disk.load(classes="car,pedestrian").truth(0)
    assert truth.labels.tolist() == [1, 0] and truth.boxes.tolist() == [[8, 4, 24, 12]] * 2
    assert truth.ignore_labels.tolist() == [0, 1, -1] and truth.regions.tolist() == [False, False, True]
    assert disk.load().truth(0).ignore_labels.tolist() == [0, -1]
    assert disk.load(classes="van").truth(0).ignore_labels.tolist() == [-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_and_split_lists_may_come_from_windows(disk, encoding):
    for number in 1, 2, 3:
        sample(disk, f"00000{number}", 10 * number)
    disk.place("training/label_2/000001.txt").write_bytes(f"\r\n{line()} 0.9 \r\n".replace(" ", "\t").encode(encoding))
    disk.place("ImageSets/val.txt").write_bytes("image_2\\000003.png \r\n\r\n1\r\n000009".encode(encoding))
    for part in "val", "val.txt", disk.root / "ImageSets/val.txt":
        clips = disk.load(f"@{part}")
        assert [clip.path.stem for clip in clips] == ["000001", "000003"] and clips.counts() == {"car": 1}
        assert clips.notes == [f"1 of the 3 samples in val.txt aren't in {clips.name}."]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("Car 0 0", "expected 15 fields"),
        (line(box="8 4 2,5 12"), "'2,5' isn't a number"),
        (line(box="8 4 nan 12"), "'nan' isn't a number"),
        (line(box="24 4 8 12"), "ends before it begins"),
        (line(kind="0"), "expected a type"),
    ],
)
def test_a_bad_line_is_named(disk, bad, cause):
    sample(disk, "000001", 10, line(), "", bad)
    with pytest.raises(FeintError, match=rf"000001.txt, line 3: .*{cause}"):
        disk.load()


def test_a_missing_label_file_is_not_taken_for_an_empty_road(disk):
    sample(disk, "000001", 10)
    disk.place("training/label_2/000001.txt").unlink()
    with pytest.raises(FeintError, match=r"000001\.txt: this label file is missing"):
        disk.load()


def test_other_types_become_classes_with_a_note(disk):
    sample(disk, "000001", 10, line("Forklift"))
    clips = disk.load(classes="forklift")
    assert clips.counts() == {"forklift": 1} and "forklift" in clips.notes[-1]


def test_neighbouring_samples_are_held_out_together_whatever_their_ids(disk):
    for shade, number in enumerate(torch.randperm(30, generator=torch.Generator().manual_seed(0)).tolist(), 3):
        sample(disk, f"{number:06}", shade)
    kept, held = disk.load().held_out(0.2, torch.Generator().manual_seed(0))
    assert sorted(int(clip.frames[-1, 0, 0, 0]) for clip in held) in ([*range(3, 9)], [*range(27, 33)])
    assert len(kept) == 21 and held.shared_with(kept) == 0


def test_tracking_clips_cross_neither_gaps_nor_ends(disk):
    sequence(disk, "0000", [0, 1, 2, 4, 5, 6, 7])
    sequence(disk, "0001", [8, 9, 10], base=100)
    assert disk.shades(frames=3) == [[0, 1, 2], [4, 5, 6], [5, 6, 7], [108, 109, 110]]
    assert disk.shades(frames=2, stride=2) == [[0, 2], [4, 6], [5, 7], [108, 110]]
    assert disk.shades("@1", frames=3) == disk.shades("@0001", frames=3) == [[108, 109, 110]]
    with pytest.raises(FeintError, match=r"'0007' is neither a sequence here \(0000, 0001\)"):
        disk.load("@0007")
    with pytest.raises(FeintError, match="needs 16 frames in a row"):
        disk.load(stride=5)


def test_tracking_boxes_belong_to_the_last_frame(disk):
    sequence(disk, "0000", range(3), f"0 0 {line()}", f"2 1 {line('Pedestrian')}", f"2 2 {line('Person')}")
    first, second = disk.load(frames=2, classes="car,pedestrian")
    assert first.boxes.shape == (0, 4) and second.labels.tolist() == second.ignore_labels.tolist() == [1]
    assert second.tracks.tolist() == [1]
    disk.text("training/label_02/0000.txt", f"x 0 {line()}")
    with pytest.raises(FeintError, match=r"0000.txt, line 1: 'x' isn't a frame's number"):
        disk.load()


def test_the_standard_experiment_shares_no_frame(real_data):
    train = load([f"{real_data}/kitti_tracking@0000", real_data / "kitti_drive95"])
    test = load(f"{real_data}/kitti_tracking@0001")
    assert (len(train), len(test), test.shared_with(train)) == (151 + 165, 28, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_real_drive_splits_without_sharing_a_byte(real_data, seed):
    kept, held = load(real_data / "kitti_drive95", size=(80, 24)).held_out(0.2, torch.Generator().manual_seed(seed))
    ours, theirs = ({frame.numpy().tobytes() for clip in side for frame in clip.frames} for side in (kept, held))
    assert not ours & theirs and 16 <= len(held) <= 66 and len(kept) + len(held) >= 162


def test_the_untouched_sample_keeps_its_size_and_boxes(real_data):
    clip = load(f"{real_data}/kitti_object")[0]
    assert clip.frames.shape == (4, 3, 375, 1242)
    assert clip.boxes[0].tolist() == pytest.approx([586.42, 199.76, 662.87, 266.02])
