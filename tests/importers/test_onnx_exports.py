"""What torch's two exporters make of real networks gives onnxruntime's outputs and the source's gradients."""

import runpy
from pathlib import Path

import pytest
import torch
from onnx_graphs import deployed, differentiate, export, randn
from torch import nn

from feint import series
from feint.core.engine.frozen import frozen
from feint.core.engine.kernels import Kernels
from feint.core.engine.tuning import Tuner
from feint.importers.onnx import load_onnx
from feint.series.models import MODELS, build_model

FOREIGN = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "foreign.py"))["FOREIGN"]
EXPORTERS = [pytest.param(False, id="torchscript"), pytest.param(True, id="dynamo", marks=pytest.mark.slow)]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 4, num_layers=2, bidirectional=True)
        self.attention = nn.MultiheadAttention(8, 2)
        self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 3)

    def forward(self, x):
        states = self.gru(x.permute(2, 0, 1))[0]
        return self.head(self.norm(self.attention(states, states, states)[0])[-1])


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(8))
        self.head = nn.Linear(5, 3)

    def forward(self, x):
        spectrum = torch.stft(x[:, 0], 8, 4, window=self.window, return_complex=False)
        return self.head((spectrum.square().sum(3) + 0.1).log().mean(2))


def make(name):
    torch.manual_seed(0)
    if name in MODELS:
        model = build_model(name, channels=2, length=16, classes=["a", "b", "c"])
    else:
        model = FOREIGN[name](2, 3, width=8) if name in FOREIGN else {"gru": Recurrent, "stft": Spectral}[name]()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
        for _ in range(20 * any(isinstance(module, nn.BatchNorm1d) for module in model.modules())):
            model(torch.randn(4, 2, 16))
    return model.eval()


@pytest.mark.filterwarnings("ignore:stft with return_complex")
@pytest.mark.parametrize("dynamo", EXPORTERS)
@pytest.mark.parametrize("name", [*MODELS, *FOREIGN, "gru", "stft"])
def test_an_export_has_onnxruntimes_outputs_and_its_sources_gradients(name, dynamo, tmp_path):
    source, x = make(name), randn(5, 2, 16)
    for free in (False,) if dynamo else (False, True):
        with frozen(source):
            path = export(source, x[: 1 + free], tmp_path / "net.onnx", dynamo=dynamo, free=free)
        model = load_onnx(path)
        (y, slope), expected = differentiate(model, x), differentiate(source, x)[1]
        torch.testing.assert_close(y[:4], deployed(path, x[:4], 1 + free), atol=1e-4, rtol=1e-4)
        assert (slope - expected).norm() < 1e-4 * expected.norm()
        assert not model.cache.needs_loop
        with frozen(model):
            assert type(Tuner(model, x).exact.kernels) is Kernels
        learned = sum(weight.numel() for weight in model.parameters())
        assert learned > 0.8 * sum(weight.numel() for weight in source.parameters())


@pytest.mark.parametrize("dynamo", EXPORTERS)
def test_s4_says_how_it_is_exported(dynamo, tmp_path):
    with pytest.raises(Exception, match=r"inside `with model\.state_space\.precomputed"):
        export(make("s4"), randn(1, 2, 16), tmp_path / "net.onnx", dynamo=dynamo)


def test_a_batch_norm_is_folded_in_a_file_with_a_fixed_batch(tmp_path):
    source, x = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Flatten()), randn(4, 2, 16)
    source(x)
    nn.init.normal_(source[1].weight), nn.init.normal_(source[1].bias)
    path = export(source, x[:1], tmp_path / "net.onnx", do_constant_folding=False)
    with frozen(model := load_onnx(path)):
        assert len(Tuner(model, x).exact.kernels.folds.norms) == 1


def test_local_functions_are_followed(tmp_path):
    source, x = make("inceptiontime"), randn(3, 2, 16)
    path = export(source, x[:1], tmp_path / "net.onnx", export_modules_as_functions={nn.Conv1d, nn.Linear})
    model = load_onnx(path)
    torch.testing.assert_close(differentiate(model, x), differentiate(source, x))
    for weight in model.parameters():
        weight.data *= 0.9
    torch.testing.assert_close(deployed(model.export(), x), model(x))
    assert len(model.weights) > 30


def test_pgd_is_as_strong_on_the_file_as_on_its_source(tmp_path):
    source, x = make("lstm"), randn(40, 2, 16)
    source.head.bias.data -= source(x).mean(0).detach()
    y, path = source(x).argmax(1), export(source, x[:1], tmp_path / "net.onnx")
    ours, theirs = (series.PGD(eps=0.1, steps=10)(model, x, y) for model in (load_onnx(path), source))
    assert torch.equal(ours.fooled, theirs.fooled) and 5 < ours.fooled.sum() < 35
    assert torch.equal(ours.fooled, deployed(path, ours.adversarial).argmax(1) != y)


class Ranked(nn.Module):
    """A head that keeps its best anchors and classes in the graph, as YOLOv10's does."""

    def __init__(self):
        super().__init__()
        self.down, self.head = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(11, 7, 1)

    def forward(self, x):
        features = nn.functional.interpolate(nn.functional.silu(self.down(x)), scale_factor=2.0)
        boxes, scores = self.head(torch.cat([features, x], 1)).flatten(2).transpose(1, 2).split([4, 3], 2)
        anchors = scores.amax(2).topk(10)[1].unsqueeze(2)
        scores, best = scores.sigmoid().gather(1, anchors.repeat(1, 1, 3)).flatten(1).topk(10)
        boxes = boxes.gather(1, anchors.repeat(1, 1, 4))[torch.arange(len(x))[:, None], best // 3]
        return torch.cat([boxes, scores[..., None], (best % 3)[..., None].float()], 2)


def test_a_head_that_ranks_its_boxes_runs_as_a_batch(tmp_path):
    torch.manual_seed(0)
    source, x = Ranked(), randn(3, 3, 8, 8)
    model = load_onnx(export(source, x[:1], tmp_path / "net.onnx"))
    torch.testing.assert_close(differentiate(model, x), differentiate(source, x))
    assert not model.cache.needs_loop
