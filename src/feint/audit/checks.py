"""Whether an audit can be trusted, and whether its model passes a gate."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from feint.core.errors import require
from feint.report.parts import Section, Table

Figures = Mapping[str, Any]
"""The fields of a `report.json`."""

NO_PROOF = (
    "An attack that fails proves no safety. The figures hold for these attacks, this budget and this test data: a "
    "stronger attack, another kind of change or other data may do more harm."
)

LONGER = "Raise --effort, or in Python pass the attack with a higher ceiling."


@dataclass(frozen=True)
class Diagnostic:
    """A failed check leaves the audit inconclusive if it is `decisive`. Otherwise it qualifies some of the figures."""

    check: str
    passed: bool
    message: str
    decisive: bool = True


def determinism(same: bool) -> Diagnostic:
    if same:
        return Diagnostic("determinism", True, "Two calls on the same input give the same outputs.")
    message = "Two calls on the same input give different outputs, so gradients and results are noisy."
    return Diagnostic(
        "determinism", False, f"{message} Switch its randomness off, or average over it inside the model."
    )


def conclude(checks: Sequence[Diagnostic]) -> dict[str, Any]:
    conclusive = not any(check.decisive and not check.passed for check in checks)
    return {"conclusive": conclusive, "diagnostics": [asdict(check) for check in checks]}


def cautions(figures: Figures) -> list[str]:
    return [check["message"] for check in figures["diagnostics"] if not check["passed"]]


def trust_section(figures: Figures) -> Section:
    rows = [
        [
            check["check"],
            "passed" if check["passed"] else "FAILED" if check["decisive"] else "caution",
            check["message"],
        ]
        for check in figures["diagnostics"]
    ]
    table = Table(["Check", "Result", "Finding"], rows, "A failed check leaves the audit inconclusive.")
    return Section("Can this audit be trusted?", [NO_PROOF, table])


def check_gate(fail_under: float | None, eps: object) -> None:
    if fail_under is not None:
        require(0 <= fail_under <= 1, f"--fail-under is a share from 0 to 1, not {fail_under}.")
        require(
            eps is not None, "--fail-under needs --eps: a gate's budget mustn't move with the data or the defaults."
        )


def gate(
    fail_under: float | None, faults: Sequence[str], classes: Mapping[str, tuple[float, int]], measure: str, unit: str
) -> Figures | None:
    """Every class must reach the bar: a rare one can be lost entirely while the mean stays high.

    `classes` gives each one's `measure`, and how many of the `unit` that rests on. Any other `faults` fail it too.
    """
    if fail_under is None:
        return None
    failures = list(faults)
    for name, (value, count) in classes.items():
        if not count:
            failures.append(f"“{name}” has no test {unit}")
        elif value < fail_under:
            failures.append(f"“{name}” has {measure} of {value:.3g} on {count} {unit}")
    return {"fail_under": fail_under, "passed": not failures, "failures": failures}
