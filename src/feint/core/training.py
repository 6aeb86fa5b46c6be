"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn

from feint.core.checkpoint import Checkpoint, Groups
from feint.core.engine import Kernels, Replay, device_of, has_bfloat16, repeatable, set_training
from feint.core.errors import require
from feint.core.progress import task
from feint.core.state import pack_state, unpack_state
from feint.core.step import State

SAVE_EVERY = 20.0
"""Seconds of training between checkpoints."""

CHECKS = (0.4, 0.55, 0.7, 0.85, 1.0)
"""The points of a run at which the model is scored."""


@dataclass(frozen=True)
class Fitted:
    """`scores` are by the number of updates taken, and the model was left as it stood at the `chosen` one.

    `seconds` is the time of the updates alone, those before an interruption included.
    """

    seconds: float
    updates: int
    scores: dict[int, float]
    chosen: int


def fit(
    model: nn.Module,
    loss: Callable[[State], Tensor],
    batches: Callable[[int], Iterator[State]],
    *,
    updates: int,
    rate: float,
    decay: float = 0.01,
    kernels: Kernels | None = None,
    score: Callable[[], float] | None = None,
    checkpoint: Checkpoint | None = None,
    description: str = "Training",
) -> Fitted:
    """Lowers `loss(batch)` with AdamW, with a warm-up and a cosine decay, and leaves `model` in evaluation mode.

    `batches(n)` gives the batches from update n on, and each is given the `time`, from 0 to 1. If `loss` is a module,
    its buffers are checkpointed too. With `score`, the model that scored highest along the way is kept.
    """
    require(updates >= 1, f"updates must be at least 1, not {updates}.")
    run = _Run(model, loss, decay, kernels)
    if checkpoint and (saved := checkpoint.load()):
        run.restore(saved)
        description += f", resumed at update {run.taken}"
    checks = {math.ceil(point * updates) for point in CHECKS}
    advance, saved_at = Replay(run.update), run.seconds
    with task(description) as tick, repeatable():
        tick(run.taken / updates)
        set_training(model, True)
        began = time.perf_counter()
        for batch in islice(batches(run.taken), updates - run.taken):
            now = (run.taken + 0.5) / updates
            run.rate.fill_(rate * min(now / 0.1, (1 + math.cos(math.pi * now)) / 2))
            batch = {name: part.to(run.device) for name, part in batch.items()}
            advance({**batch, "time": torch.full((1,), now, device=run.device)})
            run.taken += 1
            if run.taken in checks:
                float(run.rate)  # waits for a GPU, so that the time of its queue is counted
            run.seconds += time.perf_counter() - began
            if score and run.taken in checks and run.is_finite():
                run.keep_if_best(score())
            if checkpoint and run.seconds - saved_at > (0 if run.taken == updates else SAVE_EVERY) and run.is_finite():
                checkpoint.save(run.state())
                saved_at = run.seconds
            tick(1 / updates)
            began = time.perf_counter()
    if run.best:
        model.load_state_dict(unpack_state(run.best, model))
    model.zero_grad()
    set_training(model, False)
    require(run.is_finite(), f"{description} diverged. Check the data for extreme values.")
    return Fitted(run.seconds, updates, run.scores, max(run.scores, key=lambda n: (run.scores[n], n), default=updates))


def sample_rows(weights: Tensor, count: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless batches of `count` rows, each row as often as its weight says.

    Systematic sampling spreads a batch evenly over the rows, so where they are sorted by class every batch has the
    same mix of classes, and batch norm sees the same statistics in training as afterwards.
    """
    edges = weights.double().cumsum(0) / weights.double().sum()
    while True:
        points = (torch.arange(count) + torch.rand(count, generator=generator, dtype=torch.float64)) / count
        yield torch.searchsorted(edges, points).clamp_max(len(edges) - 1)


class _Run:
    """The state of a training run: the model, its optimiser and the best weights so far."""

    def __init__(self, model: nn.Module, loss: Callable[[State], Tensor], decay: float, kernels: Kernels | None):
        self.model, self.loss, self.device = model, loss, device_of(model, torch.device("cpu"))
        self.loss_module = loss.to(self.device) if isinstance(loss, nn.Module) else nn.Module()
        self.kernels = kernels or Kernels(has_bfloat16(self.device))
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        gpu = self.device.type == "cuda"
        self.rate = torch.zeros((), device=self.device, dtype=torch.float32 if gpu else torch.float64)
        fused = not any(weight.is_complex() for weight in self.weights)
        self.optimiser = torch.optim.AdamW(self.weights, self.rate, weight_decay=decay, fused=fused, capturable=gpu)
        self.taken, self.seconds = 0, 0.0
        self.scores: dict[int, float] = {}
        self.best: Mapping[str, Tensor] = {}

    def update(self, batch: State) -> State:
        self.optimiser.zero_grad()
        with self.kernels.active(self.device):
            loss = self.loss(batch)
        loss.float().backward(inputs=self.weights)
        nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
        self.optimiser.step()
        return batch

    def is_finite(self) -> bool:
        return all(weight.isfinite().all() for weight in self.weights)

    def keep_if_best(self, score: float) -> None:
        if score >= max(self.scores.values(), default=-math.inf):
            self.best = pack_state(self.model)
        self.scores[self.taken] = score

    def state(self) -> Groups:
        moments = {f"adam{index}": entry for index, entry in self.optimiser.state_dict()["state"].items()}
        random = torch.cuda.get_rng_state(self.device) if self.rate.is_cuda else torch.get_rng_state()
        return moments | {
            "model": pack_state(self.model),
            "loss": self.loss_module.state_dict(),
            "best": self.best,
            "scores": {str(taken): torch.tensor(score, dtype=torch.float64) for taken, score in self.scores.items()},
            "run": {"taken": torch.tensor(self.taken), "seconds": torch.tensor(self.seconds), "random": random},
        }

    def restore(self, saved: Groups) -> None:
        self.model.load_state_dict(unpack_state(saved["model"], self.model))
        self.loss_module.load_state_dict(saved.get("loss", {}))
        for index, weight in enumerate(self.weights):
            moments = saved.get(f"adam{index}", {})
            self.optimiser.state[weight] = {name: moment.to(self.device) for name, moment in moments.items()}
        self.best, run = saved.get("best", {}), saved["run"]
        self.scores = dict(sorted((int(taken), float(score)) for taken, score in saved.get("scores", {}).items()))
        self.taken, self.seconds = int(run["taken"]), float(run["seconds"])
        if self.rate.is_cuda:
            torch.cuda.set_rng_state(run["random"], self.device)
        else:
            torch.set_rng_state(run["random"])
