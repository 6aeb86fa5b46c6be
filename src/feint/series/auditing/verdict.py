"""An audit's figures in plain sentences."""

from feint.report import Section
from feint.report.advice import UNMET_GATE, Invocation, next_steps, rerun
from feint.report.checks import Figures, cautions, gate_failed, gate_outcome
from feint.report.words import number, percent
from feint.series.auditing.attacks import CONTROL
from feint.series.metrics import SMALL

AUDIT_ONLY = ("attacks", "fail_under", "target", "guide", "judge")


def change(budget: Figures, multiple: float = 1.0) -> str:
    """A size of change, given in budgets, in the user's units."""
    eps = budget["eps"] if isinstance(budget["eps"], list) else [budget["eps"]]
    low, high = number(min(eps) * multiple), number(max(eps) * multiple)
    amount = low if low == high else f"{low} to {high} (by channel)"
    return f"{amount} per value" if budget["norm"] == "linf" else f"{amount} in L2 length"


def verdict(figures: Figures, target: str | None) -> str:
    clean, robust = figures["clean_accuracy"], figures["robust_accuracy"]
    aim = "" if target is None else f" aimed at “{target}”"
    changes = f"changes of at most {change(figures['budget'])}{aim}"
    finding = f"{changes} take its accuracy from {percent(clean)} to {percent(robust)}"
    if robust == clean:
        finding = f"no {changes} were found that lower its accuracy of {percent(clean)}"
    scored = {name: row["robust_accuracy"] for name, row in figures["classes"].items() if row["series"]}
    worst = min(scored, key=scored.__getitem__)
    if not figures["conclusive"]:
        opening = "The audit is inconclusive, and the model may be weaker than this"
    elif robust < 0.5 * clean:
        opening = "The model is easily fooled"
    elif scored[worst] < 0.5 * figures["classes"][worst]["clean_accuracy"]:
        opening = "One class is easily hidden from the model"
    elif robust < 0.9 * clean:
        opening = "The model can be fooled"
    elif min(row["robust_interval"][0] for row in figures["classes"].values()) < 0.5:
        opening = "The model largely holds, but some class has too few test series to be sure"
    else:
        opening = "The model largely holds"
    return f"{opening}: {finding}; the worst class, “{worst}”, keeps {percent(scored[worst])}."


def details(figures: Figures, trained_here: bool) -> list[str]:
    sentences = cautions(figures)
    if figures["median_size"] is not None:
        sentences.append(
            f"Half of the series that it gets right are misclassified after a change of "
            f"{change(figures['budget'], figures['median_size'])} or less."
        )
    sentences.append(_monitors(figures))
    if not trained_here:
        sentences.append(
            "The test series are taken to be new to this model. If it trained on them, these figures flatter it."
        )
    return sentences + gate_outcome(figures)


def advice(figures: Figures, effort: str, called: Invocation | None) -> Section:
    if not figures["conclusive"] and effort != "thorough":
        text = "Deal with the failed checks above, then audit again with every attack:"
        return next_steps(text, rerun(called and called.without("attacks"), "series", "audit", effort="thorough"))
    if any(
        row["series"] and row["robust_accuracy"] < 0.9 * row["clean_accuracy"] for row in figures["classes"].values()
    ):
        text = "If a change of this size could reach the model, harden it. That also fits a monitor:"
        return next_steps(text, rerun(called and called.without(*AUDIT_ONLY), "series", "harden", out="hardened"))
    if gate_failed(figures):
        return next_steps(UNMET_GATE)
    eps = figures["budget"]["eps"]
    eps = ",".join(map(str, eps)) if called and isinstance(eps, list) else eps
    floor = min(row["robust_accuracy"] for row in figures["classes"].values() if row["series"])
    text = "To keep it that way, run the audit as a gate in CI:"
    return next_steps(text, rerun(called, "series", "audit", eps=eps, fail_under=round(max(floor - 0.1, 0), 2)))


def _monitors(figures: Figures) -> str:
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
