"""What is being audited, and under which limits."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import frozen, on_device
from feint.core.norms import Norm
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.attacks.run import Result
from feint.series.auditing.effort import Effort
from feint.series.auditing.subject import placed
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.evaluation import logits_of, plain_batch_size
from feint.series.metrics import Yardstick, median
from feint.series.split import Split
from feint.series.tensors import written

MOST_VALUES = 1 << 22
"""Long series leave room for fewer in the sample that monitors are fitted on."""


def default_eps(yardstick: Yardstick, norm: Norm) -> Tensor:
    """(C,). Standardised, a quarter of the median class gap spread over a series' values, and at most 0.1 on each."""
    known = yardstick.train[yardstick.train.sample(1000, torch.Generator().manual_seed(0))]
    values = float((known.x == known.x).sum((1, 2)).float().median()) ** 0.5
    gaps = yardstick.gap(known.x, known.y)
    level = min((median(gaps[gaps > 0]) or torch.inf) / 4 / values, 0.1)
    return yardstick.std[:, 0] * level * (values if norm == "l2" else 1)


@dataclass(frozen=True, eq=False)
class Case:
    """`rows` are the test series under audit. `known` is the sample of training series to fit things on."""

    classifier: Classifier
    yardstick: Yardstick
    known: Split
    whole_test: Split
    rows: Tensor
    limits: Limits
    target: int | list[int] | None
    effort: Effort
    seed: int
    device: torch.device

    @cached_property
    def test(self) -> Split:
        return self.whole_test[self.rows]

    def with_model(self, model: Any) -> "Case":
        """The same case for another model that is read in the same way."""
        return replace(self, classifier=replace(self.classifier, model=on_device(model, self.device)))

    @cached_property
    def budget(self) -> Budget:
        return self.limits.budget(self.test.x)

    @property
    def eps(self) -> Tensor:
        """(C, 1)."""
        assert self.budget.eps is not None
        return self.budget.eps

    @cached_property
    def logits(self) -> Tensor:
        return logits_of(self.classifier, self.test.x, self.device)

    @cached_property
    def correct(self) -> Tensor:
        return self.classifier.agrees(self.logits, self.test.y)

    @cached_property
    def gap(self) -> Tensor:
        return self.yardstick.gap(self.test.x, self.test.y)

    @cached_property
    def at_stake(self) -> Tensor:
        """The test series that an attack could win: correct, and not of the target class already."""
        if self.target is None:
            return self.correct
        return self.correct & (self.test.y != torch.tensor(self.target)).reshape(len(self.test), -1).any(1)

    @cached_property
    def blind(self) -> Tensor:
        """The test series whose gradient is missing, zero or not finite where an attacker may act.

        A model may also hide a single channel, by rounding it, say: then none has a gradient there, yet it matters.
        """
        with frozen(self.classifier.model):
            rows = plain_batch_size(self.classifier, self.test.x, self.device)
            peaks = torch.cat(
                [self._peaks(self.test[start : start + rows]) for start in range(0, len(self.test), rows)]
            )
        blind = ~peaks.isfinite().all(1) | (peaks == 0).all(1)
        silent = (peaks == 0).all(0)[:, None] & self.budget.free(self.test.x)
        if silent.any():
            noise = torch.randn(silent.shape, generator=torch.Generator().manual_seed(self.seed)) * self.yardstick.std
            moved = logits_of(self.classifier, self.budget.apply(noise * silent, self.test.x), self.device)
            blind |= ~moved.isclose(self.logits).all(1)
        return blind & self.budget.free(self.test.x).flatten(1).any(1)

    def settings(self, *left_out: str) -> dict[str, Any]:
        """What every attack of this audit is given."""
        shared = {field.name: getattr(self.limits, field.name) for field in fields(Limits)}
        shared |= {"target": self.target, "seed": self.seed, "device": self.device}
        if not self.eps.all():  # a channel with no budget is closed to attacks without one too
            shared["mask"] = self.eps > 0 if self.budget.mask is None else self.budget.mask & (self.eps > 0)
        return {name: value for name, value in shared.items() if name not in left_out}

    def attacked(self, attack: Attack, series: Split) -> Result:
        return attack(self.classifier, series.x, series.y)

    def spent(self, result: Result, series: Split) -> Tensor:
        """The size of each change that fooled the model, in budgets; inf for the others."""
        change = (result.adversarial.double() - series.x.double()).nan_to_num()
        return self.budget.spent(change).flatten().float().masked_fill(~result.fooled, torch.inf)

    def some(self, series: Split, count: int) -> Split:
        return series[series.sample(count, torch.Generator().manual_seed(self.seed))]

    def _peaks(self, series: Split) -> Tensor:
        """(N, C): the largest gradient among the values that may change."""
        x = series.x.to(self.device, copy=True).requires_grad_()
        loss = self.classifier.loss(self.classifier.logits(x), series.y.to(self.device)).sum()
        slope = torch.autograd.grad(loss, x, materialize_grads=True)[0] if loss.requires_grad else torch.zeros_like(x)
        return torch.where(self.budget.free(series.x), slope.cpu(), 0).abs().amax(2)


def open_case(
    model: Any,
    data: Data,
    limits: Limits,
    rule: dict[str, Any],
    target: int | list[int] | None,
    effort: Effort,
    tested: int | None,
    seed: int,
    device: str | torch.device | None,
) -> Case:
    """Samples the series, places the model, and gives the limits the default budget if they have none."""
    generator, yardstick = torch.Generator().manual_seed(seed), Yardstick(data.train)
    rows = data.test.sample(tested, generator)
    known = data.train.sample(min(effort.fitted, max(32, MOST_VALUES // data.train.x[0].numel())), generator)
    classifier, place = placed(model, rule, data.train[known], device)
    limits = replace(limits, eps=written(default_eps(yardstick, limits.norm) if limits.eps is None else limits.eps))
    return Case(classifier, yardstick, data.train[known], data.test, rows, limits, target, effort, seed, place)
