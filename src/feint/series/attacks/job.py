"""What the sealed entry hands an attack: one batch, with the model and the guides on their tuned paths."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from feint.core.budget import Budget
from feint.core.engine import Replay, Tuned
from feint.core.progress import part_of
from feint.core.search import Found, Stepper, advancing, search
from feint.core.spaces import Plain
from feint.core.step import State
from feint.series.classifier import Classifier


@dataclass(frozen=True, eq=False)
class Job:
    """`state` has the series `x`, their true `label`, the `y` to leave (or, if `targeted`, to reach), and settings.

    `model` gives logits on the fastest path, and `exact` on the fastest one in float32. `last` remembers the step
    that was searched with last, so that restarts needn't capture it again.
    """

    classifier: Classifier
    model: Tuned
    exact: Tuned
    guides: Sequence[Tuned]
    budget: Budget
    targeted: bool
    seed: int
    trace: bool = False
    state: State = field(default_factory=dict)
    tick: Callable[[float], None] = lambda share: None
    last: list[tuple[Stepper, Replay]] = field(default_factory=list)

    @property
    def x(self) -> Tensor:
        return self.state["x"]

    @property
    def plain(self) -> Plain:
        return Plain(self.budget)

    def logits(self, change: Tensor, state: State) -> Tensor:
        return self.model(state["x"] + change)

    def loss(self, logits: Tensor, state: State) -> Tensor:
        """The log-odds that the attack has won: smooth, for climbing."""
        loss = self.classifier.loss(logits, state["y"])
        return -loss if self.targeted else loss

    def lead(self, logits: Tensor, state: State, *, exact: bool = False) -> Tensor:
        """Above zero once the attack has won by more than rounding could undo."""
        margin = self.classifier.margin(logits, state["y"])
        return (margin if self.targeted else -margin) - self.slack(exact=exact)

    def slack(self, *, exact: bool) -> float:
        """Room for the error of the fastest path, or of float32."""
        return 8 * self.exact.error if exact else max(2 * self.model.error, 8 * self.exact.error)

    def ask(self, change: Tensor) -> Tensor:
        """The float32 leads of the nearest allowed changes, (N, C, L) or several such: a query for each."""
        copies = change.numel() // self.x.numel()
        state = {name: torch.cat([rows] * copies) for name, rows in self.state.items() if name in ("x", "y", "eps")}
        with torch.no_grad():
            logits = self.exact(state["x"] + self.allowed(change.reshape(state["x"].shape), state))
            return self.lead(logits, state, exact=True).nan_to_num(-1e3).reshape(change.shape[:-2])

    def allowed(self, change: Tensor, state: State) -> Tensor:
        budget = self.plain.budget_of(state)
        return budget.snap(budget.confine(change, state["x"]), state["x"])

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
        seeds = [zlib.crc32(row.numpy().tobytes(), zlib.crc32(f"{self.seed} {draw}".encode())) for row in self.x.cpu()]
        rows = [torch.rand(self.x.shape[1:], generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        return (2 * torch.stack(rows) - 1).to(self.x.device) * self.budget.free(self.x)

    def search(self, step: Stepper, steps: int, share: float = 1.0, /, **state: Tensor) -> Found:
        """Runs the loop, from `z` or else from no change, as `share` of this batch's work."""
        state = {**self.state, "z": torch.zeros_like(self.x), **state}
        if not self.last or self.last[0][0] is not step:
            self.last[:] = [(step, advancing(step))]
        return search(step, state, steps, advance=self.last[0][1], trace=self.trace, tick=part_of(self.tick, share))
