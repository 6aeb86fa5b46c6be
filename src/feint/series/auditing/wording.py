"""The sentences of a verdict that are particular to classifiers."""

from feint.audit.checks import Figures
from feint.report.words import number, percent
from feint.series.attacks.noise import CONTROL
from feint.series.metrics import SMALL


def describe_change(figures: Figures, multiple: float = 1.0) -> str:
    """A size of change, given in budgets, in the user's units: one range for the channels of each unit."""
    budget, units = figures["budget"], figures["signal"]["units"]
    eps = budget["eps"] if isinstance(budget["eps"], list) else [budget["eps"]] * len(units or [""])
    by_unit: dict[str, list[float]] = {}
    for size, unit in zip(eps, units or [""] * len(eps), strict=True):
        by_unit.setdefault(unit, []).append(size * multiple)
    ranges = [list(dict.fromkeys([number(min(sizes)), number(max(sizes))])) for sizes in by_unit.values()]
    amount = " and ".join(f"{' to '.join(ends)} {unit}".strip() for ends, unit in zip(ranges, by_unit, strict=True))
    amount += " (by channel)" if sum(map(len, ranges)) > 1 else ""
    return f"{amount} per value" if budget["norm"] == "linf" else f"{amount} in L2 length"


def name_unit(figures: Figures) -> str:
    """The unit that all channels share, or "" if there is none."""
    units = set(figures["signal"]["units"] or ())
    return units.pop() if len(units) == 1 else ""


def state_finding(figures: Figures, target: str | None) -> str:
    clean, robust = figures["clean_accuracy"], figures["robust_accuracy"]
    aim = "" if target is None else f" aimed at “{target}”"
    changes = f"changes of at most {describe_change(figures)}{aim}"
    finding = f"{changes} take its accuracy from {percent(clean)} to {percent(robust)}"
    if robust == clean:
        finding = f"no {changes} were found that lower its accuracy of {percent(clean)}"
    scores = {name: row["robust_accuracy"] for name, row in figures["classes"].items() if row["series"]}
    worst = min(scores, key=scores.__getitem__)
    return f"{finding}; the worst class, “{worst}”, keeps {percent(scores[worst])}"


def state_caveat(figures: Figures) -> str | None:
    unsure = min(row["robust_interval"][0] for row in figures["classes"].values()) < 0.5
    return "The model largely holds, but some class has too few test series to be sure" if unsure else None


def give_details(figures: Figures) -> list[str]:
    if figures["median_size"] is None:
        return [_describe_monitors(figures)]
    size = describe_change(figures, figures["median_size"])
    median = f"Half of the series that it gets right are misclassified after a change of {size} or less."
    return [median, _describe_monitors(figures)]


def _describe_monitors(figures: Figures) -> str:
    attacks = {name: row for name, row in figures["attacks"].items() if name != CONTROL and row["success"]}
    if not attacks:
        return "No attack succeeded, so there was nothing for a monitor to notice."
    name, monitors = max(attacks, key=lambda name: attacks[name]["evasion"]), figures["monitors"]
    evasion = attacks[name]["evasion"]
    opening = "A monitor wouldn't help much" if evasion >= 0.5 else "A monitor would help only in part"
    if evasion < 0.1:
        small = any(row["relative_size"] is not None and row["relative_size"] <= SMALL for row in attacks.values())
        opening = (
            "A monitor would help against these attacks"
            if small
            else "Most attacks need a change too large to count, whatever a monitor does"
        )
    if monitors["caught"]["together"] < 0.9:
        opening = "These monitors miss even crude attacks"
    text = (
        f"{opening}: on {percent(evasion)} of the series that the model gets right, {name} fools it with a small "
        f"change and sets off no alarm in monitors that it never saw (false alarms: "
        f"{percent(monitors['false_alarms'])})."
    )
    if not attacks.keys() & {"natural", "natural-blackbox"}:
        text += " The stealthiest attack, natural, wasn't run."
    if monitors["informed"]:
        text += f" An attacker who can see the monitors manages {percent(monitors['informed']['evasion'])}."
    if monitors["refit"] and (auc := monitors["refit"]["auc"]) is not None:
        text += f" A monitor refitted on this attack reaches a ROC AUC of {auc:.2f}, where 0.5 is guessing."
    return text
