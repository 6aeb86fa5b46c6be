"""YOLOs that are passed as objects. On `squares`, `Toy` finds everything under 3 levels of noise, and nothing at 12."""

import threading

import pytest
import torch
from torch import nn
from yolos import HEADS, Around, Toy

from feint import FeintError, video
from feint.video.opening import load_detector

NAMES, QUICK = ["square", "other"], {"effort": "quick", "quiet": True, "attacks": "instance-noise"}


def named(network, size=(48, 48)):
    network.classes, network.size = NAMES, size
    return network


def attacked_map(model, clips, levels, steps=12):
    return video.evaluate(model, clips, video.InstanceNoise(eps=levels / 255, steps=steps, objective="outrank")).map


class Network(Toy):
    """Like Ultralytics' DetectionModel: it caches a tensor, and in training mode returns only raw maps."""

    def __init__(self):
        super().__init__("yolov8")
        self.names, self.stride, self.args, self.ones = (
            dict(enumerate(NAMES)),
            torch.tensor([8.0, 16]),
            {"imgsz": 48},
            None,
        )

    def forward(self, images):
        self.ones = torch.ones(1) if self.ones is None else self.ones
        return [images] if self.training else (super().forward(images) * self.ones, [images])

    def loss(self, batch, predictions=None):
        raise AssertionError("this is no loss(outputs, targets)")


class Shell(nn.Module):
    """Like Ultralytics' YOLO, whose call predicts without gradients and whose `train` starts a training run."""

    def __init__(self, model):
        super().__init__()
        self.model, self.task = model, "detect"

    def __call__(self, *args):
        pytest.fail("predicted")

    def train(self, *args):
        pytest.fail("trained")


class AutoShape(Shell):
    classes, train = (0,), nn.Module.train  # its `classes` only filters


@pytest.mark.parametrize("head", [*HEADS, "yolov10"])
@pytest.mark.parametrize("size", [(48, 48), None])
def test_a_module_on_images_needs_no_wrapper(head, size, unseen):
    model = named(Toy(head), size)
    assert load_detector(model).model.head.name == head
    assert attacked_map(model, unseen, 3) == 1 and attacked_map(model, unseen, 12) < 0.05


def test_decoded_yolox_is_told_by_the_scale_that_it_reads(unseen):
    assert video.evaluate(named(Toy("yolox", decoded=True, gain=0.1)), unseen).map == 1
    on_shares = Around(Toy("yolox", decoded=True), lambda network, x: network(x * 255))
    with pytest.raises(FeintError, match=r"can't be told.*--head"):
        video.evaluate(named(on_shares), unseen)


@pytest.mark.parametrize("shell", [Shell, AutoShape, lambda network: network])
def test_a_librarys_object_is_left_as_found(shell, known, unseen):
    network = Network()
    with torch.inference_mode():
        network(torch.zeros(1, 3, 32, 32))
    model, before = shell(network), dict(vars(network))
    report = video.audit(model, known, unseen, eps=12 / 255, **QUICK)
    assert report.clean_map == 1 and report.attacked_map < 0.05 and report.conclusive
    assert all(vars(network)[name] is value for name, value in before.items()) and network.training
    assert all(weight.requires_grad and weight.grad is None for weight in network.parameters())


def test_a_model_that_takes_any_size_is_padded_only_to_its_stride():
    network = Network()
    network.args["imgsz"] = 640
    assert load_detector(network).letterbox.place((1242, 375)).canvas == (640, 224)


def test_a_head_that_decodes_in_place_gives_the_same_gradient(unseen):
    def slope(in_place):
        x = (unseen[0].frames[None] / 255).requires_grad_()
        outputs = load_detector(named(Toy("yolov5", noise=2, in_place=in_place)))(x)
        return torch.autograd.grad(outputs.log_scores.sum() + outputs.boxes.sum(), x)[0]

    assert slope(True).any() and torch.allclose(slope(True), slope(False))


@pytest.mark.parametrize("kind", [torch.float32, torch.float16])
def test_scores_of_exactly_0_and_1_still_give_a_gradient(kind, unseen):
    model = named(Toy("yolov8", gain=40)).to(kind)
    assert set(model(unseen[0].frames.to(kind) / 255)[:, 4, :24].unique().tolist()) == {0, 1}
    assert video.evaluate(model, unseen).map == 1 and attacked_map(model, unseen, 7) < 0.05


@pytest.mark.filterwarnings("ignore")
def test_a_saturated_sigmoid_that_is_out_of_reach_is_not_robustness(known, unseen):
    traced = torch.jit.trace(Toy("yolov8", gain=6), torch.zeros(1, 3, 48, 48))
    report = video.audit(named(Around(traced, lambda network, x: network(x))), known, unseen, eps=3 / 255, **QUICK)
    assert not report.conclusive and "query-noise" in report.attacks


def test_a_box_counts_only_for_its_best_class(unseen):
    model = named(Toy("yolov8", gain=0.5))
    model.layers[0].bias.data[5] = 3.0  # the squares' own logit is 2
    assert video.evaluate(model, unseen).map == 0


def test_a_wrapper_of_ones_own_is_not_unwrapped(unseen):
    class YOLO(nn.Module):
        def __init__(self):
            super().__init__()
            self.model, self.names = Network(), NAMES

        def forward(self, clips):
            rows = self.model(clips[:, -1])[0].mT
            return torch.cat([rows[..., :2] - 4, rows[..., :2] + 4], 2), rows[..., 4:5].log()

    model = YOLO()
    assert load_detector(model).model is model and video.evaluate(model, unseen).map == 1
    with pytest.raises(FeintError, match="--head and --names are for"):
        load_detector(model, "yolov8")


def test_a_module_that_takes_only_the_usual_size_gets_it():
    fixed = Around(Toy("yolov8"), lambda network, x: network(x + torch.zeros(3, 640, 640)))
    assert load_detector(fixed).letterbox.place((640, 192)).canvas == (640, 640)


def test_a_yolo_that_holds_another_runtime_is_refused(unseen):
    network = Network()
    network.session = threading.Lock()
    with pytest.raises(FeintError, match="pass that file"):
        video.evaluate(network, unseen)


def test_another_task_is_refused(unseen):
    model = Shell(Network())
    model.task = "pose"
    with pytest.raises(FeintError, match="for the task 'pose'"):
        video.evaluate(model, unseen)


def test_a_yolo_is_not_hardened(known, unseen):
    with pytest.raises(FeintError, match="audited but not hardened"):
        video.harden(Shell(Network()), known, unseen)
    with pytest.raises(FeintError, match="training loss"):
        video.adversarial_training(Network(), known)


def test_weights_that_fusing_left_without_a_leaf(unseen):
    network = Network()
    weight = network.layers[0].weight.requires_grad_(False)
    weight.copy_(weight.clone().requires_grad_())
    assert not weight.is_leaf and attacked_map(network, unseen, 12) < 0.05
