import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mean_average_precision import MetricBuilder

from feint.video import Detections, Scores
from feint.video.boxes import generalised_iou, iou, nms
from feint.video.truth import Truth

A, B, FAR = [0, 0, 19, 19], [40, 0, 59, 19], [100, 100, 119, 119]


def truth(boxes, labels=None, ignore=(), ignore_labels=(), regions=()):
    labels = torch.tensor(labels if labels is not None else [0] * len(boxes), dtype=torch.long)
    boxes, ignore = (torch.tensor(part, dtype=torch.float32).view(-1, 4) for part in (boxes, ignore))
    return Truth(boxes, labels, ignore, torch.tensor(ignore_labels).long(), torch.tensor(regions).bool())


def found(boxes, labels=None):
    """Best first."""
    boxes = torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
    return Detections(boxes, 0.9 - 0.1 * torch.arange(len(boxes)), torch.tensor(labels or [0] * len(boxes)).long())


def ap(detections, known, classes=("car",)):
    return Scores(classes, [detections], [known]).ap["car"]


def random_boxes(random, count):
    corner = random.integers(0, 60, (count, 2))
    return np.hstack([corner, corner + random.integers(8, 40, (count, 2))]).astype(float)


@pytest.mark.parametrize("seed", range(25))
def test_ap_equals_the_peers(seed):
    random, peer = np.random.default_rng(seed), MetricBuilder.build_evaluation_metric("map_2d", num_classes=2)
    detections, truths = [], []
    for image in range(8):
        boxes = random_boxes(random, [4, 0, 3][image] if image < 3 else random.integers(5))
        labels = (np.arange(len(boxes)) + image) % 2
        repeats = random.integers(len(boxes), size=6) if len(boxes) and image != 2 else np.arange(0)
        extra = 0 if image == 2 else 3
        guesses = np.vstack([boxes[repeats] + random.integers(-3, 4, (len(repeats), 4)), random_boxes(random, extra)])
        named, scores = np.r_[labels[repeats], random.integers(2, size=extra)], random.random(len(guesses))
        peer.add(np.c_[guesses, named, scores], np.c_[boxes, labels, np.zeros((len(boxes), 2))])
        ours = Detections(torch.tensor(guesses), torch.tensor(scores), torch.tensor(named).long())
        detections.append(ours.where(ours.scores.argsort(descending=True)))
        truths.append(truth(boxes.tolist(), labels.tolist()))
    theirs, ours = peer.value(iou_thresholds=0.5), Scores(["a", "b"], detections, truths)
    assert list(ours.ap.values()) == pytest.approx([theirs[0.5][k]["ap"] for k in (0, 1)], abs=1e-6)
    assert ours.map == pytest.approx(theirs["mAP"], abs=1e-6)


def test_a_repeat_is_false_and_gets_no_second_choice():
    assert ap(found([A, A, B]), truth([A, B])) == pytest.approx((1 + 2 / 3) / 2)
    assert ap(found([A, A]), truth([A, [2, 0, 21, 19]])) == 0.5


def test_an_overlap_of_exactly_a_half_is_not_enough():
    assert ap(found([[0, 0, 9, 19]]), truth([A])) == 0 and ap(found([[0, 0, 10, 19]]), truth([A])) == 1


@pytest.mark.parametrize(
    ("ignore", "label", "region", "expected"),
    [
        (FAR, 0, False, 1),  # a van, for cars: any number of detections on it count for nothing
        (FAR, 1, False, 1 / 3),  # ignored for another class only
        ([90, 90, 300, 300], -1, True, 1),  # a region that covers the detections, at a tiny IoU
        ([90, 90, 300, 300], -1, False, 1 / 3),  # the same box, matched by IoU
        ([111, 90, 300, 300], -1, True, 1 / 3),  # a region that covers 45%
    ],
)
def test_ignored_boxes(ignore, label, region, expected):
    known = truth([A], ignore=[ignore], ignore_labels=[label], regions=[region])
    assert ap(found([FAR, FAR, A]), known, ("car", "other")) == pytest.approx(expected)


def test_an_object_inside_an_ignored_region_still_counts():
    assert ap(found([A]), truth([A, B], ignore=[[0, 0, 99, 99]], ignore_labels=[-1], regions=[True])) == 0.5


def test_a_class_without_objects_has_no_ap():
    scores = Scores(["car", "bus"], [found([A, B], [0, 1])], [truth([A])])
    assert scores.ap == {"car": 1, "bus": None} and scores.map == 1


def test_vanished_and_invented_are_counted_against_the_clean_detections():
    clean, now = (
        Scores(["car"], [found(boxes)], [truth([A, B])]) for boxes in ([A, B, FAR], [FAR, B, [200, 0, 220, 9]])
    )
    assert (now.vanished(clean), now.invented(clean), now.invented(clean, 0.75)) == (1, 1, 1)
    assert (clean.vanished(clean), clean.invented(clean)) == (0, 0)


@given(st.integers(0, 10**6))
def test_suppression_is_greedy(seed):
    random = np.random.default_rng(seed)
    boxes, labels, kept = torch.tensor(random_boxes(random, 60)), torch.tensor(random.integers(2, size=60)), []
    for row in range(60):
        if not any(labels[row] == labels[other] and iou(boxes[row], boxes[other]) > 0.3 for other in kept):
            kept.append(row)
    assert nms(boxes, labels, 0.3).nonzero()[:, 0].tolist() == kept


def test_overlaps():
    a, b, c = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [4, 0, 6, 2]])
    assert [float(iou(a, b)), float(generalised_iou(a, c))] == pytest.approx([1 / 3, -1 / 3])
