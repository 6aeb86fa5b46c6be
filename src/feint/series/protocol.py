"""The concealed-attacks paper's grids of settings, and its rule for choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from feint.audit.attack import list_attacks
from feint.core.errors import choose, require
from feint.series.attacks.base import Attack
from feint.series.attacks.paper import PaperAttack
from feint.series.metrics import PaperScores, paper_scores
from feint.series.monitors.base import Monitor
from feint.series.split import Split


def paper_grid(name: str, std: Tensor, **settings: Any) -> Sequence[Attack]:
    """The settings that the concealed-attacks paper tries for an attack.

    Args:
        name: `ifgsm`, `pgd`, `simba` or `sgm`, or a concealed one such as `ifgsm+sum`.
        std: Each channel's standard deviation, which the paper's sizes are multiplied by.
        settings: Keywords for every attack. An `eps` takes the place of the paper's radii.

    Example:
        >>> import torch
        >>> from feint import series
        >>> [round(float(attack.step_size), 3) for attack in series.paper_grid("ifgsm", torch.tensor([2.0]))]
        [0.01, 0.02, 0.06, 0.1]
    """
    entries = list_attacks("series").items()
    known = {name: (e.kind, e.fixed.get("conceal")) for name, e in entries if issubclass(e.kind, PaperAttack)}
    kind, conceal = choose("attack", name, known)
    return kind.paper_grid(std, conceal, **settings)


@dataclass(frozen=True)
class Selection:
    """The best `attack` of a grid and its `scores`: after `step` steps, or if that is None, for what it returns."""

    attack: Attack
    step: int | None
    scores: PaperScores


def select(
    grid: Sequence[Attack], model: Any, data: Split, discriminator: Monitor, *, steps: bool = False
) -> Selection:
    """Runs the grid as one batch, and picks the highest Successfulness.

    Args:
        grid: Attacks that differ only in sizes and weights, as from `paper_grid`.
        model: The classifier to attack.
        data: The series to choose on. On test series this is the paper's protocol, whose figures flatter the attack.
        discriminator: The monitor that Concealability is measured with.
        steps: Also picks the step, among those that come late enough or have an Efficiency above 0.9.

    Example:
        >>> import torch
        >>> from feint import series
        >>> data = series.Split(torch.tensor([[[-1.0]], [[1.0]]]), torch.tensor([0, 1]), ["low", "high"])
        >>> grid, monitor = [series.PGD(eps=0.5), series.PGD(eps=2)], series.Custom(lambda x: x[:, 0, 0].abs() - 5)
        >>> series.select(grid, lambda x: x[:, 0, 0], data, monitor).attack.eps
        2
    """
    require(not steps or isinstance(grid[0], PaperAttack), "Only the paper's attacks have steps to choose among.")
    clean_alarm = discriminator.alarm(data.x)

    def score(predicted: Tensor, alarm: Tensor) -> PaperScores:
        return paper_scores(data.y, predicted, len(data.classes), clean_alarm, alarm)

    watched = [replace(attack, guides=[discriminator]) for attack in grid] if steps else grid
    choices = []
    for attack, result in zip(grid, Attack.grid(watched, model, data.x, data.y, trace=steps), strict=True):
        choices.append(Selection(attack, None, score(result.predicted, discriminator.alarm(result.adversarial))))
        for step in range(result.notes["alarm"].shape[1] if steps else 0):
            scores = score(result.notes["predicted"][:, step], result.notes["alarm"][:, step])
            if step >= getattr(attack, "fewest_steps", 0) or scores.efficiency > 0.9:
                choices.append(Selection(attack, step, scores))
    return max(choices, key=lambda choice: choice.scores.successfulness)
