"""An audit's figures in plain sentences."""

from feint.report import Section
from feint.report.advice import UNMET_GATE, Invocation, next_steps, rerun
from feint.report.checks import Figures, cautions, gate_failed, gate_outcome
from feint.report.words import percent
from feint.video.auditing.attacks import GREY_PATCH, RANDOM_NOISE
from feint.video.metrics import surviving

AUDIT_ONLY = ("attacks", "fail_under", "objective", "only_frames", "patch_position", "confidence")


def levels(eps: float) -> str:
    return f"{eps * 255:.0f}/255"


def described(name: str, row: Figures) -> str:
    settings = row["settings"]
    if "eps" in settings:
        return f"{name}, at {levels(settings['eps'])} a pixel,"
    return f"{name}, {settings['side']} pixels wide," if settings.get("side") else name


def kept(figures: Figures, row: Figures) -> float:
    """The share of the clean result that an attack leaves: of the mAP or, without labels, of the detections."""
    if figures["labelled"]:
        return float(row["map"] / figures["clean_map"]) if figures["clean_map"] else 1.0
    return counted(figures, row)


def counted(figures: Figures, row: Figures) -> float:
    """AP goes by ranks, so it can stay whole while every score falls below the confidence that is used."""
    return surviving(figures["found"], row["vanished"], row["invented"])


def worst(figures: Figures, row: Figures) -> float:
    return min(kept(figures, row), counted(figures, row))


def verdict(figures: Figures) -> str:
    attacks = {name: row for name, row in figures["attacks"].items() if not row["control"]}
    by_ap = figures["labelled"] and any(kept(figures, row) < 0.5 for row in attacks.values())
    name, row = min(attacks.items(), key=lambda item: (kept if by_ap else worst)(figures, item[1]))
    finding = f"hides {row['vanished']} of the {figures['found']} objects that it finds, and invents {row['invented']}"
    if figures["labelled"]:
        fall = f"takes its mAP from {percent(figures['clean_map'])} to {percent(row['map'])}"
        finding = fall if by_ap else f"{fall}, {finding}"
    covered = all(check["passed"] for check in figures["diagnostics"] if check["check"] == "coverage")
    if not figures["conclusive"]:
        opening = "The audit is inconclusive, and the detector may be weaker than this"
    elif worst(figures, row) < 0.5:
        opening = "The detector is easily fooled"
    elif _weakest_class(figures) < 0.5:
        opening = "One class is easily hidden from the detector"
    elif worst(figures, row) < 0.9:
        opening = "The detector can be fooled"
    else:
        opening = "The detector largely holds" if covered else "These attacks fail, but the strongest wasn't run"
    return f"{opening}: {described(name, row)} {finding}."


def details(figures: Figures, notes: list[str], trained_here: bool) -> list[str]:
    attacks, sentences = figures["attacks"], cautions(figures)
    for name, control, what, like in (
        ("noise", RANDOM_NOISE, "One pattern of noise", "random noise of that size"),
        ("patch", GREY_PATCH, "One patch", "a grey one in its place"),
    ):
        if name in attacks and control in attacks:
            left, baseline = (percent(min(kept(figures, attacks[key]), 1)) for key in (name, control))
            sentences.append(
                f"{what}, made on other clips, leaves {left} of the clean result, where {like} leaves {baseline}."
            )
    if figures["labelled"]:
        sentences.append(
            "mAP, the mean over classes of average precision, is 100% if every object is found before any false one."
        )
    else:
        sentences.append(
            "The clips have no labels, so attacks are judged against what the detector finds in the clean ones."
        )
    if not trained_here:
        sentences.append(
            "The test clips are taken to be new to this detector. If it trained on them, these figures flatter it."
        )
    sentences += [*notes, *gate_outcome(figures)]
    if figures["gate"] and figures["gate"]["passed"] and any(counted(figures, row) < 0.5 for row in attacks.values()):
        sentences.append("The gate goes by AP alone. At the working confidence, most detections vanish or are false.")
    return sentences


def advice(figures: Figures, effort: str, hardenable: bool, called: Invocation | None) -> Section:
    if not figures["conclusive"] and effort != "thorough":
        text = "Deal with the failed checks above, then audit again with longer attacks:"
        return next_steps(text, rerun(called, "video", "audit", effort="standard" if effort == "quick" else "thorough"))
    if min(worst(figures, row) for row in figures["attacks"].values()) < 0.9 or not figures["labelled"]:
        text = "If such a change could reach the detector, harden it:"
        if not hardenable:
            text = "Hardening needs labelled clips, and a detector with a method loss(outputs, targets). With both:"
        return next_steps(text, rerun(called and called.without(*AUDIT_ONLY), "video", "harden", out="hardened"))
    if gate_failed(figures):
        return next_steps(UNMET_GATE)
    eps, floor = figures["budget"]["eps"], min(row["attacked_ap"] or 0 for row in figures["classes"].values())
    bar = {"eps": levels(eps) if called else eps, "fail_under": round(max(floor - 0.1, 0), 2)}
    return next_steps("To keep it that way, run the audit as a gate in CI:", rerun(called, "video", "audit", **bar))


def _weakest_class(figures: Figures) -> float:
    rows = figures["classes"].values()
    return float(min((row["attacked_ap"] / row["clean_ap"] for row in rows if row["clean_ap"]), default=1))
