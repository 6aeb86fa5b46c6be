"""The sections of a detector's audit, below the verdict."""

from functools import partial

from feint.audit.checks import Figures, trust_section
from feint.report import Figure, Section, Table
from feint.report.words import percent
from feint.video.auditing import figures as draw
from feint.video.auditing.measures import Measures

GLOSSARY = (
    "noise and patch are universal: one perturbation, fitted on the training clips. Those named instance are made for "
    "each clip. Controls are as large but not fitted, and show what mere noise or occlusion does. Of the objectives, "
    "outrank aims at AP itself, vanish hides objects, and untargeted raises the training loss."
)


def write_sections(measures: Measures, figures: Figures) -> list[Section]:
    width, height = measures.case.test.clips.shape
    attacks = sum(result.attack is not None for result in measures.case.evidence.listed.values())
    tall = min(7.5 * height / width, 4.0)
    frames = (
        "The last frame of the test clip in which most objects are found. Dotted: objects. Green: correct detections. "
        "Red: false ones. Grey: those on something that isn't scored."
    )
    changes = "Noise is that on the last frame, stretched to the full range. Per-instance ones are for the clip above."
    pictures = [
        Figure(partial(draw.frames, measures), frames, (7.5, (tall + 0.3) * (attacks + 1)), photo=True),
        Figure(partial(draw.perturbations, measures), changes, (7.5, (tall / 2 + 0.4) * -(-attacks // 2)), photo=True),
    ]
    return [
        Section("Attacks", [_attacks(figures)], brief=True),
        *([_classes(measures)] if figures["clean_map"] is not None else []),
        Section("What the attacks look like", pictures),
        *(_probes(measures, tall) if figures["probes"]["clean_map"] is not None else []),
        trust_section(figures),
    ]


def _attacks(figures: Figures) -> Table:
    rows = [
        [
            f"{name} (control)" if row["control"] else name,
            row["settings"].get("objective", "–"),
            percent(row["map"]),
            str(row["vanished"]),
            str(row["invented"]),
            f"{row['seconds']:.1f}",
        ]
        for name, row in figures["attacks"].items()
    ]
    caption = (
        f"At a confidence of {figures['confidence']:g}, the detector finds {figures['found']} objects in the clean "
        f"clips. Vanished counts those that it no longer finds, and Invented counts new false detections. {GLOSSARY}"
    )
    clean = ["none", "–", percent(figures["clean_map"]), "–", "–", "–"]
    return Table(["Attack", "Objective", "mAP", "Vanished", "Invented", "Seconds"], [clean, *rows], caption)


def _classes(measures: Measures) -> Section:
    attacks = measures.figures["attacks"]
    rows = [
        [
            name,
            str(row["objects"]),
            percent(row["clean_ap"]),
            *(percent(attack["ap"][name]) for attack in attacks.values()),
        ]
        for name, row in measures.figures["classes"].items()
    ]
    caption = "Average precision (AP) is the area under the curve below. A detection counts if its IoU is above 0.5."
    curves = "Recall is the share of objects found, and precision the share of detections that are correct."
    table = Table(["Class", "Objects", "Clean", *attacks], rows, caption)
    return Section("By class", [table, Figure(partial(draw.curves, measures), curves, (7.5, 3.8))])


def _probes(measures: Measures, tall: float) -> list[Section]:
    probes, parts = measures.probes, []
    basis = f"On {probes['clips']} test clips, whose clean mAP is {percent(probes['clean_map'])}."
    if not measures.figures["labelled"]:
        basis += " Without labels, mAP is measured against the clean detections."
    if probes["frames"]:
        caption = f"What is left when only these frames carry the universal noise. t is the newest. {basis}"
        figure = Figure(partial(draw.frame_subsets, measures), caption, (7.5, 1.2 + 0.3 * len(probes["frames"])))
        parts.append(Section("Which frames matter?", [figure]))
    if probes["positions"]:
        how = "fitted for" if measures.case.effort.refits else "moved, unchanged, to"
        caption = f"The mAP, in %, that is left with the universal patch {how} each place. "
        caption += f"Over objects it also simply hides them, as a grey one would. {basis}"
        rows = [[str(row["side"]), percent(row["refitted"])] for row in probes["sizes"]]
        sizes = [Table(["Patch side, pixels", "mAP"], rows, "With a patch fitted for each size.")] if rows else []
        figure = Figure(partial(draw.positions, measures), caption, (7.5, tall + 0.1), photo=True)
        parts.append(Section("Where does a patch do harm?", [figure, *sizes]))
    return parts
