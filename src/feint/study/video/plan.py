"""From a video experiment to its cells, and the detectors and perturbations that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import torch

from feint import video
from feint.core.errors import choose, require
from feint.core.store import opened
from feint.report import Figure
from feint.study.checks import check, check_counts, keywords
from feint.study.entries import Entry
from feint.study.experiment import NONE, SET_BY_THE_STUDY, Cell, Experiment, Metric
from feint.study.fingerprints import hash_state
from feint.study.sources import Source, is_source
from feint.study.subjects import Subject
from feint.study.tasks import Hashed, Product, Task
from feint.study.video import work
from feint.study.video.attacks import KINDS, Row
from feint.study.video.pictures import gallery
from feint.video import Added, Clips, Detector, Universal
from feint.video.attacks.noise import EPS, whole_levels
from feint.video.attacks.perturbations import check_side, frame_mask
from feint.video.hardening.methods import METHODS
from feint.video.hardening.training import LONGER, threats_for
from feint.video.recipes import BUILDERS
from feint.video.stage import staged
from feint.video.training import planned_updates, untrained

TEST_SHARE = 0.25
VIEW = {"frames": int, "classes": list[str]}
Paths = str | list[str]


@dataclass(frozen=True, eq=False)
class _Footage:
    """Models learn from `train`, mirrored too if so asked. Perturbations are fitted on it as it is."""

    train: Clips
    test: Clips
    mirror: bool

    def at(self, **view: Any) -> "_Footage":
        return replace(self, train=self.train.at(**view), test=self.test.at(**view))

    @cached_property
    def lessons(self) -> Hashed:
        return _hashed(self.train.mirrored() if self.mirror else self.train)

    @cached_property
    def known(self) -> Hashed:
        return _hashed(self.train)

    @cached_property
    def tested(self) -> Hashed:
        return _hashed(self.test)

    @cached_property
    def example(self) -> Hashed:
        return _hashed(self.test.sample(1, torch.Generator().manual_seed(0)))


@dataclass(frozen=True, kw_only=True)
class VideoExperiment(Experiment):
    steps: int | None = None
    updates: int | None = None
    pictures: bool = False
    metrics: Sequence[str] = ("map",)

    METRICS: ClassVar[dict[str, Metric]] = {
        "map": Metric("mAP", "Average precision under the attack, as a mean over classes.", percent=True),
        "clean_map": Metric("Clean mAP", "Average precision with no attack, as a mean over classes.", percent=True),
        "vanished": Metric("Objects that vanished", "Found in the clean clips, and not under the attack.", digits=0),
        "invented": Metric("Objects invented", "False detections that the clean clips don't have.", digits=0),
        "hardening_seconds": Metric("Seconds of hardening", "The time of the training alone.", digits=0),
        "seconds": Metric("Seconds", "The time that the cell took.", digits=1),
    }
    averaged = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(vars(self), "steps", "updates")

    def cells(self) -> Iterator[Cell]:
        for seed in self.seeds:
            for name, footage in self.each("data", "path", partial(self._data, seed), Paths).items():
                for model, planned in self.each("models", "model", partial(self._model, footage, name, seed)).items():
                    yield from self._cells({"data": name, "model": model}, *planned, seed)

    def caveats(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        blind = "Some detectors pass no gradient, so an attack that fails shows no robustness there. Add query-noise."
        return [*super().caveats(rows), *[blind] * any(row["without_gradient"] for row in rows)]

    def pictures_of(self, cells: Sequence[Cell], made: Callable[[Task], Product | None]) -> list[Figure]:
        examples: dict[str, dict[str, Product]] = {}
        for cell in cells:
            if cell.picture and (example := made(cell.picture)):
                model = "{model} on {data}, hardening: {hardening}".format_map(cell.labels)
                examples.setdefault(model, {})[cell.labels["attack"]] = example
        return [gallery(*pair) for pair in examples.items()]

    def _cells(self, labels: dict[str, str], plain: Subject, footage: _Footage, seed: int) -> Iterator[Cell]:
        rows = self.each("attacks", "attack", partial(self._attack, footage.test))
        subjects = self.each("hardening", "method", partial(self._hardened, plain, footage, seed))
        for (method, subject), (attack, row) in product(subjects.items(), rows.items()):
            yield self._cell({**labels, "hardening": method, "attack": attack, "seed": seed}, subject, footage, row)

    def _data(self, seed: int, entry: Entry) -> _Footage:
        check(entry.settings, keywords(video.load, "source") | {"test": Paths, "mirror": bool})
        reading, generator = entry.without("test", "mirror"), torch.Generator().manual_seed(seed)
        train = self._clips(entry.what, **reading)
        if "test" in entry.settings:
            test = self._clips(entry.settings["test"], **reading).at(classes=train.classes)
            shared = test.shared_with(train)
            require(not shared, f"{shared} test clips share frames with the training clips. Test on other footage.")
        else:
            train, test = train.held_out(TEST_SHARE, generator)
        return _Footage(train, test.sample(self.limit, generator), entry.settings.get("mirror", False))

    def _clips(self, paths: Paths, size: Any = None, classes: Any = None, **shape: int) -> Clips:
        listed = [paths] if isinstance(paths, str) else paths
        sources = (p if p.partition("@")[0] == "synthetic" else str(self.root / Path(p).expanduser()) for p in listed)
        clips: Clips = self.once(video.load, tuple(sources), **shape)
        return clips.at(size=size, classes=classes)

    def _model(self, footage: _Footage, data: str, seed: int, entry: Entry) -> tuple[Subject, _Footage]:
        label = f"{entry.name} on {data}, seed {seed}"
        if is_source(entry.what):
            return self._own_model(footage, label, entry)
        check(entry.settings, VIEW | keywords(video.train, "clips", "preset", *SET_BY_THE_STUDY))
        check_counts(entry.settings, "updates")
        footage = footage.at(**{name: entry.settings.get(name) for name in VIEW})
        settings = self._planned(entry.without(*VIEW), footage, 1, seed) | {"preset": entry.what}
        size = untrained(footage.train, entry.what, size=settings.get("size")).size
        subject = Subject(label, Task(label, work.train, {"clips": footage.lessons, "settings": settings}))
        return subject, footage.at(size=size)

    def _own_model(self, footage: _Footage, label: str, entry: Entry) -> tuple[Subject, _Footage]:
        check(entry.settings, {"classes": VIEW["classes"]})
        if entry.what.startswith(work.HUB):
            source, model = None, work.opened(entry.what)
        else:
            source, model = Source.pin(entry.what, self.folder, partial(opened, builders=BUILDERS))
        own = not isinstance(model, video.TemporalDetector)
        detector, classes = Detector.of(model), entry.settings.get("classes", None if own else model.classes)
        with staged(detector, footage.test.at(classes=classes)) as stage:
            footage = footage.at(size=stage.clips.shape, frames=detector.frames, classes=stage.clips.classes)
            with torch.no_grad():
                answers = stage.detector(stage.on(footage.train or footage.test).batch([0])["x"])
        if source is None:
            return Subject(label, Hashed(entry.what, hash_state((model, answers), self.folder)[0]), own), footage
        return Subject(label, source.hashed(model, answers), own), footage

    def _hardened(self, plain: Subject, footage: _Footage, seed: int, entry: Entry) -> Subject:
        if choose("method", entry.what, {NONE: None, **METHODS}) is None:
            check(entry.settings, {})
            return plain
        check(entry.settings, keywords(video.adversarial_training, "model", "clips", "method", *SET_BY_THE_STUDY))
        check_counts(entry.settings, "updates")
        check_side(entry.settings.get("patch_size", 1), *footage.train.shape)
        settings = self._planned(entry.settings, footage, LONGER, seed) | {
            "method": entry.what,
            "threats": threats_for(entry.what, entry.settings.get("threats")),
            "eps": whole_levels(entry.settings.get("eps", EPS)),
        }
        return plain.hardened(entry.name, work.harden, {"clips": footage.lessons, "settings": settings})

    def _planned(self, settings: Mapping[str, Any], footage: _Footage, times: int, seed: int) -> dict[str, Any]:
        usual = {"updates": self.updates} if self.updates else {}
        default = times * planned_updates(footage.lessons.value, self.effort)
        return self.capped({**usual, **settings}, "updates", default) | {"effort": self.effort, "seed": seed}

    def _attack(self, clips: Clips, entry: Entry) -> Row | None:
        if is_source(entry.what):
            row = Row(Source.pin(entry.what, self.folder)[0], entry.without("keep"), entry.settings.get("keep"))
        elif choose("attack", entry.what, {NONE: None, **KINDS}):
            row = Row(entry.what, entry.without("keep"), entry.settings.get("keep"))
        else:
            check(entry.settings, {})
            return None
        attack, x = row.built(), torch.zeros(()).expand(1, clips.frames, 3, *reversed(clips.shape))
        attack.space(x)
        start = attack.start(x, torch.Generator())
        if row.keep is not None:
            check({"keep": row.keep}, {"keep": list[int]})
            is_noise = isinstance(attack, Universal) and isinstance(attack.perturbation(start), Added)
            require(is_noise, "keep is for universal noise. Remove it.")
            frame_mask(row.keep, clips.frames)
        steps = self.steps if self.steps and isinstance(attack, Universal) and not row.control else attack.steps
        return replace(row, settings=self.capped({"steps": steps, **row.settings}, "steps", steps))

    def _cell(self, labels: dict[str, Any], subject: Subject, footage: _Footage, row: Row | None) -> Cell:
        name, needs = labels["attack"], {}
        shared = {"row": row and Hashed(row, row.digest()), "seed": labels["seed"]}
        if row and not row.control and isinstance(row.built(), Universal):
            whole = replace(row, keep=None)
            fitting = {"row": Hashed(whole, whole.digest()), "clips": footage.known}
            needs["fitted"] = subject.task(f"the fitting of {name} to", work.fit, shared | fitting)
        task = subject.task(f"{name} against", work.score, shared | {"clips": footage.tested}, needs)
        if not self.pictures or labels["seed"] != self.seeds[0]:
            return Cell(labels, task)
        example = shared | {"clips": footage.example}
        return Cell(labels, task, subject.task(f"a picture of {name} against", work.picture, example, needs))


def _hashed(clips: Clips) -> Hashed:
    return Hashed(clips, clips.digest())
