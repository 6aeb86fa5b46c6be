"""What the audit and the hardening run need to know about detectors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import torch

from feint.audit.checks import Diagnostic
from feint.audit.task import Findings, HardeningFindings, Plan, Terms, count_tested
from feint.core.errors import choose, require
from feint.core.hardening import Hardened
from feint.core.progress import task
from feint.core.store import Origin
from feint.options import RunOptions, pick, with_defaults
from feint.options.video import AllOptions, AuditOptions, HardenOptions, ModelOptions, ThreatOptions
from feint.report import Report
from feint.video.attacks.base import Attack, Universal
from feint.video.attacks.perturbations import check_side
from feint.video.auditing import attacks, diagnostics, record, request, wording
from feint.video.auditing.case import Case
from feint.video.auditing.effort import EFFORTS
from feint.video.auditing.measures import Measures
from feint.video.auditing.probes import probe
from feint.video.auditing.sections import write_sections
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.hardening.training import adversarial_training, choose_threats
from feint.video.hardening.wording import compare
from feint.video.job import open_job
from feint.video.loading import divide
from feint.video.models.temporal import PRESETS
from feint.video.opening import NOT_A_YOLO, ClipSource, load_clips, load_detector
from feint.video.training import train, training_origin
from feint.video.yolo.detector import Yolo
from feint.video.yolo.files import PairDetector

NO_LOSS = (
    "This detector can be audited but not hardened: that needs its training loss, which feint doesn't have. "
    "Wrap its network in a module with a method loss(outputs, targets)."
)


class VideoTask:
    """Implements `feint.audit.task.Task`, which says what each method is for."""

    terms: ClassVar = Terms("video", "detector", "clips", "an attacked AP", "objects", "clean_ap", "attacked_ap")
    attack_type: ClassVar[type] = Attack
    audit_only: ClassVar[Sequence[str]] = [*AuditOptions.__annotations__.keys() - HardenOptions.__annotations__.keys()]
    audit_files: ClassVar[Sequence[str]] = [record.ARRAYS, *record.PICTURES.values()]
    hardening_files: ClassVar[Sequence[str]] = []

    def __init__(self, source: Any, data: ClipSource, test: ClipSource | None, given: Mapping[str, Any]) -> None:
        self.source, self.data, self.test, self.options = source, data, test, with_defaults(AllOptions, given)
        self.effort = choose("effort", self.options["effort"], EFFORTS)
        self.count, self.gated = count_tested(self.options, self.effort.tested), self.options["fail_under"] is not None
        self.threats = choose_threats(given["method"], given["threats"]) if "method" in given else []
        request.check_options(self.options)
        self._reviews: dict[Case, tuple[Measures, bool]] = {}

    @cached_property
    def loaded(self) -> Detector | None:
        head, names, weights = self.options["head"], self.options["names"], self.options["weights"]
        if isinstance(self.source, str) and self.source in PRESETS:
            require(not (head or names), NOT_A_YOLO)
            require(weights is None, "--weights is for a trained model. Pass yours with --model.")
            return None
        detector = load_detector(self.source, head, names, weights)
        require(not (self.threats and _lacks_loss(detector)), NO_LOSS)
        return self._adapt(detector)

    @cached_property
    def clips(self) -> tuple[Clips, Clips, Clips]:
        """The training clips as given, those of them that share no frame with a test clip, and the test clips."""
        given = load_clips(self.data, self.loaded, self.options)
        known, test = divide(given, self.test, self.options["seed"])
        require(len(test), f"{test.name} has no clips to test on.")
        require(test.labelled or not self.gated, f"--fail-under needs labels, and {test.name} has none.")
        require(test.labelled or not self.threats, f"{test.name} has no labels, so it can't show what hardening costs.")
        return (given.own_split() or [known])[0] if self.test is None else given, known, test

    def training_origin(self) -> Origin:
        return training_origin("audit", self.clips[1], self.options["seed"], self.options["effort"], name=self.source)

    def train(self) -> Detector:
        known, side = self.clips[1], self.options["patch_size"]
        check_side(1 if side is None else side, *known.shape)  # before the training, as far as it can be
        return self._adapt(Detector(train(known, preset=self.source, **pick(RunOptions, self.options))))

    @contextmanager
    def open_case(self, adapter: Detector, plan: Plan) -> Iterator[Case]:
        options, (_, known, test) = self.options, self.clips
        sample = test.sample(self.count, torch.Generator().manual_seed(options["seed"]))
        with open_job(adapter, sample, seed=options["seed"], device=options["device"], best=True) as job:
            job = replace(job, confidence=options["confidence"], strict=False)
            limits = request.read_limits(options, plan, job.clips)
            yield Case(job, known, limits, options["objective"], self.effort, options["seed"])

    def complete_plan(self, case: Case, plan: Plan) -> Plan:
        plan = plan or dict.fromkeys([*self.effort.attacks, *self.threats])
        # A gate vouches for the budget, and only this attack exhausts it.
        return {**plan, "instance-noise": plan.get("instance-noise")} if self.gated else plan

    def run_attack(self, case: Case, name: str, candidates: Sequence[Attack]) -> None:
        attacks.run_attack(case, name, candidates)

    def choose_fallbacks(self, case: Case, chosen: bool) -> Sequence[str]:
        return [attacks.WITHOUT_GRADIENTS] if case.blind else []

    def run_checks(self, case: Case) -> list[Diagnostic]:
        attacks.run_controls(case)
        with task("Checking the audit"):
            found = [*diagnostics.diagnose(case, self.gated), diagnostics.leakage(self.clips[2], self.clips[0])]
        covered = all(check.passed for check in found if check.check == "coverage")
        self._reviews[case] = Measures(case, probe(case)), covered
        return found

    def summarise(self, case: Case) -> Findings:
        (measures, covered), clips, (_, known, test) = self._reviews[case], case.test.clips, self.clips
        figures, listed = measures.figures, case.evidence.listed.items()
        kept, finding = wording.find_worst(figures)
        universal = {name: found.perturbation for name, found in listed if isinstance(found.attack, Universal)}
        settings = {"data": known.name, "test": clips.name, "objective": case.objective, "frames": clips.frames}
        hint = "If such a change could reach the detector, harden it:"
        if not (case.test.detector.has_loss and clips.labelled):
            hint = "Hardening needs labelled clips, and a detector with a method loss(outputs, targets). With both:"
        hardenable, model, notes = (
            not _lacks_loss(case.test.detector),
            case.test.detector.model,
            known.notes + test.notes,
        )
        if isinstance(model, Yolo):
            settings["head"], notes = model.head.name, [model.describe(clips.shape), *notes]
        return Findings(
            figures=figures,
            kept=kept,
            finding=finding,
            caveat=None if covered else "These attacks fail, but the strongest wasn't run",
            details=[*wording.give_details(figures), *dict.fromkeys(notes)],
            sections=partial(write_sections, measures),
            files=record.list_files(universal),
            products={"perturbations": universal},
            tested=f"{clips.name}, {len(clips)} test clips",
            settings=settings | {"stride": clips.stride, "size": clips.shape, "match": dict(case.test.detector.match)},
            data_hash=clips.digest(),
            hardening_hint=hint if hardenable else NO_LOSS,
            hardenable=hardenable,
            gate_eps=(wording.in_levels(case.limits.eps), case.limits.eps),
            gate_faults=wording.find_gate_faults(figures, self.options["fail_under"] or 0),
        )

    def hardening_inputs(self) -> object:
        return self.clips[1].digest(), self.threats, pick(ThreatOptions, self.options), pick(ModelOptions, self.options)

    def train_robust(self, adapter: Detector) -> Hardened:
        names = "method", "threats", "eps", "patch_size", "from_scratch", "updates", "effort", "seed", "device"
        settings: dict[str, Any] = {k: v for k, v in self.options.items() if k in names and v is not None}
        return adversarial_training(adapter, self.clips[1], resume_in=self.options["out"], **settings)

    def assess_hardening(self, case: Case, hardened: Hardened) -> Callable[[Report, Report], HardeningFindings]:
        return partial(compare, self.threats, self.options["out"])

    def _adapt(self, detector: Detector) -> Detector:
        return replace(detector, match=self.options["match"] or detector.match)


def _lacks_loss(detector: Detector) -> bool:
    """Whether feint itself wrapped the model, so that the user has no class to add a loss to."""
    return isinstance(detector.model, Yolo | PairDetector)
