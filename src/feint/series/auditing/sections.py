"""The sections of an audit's page, below the verdict."""

from functools import partial

from feint.audit.checks import Figures, trust_section
from feint.report import Figure, Section, Table
from feint.report.words import number, percent
from feint.series.attacks.noise import CONTROL
from feint.series.auditing import figures as draw
from feint.series.auditing.measures import Measures
from feint.series.auditing.wording import name_unit


def write_sections(measures: Measures, figures: Figures) -> list[Section]:
    examples = len(draw.choose_shown(measures, draw.MOST_EXAMPLES))
    curve = (
        "Robust accuracy is the share of test series that stay correct under every attack that was run, for changes "
        "up to each size. An attack that fails proves no safety, so the true curve may be lower."
    )
    overlay = "A typical success of each attack. Relative size is the change's L2 length over the class gap."
    pictures = [Figure(partial(draw.examples, measures), overlay, (7.5, 0.5 + 1.8 * examples))]
    return [
        Section("How small a change fools it?", [Figure(partial(draw.curve, measures), curve)]),
        Section("Attacks", [_attacks(figures)], brief=True),
        *([Section("What the changes look like", [*pictures, _gap(figures)])] if examples else []),
        Section("By class", [_classes(figures)]),
        Section("Would a monitor notice?", _monitors(measures, plotted=examples > 0)),
        trust_section(figures),
        Section("The concealed-attacks paper's metrics", [_paper(figures)]),
    ]


def _attacks(figures: Figures) -> Table:
    unit = f" {name_unit(figures)}".rstrip()
    rows = [
        [
            f"{name} (control)" if name == CONTROL else name,
            percent(row["success"]),
            number(row["relative_size"]),
            "–" if row["size"] is None else f"{number(row['size'])}{unit} ({'L∞' if row['norm'] == 'linf' else 'L2'})",
            percent(row["success_in_budget"]),
            percent(row["evasion"]),
            f"{row['seconds']:.1f}",
        ]
        for name, row in figures["attacks"].items()
    ]
    return Table(
        ["Attack", "Success", "Relative size", "Size", "In budget", "Evasion", "Seconds"],
        rows,
        "Shares are of the series that the model gets right, less any of the target class. "
        "Success counts changes of any size, and In budget only "
        "those inside the budget. Evasion counts those with a relative size of at most 0.5 that set off no alarm. "
        "Sizes are medians over the successes, in the series' own units.",
    )


def _classes(figures: Figures) -> Table:
    def cell(row: Figures, kind: str) -> str:
        low, high = row[f"{kind}_interval"]
        return f"{percent(row[f'{kind}_accuracy'])} ({low:.0%} to {high:.0%})" if row["series"] else "–"

    worst_first = sorted(figures["classes"].items(), key=lambda item: item[1]["robust_accuracy"] or 0)
    rows = [[name, str(row["series"]), cell(row, "clean"), cell(row, "robust")] for name, row in worst_first]
    rows.append(["All series", str(figures["series"]), cell(figures, "clean"), cell(figures, "robust")])
    return Table(["Class", "Test series", "Clean accuracy", "Robust accuracy"], rows, "In brackets: 95% intervals.")


def _gap(figures: Figures) -> str:
    gap = figures["class_gap"]
    text = (
        "The class gap is the distance from a series to the nearest training series of another class. A change of more "
        "than half of it may really belong to that class. The budget reaches that far for "
        f"{gap['budget_reaches_half']} of the {figures['series']} test series."
    )
    if (gap["median_to_own_class"] or 0) > 0.8 * (gap["median"] or 0):
        text += " Here series are about as far from their own class as from the others, so the gap is a poor yardstick:"
        text += " go by the sizes in your own units."
    return text


def _monitors(measures: Measures, plotted: bool) -> list[str | Table | Figure]:
    monitors = measures.figures["monitors"]
    text = (
        "The judges are monitors that took no part in any attack. They act as one alarm, which went off for "
        f"{percent(monitors['false_alarms'])} of the clean test series. The built-in ones are set for 5%."
    )
    caption = (
        "Left: evasion, by how large a change is allowed to count. Right: the judges' ROC curve against each attack."
    )
    caught = Table(
        ["Judge", "Plain iFGSM examples caught"],
        [[name, percent(share)] for name, share in monitors["caught"].items()],
        "A judge that never fires would make every attack look good.",
    )
    return [text, *([Figure(partial(draw.monitors, measures), caption, (7.5, 3.8))] if plotted else []), caught]


def _paper(figures: Figures) -> Table:
    passed = {family: row["passed"] for family, row in figures["monitors"]["discriminators"].items()}
    rows = [
        [
            name + ("" if passed[row["discriminator"]] else " *"),
            *(f"{row[metric]:.3f}" for metric in ("efficiency", "concealability", "successfulness")),
        ]
        for name, row in figures["attacks"].items()
    ]
    return Table(
        ["Attack", "Efficiency", "Concealability", "Successfulness"],
        rows,
        "Efficiency is 1 − F1 of the model, Concealability is 1 − F1 of a discriminator, and Successfulness is their "
        "harmonic mean. They ignore the change's size and ask only the monitor that was attacked. A star marks a "
        "discriminator that never passed 90% accuracy.",
    )
