"""The concealed-attacks paper's grids of settings, and its rule for choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from feint.core.directions import Concealment, Harmonic, Hypercone, Orthogonal, Sum
from feint.core.errors import choose, require
from feint.series.attacks.base import Attack
from feint.series.attacks.gradient import IFGSM, PGD
from feint.series.attacks.sgm import SGM
from feint.series.attacks.simba import SimBA
from feint.series.metrics import PaperScores, paper_scores
from feint.series.monitors.base import Monitor
from feint.series.split import Split

STEP_SIZES = (0.005, 0.01, 0.03, 0.05)
RADII = (0.05, 0.1, 0.25, 0.5, 1.0)
PENALTIES = (0.0, 0.1, 0.5, 1.0)
CONCEALMENTS: dict[str, list[Concealment]] = {
    "sum": [Sum(alpha) for alpha in (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)],
    "harmonic": [Harmonic()],
    "hypercone": [Hypercone(delta) for delta in (-0.5, -0.3, -0.1, 0.0, 0.1, 0.3, 0.5, 1.0)],
    "orthogonal": [Orthogonal()],
}
FEWEST_STEPS: dict[type[Attack], int] = {IFGSM: 40, PGD: 40, SimBA: 1300, SGM: 400}


def paper_grid(name: str, std: Tensor, **settings: Any) -> list[Attack]:
    """The paper's settings for an attack such as `ifgsm+sum`, where each channel's standard deviation is `std`.

    `settings` go to every attack, and an `eps` among them takes the place of the paper's radii.
    """
    family, _, concealment = name.partition("+")
    radii = [{}] if "eps" in settings else [{"eps": radius * std} for radius in RADII]
    families: dict[str, tuple[type[Attack], list[dict[str, Any]]]] = {
        "ifgsm": (IFGSM, [{"step_size": size * std} for size in STEP_SIZES]),
        "pgd": (PGD, [{"constant": True, **radius} for radius in radii]),
        "simba": (SimBA, [{"step_size": 0.3 * std}]),
        "sgm": (SGM, [{"scale": std, "smoothness": c, "l2": c, **radius} for radius in radii for c in PENALTIES]),
    }
    kind, points = choose("attack", family, families)
    ways = [{"conceal": way} for way in choose("concealment", concealment, CONCEALMENTS)] if concealment else [{}]
    grid: list[dict[str, Any]] = [point | way | settings for point in points for way in ways]
    return [kind(**point) for point in grid]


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

    With `steps` it also picks the step, among those that come late enough or have an Efficiency above 0.9. On test
    series that is the paper's protocol, whose figures flatter: settings are chosen on the data that scores them.
    """
    require(not steps or type(grid[0]) in FEWEST_STEPS, "Only the paper's attacks have steps to choose among.")
    clean_alarm = discriminator.alarm(data.x)

    def score(predicted: Tensor, alarm: Tensor) -> PaperScores:
        return paper_scores(data.y, predicted, len(data.classes), clean_alarm, alarm)

    watched = [replace(attack, guides=[discriminator]) for attack in grid] if steps else grid
    choices = []
    for attack, result in zip(grid, Attack.grid(watched, model, data.x, data.y, trace=steps), strict=True):
        choices.append(Selection(attack, None, score(result.predicted, discriminator.alarm(result.adversarial))))
        for step in range(result.notes["alarm"].shape[1] if steps else 0):
            scores = score(result.notes["predicted"][:, step], result.notes["alarm"][:, step])
            if step >= FEWEST_STEPS[type(attack)] or scores.efficiency > 0.9:
                choices.append(Selection(attack, step, scores))
    return max(choices, key=lambda choice: choice.scores.successfulness)
