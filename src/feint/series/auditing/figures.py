"""The pictures of an audit."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from feint.report import printable
from feint.series.attacks.noise import CONTROL
from feint.series.auditing.case import AttackResult
from feint.series.auditing.measures import UNLABELLED, Measures
from feint.series.auditing.wording import name_unit
from feint.series.metrics import SMALL, roc

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES, MOST_EXAMPLES = 7, 4
SHARE = "{x:.0%}"


def curve(measures: Measures, figure: "Figure") -> None:
    axes, budget = figure.subplots(), measures.figures["budget"]
    several = isinstance(budget["eps"], list)
    scale, points = 1.0 if several else budget["eps"], measures.figures["curve"]
    end = max(1.5, 1.05 * points[int(0.95 * (len(points) - 1))][0])
    sizes, accuracies = zip(*points, (max(end, points[-1][0]), points[-1][1]), strict=True)
    axes.step([size * scale for size in sizes], accuracies, where="post", linewidth=2)
    axes.axvline(scale, color="grey", linestyle="--", label="the budget")
    units = "in budgets" if several else printable(name_unit(measures.figures)) or "in the series' own units"
    axes.set(xlim=(0, end * scale), ylim=(0, 1.02), ylabel="robust accuracy")
    axes.set_xlabel(f"size of change ({'L∞' if budget['norm'] == 'linf' else 'L2'}), {units}")
    axes.yaxis.set_major_formatter(SHARE)
    axes.legend()


def choose_shown(measures: Measures, count: int) -> dict[str, AttackResult]:
    """The attacks that won anything, up to `count`, in the order that they ran."""
    at_stake = measures.case.at_stake
    won = [
        (name, found) for name, found in measures.case.evidence.listed.items() if (found.result.fooled & at_stake).any()
    ]
    return dict([(name, found) for name, found in won if name != CONTROL][:count])


def examples(measures: Measures, figure: "Figure") -> None:
    """For each attack, the win of median size, on the channel that changed most."""
    case, results = measures.case, choose_shown(measures, MOST_EXAMPLES)
    rate, names, units, length = case.test.rate, case.test.channels, case.test.units, case.test.x.shape[2]
    scale, label = (1, "step") if rate is None else (1000 / rate, "ms") if length < 2 * rate else (1 / rate, "seconds")
    time = (scale * torch.arange(length)).numpy()
    for axes, (name, found) in zip(figure.subplots(len(results), squeeze=False)[:, 0], results.items(), strict=True):
        wins = (found.result.fooled & case.at_stake).nonzero()[:, 0]
        row = int(wins[found.relative[wins].argsort()[len(wins) // 2]])
        clean, attacked = case.test.x[row], found.result.adversarial[row]
        channel = int(((attacked - clean) / case.stats.std).nan_to_num().norm(dim=1).argmax())
        before = _describe_answers(measures, case.test.y[row], measures.suspicion[row])
        after = _describe_answers(measures, found.result.predicted[row], found.suspicion[row])
        axes.plot(time, clean[channel].numpy(), linewidth=1.6, label=f"clean: {before}")
        axes.plot(time, attacked[channel].numpy(), linewidth=1, label=f"attacked: {after}")
        where = f", {printable(names[channel])}" if names else f", channel {channel}" if len(clean) > 1 else ""
        axes.set_ylabel(printable(units[channel]) if units else "")
        axes.set_title(f"{printable(name)}: series {row}{where}, relative size {found.relative[row]:.2f}")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.axes[-1].set_xlabel(label)


def monitors(measures: Measures, figure: "Figure") -> None:
    left, right = figure.subplots(1, 2)
    at_stake, sizes = measures.case.at_stake, torch.linspace(0, 1.5, 151)
    for name, found in choose_shown(measures, MOST_LINES).items():
        evasion = (found.unnoticed & (found.relative <= sizes[:, None]))[:, at_stake].float().mean(1)
        left.plot(sizes.numpy(), evasion.numpy(), label=f" {printable(name)}")
        right.plot(*(side.numpy() for side in roc(measures.suspicion, found.suspicion[found.result.fooled & at_stake])))
    if (asked := measures.questions) and len(asked.clean):
        refit = (side.numpy() for side in roc(asked.clean, asked.attacked))
        right.plot(*refit, color="black", linestyle="--", label=f" {asked.attack}, refitted monitor")
    left.axvline(SMALL, color="grey", linestyle=":")
    left.set(xlim=(0, 1.5), ylim=(-0.02, 1.02), xlabel="relative size allowed", ylabel="fooled with no alarm")
    right.plot([0, 1], [0, 1], color="grey", linestyle=":")
    right.set(xlabel="false alarms", ylabel="attacks caught")
    for axis in (left.yaxis, right.xaxis, right.yaxis):
        axis.set_major_formatter(SHARE)
    figure.legend(loc="outside lower center", ncols=4)


def _describe_answers(measures: Measures, label: Tensor, suspicion: Tensor) -> str:
    classes = measures.case.test.classes
    names = [classes[int(index)] for index in (label.nonzero()[:, 0] if label.ndim else [label])]
    text = printable(", ".join(names) or UNLABELLED)
    text = text if len(text) <= 30 else text[:29] + "…"
    return f"\nmodel says “{text}”\n{'monitor raises the alarm' if suspicion > 0 else 'monitor is quiet'}"
