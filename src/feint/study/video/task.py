"""Video experiments: how their entries become jobs, and the functions that workers run for those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch

from feint import video
from feint.core import store
from feint.core.errors import require
from feint.core.fingerprint import fingerprint
from feint.core.hardening import LONGER
from feint.options.video import WORKING
from feint.report import Figure, printable
from feint.study.checks import check, keywords
from feint.study.entries import Entry
from feint.study.experiment import SECONDS, Experiment, Metric
from feint.study.jobs import Artifact, Hashed, Job
from feint.study.sources import Source
from feint.study.video.attacks import AttackSpec, build_attack
from feint.video import Added, Clips, PerInstance, Universal
from feint.video.attacks.noise import EPS, whole_levels
from feint.video.attacks.perturbations import check_side
from feint.video.evaluation import AttackedBatch, score_clips
from feint.video.hardening.methods import METHODS
from feint.video.hardening.training import choose_threats
from feint.video.job import open_job
from feint.video.opening import is_onnx
from feint.video.pictures import to_image, visualise
from feint.video.recipes import BUILDERS
from feint.video.training import count_updates, init_detector

if TYPE_CHECKING:
    import matplotlib.figure

KIND = "feint.study.video.work."
"""The start of each job's kind. Stored results are keyed by it, so it never changes."""
HUB, TEST_SHARE, PAGE_INCHES = "hf:", 0.25, 7.5
VIEW = {"frames": int, "classes": list[str]}
METRICS = {
    "map": Metric("mAP", "Average precision under the attack, as a mean over classes.", percent=True),
    "clean_map": Metric("Clean mAP", "Average precision with no attack, as a mean over classes.", percent=True),
    "vanished": Metric("Objects that vanished", "Found in the clean clips, and not under the attack.", digits=0),
    "invented": Metric("Objects invented", "False detections that the clean clips don't have.", digits=0),
    "hardening_seconds": Metric("Seconds of hardening", "The time of the training alone.", digits=0),
    "seconds": SECONDS,
}


@dataclass(frozen=True, eq=False)
class Splits:
    """With `mirror`, models also learn from mirror images of `train`. Perturbations are fitted without those."""

    train: Clips
    test: Clips
    mirror: bool

    def at(self, **view: Any) -> "Splits":
        return replace(self, train=self.train.at(**view), test=self.test.at(**view))

    @cached_property
    def for_training(self) -> Hashed:
        return _hash(self.train.mirrored() if self.mirror else self.train)

    @cached_property
    def for_fitting(self) -> Hashed:
        return _hash(self.train)

    @cached_property
    def for_testing(self) -> Hashed:
        return _hash(self.test)


