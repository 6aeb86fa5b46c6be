"""The guides, judges and surrogates of an audit. Each is fitted on training series, when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from feint.core.progress import task
from feint.series.attacks.ifgsm import IFGSM
from feint.series.attacks.pgd import PGD
from feint.series.attacks.sgm import SGM
from feint.series.attacks.simba import SimBA
from feint.series.evaluation import score
from feint.series.models import Network
from feint.series.monitors.base import FALSE_ALARMS, Monitor
from feint.series.monitors.combined import Custom, Panel
from feint.series.monitors.fitting import Curriculum, fit_discriminator, fit_monitor
from feint.series.split import Split
from feint.series.training import train

if TYPE_CHECKING:
    from feint.series.auditing.case import Case


@dataclass(frozen=True, eq=False)
class Monitoring:
    """The case's guides join the built-in ones. Its judges are monitors, or the names of those to fit."""

    case: "Case"
    curricula: dict[str, Curriculum] = field(default_factory=dict)

    @cached_property
    def judges(self) -> Panel:
        """Fitted with their own seed on their own attack examples, and shown to no attack but the informed one."""
        names = [judge for judge in self.case.judges if isinstance(judge, str)]
        given = [judge for judge in self.case.judges if not isinstance(judge, str)]
        rate = FALSE_ALARMS / (len(given) + bool(names))
        judges: list[Monitor] = [self._calibrate(judge, rate) for judge in given]
        if names:
            with task("Fitting the judges"):
                judges.append(self.fit(names, self._make_examples(0.03, 0.01, 0.003), 1, false_alarms=rate))
        return judges[0] if len(judges) == 1 and isinstance(judges[0], Panel) else Panel.any_of(judges)

    @cached_property
    def added_guides(self) -> list[Monitor]:
        return [self._calibrate(guide, FALSE_ALARMS) for guide in self.case.guides]

    @cached_property
    def guides(self) -> list[Monitor]:
        with task("Fitting the guides"):
            fitted = [self.fit_guide("differences"), self.fit_guide("outlier")]
        return [self.discriminator("ifgsm"), *fitted, *self.added_guides]

    def fit_guide(self, name: str, salt: int = 2) -> Monitor:
        if name == "outlier":
            return self.fit(name, None, salt).members[0]
        return self.fit(name, self._make_examples(0.02, 0.007, 0.002), salt, folds=1).members[0]

    def discriminator(self, family: str) -> Monitor:
        """The paper's discriminator for one family of attacks."""
        if family not in self.curricula:
            self.curricula[family] = self.fit_curriculum(family)
        return self.curricula[family].discriminator

    def fit_curriculum(self, family: str, salt: int = 3, **design: Any) -> Curriculum:
        """Fits a discriminator. Without a `design` it has the model's own architecture where it can."""
        case, model = self.case, self.case.classifier.model
        if not design and isinstance(model, Network) and case.effort.questions:
            design = {"model": model.name, **model.sizes}
        design = design or {"model": "rescnn", "width": 32}
        settings: dict[str, Any] = {"rounds": case.effort.rounds, "seed": case.seed + salt, "device": case.model.device}
        return fit_discriminator(case.known, self._make_weaker(family), **settings, **design)

    @cached_property
    def surrogates(self) -> list[Any]:
        """The user's, or else two networks taught to copy the model, on blends of training series with noise added."""
        if self.case.surrogate is not None:
            return [self.case.surrogate.adapter]
        case, generator = self.case, torch.Generator().manual_seed(self.case.seed)
        x = case.known.x
        count = max(len(x), min(2000, (1 << 23) // x[0].numel()))
        first, second = torch.randint(len(x), (2, count), generator=generator)
        blend, loudness = torch.rand(2, count, 1, 1, generator=generator)
        noise = torch.randn(count, *x.shape[1:], generator=generator) * 0.15 * loudness**2 * case.stats.std
        inputs = x[first] + blend * (x[second] - x[first]).nan_to_num() + noise
        inputs = inputs if case.budget.bounds is None else inputs.clamp(*case.budget.bounds)
        logits = score(case.model, inputs)
        answered = ~logits.isnan().any(1)
        copied = Split(inputs, case.classifier.predict(logits), case.known.classes)[answered]
        settings: dict[str, Any] = {"seed": case.seed, "device": case.model.device, "quiet": True}
        settings["updates"] = case.effort.scaled(600)
        stride = max(8, x.shape[2] // 128)
        with task("Training surrogates for the model"):
            return [
                train("rescnn", copied, width=32, **settings),
                train("patchtst", copied, patch=2 * stride, stride=stride, **settings),
            ]

    def fit(self, names: str | Sequence[str], tampered: Tensor | None, salt: int, **settings: Any) -> Panel:
        case = self.case
        return fit_monitor(names, case.known, tampered, seed=case.seed + salt, device=case.model.device, **settings)

    @cached_property
    def source(self) -> Any:
        """The model to make attack examples on: the real one, if it has gradients."""
        return self.surrogates[0] if self.case.blind.float().mean() > 0.5 else self.case.model

    def _calibrate(self, monitor: Any, rate: float) -> Monitor:
        return monitor if isinstance(monitor, Monitor) else Custom(monitor).calibrate(self.case.known.x, rate)

    def _make_examples(self, *step_sizes: float) -> Tensor:
        """The training series after 10 steps of plain iFGSM, at each of these standardised sizes."""
        case, settings = self.case, self.case.settings("eps", "target", "quantum")
        grid = [IFGSM(step_size=size * case.stats.std, steps=10, **settings) for size in step_sizes]
        return torch.stack([result.adversarial for result in IFGSM.grid(grid, self.source, case.known.x, case.known.y)])

    def _make_weaker(self, family: str) -> Callable[[float], Tensor]:
        """Attacked training series by strength. The long searches run once, and their changes are scaled."""
        if family == "ifgsm":
            return lambda strength: self._make_examples(0.03 * strength)[0]
        x, y, std = self.case.known.x, self.case.known.y, self.case.stats.std
        settings = self.case.settings("eps", "norm", "target", "quantum")
        if family == "pgd":
            settings |= {"steps": 10, "constant": True, "early_stop": False}
            return lambda strength: PGD(eps=0.3 * strength * std, **settings)(self.source, x, y).adversarial
        attacks = {
            "simba": SimBA(step_size=0.3 * std, queries=500, **settings),
            "sgm": SGM(eps=0.1 * std, steps=100, smoothness=0, l2=0, **settings),
        }
        change = attacks[family](self.source, x, y).adversarial - x
        return lambda strength: x + strength * change
