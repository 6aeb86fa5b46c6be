"""One call of an attack: batching its search, enforcing its budget and scoring its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import Tuner, batched, in_batches, tune
from feint.core.errors import require
from feint.core.norms import each, size
from feint.core.progress import part_of, task
from feint.core.search import Found, select
from feint.core.step import State
from feint.series.attacks.job import Job
from feint.series.classifier import Classifier
from feint.series.monitors.base import Monitor

if TYPE_CHECKING:
    from feint.series.attacks.base import Attack

NEAR = 20
"""A miss within this many times the error of half precision is searched again in float32."""


@dataclass(frozen=True, eq=False)
class Result:
    """What an attack made of each series: tensors, or NumPy arrays if it was given those.

    `fooled` says that the model misclassifies `adversarial`, whatever it said before. `size` is the change's norm in
    the user's units. `notes` holds what the search recorded, such as `queries`.
    """

    adversarial: Tensor
    fooled: Tensor
    size: Tensor
    predicted: Tensor
    notes: State = field(default_factory=dict)


class Run:
    """One attack, or a grid of them, on a model that is frozen and on the series' device."""

    def __init__(
        self, attacks: Sequence["Attack"], model: Classifier, guides: list[Monitor], x: Tensor, y: Tensor, trace: bool
    ) -> None:
        self.attacks, self.lead, self.guides, self.x, self.y, self.trace = attacks, attacks[0], guides, x, y, trace
        self.budgets = [attack.budget(x) for attack in attacks]
        self.model = model.checked(x, y)
        self.tuner = Tuner(self.model.logits, x.float())
        self.exact = self.tuner.exact if self.lead.tuned else self.tuner.plain
        self.scoring = self.lead.batch_size or self.exact.batch_size(x.device)
        self.clean = in_batches(self.model.verified, x, self.scoring)
        self.aim = y if self.lead.target is None else _target(self.lead.target, y, self.clean.shape[1])

    def results(self) -> list[Result]:
        count = len(self.x)
        adversarial, logits = self.x.repeat(len(self.attacks), 1, 1), self.clean.repeat(len(self.attacks), 1)
        notes: State = {}
        # Row r is series r % count under attack r // count.
        rows = self._open().repeat(len(self.attacks)).nonzero()[:, 0]
        half = self.lead.tuned and self.lead.gradients
        while len(rows):
            job = self._job(half)
            with task(type(self.lead).__name__) as tick:
                batch_size = self.lead.batch_size or job.model.batch_size(self.x.device, *job.guides)
                for batch, found in batched(partial(self._searched, job, rows, tick), len(rows), batch_size):
                    adversarial[batch], logits[batch] = self._scored(found.change, batch)
                    for name, values in found.notes.items():
                        notes.setdefault(name, values.new_zeros(len(logits), *values.shape[1:]))[batch] = values
            # Half precision never has the last word on a near miss.
            lead = job.lead(logits[rows], {"y": self.aim[rows % count]})
            near = ~self._won(logits[rows], self.aim[rows % count]) & (lead > -NEAR * job.model.error)
            rows, half = rows[near & job.model.half], False
        parts = [slice(start, start + count) for start in range(0, len(logits), count)]
        return [self._result(adversarial[part], logits[part], select(notes, part)) for part in parts]

    def _searched(self, job: Job, rows: Tensor, tick: Callable[[float], None], part: range) -> tuple[Tensor, Found]:
        batch = rows[part.start : part.stop]
        return batch, self.lead.search(
            replace(job, state=self._state(batch), tick=part_of(tick, len(batch) / len(rows)))
        )

    def _open(self) -> Tensor:
        """The series that there is something to win on."""
        attackable = self.budgets[0].free(self.x).flatten(1).any(1) | (len(self.attacks) > 1)
        if self.lead.target is not None:
            attackable &= (self.aim != self.y).reshape(len(self.y), -1).any(1)
        return attackable & (~self._won(self.clean, self.aim) | (self.lead.relentless or self.trace))

    def _won(self, logits: Tensor, aim: Tensor) -> Tensor:
        """NaN is no decision, so it wins nothing."""
        return (self.model.agrees(logits, aim) == (self.lead.target is not None)) & ~logits.isnan().any(1)

    def _job(self, half: bool) -> Job:
        x, plain, targeted = self.x.float(), not self.lead.tuned, self.lead.target is not None
        model = self.tuner.fastest if half else self.exact
        guides = [tune(guide.excess, x, half=half, plain=plain) for guide in self.guides]
        return Job(self.model, model, self.exact, guides, self.budgets[0], targeted, self.lead.seed, self.trace)

    def _state(self, batch: Tensor) -> State:
        series, which = batch % len(self.x), batch // len(self.x)
        pairs = zip(self.attacks, self.budgets, strict=True)
        settings = [attack.settings(self.x) | _eps(budget) for attack, budget in pairs]
        columns = {
            name: torch.stack([torch.as_tensor(row[name]).to(self.x.device) for row in settings])
            for name in settings[0]
        }
        state = {name: column.float()[which] for name, column in columns.items()}
        return {**state, "x": self.x[series].float(), "y": self.aim[series], "label": self.y[series]}

    def _scored(self, change: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The allowed series, and what the plain model says of them.

        A smallest change lies on the boundary, where a quantised model may answer otherwise in another batch. So one
        that falls short is stretched a little.
        """
        adversarial = self._enforce(change, batch)
        logits = in_batches(self.model.logits, adversarial, self.scoring)
        for stretch in (1.02, 1.1, 1.3) if self.lead.minimises else ():
            short = ~self._won(logits, self.aim[batch % len(self.x)]) & change.flatten(1).any(1)
            if short.any():
                adversarial[short] = self._enforce(stretch * change[short], batch[short])
                logits[short] = in_batches(self.model.logits, adversarial[short], self.scoring)
        return adversarial, logits

    def _enforce(self, change: Tensor, batch: Tensor) -> Tensor:
        budget = self.budgets[0]
        if budget.eps is not None:
            budget = replace(budget, eps=torch.stack([_eps(b)["eps"] for b in self.budgets])[batch // len(self.x)])
        x = self.x[batch % len(self.x)]
        if x.dtype != change.dtype:  # land on the float32 values that the search saw
            change = torch.where(change == 0, 0, x.float() + change - x)
        return budget.apply(change, x)

    def _result(self, adversarial: Tensor, logits: Tensor, notes: State) -> Result:
        won = self._won(logits, self.aim)
        undone = ~won if self.lead.minimises or self.lead.target is not None else logits.isnan().any(1)
        adversarial = torch.where(each(undone, self.x), self.x, adversarial)
        logits = torch.where(undone[:, None], self.clean, logits)
        fooled = ~self.model.agrees(logits, self.y)
        sizes = size((adversarial - self.x).nan_to_num(), self.lead.norm).flatten()
        sizes = sizes.masked_fill(~fooled & self.lead.minimises, torch.inf)
        return Result(adversarial, fooled, sizes, self.model.predict(logits), notes)


def _eps(budget: Budget) -> State:
    return {} if budget.eps is None else {"eps": budget.eps}


def _target(target: int | Sequence[int], y: Tensor, classes: int) -> Tensor:
    aim = torch.as_tensor(target, device=y.device).long()
    if aim.ndim == 0:
        require(0 <= aim < classes, f"The target must be a class index from 0 to {classes - 1}, not {target}.")
        aim = aim if y.ndim == 1 else (torch.arange(classes, device=y.device) == aim).long()
    require(aim.shape == y.shape[1:], f"The target must be a class index or one series' labels, not {target}.")
    return aim.expand_as(y)
