import json

import numpy as np
import pytest
import squares
import torch
from browser import check_page
from PIL import Image
from squares import wrapped

from feint import FeintError, video
from feint.video.auditing.probes import POSITIONS, move_near
from feint.video.hardening.wording import compare
from feint.video.task import VideoTask

QUICK = {"effort": "quick", "quiet": True}


def failed(report):
    return {check["check"] for check in report.diagnostics if not check["passed"]}


@pytest.fixture(scope="module")
def audited(known, unseen, tmp_path_factory):
    out, attacks = tmp_path_factory.mktemp("out"), "noise,patch,instance-noise,instance-patch"
    return video.audit(
        squares.Brightness(), known, unseen, attacks=attacks, eps=8 / 255, patch_size=8, out=out, **QUICK
    ), out


def test_a_fragile_detector_is_called_fragile(audited):
    report, _ = audited
    assert report.verdict.startswith("The detector is easily fooled") and report.conclusive
    assert report.clean_map == report.attacks["random-noise"]["map"] == 1
    assert report.attacked_map == min(row["map"] for row in report.attacks.values()) < 0.1
    assert report.attacks["instance-noise"]["vanished"] == report.found == 8
    assert len(report.probes["positions"]) == 33 and [row["frames"] for row in report.probes["frames"]] == [[0], [1]]


def test_the_saved_noise_gives_the_reported_figure(audited, unseen):
    _, out = audited
    saved, fields = np.load(out / "perturbations.npz"), json.loads((out / "report.json").read_text())
    assert saved["noise"].shape == (2, 3, 32, 48) and np.abs(saved["noise"]).max() == pytest.approx(8 / 255)
    assert saved["patch"].shape == (3, 8, 8) and Image.open(out / "patch.png").size == (8, 8)
    again = video.evaluate(squares.Brightness(), unseen, video.Added(torch.tensor(saved["noise"])))
    assert fields["attacks"]["noise"]["ap"] == again.ap and (out / "noise.png").exists()


def test_a_patch_is_moved_by_whole_strides():
    patch = video.Pasted(torch.zeros(3, 35, 35), (0.5, 0.8))
    corners = torch.tensor([move_near(patch, position, 640, 192).corner(640, 192) for position in POSITIONS])
    assert not ((corners - torch.tensor(patch.corner(640, 192))) % 32).any() and len(corners.unique(dim=0)) == 33


def test_the_page(audited):
    check_page(audited[1] / "report.html")


@pytest.mark.parametrize(("levels", "passed"), [(3, True), (7, False)])
def test_the_gate_follows_the_closed_form(levels, passed, known, unseen):
    report = video.audit(
        squares.Brightness(), known, unseen, attacks="instance-noise", eps=levels / 255, fail_under=0.9, **QUICK
    )
    assert report.gate["passed"] == passed and report.conclusive


@pytest.mark.parametrize(
    "hide",
    [torch.Tensor.detach, lambda x: (x * 255).round() / 255, lambda x: x + (x - x).sqrt()],
    ids=["missing", "zero", "nan"],
)
def test_a_hidden_gradient_is_not_robustness(hide, known, unseen):
    model = wrapped(lambda forward, x: forward(hide(x)))
    report = video.audit(model, known, unseen, attacks="instance-noise", eps=7 / 255, fail_under=0.9, **QUICK)
    assert "gradients" in failed(report) and "query-noise" in report.attacks and not report.gate["passed"]


def test_one_class_with_a_hidden_gradient_is_not_robust_either(tmp_path):
    coco = json.loads((path := squares.footage(tmp_path)).read_text())
    coco["categories"].append({"id": 8, "name": "twin"})
    coco["annotations"] += [{**box, "category_id": 8, "id": -1 - box["id"]} for box in coco["annotations"]]
    path.write_text(json.dumps(coco))
    model = wrapped(lambda forward, x: (forward(x)[0], torch.cat([forward(x)[1], forward(x.detach())[1]], 2)))
    model.classes = {0: "square", 1: "twin"}
    report = video.audit(model, path, attacks="instance-noise", eps=3 / 255, fail_under=0.5, **QUICK)
    assert "gradients" in failed(report) and not report.gate["passed"]


def test_a_gate_always_gets_noise_for_each_clip(known, unseen):
    settings = {"eps": 7 / 255, "fail_under": 0.9, **QUICK}
    assert not video.audit(squares.Brightness(), known, unseen, attacks="patch", patch_size=1, **settings).gate[
        "passed"
    ]
    mild = video.audit(squares.Brightness(), known, unseen, attacks="instance-noise", objective="vanish", **settings)
    assert "coverage" in failed(mild) and not mild.conclusive


def test_objects_that_vanish_count_though_ap_is_whole(known, unseen):
    model = squares.Brightness(gain=1.0, middle=126.0)
    report = video.audit(model, known, unseen, attacks="instance-noise", eps=3 / 255, objective="vanish", **QUICK)
    assert report.attacked_map == 1 and "easily fooled" in report.verdict and "hides 8 of the 8" in report.verdict


