"""PGD on exported ONNX files beside PGD on their source models: agreement, strength and time.

    python benchmarks/onnx_files.py UCR_FOLDER [--sets GunPoint] [--models rescnn lstm]

Each model is exported by both of torch's exporters, with a batch fixed at 1 and with one of any size. onnxruntime's
quantiser then makes int8 files of one export. Times are process times, of a whole call of the attack.
"""

import logging
import os
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import torch
from common import arguments, duration, heading, row
from foreign import FOREIGN

import feint
from feint import series
from feint.core.engine.frozen import frozen
from feint.importers.onnx import load_onnx
from feint.series.models import MODELS

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
SERIES, BUDGETS = 128, (0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2, 0.3)


def train(name, data, path):
    if name not in FOREIGN:
        if not path.exists():
            series.train(name, data.train, out=path, quiet=True)
        return feint.load(path).eval()
    torch.manual_seed(0)
    model, path = FOREIGN[name](data.train.x.shape[1], len(data.classes)), path.with_suffix(".pt")
    if not path.exists():
        optimiser = torch.optim.Adam(model.parameters(), 3e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 600)
        for _ in range(schedule.T_max):
            rows = torch.randint(len(data.train), (16,))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(data.train.x[rows]), data.train.y[rows]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            schedule.step()
        path.parent.mkdir(exist_ok=True)
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))
    return model.eval()


def export(model, x, path, *, dynamo, fixed):
    free = {"dynamic_shapes": ({0: "n"},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    with frozen(model):
        example, options = (x[:1], {}) if fixed else (x[:2], free)
        torch.onnx.export(model, (example,), path, input_names=["x"], dynamo=dynamo, verbose=False, **options)
    return path


def quantise(source, x, form):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rows = iter(x[:, None].numpy())

        def get_next(self):
            return next(({"x": batch} for batch in self.rows), None)

    path = source.with_name(f"{form}.onnx")
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        types = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantization.quantize_static(source, path, Reader(), quant_format=quantization.QuantFormat[form], **types)
    return path


def run_deployed(path, x):
    """onnxruntime's logits, a series at a time and without feint."""
    from onnxruntime import InferenceSession

    session = InferenceSession(path)
    return torch.cat([torch.from_numpy(session.run(None, {"x": batch})[0]) for batch in x[:, None].numpy()])


def differentiate(model, x):
    x = x.clone().requires_grad_()
    logits = model(x)
    return logits.detach(), torch.autograd.grad((logits[:, 0] - logits[:, 1]).sum(), x)[0]


def relative_error(ours, theirs):
    return f"{(ours - theirs).norm() / theirs.norm():.0e}"


def accuracy(logits, y):
    return float((logits.argmax(1) == y).float().mean())


def attack(model, x, y, eps):
    """The adversarial series, and the time of the whole call."""
    start = time.process_time()
    return series.PGD(eps=eps)(model, x, y).adversarial, time.process_time() - start


def choose_budget(model, x, y):
    """The least that halves the accuracy, since a difference in strength shows most there."""
    clean = accuracy(model(x), y)
    quick = (series.PGD(eps=eps, steps=5)(model, x, y) for eps in BUDGETS)
    return next((eps for eps, r in zip(BUDGETS, quick, strict=True) if 1 - r.fooled.float().mean() < clean * 0.6), 0.3)


def main():
    options = arguments(__doc__, [*MODELS, *FOREIGN], ["GunPoint"])
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    heading("Set", "Model", "eps", "File", "Outputs", "Gradients", "Clean", "Robust", "Time", "Ratio")
    for source in options.sets:
        data = series.load(options.ucr / source)
        x, y = data.test.x[:SERIES], data.test.y[:SERIES]
        for name in options.models:
            model = train(name, data, options.keep / f"{source}-{name}.safetensors")
            eps, (logits, slopes) = choose_budget(model, x, y), differentiate(model, x)
            adversarial, seconds = attack(model, x, y, eps)
            scores = accuracy(logits, y), accuracy(model(adversarial), y)
            row(source, name, eps, "source", "", "", *scores, duration(seconds), "")
            with tempfile.TemporaryDirectory() as folder:
                files = {}
                for dynamo, fixed in product((True, False), repeat=2):
                    kind = f"{'dynamo' if dynamo else 'TorchScript'}, batch {'1' if fixed else 'N'}"
                    files[kind] = export(model, x, Path(folder, f"{len(files)}.onnx"), dynamo=dynamo, fixed=fixed)
                for form in ("QDQ", "QOperator", "dynamic"):
                    files[f"int8, {form}"] = quantise(files["TorchScript, batch N"], data.train.x, form)
                for kind, path in files.items():
                    ours, theirs = differentiate(imported := load_onnx(path), x), run_deployed(path, x)
                    adversarial, taken = attack(imported, x, y, eps)
                    errors = relative_error(ours[0], theirs), relative_error(ours[1], slopes)
                    scores = accuracy(theirs, y), accuracy(run_deployed(path, adversarial), y)
                    row(source, name, eps, kind, *errors, *scores, duration(taken), f"{taken / seconds:.2f}x")


if __name__ == "__main__":
    main()
