"""Fourteen models on real data, trained once and kept in a folder. Settings are chosen on the `tuning` half alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
import zoo_models as models
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import feint
from feint import series
from feint.core.engine import seeded
from feint.core.training import fit
from feint.series.training import cross_entropy, sample_batches

BEATS = {"events": "atr", "window": 256, "channels": ["MLII"], "relabel": {"N": list("NLRej"), "V": list("VE")}}
UPDATES = 600


@cache
def load_data(folder, name):
    if name == "mitdb":
        return series.load(
            f"{folder}/mitdb@101,106,109,118,119,203,208,223", test=f"{folder}/mitdb@200,214,233", **BEATS
        )
    if name == "cwru":
        return series.load(folder / "cwru/train", test=folder / "cwru/test", window=1024, rate=12000, unit="g")
    if name == "watch":
        return series.load(
            folder / "watch.parquet", window="2s", hop="1s", id="recording", label="exercise", group="subject"
        )
    return series.load(folder / "ucr" / name)


@dataclass(frozen=True)
class Entry:
    """`make` takes the `Zoo`, the training series and the entry's name. `eps` fools about half of those series."""

    data: str
    eps: float
    make: Callable
    tuning: bool
    twin: Callable | None = None
    """For a model without gradients, makes one that has them, for the reference to transfer from."""


@dataclass(frozen=True)
class Zoo:
    folder: Path
    keep: Path

    def data(self, name):
        return load_data(self.folder, ZOO[name].data)

    def model(self, name):
        with seeded(0):
            return ZOO[name].make(self, self.data(name).train, name)

    def restore(self, name, train, into=None):
        """The model that is kept under this name, after `train` has made it if there is none."""
        path = self.keep / f"zoo-{name}.safetensors"
        if not path.exists():
            feint.save(train(), path)
        return feint.load(path, into=into).eval()


def network(build):
    def make(zoo, train, name):
        model = build(train.x, len(train.classes))

        def train_model():
            def loss(batch):
                return cross_entropy(model(batch["x"]), batch["y"])

            fit(model, loss, partial(sample_batches, train, 0), updates=UPDATES, rate=3e-3)
            return model

        return zoo.restore(name, train_model, model)

    return make


def builtin(kind):
    return lambda zoo, train, name: zoo.restore(name, lambda: series.train(kind, train, quiet=True))


def hardened(zoo, train, name):
    plain = zoo.model("convolutions")
    harden = partial(series.adversarial_training, plain, train, eps=0.1, updates=UPDATES, quiet=True)
    return zoo.restore(name, lambda: harden().model, plain)


def int8(zoo, train, name):
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Calibration(CalibrationDataReader):
        batches = iter(train.x[:512].split(64))

        def get_next(self):
            return next(({"x": batch.numpy()} for batch in self.batches), None)

    path, source = zoo.keep / f"zoo-{name}.onnx", zoo.keep / "zoo-convolutions.onnx"
    if not path.exists():
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(zoo.model("convolutions"), (train.x[:2],), source, dynamo=False, **names)
        quantize_static(source, path, Calibration())
    return series.load_onnx(path)


def bands(zoo, train, name):
    steps = FunctionTransformer(models.band_powers), StandardScaler(), LogisticRegression(max_iter=1000)
    return _fit_flat(make_pipeline(*steps), train)


def forest(zoo, train, name):
    features = FunctionTransformer(partial(models.statistics, channels=train.x.shape[1]))
    return _fit_flat(make_pipeline(features, RandomForestClassifier(50, random_state=0)), train)


def minirocket(zoo, train, name):
    from aeon.classification.convolution_based import MiniRocketClassifier

    head = make_pipeline(LogisticRegression(max_iter=1000))
    return MiniRocketClassifier(n_kernels=840, estimator=head, random_state=0).fit(train.x.numpy(), train.y.numpy())


def _fit_flat(pipeline, train):
    return pipeline.fit(train.x.flatten(1).numpy(), train.y.numpy())


ZOO = {
    "spectrogram": Entry("cwru", 0.002, network(models.spectrogram), tuning=True),
    "convolutions": Entry("mitdb", 0.03, network(models.convolutions), tuning=True),
    "hardened": Entry("mitdb", 0.13, hardened, tuning=True),
    "lstm": Entry("watch", 0.05, network(models.Recurrent), tuning=True),
    "patchtst": Entry("GunPoint", 0.06, builtin("patchtst"), tuning=True),
    "bands": Entry("cwru", 0.012, bands, tuning=True, twin=lambda zoo: models.BandTwin(zoo.model("bands"))),
    "forest": Entry("watch", 0.05, forest, tuning=True),
    "spectrum": Entry("cwru", 0.008, network(models.spectrum), tuning=False),
    "wide-kernels": Entry("cwru", 0.02, network(models.wide_kernels), tuning=False),
    "wavelets": Entry("mitdb", 0.006, network(models.wavelets), tuning=False),
    "transformer": Entry("watch", 0.07, network(models.Transformer), tuning=False),
    "s4": Entry("PowerCons", 0.35, builtin("s4"), tuning=False),
    "int8": Entry("mitdb", 0.03, int8, tuning=False, twin=lambda zoo: zoo.model("convolutions")),
    "minirocket": Entry("GunPoint", 0.02, minirocket, tuning=False),
}
