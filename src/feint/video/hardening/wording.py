"""What the report on a hardened detector says."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from feint.audit.advice import Invocation, name_hardened, next_steps, rerun
from feint.audit.comparison import Comparison, Measure
from feint.audit.task import HardeningFindings
from feint.report import Report, Section
from feint.video.auditing.wording import in_levels


def compare(threats: Sequence[str], out: str | Path | None, before: Report, after: Report) -> HardeningFindings:
    limits = (
        f"It was hardened against {' and '.join(threats)}. Attacks had noise of {in_levels(after.budget['eps'])} a "
        f"pixel and patches {after.budget['patch_size']} pixels wide. mAP, the mean over classes of average precision, "
        "is 100% if every object is found before any false one. Attacks named instance are made for each clip; the "
        "others are universal."
    )
    lowest = (_lowest(report, threats) for report in (before, after))
    return HardeningFindings(
        clean=Measure("clean mAP", before.clean_map, after.clean_map),
        robust=Measure(f"the lowest mAP under {' or '.join(threats)}", *lowest),
        others=[
            Measure(f"mAP under {name}", row["map"], after.attacks[name]["map"])
            for name, row in before.attacks.items()
            if name in after.attacks and not row["control"]
        ],
        details=[limits],
        advise=partial(_advise, out=out),
        fields={"threats": threats},
    )


def _lowest(report: Report, threats: Sequence[str]) -> float:
    """Hardening is judged on the threats that it was asked to meet."""
    return float(min(report.attacked_map_by_threat[threat] or 0 for threat in threats))


def _advise(comparison: Comparison, called: Invocation | None, out: str | Path | None) -> Section:
    if not comparison.helped:
        longer = rerun(called, "video", "harden", updates=3 * comparison.hardened.fitted.updates)
        return next_steps(f"{comparison.setback()} Train for longer, or against one threat alone:", longer)
    text = "Before you deploy the hardened detector, give it the longest attacks:"
    called = called and called.without("method", "threats", "from_scratch", "updates", "weights")
    files = {} if out is None else name_hardened(comparison.hardened.model, out)
    return next_steps(text, rerun(called, "video", "audit", **files, effort="thorough", out="audit"))
