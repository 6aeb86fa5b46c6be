"""What the audit and the hardening run need to know about time-series classifiers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import torch

from feint.audit.attack import list_attacks
from feint.audit.checks import Diagnostic
from feint.audit.comparison import Measure
from feint.audit.task import Findings, HardeningFindings, Plan, Terms, count_tested
from feint.core.errors import choose, require
from feint.core.fingerprint import fingerprint_parameters
from feint.core.hardening import Hardened
from feint.core.state import digest
from feint.core.store import Origin, load_model
from feint.options import RunOptions, pick, with_defaults
from feint.options.series import AllOptions, AuditOptions, HardenOptions, ModelOptions, ThreatOptions
from feint.report import Report
from feint.series.attacks.base import Attack
from feint.series.attacks.noise import CONTROL, Noise
from feint.series.auditing import diagnostics, questions, request, wording
from feint.series.auditing.case import Case
from feint.series.auditing.effort import EFFORTS, STANDARD
from feint.series.auditing.measures import Measures
from feint.series.auditing.sections import write_sections
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.gradients import Differences, gives_no_gradient
from feint.series.hardening import guard
from feint.series.hardening import wording as hardening_wording
from feint.series.hardening.methods import METHODS
from feint.series.hardening.training import adversarial_training
from feint.series.metrics import TrainStats
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.series.opening import load_classifier, prepare_for_data
from feint.series.recipes import BUILDERS
from feint.series.training import train, training_origin

ARRAYS = "adversarial.npz"
WITHOUT_GRADIENTS = ("boundary", "natural-blackbox", "transfer", "simba")


class SeriesTask:
    """Implements `feint.audit.task.Task`, which says what each method is for."""

    terms: ClassVar = Terms(
        "series", "model", "series", "a robust accuracy", "series", "clean_accuracy", "robust_accuracy"
    )
    attack_type: ClassVar[type] = Attack
    audit_only: ClassVar[Sequence[str]] = [*AuditOptions.__annotations__.keys() - HardenOptions.__annotations__.keys()]
    audit_files: ClassVar[Sequence[str]] = [ARRAYS]
    hardening_files: ClassVar[Sequence[str]] = [hardening_wording.MONITOR]

    def __init__(self, source: Any, data: Data, given: Mapping[str, Any]) -> None:
        require(isinstance(data, Data), "data must come from series.load(...) or series.Data(x, y).")
        self.source, self.data, self.options = source, data, (options := with_defaults(AllOptions, given))
        self.effort, self.stats = choose("effort", options["effort"], EFFORTS), TrainStats(data.train)
        self.limits, self.target = (
            request.read_limits(options, data, self.stats),
            request.read_target(options["target"], data),
        )
        choose("method", options["method"], METHODS)
        require(options["queries"] is None or options["queries"] >= 100, "--queries must be at least 100.")
        require(options["judges"], "An audit needs at least one judge.")
        generator = torch.Generator().manual_seed(options["seed"])
        self.rows = data.test.sample(count_tested(options, self.effort.tested), generator)
        self.known = data.train[data.train.sample(self.effort.count_fitted(data.train.x[0].numel()), generator)]
        self._measures: dict[Case, Measures] = {}

    @cached_property
    def loaded(self) -> Classifier | None:
        builtin = isinstance(self.source, str) and self.source in MODELS
        for name in ("prepare", "weights") if builtin else ():
            require(self.options.get(name) is None, f"--{name} is for a trained model. Pass yours with --model.")
        return None if builtin else self._adapt(load_classifier(self.source, self.options["weights"]))

    @cached_property
    def surrogate(self) -> Classifier | None:
        """It reads series as the model does, but may well return logits where that returns probabilities."""
        source = self.options["surrogate"]
        return None if source is None else replace(self._adapt(load_classifier(source, None)), output=None)

    @cached_property
    def monitors(self) -> dict[str, Any]:
        judges = [
            j if isinstance(j, str) and j in MONITORS else load_model(j, BUILDERS) for j in self.options["judges"]
        ]
        return {"judges": judges, "guides": [load_model(guide, BUILDERS) for guide in self.options["guides"]]}

    def training_origin(self) -> Origin:
        return training_origin("audit", self.source, self.data.train, self.options["effort"], self.options["seed"])

    def train(self) -> Classifier:
        _ = self.monitors  # one that won't load fails before the training
        return self._adapt(train(self.source, self.data.train, **pick(RunOptions, self.options)))

    @contextmanager
    def open_case(self, adapter: Classifier, plan: Plan) -> Iterator[Case]:
        test, seed = self.data.test[self.rows], self.options["seed"]
        with ExitStack() as opened:
            model = opened.enter_context(prepare_for_data(adapter, self.known, self.options["device"], test.x))
            twin = None
            if self.surrogate is not None:
                twin = opened.enter_context(prepare_for_data(self.surrogate, self.known, model.device))
                require(not gives_no_gradient(twin), "--surrogate needs a model that gives gradients.")
            given = {"surrogate": twin, "queries": self.options["queries"], **self.monitors}
            yield Case(model, self.stats, self.known, test, self.limits, self.effort, seed, self.target, **given)

    def complete_plan(self, case: Case, plan: Plan) -> Plan:
        if plan:  # the user's own attacks keep their budget, but take the audit's other limits
            limits = {name: value for name, value in case.settings("eps", "norm").items() if value is not None}
            return {_rename(name, own): own and _confine(own, limits, case.test.x) for name, own in plan.items()}
        if isinstance(case.gradient, Differences):  # the other attacks take several times as many gradients as PGD
            return dict.fromkeys(["pgd", *WITHOUT_GRADIENTS][bool(case.classifier.signature.labels) :])
        others = [name for name in list_attacks("series") if name != CONTROL]
        return dict.fromkeys(self.effort.attacks or [*STANDARD, *others])

    def run_attack(self, case: Case, name: str, candidates: Sequence[Attack]) -> None:
        case.attack(name, case.choose(candidates), monitor=case.monitoring.judges, listed=True)

    def choose_fallbacks(self, case: Case, chosen: bool) -> Sequence[str]:
        diagnostics.query_closest_calls(case)
        needed = (case.blind & case.at_stake).any() or not (chosen or diagnostics.blackbox(case).passed)
        return WITHOUT_GRADIENTS[: 1 if chosen else None] if needed else ()

    def run_checks(self, case: Case) -> list[Diagnostic]:
        if CONTROL not in case.evidence.listed:
            self.run_attack(case, CONTROL, Noise.for_audit(case))
        case.monitoring.discriminator("ifgsm")  # scores the Concealability of attacks that have none of their own
        measures = self._measures[case] = Measures(case, diagnostics.measure_judges(case), questions.ask(case))
        return diagnostics.diagnose(case, measures.caught["together"] or 0)

    def summarise(self, case: Case) -> Findings:
        measures, data, eps = self._measures[case], self.data, case.limits.eps
        figures, weights = measures.figures, self.options["weights"]
        tensors = {f"{side}.{part}": getattr(getattr(data, side), part) for side in ("train", "test") for part in "xy"}
        return Findings(
            figures=figures | {"test_rows": self.rows.tolist()},
            kept=figures["robust_accuracy"] / figures["clean_accuracy"] if figures["clean_accuracy"] else 1,
            finding=wording.state_finding(figures, request.name_target(case.target, data.classes)),
            caveat=wording.state_caveat(figures),
            details=wording.give_details(figures),
            sections=partial(write_sections, measures),
            files={ARRAYS: measures.arrays},
            products={"adversarial": {name: found.result for name, found in case.evidence.listed.items()}},
            tested=f"{data.name}, {len(case.test)} test series",
            settings={"data": data.name, "weights": weights and str(weights), **request.record_settings(case)},
            data_hash=digest(tensors),
            hardening_hint="If a change of this size could reach the model, harden it. That also fits a monitor:",
            gate_eps=(",".join(map(str, eps)) if isinstance(eps, list) else str(eps), eps),
        )

    def hardening_inputs(self) -> object:
        reading = pick(ModelOptions, self.options)
        if self.loaded and self.loaded.prepare:  # by its code, not by the name of its file
            reading["prepare"] = self.loaded.prepare.key
        return self.data.train.x, self.data.train.y, pick(ThreatOptions, self.options), reading

    def train_robust(self, adapter: Classifier) -> Hardened:
        names = "method", "from_scratch", "updates", "effort", "seed", "device"
        settings: dict[str, Any] = {name: value for name, value in self.options.items() if name in names}
        limits = {name: getattr(self.limits, name) for name in ("eps", "norm", "bounds", "mask")}
        return adversarial_training(adapter, self.data.train, resume_in=self.options["out"], **settings | limits)

    def assess_hardening(self, case: Case, hardened: Hardened) -> Callable[[Report, Report], HardeningFindings]:
        monitor = guard.fit_guard(case)
        monitor.recipe["fitted_for"] = fingerprint_parameters(hardened.model)
        monitor.recipe |= {"layout": case.classifier.layout}
        monitor.recipe |= {"prepare": case.classifier.prepare.name} if case.classifier.prepare else {}
        figures = guard.measure_guard(case, monitor, self.data.test.x)
        return lambda before, after: HardeningFindings(
            clean=Measure("clean accuracy", before.clean_accuracy, after.clean_accuracy),
            robust=Measure("robust accuracy", before.robust_accuracy, after.robust_accuracy),
            others=[],
            details=hardening_wording.give_details(after.fields, figures),
            advise=partial(hardening_wording.advise, out=self.options["out"]),
            sections=[hardening_wording.monitor_section(figures)],
            fields={"monitor": figures},
            products={"monitor": monitor.cpu()},
        )

    def _adapt(self, model: Any) -> Classifier:
        return Classifier.of(model, **pick(ModelOptions, self.options))


def _rename(name: str, attack: Attack | None) -> str:
    """The control keeps its name, or the user's attack would be reported as random noise."""
    return f"own-{name}" if name == CONTROL and not isinstance(attack, Noise | None) else name


def _confine(attack: Attack, limits: dict[str, Any], x: torch.Tensor) -> Attack:
    """Where both have a mask, a value may change only if both allow it."""
    confined = replace(attack, **limits)
    own, given = attack.budget(x).mask, confined.budget(x).mask
    return confined if own is None or given is None else replace(confined, mask=own & given)
