"""One call of an attack: batching its search, enforcing its budget and scoring its result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from feint.audit.attack import explain_missing_gradient
from feint.core.budget import Budget
from feint.core.engine import batched, in_batches, repeatable
from feint.core.errors import require
from feint.core.norms import batch_view, norm
from feint.core.progress import part_of, task
from feint.core.search import SearchResult, select
from feint.core.step import State
from feint.importers.base import ImportedModel
from feint.series.attacks.job import Job
from feint.series.attacks.obstacles import find_finite_range, find_flat, hides_gradient
from feint.series.evaluation import PreparedClassifier, score, score_clean
from feint.series.gradients import Differences

if TYPE_CHECKING:
    from feint.series.attacks.base import Attack

NEAR = 20
"""A miss within this many times the error of half precision is polished in float32."""

APPEALS = 3
"""How often a series is searched again if it fools torch's copy of an imported model but not the model itself."""


@dataclass(frozen=True, eq=False)
class Result:
    """What an attack made of each series: tensors, or NumPy arrays if it was given those.

    Args:
        adversarial: The changed series.
        fooled: Whether the model misclassifies it, whatever it said before.
        size: The norm of the change, in the series' own units.
        predicted: The model's decision on it.
        notes: What the search recorded, such as `queries`, whether the model ever answered NaN (`met_nan`), and
            whether it was `flat` round a series that held.

    Example:
        >>> import torch
        >>> from feint import series
        >>> result = series.PGD(eps=0.5)(lambda x: x.mean((1, 2)), torch.full((1, 1, 8), 0.3), torch.tensor([1]))
        >>> result.fooled, result.size, result.predicted
        (tensor([True]), tensor([0.5000]), tensor([0]))
    """

    adversarial: Tensor
    fooled: Tensor
    size: Tensor
    predicted: Tensor
    notes: State = field(default_factory=dict)


