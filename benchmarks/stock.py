"""The data and the trained models that the speed table needs, made once and kept in a folder."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
from foreign import FOREIGN

import feint
from feint import series, video
from feint.core.engine import seeded
from feint.core.training import fit
from feint.series.metrics import TrainStats, default_eps
from feint.series.models import MODELS
from feint.series.monitors.neural import Discriminator
from feint.series.training import cross_entropy, sample_batches

FREEZER = "FreezerRegularTrain"
HARDENED = [f"{name}-hardened" for name in MODELS]
FRAMES = {"tiny": (640, 192), "paper": (1224, 370)}
NAMES = [*MODELS, *HARDENED, *FOREIGN, "discriminator", "freezer", *FRAMES]
UPDATES = {"hardened": 200, "inceptiontime": 150, "lstm": 400, "discriminator": 200, "tiny": 300, "paper": 30}


@dataclass(frozen=True)
class Stock:
    """With `updates`, every model trains for that many."""

    folder: Path
    device: torch.device
    ucr: Path | None = None
    updates: int | None = None

    @property
    def has_freezer(self):
        return self.ucr is not None and (self.ucr / FREEZER).is_dir()

    def data(self, name):
        return _data(self.ucr / FREEZER if name == "freezer" else "GunPoint")

    def eps(self, name):
        return float(default_eps(TrainStats(self.data(name).train), "linf"))

    def clips(self, preset):
        """One from each synthetic street."""
        clips = video.load("synthetic", size=FRAMES[preset])
        return clips.subset(range(0, len(clips), 10))

    def model(self, name):
        """On the device, in evaluation mode, with weights that take gradients."""
        stem = f"{FREEZER}-rescnn" if name == "freezer" else f"{'synthetic' if name in FRAMES else 'GunPoint'}-{name}"
        path = self.folder / f"{stem}.safetensors"
        if not path.exists():
            with seeded(0):
                feint.save(self._trained(name), path)
        return feint.load(path, into=self._foreign(name) if name in FOREIGN else None).to(self.device).eval()

    def _trained(self, name):
        train, shared = self.data(name).train, {"device": self.device, "quiet": True}
        updates = self.updates or UPDATES.get(name.rpartition("-")[2])
        if name in FRAMES:
            return video.train(video.load("synthetic", size=FRAMES[name]), preset=name, updates=updates, **shared)
        if name in HARDENED:
            plain = self.model(name.removesuffix("-hardened"))
            return series.adversarial_training(plain, train, updates=updates, **shared).model
        if name in FOREIGN:
            return _fitted(self._foreign(name).to(self.device), train, updates)
        if name == "discriminator":
            return self._discriminator(train, updates)
        return series.train("rescnn" if name == "freezer" else name, train, updates=updates, **shared)

    def _foreign(self, name):
        train = self.data(name).train
        return FOREIGN[name](train.x.shape[1], len(train.classes))

    def _discriminator(self, train, updates):
        tampered = series.IFGSM(steps=10)(self.model("rescnn"), train.x, train.y).adversarial
        monitor = Discriminator(*train.x.shape[1:]).to(self.device)
        monitor.learn(train.x, tampered[None], torch.Generator().manual_seed(0), updates)
        return monitor


@cache
def _data(source):
    return series.load(source)


def _fitted(model, train, updates):
    def loss(batch):
        return cross_entropy(model(batch["x"]), batch["y"])

    fit(model, loss, partial(sample_batches, train, 0), updates=updates, rate=3e-3)
    return model