@dataclass(frozen=True, kw_only=True)
class VideoExperiment(Experiment[Splits]):
    steps: int | None = None
    updates: int | None = None
    pictures: bool = False
    metrics: Sequence[str] = ("map",)

    METRICS, METHODS, PATH_TYPE = METRICS, METHODS, str | list[str]

    def load_data(self, entry: Entry, seed: int) -> Splits:
        check(entry.settings, keywords(video.load, "source") | {"test": self.PATH_TYPE, "mirror": bool})
        options, generator = entry.without("test", "mirror"), torch.Generator().manual_seed(seed)
        train = self._load_clips(entry.value, **options)
        if "test" in entry.settings:
            test = self._load_clips(entry.settings["test"], **options).at(classes=train.classes)
            shared = test.shared_with(train)
            require(not shared, f"{shared} test clips share frames with the training clips. Test on other footage.")
        else:
            train, test = video.divide(train) if train.own_split() else train.held_out(TEST_SHARE, generator)
        return Splits(train, test.sample(self.limit, generator), entry.settings.get("mirror", False))

    def plan_training(self, entry: Entry, data: Splits, seed: int) -> tuple[Job, Splits]:
        given = self._training_settings(entry, VIEW | keywords(video.train, "clips", "preset"), data, 1, seed)
        data = data.at(**{name: given.pop(name, None) for name in VIEW})
        arguments = {"clips": data.for_training, "settings": given | {"preset": entry.value}}
        size = init_detector(data.train, entry.value, size=given.get("size")).size
        return Job(KIND + "train", "", _train, arguments), data.at(size=size)

    def load_model(self, entry: Entry, data: Splits) -> tuple[Any, Hashed, Splits]:
        check(entry.settings, {"classes": VIEW["classes"]})
        if on_hub := entry.value.startswith(HUB):
            source, model = Source(entry.value, self.folder, {}, _load_detector), _load_detector(entry.value)
        else:
            source, model = Source.pin(entry.value, self.folder, _load_detector)
        classes = entry.settings.get("classes", model.classes if isinstance(model, video.TemporalDetector) else None)
        with open_job(model, data.test.at(classes=classes)) as job, torch.no_grad():
            data = replace(data, train=job.on(data.train).clips, test=job.clips).at(classes=job.clips.classes)
            outputs = job.detector(job.on(data.train or data.test).batch([0])["x"])
        return model, Hashed(source, fingerprint(model, outputs) if on_hub else source.digest(outputs, model)), data

    def plan_hardening(self, entry: Entry, data: Splits, seed: int) -> Job:
        types = keywords(video.adversarial_training, "model", "clips", "method")
        settings = self._training_settings(entry, types, data, LONGER, seed) | {"method": entry.value}
        check_side(settings.get("patch_size", 1), *data.train.shape)
        settings["threats"] = choose_threats(entry.value, settings.get("threats"))
        settings["eps"] = whole_levels(settings.get("eps", EPS))
        return Job(KIND + "harden", "", _harden, {"clips": data.for_training, "settings": settings})

    def plan_attack(self, entry: Entry, data: Splits, seed: int) -> list[Job]:
        spec = AttackSpec.parse(entry, self, data.test)
        shared: dict[str, Any] = {"row": spec and Hashed(spec, spec.digest()), "seed": seed}
        if spec and not spec.control and isinstance(build_attack(spec), Universal):
            whole = replace(spec, keep=None)
            arguments = {"row": Hashed(whole, whole.digest()), "seed": seed, "clips": data.for_fitting}
            shared["fitted"] = Job(KIND + "fit", f"the fitting of {entry.name} to", _fit, arguments)
        jobs = [Job(KIND + "score", f"{entry.name} against", _score, shared | {"clips": data.for_testing})]
        if self.pictures and seed == self.seeds[0]:
            clip = _hash(data.test.sample(1, torch.Generator().manual_seed(0)))
            jobs.append(Job(KIND + "picture", f"a picture of {entry.name} against", _render, shared | {"clips": clip}))
        return jobs

    def draw_pictures(self, model: str, pictures: Mapping[str, Artifact]) -> Figure:
        height, width, _ = safetensors.torch.load(next(iter(pictures.values())).tensors)["frame"].shape
        caption = (
            f"{model}. Left: a test clip's last frame, with the detections of confidence {WORKING} or more. Right: the "
            "patch, or the noise stretched to the full range of colours."
        )
        size = PAGE_INCHES, len(pictures) * (0.3 + PAGE_INCHES / 2 * height / width)
        return Figure(partial(_draw, pictures), caption, size, photo=True)

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        blind = "Some detectors pass no gradient, so attacks that need one have no mAP there. Add query-noise."
        return [*super().caveats(rows), *[blind] * any(row["without_gradient"] for row in rows)]

    def _load_clips(self, paths: str | list[str], size: Any = None, classes: Any = None, **options: Any) -> Clips:
        listed = [paths] if isinstance(paths, str) else paths
        sources = (p if p.partition("@")[0] == "synthetic" else str(self.root / Path(p).expanduser()) for p in listed)
        clips: Clips = self.memo(video.load, tuple(sources), **options)
        return clips.at(size=size, classes=classes)

    def _training_settings(self, entry: Entry, types: Any, data: Splits, times: int, seed: int) -> dict[str, Any]:
        settings = ({"updates": self.updates} if self.updates else {}) | entry.settings
        updates = times * count_updates(data.train.mirrored() if data.mirror else data.train, self.effort)
        return self.training_settings(settings, types, updates, seed)


def _train(clips: Clips, settings: Mapping[str, Any], device: torch.device) -> Artifact:
    return Artifact({}, store.serialise(video.train(clips, device=device, **settings)))


