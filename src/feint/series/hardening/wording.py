"""What the report on a hardened classifier says."""

from dataclasses import replace
from pathlib import Path

from feint.audit.advice import Invocation, name_hardened, next_steps, rerun
from feint.audit.checks import Figures
from feint.audit.comparison import Comparison
from feint.options import list_options
from feint.options.series import ModelOptions
from feint.report import Command, Section, Table
from feint.report.words import percent
from feint.series.auditing.wording import describe_change

MONITOR = "monitor.safetensors"


def give_details(after: Figures, guard: Figures) -> list[str]:
    informed = guard["informed"]
    return [
        "Robust accuracy is the share of test series that stay correct under changes of at most "
        f"{describe_change(after)}.",
        f"The monitor raised a false alarm on {percent(guard['false_alarms'])} of the clean test series. Against an "
        f"attacker who knows both model and monitor, {percent(informed['robust_accuracy'])} of the series stay correct "
        "or set off the alarm, within that budget.",
    ]


def advise(comparison: Comparison, called: Invocation | None, out: str | Path | None) -> Section:
    if not comparison.helped:
        other = "trades" if comparison.hardened.method == "pgd" else "pgd"
        text = f"{comparison.setback()} Try another method, or a smaller budget if the classes lie this close:"
        return next_steps(text, rerun(called, "series", "harden", method=other))
    text = "Deploy the hardened model with its monitor, and check new series against that:"
    if called is None or out is None:
        return next_steps(text, Command("series.check(x, report.monitor, report.model)"))
    files = {"monitor": Path(out, MONITOR), **name_hardened(comparison.hardened.model, out)}
    reading = called.only(*list_options(ModelOptions), "classes", "model").without("weights")
    return next_steps(text, rerun(replace(reading, arguments=["NEW_SERIES"]), "series", "check", **files))


def monitor_section(guard: Figures) -> Section:
    informed = guard["informed"]
    text = (
        "The monitor was fitted on attacks against the hardened model, and its threshold was set on clean training "
        "series that it hadn't seen, for 5% false alarms. With no budget, an attacker who can see it still gets a "
        f"change of at most half the distance to another class past both on {percent(informed['evasion'])} of the "
        "series that the model gets right."
    )
    rows = [[name, percent(caught)] for name, caught in guard["caught"].items()]
    caption = "Of the changes that fooled the hardened model, at any size. These attacks couldn't see the monitor."
    return Section("What does the monitor add?", [text, Table(["Attack", "Caught"], rows, caption)])
