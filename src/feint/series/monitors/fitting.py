"""Fitting monitors so that their thresholds come from series that they haven't seen."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feint.core.engine import pick_device, seeded
from feint.core.errors import choose, require
from feint.core.progress import task
from feint.core.store import Recipe
from feint.series.monitors.base import FALSE_ALARMS, Learner, Monitor
from feint.series.monitors.combined import Ensemble, Panel
from feint.series.monitors.neural import Differences, Discriminator
from feint.series.monitors.statistical import Entropy, Outlier, Roughness
from feint.series.split import Split
from feint.series.tensors import as_series

MONITORS: dict[str, type[Learner]] = {
    monitor.name: monitor for monitor in (Discriminator, Differences, Roughness, Outlier, Entropy)
}
FOLDS = 4


def build_monitor(name: str, kind: str = "monitor", members: Sequence[Recipe] = (), **settings: Any) -> Monitor:
    """An unfitted monitor from its recipe."""
    if members:
        combined = choose("monitor", name, {"ensemble": Ensemble, "panel": Panel})
        monitor = combined([build_monitor(**member) for member in members])
        monitor.recipe |= settings  # such as the model that it was fitted for
        return monitor
    return choose("monitor", name, MONITORS)(**settings)


def fit_monitor(
    names: str | Sequence[str],
    clean: Split,
    tampered: Any = None,
    *,
    false_alarms: float = FALSE_ALARMS,
    folds: int = FOLDS,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Panel:
    """The named monitors as one alarm, cross-fitted: each series is scored by members that never saw it or its group.

    Args:
        names: One or several of `discriminator`, `differences`, `roughness`, `outlier` and `entropy`.
        clean: The series to learn from.
        tampered: An attacked copy of each clean series, or several stacked along a new first axis. `outlier` and
            `entropy` need none.
        false_alarms: The share of new clean series that may set the alarm off.
        folds: How many members of each kind to fit, each with another fold held out.
        seed: Seeds the folds and the training.
        device: Where to fit. By default the best at hand.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> bool(series.fit_monitor("outlier", data.train).alarm(data.test.x.round()).all())
        True
    """
    kinds = [choose("monitor", name, MONITORS) for name in ([names] if isinstance(names, str) else names)]
    if tampered is None:
        require(all(issubclass(kind, Outlier) for kind in kinds), "Only outlier and entropy need no attacked series.")
    with seeded(seed), task("Fitting monitors") as tick:
        copies = clean.x[None] if tampered is None else _stack_copies(tampered, clean.x)
        generator = torch.Generator().manual_seed(seed)
        held = _fold_masks(clean, folds, generator)
        ensembles, scores = [], []
        for kind in kinds:
            members, unseen = [], torch.zeros(len(clean))
            for rows in held:
                members.append(kind(*clean.x.shape[1:]).to(pick_device(device)))
                rest = clean.apart_from(rows)
                members[-1].learn(clean.x[rest], copies[:, rest], generator)
                unseen[rows] = members[-1].score(clean.x[rows])
                tick(1 / len(kinds) / len(held))
            scores.append(unseen[torch.stack(held).any(0)])
            ensembles.append(Ensemble(members).cpu().calibrate_on(scores[-1], false_alarms))
        panel = Panel(ensembles)
        panel.recipe["signal"] = clean.signal
        return panel.calibrate_on(panel.combine(scores), false_alarms)


@dataclass(frozen=True)
class Curriculum:
    """The last discriminator that passed, after how many `rounds`, with its held-out `accuracy`; or else the first."""

    discriminator: Discriminator
    passed: bool
    rounds: int
    accuracy: float


def fit_discriminator(
    clean: Split,
    attack: Callable[[float], Tensor],
    model: str = "rescnn",
    *,
    rounds: int = 8,
    seed: int = 0,
    device: str | torch.device | None = None,
    **sizes: int,
) -> Curriculum:
    """Algorithm 1 of the concealed-attacks paper: fine-tune on ever weaker attacks while accuracy stays above 0.9.

    Sokerin et al. 2025, Concealed adversarial attacks on neural networks for sequential data.

    Args:
        clean: The series to learn from.
        attack: `attack(strength)` gives an attacked copy of the clean series, at that share of its first strength.
        model: The built-in model that the discriminator is made of.
        rounds: The most rounds. Each has 0.8 times the strength of the one before.
        seed: Seeds the held-out fold and the training.
        device: Where to fit. By default the best at hand.
        sizes: Replace the model's default ones, such as `width`.

    Example:
        >>> from feint import series
        >>> clean = series.load("GunPoint").train
        >>> series.fit_discriminator(clean, lambda strength: clean.x.round(), rounds=1, width=4).passed
        True
    """
    with seeded(seed), task("Fitting the discriminator") as tick:
        generator = torch.Generator().manual_seed(seed)
        held = _fold_masks(clean, FOLDS, generator)[0]
        rest, (_, channels, length) = clean.apart_from(held), clean.x.shape
        discriminator = Discriminator(channels, length, model, **sizes).to(pick_device(device))
        results = []
        for done in range(rounds):
            tampered = attack(0.8**done)
            discriminator.learn(clean.x[rest], tampered[None, rest], generator, updates=60 if done else 300)
            right = torch.cat([~discriminator.alarm(clean.x[held]), discriminator.alarm(tampered[held])])
            accuracy = int(right.sum()) / len(right)
            results.append(Curriculum(deepcopy(discriminator).cpu(), accuracy > 0.9, done + 1, accuracy))
            tick(1 / rounds)
            if not results[-1].passed:
                break
        return next((result for result in reversed(results) if result.passed), results[0])


def _stack_copies(tampered: Any, clean: Tensor) -> Tensor:
    copies = torch.stack([as_series(copy).float() for copy in (tampered if tampered.ndim == 4 else [tampered])])
    require(copies.shape[1:] == clean.shape, f"The attacked series must be {tuple(clean.shape)}, like the clean ones.")
    return copies


def _fold_masks(clean: Split, count: int, generator: torch.Generator) -> list[Tensor]:
    """A mask for each of the first `count` folds that holds some series but not all."""
    require(len(clean) > 1, "A monitor needs at least two clean series.")
    folds = clean.folds(max(count, FOLDS), generator)
    if (folds == folds[0]).all():  # one group
        folds = torch.arange(len(clean)) % max(count, FOLDS)
    held = [folds == fold for fold in folds[folds >= 0].unique()[:count]]
    require(all(clean.apart_from(rows).any() for rows in held), "A monitor needs windows that don't overlap.")
    return held