def _harden(model: Artifact | Source, clips: Clips, settings: Mapping[str, Any], device: torch.device) -> Artifact:
    hardened = video.adversarial_training(model.open(), clips, device=device, **settings)
    return Artifact({"hardening_seconds": hardened.seconds}, store.serialise(hardened.model))


def _fit(model: Artifact | Source, clips: Clips, row: AttackSpec, seed: int, device: torch.device) -> Artifact:
    with open_job(model.open(), clips, seed=seed, device=device) as job:
        values = build_attack(row, seed).fit_on(replace(job, strict=False)).values
    return Artifact({}, safetensors.torch.save({"values": values.contiguous()}))


def _score(**arguments: Any) -> Artifact:
    clean, attacked, blind = _evaluate(**arguments)
    figures = {
        "clips": len(arguments["clips"]),
        "clean_map": clean.map,
        "map": None if blind else attacked.map,
        **{f"ap_{name}": None if blind else ap for name, ap in attacked.ap.items()},
        "vanished": attacked.vanished(clean),
        "invented": attacked.invented(clean),
        "without_gradient": blind,
    }
    return Artifact(figures | getattr(arguments["model"], "figures", {}))


def _render(**arguments: Any) -> Artifact:
    """The one clip's last frame under attack, what is detected there, and the perturbation spread over 0 to 255."""
    seen: list[AttackedBatch] = []
    (found,) = _evaluate(**arguments, watch=seen.append)[1].detections
    images = {"frame": to_image(seen[-1].x[0, -1])}
    if (change := seen[-1].perturbation) is not None:
        values = change.values.reshape(-1, *change.values.shape[-3:])
        last = values[max((step for step, frame in enumerate(values) if frame.any()), default=-1)]
        images["change"] = visualise(Added(last[None])) if isinstance(change, Added) else to_image(last)
    pixels = {name: torch.from_numpy(image).contiguous() for name, image in images.items()}
    return Artifact({"boxes": found.boxes[found.scores >= WORKING].tolist()}, safetensors.torch.save(pixels))


def _evaluate(
    model: Artifact | Source,
    clips: Clips,
    row: AttackSpec | None,
    seed: int,
    device: torch.device,
    fitted: Artifact | None = None,
    watch: Callable[[AttackedBatch], None] = lambda batch: None,
) -> tuple[Any, Any, bool]:
    """The clean scores, the attacked ones, and whether the attack needed a gradient and got none."""
    threat: Any = row and build_attack(row, seed)
    with open_job(model.open(), clips, seed=seed, device=device) as job:
        job, blind = replace(job, strict=False), bool(row and not row.control and threat.gradients and job.blind)
        clean = score_clips(job, None, watch)
        if row and not isinstance(threat, PerInstance):
            values = fitted and safetensors.torch.load(fitted.tensors)["values"]
            threat = threat.perturbation(values) if fitted else threat.control(job.batch([0])["x"])
            threat = threat if row.keep is None else threat.only(row.keep)
        return clean, score_clips(job, threat, watch) if row else clean, blind


def _draw(pictures: Mapping[str, Artifact], figure: "matplotlib.figure.Figure") -> None:
    rows = figure.subplots(len(pictures), 2, squeeze=False)
    for (left, right), (attack, picture) in zip(rows, pictures.items(), strict=True):
        images = safetensors.torch.load(picture.tensors)
        left.imshow(images["frame"].numpy())
        left.set(title=printable(attack), autoscale_on=False)
        for x1, y1, x2, y2 in picture.figures["boxes"]:
            left.plot([x1, x2, x2, x1, x1], [y1, y1, y2, y2, y1], color="lime", linewidth=0.8)
        if "change" in images:
            right.imshow(images["change"].numpy(), interpolation="nearest")
        left.axis("off")
        right.axis("off")


def _load_detector(text: str) -> Any:
    if is_onnx(text):
        return video.load_onnx(text)
    return video.load_hub(text.removeprefix(HUB)) if text.startswith(HUB) else store.load_model(text, BUILDERS)


def _hash(clips: Clips) -> Hashed:
    return Hashed(clips, clips.digest())