def test_clips_without_objects_are_attacked_too(tmp_path):
    coco = json.loads((path := squares.footage(tmp_path, videos=1, length=2)).read_text())
    path.write_text(json.dumps(coco | {"annotations": []}))
    model, clips = squares.Brightness(), video.load(path, frames=2)
    clean, attacked = (video.evaluate(model, clips, a) for a in (None, video.InstanceNoise(objective="outrank")))
    assert attacked.invented(clean) == 22


@pytest.mark.parametrize("kind", [torch.float64, torch.bfloat16])
def test_other_weights_and_minus_infinity(kind, unseen):
    model = wrapped(lambda forward, x: (forward(x)[0], forward(x)[1].where(forward(x)[1] > -7, -torch.inf))).to(kind)
    assert video.evaluate(model, unseen).map == 1
    assert video.evaluate(model, unseen, video.InstanceNoise(eps=12 / 255, objective="untargeted", steps=9)).map < 0.5


@pytest.mark.parametrize(("name", "value"), [("size", "small"), ("frames", []), ("postprocess", lambda outputs: [1])])
def test_an_attribute_that_means_something_else(name, value, unseen):
    model = squares.Brightness()
    setattr(model, name, value)
    with pytest.raises(FeintError, match=name):
        video.evaluate(model, unseen)


def test_a_misleading_gradient_is_caught(known, unseen):
    model = wrapped(lambda forward, x: forward(2 * x.detach() - x))
    report = video.audit(model, known, unseen, attacks="instance-noise", eps=20 / 255, **QUICK)
    assert not report.conclusive and failed(report) & {"blackbox", "unbounded"}


def test_randomness_and_a_useless_detector_are_caught(known, unseen):
    noisy = wrapped(lambda forward, x: forward(x + 0.01 * torch.randn_like(x)))
    assert "determinism" in failed(video.audit(noisy, known, unseen, attacks="instance-noise", **QUICK))
    useless = video.audit(squares.Brightness(middle=200.0), known, unseen, attacks="instance-noise", **QUICK)
    assert "accuracy" in failed(useless) and "inconclusive" in useless.verdict


def test_nothing_is_fitted_on_test_frames(known):
    seen, test = [], known.subset(range(5))

    class Spy(video.Noise):
        def fit_on(self, job):
            seen.append(job.clips)
            return super().fit_on(job)

    report = video.audit(squares.Brightness(), known, test, attacks={"spy": Spy(steps=1)}, **QUICK)
    assert len(seen[0]) == len(known) - 5 and not seen[0].shared_with(test) and "leakage" in failed(report)
    with pytest.raises(FeintError, match="shares a frame"):
        video.audit(squares.Brightness(), test, test, attacks="noise", **QUICK)


def test_footage_without_labels_is_judged_by_the_clean_detections(tmp_path):
    squares.footage(tmp_path / "frames", videos=1, length=12).unlink()
    report = video.audit(squares.Brightness(), tmp_path / "frames", eps=8 / 255, out=tmp_path / "out", **QUICK)
    assert report.clean_map is report.attacked_map is None and "hides" in report.verdict
    assert report.attacks["instance-noise"]["vanished"] == report.found == 2 * report.clips


def test_thorough_refits_for_frames_sizes_and_positions(known, unseen):
    attacks = {"noise": video.Noise(eps=12 / 255, steps=40, rate=0.5), "patch": video.Patch(steps=4, side=14)}
    probes = video.audit(squares.Brightness(), known, unseen, attacks=attacks, effort="thorough", quiet=True).probes
    assert [row["frames"] for row in probes["frames"]] == [[0], [1], [0, 1]] and probes["frames"][2]["refitted"] < 0.2
    assert [row["side"] for row in probes["sizes"]] == [6, 10, 14]


def test_classes_are_matched_by_name(unseen):
    model = wrapped(lambda forward, x: (forward(x)[0], torch.cat([forward(1 - x)[1], forward(x)[1]], 2)))
    model.classes = ["hole", "Tile"]
    assert video.evaluate(video.Detector(model, {"square": "tile"}), unseen).map == 1
    with pytest.raises(FeintError, match="--match square=NAME with one of: hole, tile"):
        video.evaluate(model, unseen)


def test_a_detector_gets_its_own_size_and_postprocessing(unseen):
    model = squares.Brightness()
    model.postprocess = lambda outputs: [
        (b[s[:, 0] > -1][:1], torch.ones(1), torch.zeros(1).long()) for b, s in zip(*outputs, strict=True)
    ]
    assert video.evaluate(model, unseen).map == 0.5
    model.size = (24, 16)
    assert video.Detector(model)(unseen[0].frames[None] / 255).boxes[0, -1].tolist() == [32, 16, 48, 32]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda forward, x: forward(x)[0], "Return a pair"),
        (lambda forward, x: (forward(x)[0], forward(x)[1].exp()), "logarithm"),
        (lambda forward, x: (forward(x)[0], forward(x)[1] * torch.nan), "NaN"),
        (lambda forward, x: 1 / 0, r"float32 \(1, 2, 3, 32, 48\).*ZeroDivisionError"),
    ],
)
def test_a_detector_that_breaks_the_protocol(function, message, unseen):
    with pytest.raises(FeintError, match=message):
        video.evaluate(wrapped(function), unseen)