class Run:
    """One attack, or a grid of them, on a prepared model. Row r is series r % N under attack r // N."""

    def __init__(self, attacks: Sequence["Attack"], model: PreparedClassifier, x: Tensor, y: Tensor, trace: bool):
        self.attacks, self.attack, self.model, self.trace, self.home = attacks, attacks[0], model, trace, x.device
        copies, device = len(attacks), model.device
        self.clean = score_clean(model, x, self.attack.batch_size).to(device).repeat(copies, 1)
        self.x, self.y = torch.cat([x.to(device)] * copies), torch.cat([y.to(device)] * copies)
        self.aim = self.y if self.attack.target is None else _aim(self.attack.target, self.y, self.clean.shape[1])
        self.settings = _stack_settings(attacks, self.x[: len(x)])
        self.budget = replace(self.attack.budget(self.x[: len(x)]), eps=self.settings.get("eps"))
        self.adversarial, self.logits = self.x.clone(), self.clean.clone()
        self.notes: State = {"met_nan": torch.zeros(len(self.x), dtype=torch.bool, device=device)}

    def search(self) -> None:
        attack, job = self.attack, self._make_job(half=self.attack.gradients)
        rows = (self._attackable() & (~self._won() | (attack.attack_misclassified or self.trace))).nonzero()[:, 0]
        self._search(job, rows, lambda job, _: attack.search(job))
        if job.model.half:
            near = job.lead(self.logits, {"y": self.aim}) > -NEAR * job.model.error
            self._search(self._make_job(half=False), rows[(near & ~self._won())[rows]], attack.polish)
        blocked = self.notes["met_nan"] & (~self._won() | attack.minimises)
        if blocked.any():
            self._search(self._make_job(half=False), blocked.nonzero()[:, 0], self._search_finite_range)
        if not self.trace and any(isinstance(module, ImportedModel) for module in self.model.freezer.seen):
            self._settle_disputes(rows)

    def check_gradients(self, query: Callable[[Job], SearchResult]) -> None:
        """Keeps a failure for want of a gradient from passing for robustness.

        A model that hides its gradient is refused. A sound one may be flat round some series, as where ReLUs are dead.
        Those are noted as `flat`, and an attack that claims to be exhaustive searches them with `query` as well.
        """
        attempted = self._attackable() & ~self._won(self.clean)
        rows = (attempted & (~self._won() | self.attack.minimises)).nonzero()[:, 0]
        if not self.attack.gradients or not len(rows):
            return
        x, aim, budget, source = self.x[rows], self.aim[rows], self.attack.budget(self.x), self.attack.gradient
        logits = None if source is None else source.attach(self.model)
        flat = self.notes["flat"] = torch.zeros_like(attempted)
        flat[rows] = find_flat(self.model, x, aim, self._budget_of(rows), logits=logits) & ~self._won(rows=rows)
        mostly_flat = 2 * flat.sum() > attempted.sum() and not self.attack.exhaustive
        is_blurred = isinstance(source, Differences) and not source.fine  # so it can't add up to the model's changes
        require(
            not mostly_flat and (is_blurred or not hides_gradient(self.model, x, aim, budget, logits)),
            f"{explain_missing_gradient(self.model.adapter.signature.backward_error)}, wholly or in part, which isn't "
            f"robustness, and {type(self.attack).__name__} needs one. Use series.Boundary, which only queries the "
            "model, or series.audit, which falls back on it.",
        )
        if flat.any() and self.attack.exhaustive and not self.trace:
            self._search(self._make_job(half=False), flat.nonzero()[:, 0], lambda job, _: query(job))

    def results(self) -> list[Result]:
        undone = ~self._won() & (self.attack.minimises or self.attack.target is not None)
        adversarial = torch.where(batch_view(undone, self.x), self.x, self.adversarial)
        logits = torch.where(undone[:, None], self.clean, self.logits)
        fooled = ~self.model.adapter.agrees(logits, self.y)
        size = self._size(adversarial).masked_fill(~fooled & self.attack.minimises, torch.inf)
        predicted = self.model.adapter.predict(logits)
        adversarial, fooled, size, predicted = (part.to(self.home) for part in (adversarial, fooled, size, predicted))
        notes = {name: values.to(self.home) for name, values in self.notes.items()}
        count = len(self.x) // len(self.attacks)
        parts = [slice(start, start + count) for start in range(0, len(self.x), count)]
        return [Result(adversarial[p], fooled[p], size[p], predicted[p], select(notes, p)) for p in parts]

    def _attackable(self) -> Tensor:
        """The rows that may change, less those that are of the target class."""
        attackable = self.budget.free(self.x).flatten(1).any(1)
        if self.attack.target is not None:
            attackable &= (self.aim != self.y).reshape(len(self.y), -1).any(1)
        return attackable

    def _won(self, logits: Tensor | None = None, rows: Tensor | slice = slice(None)) -> Tensor:
        """NaN is no decision, so it wins nothing."""
        logits = self.logits[rows] if logits is None else logits
        agrees = self.model.adapter.agrees(logits, self.aim[rows])
        return (agrees == (self.attack.target is not None)) & ~logits.isnan().any(1)

    def _make_job(self, half: bool) -> Job:
        attack, model = self.attack, self.model
        path, exact = (model.tuner.path(tuned=attack.tuned, half=half) for half in (half, False))
        if attack.gradient is not None and attack.gradients:
            path = exact = replace(model.tuner.plain, forward=attack.gradient.attach(model))
        guides = [model.tune_guide(guide).path(tuned=attack.tuned, half=half) for guide in attack.guides]
        # Logits with a large offset suggest large errors, but room for those mustn't add much to a change.
        usual_margin = float(model.adapter.margin(self.clean, self.y).abs().median())
        rounding = min(8 * exact.error, 2e-3 * usual_margin)
        if model.device.type == "cuda" and rounding > 0:  # a graph holds it, so like sets of series get the same
            rounding = 2.0 ** math.floor(math.log2(rounding))
        key = attack.batch_key(), half, self.trace, rounding
        targeted = attack.target is not None
        budget = attack.budget(self.x)
        return Job(model, path, exact, guides, budget, rounding, targeted, attack.seed, key, self.trace)

    def _search(self, job: Job, rows: Tensor, search: Callable[[Job, Tensor], SearchResult]) -> None:
        """Calls `search` with each batch of the rows and their changes so far, and keeps what it finds."""

        def search_batch(part: range) -> tuple[Tensor, Job, SearchResult]:
            batch = rows[part.start : part.stop]
            own = job.for_batch(self._make_state(batch), part_of(tick, len(batch) / len(rows)))
            with repeatable():
                return batch, own, search(own, (self.adversarial[batch] - self.x[batch]).nan_to_num().float())

        with task(type(self.attack).__name__) as tick:
            size = self.attack.batch_size or job.model.batch_size(self.model.device, *job.guides)
            for batch, own, found in batched(search_batch, len(rows), size):
                self._keep(batch, found, own.met_nan)

    def _settle_disputes(self, rows: Tensor) -> None:
        """Searches again, with room for the difference, where a file's own runtime denies a win that torch saw."""
        job = self._make_job(half=False)
        for _ in range(APPEALS):
            if len(rows := rows[~self._won(rows=rows)]):
                seen = in_batches(job.exact, self.adversarial[rows], job.exact.batch_size(self.model.device))
                disputed, aim = self._won(seen, rows), {"y": self.aim[rows]}
                rows, gaps = rows[disputed], (job.lead(seen, aim) - job.lead(self.logits[rows], aim))[disputed]
            if not len(rows):
                return
            room = 2 * max(job.rounding, float(gaps.max()))
            job = replace(job, rounding=room, key=(job.key, room))
            self._search(job, rows, lambda job, _: self.attack.search(job))

    def _search_finite_range(self, job: Job, _: Tensor) -> SearchResult:
        """Searches again, with each value held to the range in which the model doesn't answer NaN."""
        low, high = find_finite_range(job)
        return self.attack.search(replace(job, state=job.state | {"low": low, "high": high}))

    def _make_state(self, rows: Tensor) -> State:
        x = self.x[rows]
        state = select(self.settings, rows) | {"x": x.float(), "y": self.aim[rows], "label": self.y[rows]}
        return state | ({"x64": x} if x.dtype == torch.float64 else {})

    def _keep(self, rows: Tensor, found: SearchResult, met_nan: Tensor) -> None:
        """Scores the changes, and keeps each unless an earlier search won with a smaller one."""
        adversarial, logits = self._score(found.change, rows)
        self.notes["met_nan"][rows] |= met_nan | logits.isnan().any(1)
        earlier, later = (self._size(series, rows) for series in (self.adversarial[rows], adversarial))
        worse = self._won(rows=rows) & (earlier > 0) & ~(self._won(logits, rows) & (later < earlier))
        kept = ~worse & ~logits.isnan().any(1)
        self.adversarial[rows[kept]], self.logits[rows[kept]] = adversarial[kept], logits[kept]
        for name in found.notes.keys() - {"met_nan"}:
            values = found.notes[name]
            self.notes.setdefault(name, values.new_zeros(len(self.x), *values.shape[1:]))[rows[~worse]] = values[~worse]

    def _score(self, change: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The allowed series, and what the deployed model says of them.

        A smallest change lies on the boundary, where a quantised model may answer otherwise in another batch. So one
        that falls short is stretched a little.
        """
        adversarial = self._apply(change, rows)
        logits = score(self.model, adversarial, self.attack.batch_size)
        for stretch in (1.02, 1.1, 1.3) if self.attack.minimises else ():
            short = ~self._won(logits, rows) & change.flatten(1).any(1)
            if short.any():
                adversarial[short] = self._apply(stretch * change[short], rows[short])
                logits[short] = score(self.model, adversarial[short], self.attack.batch_size)
        return adversarial, logits

    def _apply(self, change: Tensor, rows: Tensor) -> Tensor:
        return self._budget_of(rows).apply(change, self.x[rows])

    def _budget_of(self, rows: Tensor) -> Budget:
        return replace(self.budget, eps=None if self.budget.eps is None else self.budget.eps[rows])

    def _size(self, adversarial: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        return norm((adversarial - self.x[rows]).nan_to_num(), self.attack.norm).flatten()


def _stack_settings(attacks: Sequence["Attack"], x: Tensor) -> State:
    """Each attack's own settings and `eps`, repeated for each series."""
    tables = [a.settings(x) | ({} if (eps := a.budget(x).eps) is None else {"eps": eps}) for a in attacks]
    columns = {name: [torch.as_tensor(table[name]).to(x.device).float() for table in tables] for name in tables[0]}
    return {name: torch.stack(column).repeat_interleave(len(x), 0) for name, column in columns.items()}


def _aim(target: int | Sequence[int], y: Tensor, classes: int) -> Tensor:
    aim = torch.as_tensor(target, device=y.device).long()
    if aim.ndim == 0:
        require(0 <= aim < classes, f"The target must be a class index from 0 to {classes - 1}, not {target}.")
        aim = aim if y.ndim == 1 else (torch.arange(classes, device=y.device) == aim).long()
    require(aim.shape == y.shape[1:], f"The target must be a class index or one series' labels, not {target}.")
    return aim.expand_as(y)
