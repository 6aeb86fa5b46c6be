"""What the wide benchmark times. A case sets itself up in a `Room`, and returns the function to time."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import generated
import torch
from foreign import FOREIGN
from generated import streets, waves
from loops import frames, passes

from feint import series, video
from feint.series import training
from feint.series.hardening.methods import METHODS as SERIES_METHODS
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.video.hardening.methods import METHODS as VIDEO_METHODS
from feint.video.training import init_detector

SMALL, FULL_SIZE = (320, 96), (1242, 375)
SHAPES = {
    "1 series": {"count": 1},
    "20,000 of length 24": {"count": 20_000, "length": 24},
    "4 of length 5,000": {"count": 4, "length": 5_000},
    "32 of 60 channels and 10 classes": {"count": 32, "channels": 60, "classes": 10},
}
ATTACKS = {
    "Noise": lambda known, model: series.Noise(eps=0.1),
    "IFGSM": lambda known, model: series.IFGSM(steps=10),
    "PGD": lambda known, model: series.PGD(eps=0.1, steps=10),
    "PGD, concealed": lambda known, model: series.PGD(
        eps=0.1, steps=10, conceal=series.Harmonic(), guides=_guides(known)
    ),
    "Minimal": lambda known, model: series.Minimal(steps=3),
    "SGM": lambda known, model: series.SGM(eps=0.1, steps=10),
    "SimBA": lambda known, model: series.SimBA(queries=30),
    "Transfer": lambda known, model: series.Transfer(surrogates=[model]),
    "Boundary": lambda known, model: series.Boundary(reference=known, queries=60),
    "Natural": lambda known, model: series.Natural(reference=known, steps=3, guides=_guides(known)),
    "NaturalBlackbox": lambda known, model: series.NaturalBlackbox(reference=known, queries=60),
}
VIDEO_ATTACKS = video.Noise, video.Patch, video.InstanceNoise, video.InstancePatch, video.QueryNoise


@dataclass(frozen=True)
class Room:
    """A device, and an empty folder."""

    device: torch.device
    folder: Path


def _classifier(room, name, data):
    """Untrained, which costs the same where no series stops early."""
    if name in FOREIGN:
        return FOREIGN[name](data.x.shape[1], len(data.classes)).to(room.device).eval()
    return training.init_network(name, data).to(room.device).eval()


def _trained(room, data):
    return series.train("rescnn", data, updates=20, device=room.device, quiet=True).to(room.device)


def _guides(known):
    return [series.fit_monitor("outlier", known)]


def _detector(room, clips):
    return init_detector(clips, "tiny", size=clips.shape).to(room.device).eval()


def model(name, shape, room, steps=1):
    data = waves(**shape)
    attack = series.PGD(eps=0.1, steps=steps, early_stop=False)
    return partial(attack, _classifier(room, name, data), data.x, data.y)


def plain_model(name, shape, room, steps):
    data = waves(**shape)
    size = len(data) if room.device.type == "cuda" else 32
    return partial(passes, _classifier(room, name, data).requires_grad_(False), data.x.to(room.device), steps, size)


def attack(name, shape, room):
    known, data = waves(**shape | {"count": 40}), waves(**shape)
    network = _trained(room, known)
    return partial(
        ATTACKS[name](known, network), network, data.x, series.Noise(eps=0)(network, data.x, data.y).predicted
    )


def monitor_fit(name, shape, room):
    data = waves(**shape)
    return partial(
        series.fit_monitor, name, data, data.x + 0.05 * torch.randn_like(data.x), folds=1, device=room.device
    )


def monitor_score(name, shape, room):
    data, known = waves(**shape), waves(**shape | {"count": 16}).x
    monitor = MONITORS[name](*known.shape[1:]).to(room.device)
    brief = {"updates": 1} if hasattr(monitor, "network") else {}
    monitor.learn(known, (known + 0.05 * torch.randn_like(known))[None], torch.Generator().manual_seed(0), **brief)
    return partial(monitor.score, data.x)


def series_hardening(method, name, shape, room):
    data = waves(**shape)
    settings = {"method": method, "updates": 3, "device": room.device, "quiet": True}
    return partial(series.adversarial_training, _classifier(room, name, data), data, **settings)


def video_hardening(method, room):
    clips = streets(80, SMALL).subset(range(0, 80, 10))
    settings = {"method": method, "updates": 2, "device": room.device, "quiet": True}
    return partial(video.adversarial_training, _detector(room, clips), clips, **settings)


def video_attack(kind, count, size, room, steps=2):
    clips = streets(count, size)
    frames(clips, range(min(count, 4)), "cpu")
    threat, detector = kind(steps=steps), _detector(room, clips)
    if isinstance(threat, video.Universal):
        return partial(threat.fit, detector, clips)
    return partial(video.evaluate, detector, clips, threat)


def plain_detector(count, size, room, steps):
    clips = streets(count, size)
    detector = _detector(room, clips).requires_grad_(False)

    def run():
        for start in range(0, count, 4):
            passes(detector, frames(clips, range(start, min(start + 4, count)), room.device), steps, 4)

    return run


def index(layout, count, room):
    generated.LAYOUTS[layout](room.folder, count)
    return partial(video.load, room.folder)


def decode(layout, count, room):
    clips = streets(count, FULL_SIZE) if layout == "synthetic" else index(layout, count, room)()
    return partial(frames, clips, range(count), "cpu")


def mean_ap(count, room):
    given = generated.judged(count)
    return lambda: video.Scores(*given).map


def page(room):
    data = waves(24, length=24)
    report = series.audit(_trained(room, data), series.Data(data.x, data.y), attacks="pgd", effort="quick", quiet=True)
    return partial(report.save, room.folder / "report")


WIDE = {"count": 8, "channels": 60, "classes": 10}
LONG = {"count": 2, "length": 1_000}
GROUPS = {
    "models": {
        f"1 PGD step, {name}: {label}": partial(model, name, shape)
        for name in [*MODELS, *FOREIGN]
        for label, shape in SHAPES.items()
        if name != "inceptiontime" or shape["count"] < 1_000
    }
    | {"1 PGD step, rnn-attention: 4 of length 2,000": partial(model, "rnn-attention", {"count": 4, "length": 2_000})},
    "attacks": {
        f"{name}: {label}": partial(attack, name, shape)
        for name in ATTACKS
        for label, shape in {"8 of 60 channels and 10 classes": WIDE, "2 of length 1,000": LONG}.items()
    },
    "monitors": {
        **{
            f"fit {name}: 64 of length 24": partial(monitor_fit, name, {"count": 64, "length": 24}) for name in MONITORS
        },
        **{
            f"score {name}: {label}": partial(monitor_score, name, shape)
            for name in MONITORS
            for label, shape in list(SHAPES.items())[1:]
        },
    },
    "hardening": {
        **{
            f"3 updates of {method}, {name}: {label}": partial(series_hardening, method, name, shape)
            for method in SERIES_METHODS
            for name, label, shape in [
                ("rescnn", "20 of 60 channels and 10 classes", WIDE | {"count": 20}),
                ("lstm", "32 of length 24", {"count": 32, "length": 24}),
            ]
        },
        **{f"2 updates of {method}, tiny: 320x96": partial(video_hardening, method) for method in VIDEO_METHODS},
    },
    "detectors": {
        f"2 steps of {kind.__name__}: {count} clip(s) of {size[0]}x{size[1]}": partial(video_attack, kind, count, size)
        for kind in VIDEO_ATTACKS
        for count, size in ((1, SMALL), (4, FULL_SIZE))
    },
    "readers": {
        **{f"index {layout}: 2,000 clips": partial(index, layout, 2_000) for layout in generated.LAYOUTS},
        **{f"decode {name}: 8 full-size clips": partial(decode, name, 8) for name in [*generated.LAYOUTS, "synthetic"]},
    },
    "map": {f"{count:,} clip(s), 100 detections each": partial(mean_ap, count) for count in (1, 2_000)},
    "report": {"save a quick audit's page": page},
}


def _series_growth(name, small, key):
    shapes = small, small | {key: 10 * small[key]}
    return [partial(case, name, shape, steps=3) for case in (model, plain_model) for shape in shapes]


GROWTH = {
    "series: rescnn, from 32": _series_growth("rescnn", {"count": 32}, "count"),
    **{f"length: {name}, from 150": _series_growth(name, {"count": 4, "length": 150}, "length") for name in MODELS},
    "clips: tiny, from 4": [
        partial(case, count, SMALL, steps=3)
        for case in (partial(video_attack, video.InstancePatch), plain_detector)
        for count in (4, 40)
    ],
}
"""Each has feint's case, small and ten times as large, then the plain model's."""