def test_nuscenes_trains_and_audits_with_two_classes(real_data):
    train, test = (f"{real_data}/nuscenes@scene-{number}" for number in ("0916", "0523"))
    model = video.train(video.load(train), size=(256, 144), updates=20, quiet=True)
    report = video.audit(model, train, test, limit=4, **QUICK)
    assert list(report.classes) == ["car", "pedestrian"] and all(row["objects"] for row in report.classes.values())


def test_a_backward_error_is_shown(known, unseen):
    model = wrapped(lambda forward, x: forward(x.exp().log_()))
    report = video.audit(model, known, unseen, attacks="instance-noise", **QUICK)
    assert "modified by an inplace operation" in " ".join(report.details)


@pytest.mark.parametrize("levels", [2, 12])
def test_the_users_own_attack_sets_the_budget_that_is_recorded(levels, known, unseen):
    attacks = [video.InstanceNoise(eps=levels / 255, steps=10), video.InstancePatch(side=11, steps=1)]
    report = video.audit(squares.Brightness(), known, unseen, attacks=attacks, **QUICK)
    assert report.budget["eps"] == levels / 255 and report.budget["patch_size"] == 11


@pytest.mark.parametrize(
    ("attack", "options"),
    [
        (video.InstanceNoise(eps=12 / 255), {"eps": 2 / 255}),
        (video.InstanceNoise(), {"only_frames": [0]}),
        (video.Patch(side=12), {"patch_size": 4}),
    ],
)
def test_an_attack_beyond_the_audits_limits_is_refused(attack, options, known, unseen):
    with pytest.raises(FeintError, match="wouldn't hold for this audit"):
        video.audit(squares.Brightness(), known, unseen, attacks={"own": attack}, **options, **QUICK)


def test_an_own_attack_with_a_mild_objective_does_not_cover_a_gate(known, unseen):
    attacks = {"instance-noise": video.InstanceNoise(eps=7 / 255, objective="vanish", steps=5)}
    report = video.audit(squares.Brightness(), known, unseen, attacks=attacks, eps=7 / 255, fail_under=0.9, **QUICK)
    assert "coverage" in failed(report) and not report.gate["passed"]


def test_what_a_check_finds_counts(known, unseen):
    """The gradient points the wrong way, so only the check that queries the detector does any harm."""
    model = wrapped(lambda forward, x: forward(2 * x.detach() - x))
    report = video.audit(model, known, unseen, attacks="instance-noise", objective="outrank", eps=6 / 255, **QUICK)
    assert report.attacked_map == report.classes["square"]["attacked_ap"]
    assert report.attacked_map < min(row["map"] for row in report.attacks.values()) and "and checks" in report.verdict


def test_objects_that_only_a_check_hides_fail_a_gate(tmp_path):
    """One level takes the squares' scores from 0.88 to 0.73, and the probe's three to 0.27."""
    model, clips = squares.Brightness(gain=1.0, middle=126.0), squares.clips(tmp_path, videos=2)
    task = VideoTask(model, clips, clips, {"eps": 3 / 255, "fail_under": 0.9, **QUICK})
    with task.open_case(task.loaded, {}) as case:
        task.run_attack(case, "instance-noise", [video.InstanceNoise(eps=1 / 255, steps=1)])
        case.attack("probe", None, video.Added(torch.full((2, 3, squares.HEIGHT, squares.WIDTH), -3 / 255)))
        task.run_checks(case)
        findings = task.summarise(case)
    assert findings.figures["attacks"]["instance-noise"]["vanished"] == 0
    assert findings.figures["surviving"] == findings.kept == 0 and "checks" in findings.gate_faults[0]


def test_hardening_is_judged_on_all_that_its_audits_found(known, unseen):
    model = wrapped(lambda forward, x: forward(2 * x.detach() - x))
    report = video.audit(model, known, unseen, attacks="instance-noise", objective="outrank", eps=6 / 255, **QUICK)
    lowest = compare(["noise"], None, report, report).robust.after
    assert lowest == report.attacked_map < min(row["map"] for row in report.attacks.values())


def test_a_gate_fails_when_every_object_vanishes_though_ap_is_whole(known, unseen):
    """Three levels take the squares' scores from 0.88 to 0.27, and the ground's no higher than 0.05."""
    model = squares.Brightness(gain=1.0, middle=126.0)
    report = video.audit(model, known, unseen, attacks="instance-noise", eps=3 / 255, fail_under=0.9, **QUICK)
    assert report.attacked_map == 1 and report.conclusive and "vanish" in report.gate["failures"][0]
