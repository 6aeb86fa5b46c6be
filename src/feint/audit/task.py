"""What the audit and the hardening run need from a task. `series/task.py` and `video/task.py` supply it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

import torch

from feint.audit.advice import Invocation
from feint.audit.checks import Diagnostic, Figures
from feint.audit.comparison import Comparison, Measure
from feint.audit.evidence import Evidence
from feint.core.engine import PreparedModel
from feint.core.errors import require
from feint.core.hardening import Hardened
from feint.core.store import Origin
from feint.report import Report, Section

Plan = dict[str, Any]
"""Attacks by name: the user's own, or None for one that is built from the registry."""


@dataclass(frozen=True)
class Terms:
    """A task's words, and the keys of each class's row in its `report.json`."""

    task: str
    model: str
    samples: str
    measure: str
    counted: str
    clean_key: str
    attacked_key: str


class Case(Protocol):
    """One prepared model and the test data that it is audited on."""

    @property
    def model(self) -> PreparedModel[Any]: ...

    @property
    def evidence(self) -> Evidence[Any]: ...


@dataclass(frozen=True)
class Findings:
    """A task's own share of a report.

    `kept` is the share of the clean result that the worst attack leaves, and `finding` says that in words. A `caveat`
    opens the verdict in place of "largely holds". `settings` and `data_hash` are what it takes to repeat the run.
    """

    figures: dict[str, Any]
    kept: float
    finding: str
    caveat: str | None
    details: Sequence[str]
    sections: Callable[[Figures], Sequence[Section]]
    files: Mapping[str, Callable[[], bytes]]
    products: Mapping[str, Any]
    tested: str
    settings: dict[str, Any]
    data_hash: str
    hardening_hint: str
    gate_eps: tuple[str, Any]
    """The budget as a flag's text, and as a keyword's value."""
    gate_faults: Sequence[str] = ()
    """What fails a gate though every class reaches its bar."""
    hardenable: bool = True
    """False where `harden` would refuse the model, so that the hint comes without that command."""


@dataclass(frozen=True)
class HardeningFindings:
    """A task's own share of the report on a hardening. Each of the `products` is saved as a model is."""

    clean: Measure
    robust: Measure
    others: Sequence[Measure]
    details: Sequence[str]
    advise: Callable[[Comparison, Invocation | None], Section]
    sections: Sequence[Section] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    products: Mapping[str, torch.nn.Module] = field(default_factory=dict)


C = TypeVar("C", bound=Case)


class Task(Protocol[C]):
    """The user's model, data and options, and all that really differs between series and video."""

    terms: ClassVar[Terms]
    attack_type: ClassVar[type]
    audit_only: ClassVar[Sequence[str]]
    """The options that hardening doesn't take."""
    audit_files: ClassVar[Sequence[str]]
    hardening_files: ClassVar[Sequence[str]]

    @property
    def source(self) -> Any:
        """The model as the user named it."""

    @property
    def options(self) -> Mapping[str, Any]: ...

    @property
    def loaded(self) -> Any:
        """The adapter of the user's model, or None where `source` names a built-in one to train."""

    def training_origin(self) -> Origin:
        """What the file of the model that `train` gives would record."""

    def train(self) -> Any:
        """The adapter of the built-in model, newly trained."""

    def open_case(self, adapter: Any, plan: Plan) -> AbstractContextManager[C]:
        """Samples the test data and prepares the model."""

    def complete_plan(self, case: C, plan: Plan) -> Plan:
        """The attacks to run, given those that the user chose, if any."""

    def run_attack(self, case: C, name: str, candidates: Sequence[Any]) -> None:
        """Adds the strongest of the candidates to the evidence."""

    def choose_fallbacks(self, case: C, chosen: bool) -> Sequence[str]:
        """The attacks without gradients to run as well, where gradients are missing or misleading."""

    def run_checks(self, case: C) -> list[Diagnostic]:
        """Runs the controls, the checks and the probes, whose searches join the evidence."""

    def summarise(self, case: C) -> Findings: ...

    def hardening_inputs(self) -> object:
        """The data and settings that decide what `train_robust` gives."""

    def train_robust(self, adapter: Any) -> Hardened: ...

    def assess_hardening(self, case: C, hardened: Hardened) -> Callable[[Report, Report], HardeningFindings]:
        """Does any further work on the hardened model's case, and gives what compares the two audits' reports."""


def count_tested(options: Mapping[str, Any], usual: int | None) -> int | None:
    """How many test samples to audit, or None for all. A gate sees all: a sample would hold too few of a rare class."""
    limit: int | None = options["limit"]
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    return limit or (usual if options["fail_under"] is None else None)
