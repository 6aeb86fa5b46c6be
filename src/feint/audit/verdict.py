"""An audit's figures in plain sentences, and what to do next."""

from feint.audit.advice import Invocation, next_steps, rerun
from feint.audit.checks import Figures, cautions
from feint.audit.task import C, Findings, Task, Terms
from feint.report import Section

NEXT_EFFORT = {"quick": "standard", "standard": "thorough"}


def state(terms: Terms, figures: Figures, findings: Findings) -> str:
    if not figures["conclusive"]:
        opening = f"The audit is inconclusive, and the {terms.model} may be weaker than this"
    elif findings.kept < 0.5:
        opening = f"The {terms.model} is easily fooled"
    elif _least_kept(terms, figures) < 0.5:
        opening = f"One class is easily hidden from the {terms.model}"
    elif findings.kept < 0.9:
        opening = f"The {terms.model} can be fooled"
    else:
        opening = findings.caveat or f"The {terms.model} largely holds"
    return f"{opening}: {findings.finding}."


def explain(terms: Terms, figures: Figures, findings: Findings, trained_here: bool) -> list[str]:
    sentences = [*cautions(figures), *findings.details]
    if not trained_here:
        sentences.append(
            f"The test {terms.samples} are taken to be new to this {terms.model}. If it trained on them, these figures "
            "flatter it."
        )
    if gate := figures["gate"]:
        outcome = "passed." if gate["passed"] else f"failed: {'; '.join(gate['failures'])}."
        sentences.append(f"The gate at {gate['fail_under']:g} {outcome}")
    return sentences


def advise(task: Task[C], figures: Figures, findings: Findings, called: Invocation | None) -> Section:
    terms, effort = task.terms, NEXT_EFFORT.get(task.options["effort"])
    if not figures["conclusive"] and effort:
        text = "Deal with the failed checks above, then audit again with more and longer attacks:"
        return next_steps(text, rerun(called and called.without("attacks"), terms.task, "audit", effort=effort))
    scores = [row[terms.attacked_key] for row in figures["classes"].values() if row[terms.counted]]
    if min(findings.kept, _least_kept(terms, figures)) < 0.9 or not scores or None in scores:
        called = called and called.without(*task.audit_only)
        command = rerun(called, terms.task, "harden", out="hardened")
        return next_steps(findings.hardening_hint, *[command] * findings.hardenable)
    if figures["gate"] and not figures["gate"]["passed"]:
        return next_steps(
            "The gate failed, though the attacks did little. Give every class test data, or improve the model on "
            "clean data."
        )
    bar = {"eps": findings.gate_eps[called is None], "fail_under": round(max(min(scores) - 0.1, 0), 2)}
    return next_steps("To keep it that way, run the audit as a gate in CI:", rerun(called, terms.task, "audit", **bar))


def _least_kept(terms: Terms, figures: Figures) -> float:
    """The share of its clean result that the hardest hit class keeps."""
    rows = (row for row in figures["classes"].values() if row[terms.clean_key])
    return float(min((row[terms.attacked_key] / row[terms.clean_key] for row in rows), default=1))
