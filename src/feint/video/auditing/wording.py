"""The sentences of a verdict that are particular to detectors."""

from feint.audit.checks import Figures
from feint.report.words import percent
from feint.video.auditing.attacks import GREY_PATCH, RANDOM_NOISE
from feint.video.metrics import surviving


def in_levels(eps: float) -> str:
    return f"{eps * 255:.0f}/255"


def describe_attack(name: str, row: Figures) -> str:
    settings = row["settings"]
    if "eps" in settings:
        return f"{name}, at {in_levels(settings['eps'])} a pixel,"
    return f"{name}, {settings['side']} pixels wide," if settings.get("side") else name


def share_kept(figures: Figures, row: Figures) -> float:
    """The share of the clean result that an attack leaves: of the mAP or, without labels, of the detections."""
    if figures["labelled"]:
        return float(row["map"] / figures["clean_map"]) if figures["clean_map"] else 1.0
    return share_counted(figures, row)


def share_counted(figures: Figures, row: Figures) -> float:
    """AP goes by ranks, so it can stay whole while every score falls below the confidence that is used."""
    return surviving(figures["found"], row["vanished"], row["invented"])


def share_left(figures: Figures, row: Figures) -> float:
    return min(share_kept(figures, row), share_counted(figures, row))


def find_worst(figures: Figures) -> tuple[float, str]:
    """The share of the clean result that the most harmful attack leaves, and what it does, in words."""
    attacks = {name: row for name, row in figures["attacks"].items() if not row["control"]}
    by_ap = figures["labelled"] and any(share_kept(figures, row) < 0.5 for row in attacks.values())
    name, row = min(attacks.items(), key=lambda item: (share_kept if by_ap else share_left)(figures, item[1]))
    finding = f"hides {row['vanished']} of the {figures['found']} objects that it finds, and invents {row['invented']}"
    if figures["labelled"]:
        fall = f"takes its mAP from {percent(figures['clean_map'])} to {percent(row['map'])}"
        finding = fall if by_ap else f"{fall}, {finding}"
        if percent(lowest := figures["attacked_map"]) != percent(min(row["map"] or 0 for row in attacks.values())):
            finding += f"; with the controls and checks, the mAP falls to {percent(lowest)}"
    if not by_ap and figures["surviving"] < min(share_counted(figures, row) for row in attacks.values()):
        finding += f"; with the controls and checks, {percent(figures['surviving'])} of the detections stay right"
    left = min(figures["surviving"], share_kept(figures, {**row, "map": figures["attacked_map"]}))
    return left, f"{describe_attack(name, row)} {finding}"


def give_details(figures: Figures) -> list[str]:
    attacks, sentences = figures["attacks"], []
    for name, control, what, like in (
        ("noise", RANDOM_NOISE, "One pattern of noise", "random noise of that size"),
        ("patch", GREY_PATCH, "One patch", "a grey one in its place"),
    ):
        if name in attacks and control in attacks:
            left, baseline = (percent(min(share_kept(figures, attacks[key]), 1)) for key in (name, control))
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
    return sentences


def find_gate_faults(figures: Figures, bar: float) -> list[str]:
    """A detector whose objects all fall below the working confidence can keep its AP, but mustn't pass."""
    floor = min(bar, 0.5)
    names = [name for name, row in figures["attacks"].items() if share_counted(figures, row) < floor]
    return [
        f"under {name}, most detections at a confidence of {figures['confidence']:g} vanish or are false"
        for name in names or ["the searches of the checks"] * (figures["surviving"] < floor)
    ]
