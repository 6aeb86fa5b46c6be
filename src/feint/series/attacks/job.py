"""What an attack's `search` is handed: one batch, with the model and the guides on their tuned paths."""

import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import Tuned
from feint.core.norms import TINY, dot, steepest
from feint.core.progress import part_of
from feint.core.search import SearchResult, Stepper, make_replay, search
from feint.core.spaces import Additive, precise_input
from feint.core.step import State, gradient
from feint.series.classifier import Classifier
from feint.series.evaluation import PreparedClassifier

ALL = -1
"""The rival that stands for every class."""


@dataclass(frozen=True, eq=False)
class Job:
    """One batch of series to attack. feint makes it, and `Attack.search` uses its methods.

    Args:
        prepared: The model.
        model: Its logits on the fastest path.
        exact: Its logits on the fastest path in float32.
        guides: How far each guide's score is above its threshold.
        budget: The limits on a change. Each series' own `eps` is in the state.
        rounding: How much a margin may be off in float32.
        targeted: Whether the state's `y` is the label to reach, rather than the one to leave.
        seed: The attack's.
        key: Equal for jobs that differ only in their state.
        trace: Whether searches note every step.
        state: The series `x` (and `x64` if they came in float64), their true `label`, `y` and the attack's settings.
        tick: Reports each share of the work.
        met_nan: For each series, whether the model has answered NaN so far.

    Example:
        >>> import torch
        >>> from feint import series
        >>> from feint.core.search import SearchResult
        >>> class Silence(series.Attack):
        ...     def search(self, job):
        ...         return SearchResult(-job.x, job.ask(-job.x))
        >>> Silence()(lambda x: x.mean((1, 2)) - 1, torch.full((1, 1, 8), 3.0), torch.tensor([1])).fooled
        tensor([True])
    """

    prepared: PreparedClassifier
    model: Tuned
    exact: Tuned
    guides: Sequence[Tuned]
    budget: Budget
    rounding: float
    targeted: bool
    seed: int
    key: Hashable
    trace: bool = False
    state: State = field(default_factory=dict)
    tick: Callable[[float], None] = lambda share: None
    met_nan: Tensor = field(default_factory=lambda: torch.empty(0))

    def for_batch(self, state: State, tick: Callable[[float], None]) -> Self:
        return replace(self, state=state, tick=tick, met_nan=torch.zeros_like(state["x"][:, 0, 0], dtype=torch.bool))

    @property
    def classifier(self) -> Classifier:
        return self.prepared.adapter

    @property
    def x(self) -> Tensor:
        return self.state["x"]

    @property
    def space(self) -> Additive:
        """The space of all changes within the budget."""
        return Additive(self.budget)

    @property
    def free(self) -> Tensor:
        """Which values may change."""
        return self.space.budget_of(self.state).free(self.x)

    def logits(self, change: Tensor, state: State) -> Tensor:
        return self.model(precise_input(state) + change)

    def loss(self, logits: Tensor, state: State) -> Tensor:
        """The log-odds that the attack has won, by the state's `rival` class if it names one: smooth, for climbing."""
        loss = self.classifier.loss(logits, state["y"])
        if self.targeted or "rival" not in state:
            return -loss if self.targeted else loss
        margins = self.classifier.margins(logits, state["y"]).gather(1, state["rival"].clamp_min(0)[:, None])
        return torch.where(state["rival"] == ALL, loss, -margins[:, 0])

    def lead(self, logits: Tensor, state: State, *, exact: bool = False) -> Tensor:
        """Above zero once the attack has won by more than rounding could undo."""
        margin = self.classifier.margin(logits, state["y"])
        return (margin if self.targeted else -margin) - self.slack(exact=exact)

    def nearest_rivals(self, most: int) -> Tensor:
        """(rivals, N): the nearest classes, by margin over slope, which is the distance on a linear model."""
        z = torch.zeros_like(self.x, requires_grad=True)
        margins = self.classifier.margins(self.logits(self.space(z, self.state), self.state), self.state["y"])
        count = 1 if self.targeted else min(margins.shape[1] - (not self.classifier.multilabel), 32)
        margins, rivals = margins.topk(count, largest=False)
        if count > most:
            slopes = [dot(g := gradient(margin, z), steepest(g, self.budget.norm)).flatten() for margin in margins.T]
            rivals = rivals.gather(1, (margins / torch.stack(slopes, 1).clamp_min(TINY)).argsort(1)[:, :most])
        return rivals.T

    def slack(self, *, exact: bool) -> float:
        """Room for the error of the fastest path, or of float32."""
        return self.rounding if exact or not self.model.half else max(2 * self.model.error, self.rounding)

    def ask(self, change: Tensor) -> Tensor:
        """The float32 leads of the nearest allowed changes, (N, C, L) or several such: a query for each."""
        copies = change.numel() // self.x.numel()
        needed = self.state.keys() & {"x", "x64", "y", "eps", "low", "high"}
        state = {name: torch.cat([self.state[name]] * copies) for name in needed}
        with torch.no_grad():
            logits = self.exact(precise_input(state) + self.allowed(change.reshape(state["x"].shape), state))
            lead = self.lead(logits, state, exact=True)
        self.met_nan.logical_or_(lead.isnan().view(copies, -1).any(0))
        return lead.nan_to_num(-1e3).reshape(change.shape[:-2])

    def allowed(self, change: Tensor, state: State) -> Tensor:
        budget, x = self.space.budget_of(state), precise_input(state)
        return budget.snap(budget.confine(change, x), x)

    def excesses(self, change: Tensor, state: State) -> list[Tensor]:
        """For each guide, how far its score is above its threshold, with room for rounding."""
        return [guide(state["x"] + change) + 2 * guide.error for guide in self.guides]

    def disguise(self, change: Tensor, state: State) -> Tensor:
        """Above zero while every guide is quiet. For a discriminator, the log-odds of "clean"."""
        return -torch.stack(self.excesses(change, state)).amax(0)

    def notes(self, logits: Tensor, change: Tensor, state: State, disguise: Tensor | None = None) -> State:
        """What a traced search records of each step. Pass `disguise` where it is known already."""
        if not self.trace:
            return {}
        notes = {"predicted": self.classifier.predict(logits)}
        if self.guides:
            notes["alarm"] = (self.disguise(change, state) if disguise is None else disguise) < 0
        return notes

    def noise(self, draw: int = 0) -> Tensor:
        """Uniform in [-1, 1] and shaped like `x`. A series' noise depends on that series, never on its batch."""
        noise, generator = torch.empty(self.x.shape), torch.Generator()
        salt = zlib.crc32(f"{self.seed} {draw}".encode())
        for row, values in zip(noise, self.x.cpu().numpy(), strict=True):
            row.uniform_(generator=generator.manual_seed(zlib.crc32(values.tobytes(), salt)))
        return (2 * noise - 1).to(self.x.device) * self.free

    def search(
        self, step: Stepper, steps: int, share: float = 1.0, /, *, name: str | None = None, **state: Tensor
    ) -> SearchResult:
        """Runs the loop, from `z` or else from no change, as `share` of this batch's work.

        A step that reads the series only from its state may be given a `name`. Later searches under that name, in
        this call or another on the same prepared model, then replay its CUDA graphs instead of capturing their own.
        """
        state = {**self.state, "z": torch.zeros_like(self.x), **state}
        replay = make_replay(step)
        replay = replay if name is None else self.prepared.keep_replay((self.key, name), replay)
        found = search(step, state, steps, advance=replay, trace=self.trace, tick=part_of(self.tick, share))
        self.met_nan.logical_or_(found.notes["met_nan"])
        return found
