"""The losses of adversarial training for detectors."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, nn

from feint.core.directions import total
from feint.core.engine import as_deployed
from feint.core.hardening import climbed, ramp
from feint.core.spaces import Box
from feint.core.step import Outcome, State, Step
from feint.core.updates import Steepest
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.perturbations import Added, Pasted
from feint.video.detector import Detector

STEPS, REPLAYS = 5, 3
X = dict(kv.split("=") for kv in os.environ.get("H", "").split(",") if kv)


class Sparring(nn.Module):
    """A method's loss, for batches of clips shaped like `x`.

    A clip's noise and patch are one row of parameters from -1 to 1, so one step moves both. `eps` is 0 without noise,
    and `side` without patches. A patch lands anywhere, and some clips of each batch get none.
    """

    z: Tensor
    noisy: Tensor
    patched: Tensor

    def __init__(self, method: "Method", detector: Detector, x: Tensor, eps: float, side: int) -> None:
        super().__init__()
        self.method, self.detector, self.eps = method, detector, eps
        self.shapes = (tuple(x.shape[1:]) if eps else (0,), (3, side, side))
        self.sizes = [prod(shape) for shape in self.shapes]
        slots = torch.arange(len(x)).view(-1, 1, 1, 1, 1)
        self.register_buffer("z", self._random(torch.empty(len(x), sum(self.sizes))))
        self.register_buffer("noisy", slots % 8 < int(X.get("n", 8)), persistent=False)
        self.register_buffer("patched", (slots % 2 == 0) | (not eps) | ("allp" in X), persistent=False)

    def forward(self, batch: State) -> Tensor:
        return self.method.loss(self, batch | {"chance": torch.rand(len(self.z), 6, device=self.z.device)})

    def pgd(self, batch: State) -> Tensor:
        """Five steps from a random start, for every batch."""
        return self._loss(self._attacked(batch, self._random(self.z), STEPS, rate=2.5 / STEPS), batch)

    def rfgsm(self, batch: State) -> Tensor:
        """One step from a random start (Wong et al. 2020)."""
        return self._loss(self._attacked(batch, self._random(self.z), 1, rate=1.25), batch)

    def fast(self, batch: State) -> Tensor:
        """N-FGSM: noise of twice the budget, one step, and no projection (de Jorge et al. 2022)."""
        return self._loss(self._attacked(batch, 2 * self._random(self.z), 1, rate=1, reach=3), batch)

    def reuse(self, batch: State) -> Tensor:
        """A patch from the batch's `pool`, on half of the clips."""
        pool = batch["pool"]
        picks = pool[torch.randint(len(pool), (len(self.z),), device=pool.device)]
        used = torch.rand(self.patched.shape, device=pool.device) < 0.5
        patched = Pasted(picks, None).onto(batch["x"], batch)
        return self.detector.loss(self.detector(torch.where(used, patched, batch["x"]), resize=False), batch).mean()

    def free(self, batch: State) -> Tensor:
        """One forward pass serves two backward passes: the attack's loss to the perturbation, which lasts from batch
        to batch, and the training loss to the weights."""
        rates = [self.z.new_full((size,), rate) for size, rate in zip(self.sizes, (float(X.get("r", 1)), float(X.get("pr", 0.1))), strict=True)]
        state, _, outcome = self._step(1, trains=True)(batch | {"z": self.z, "rate": torch.cat(rates)})
        self.z.copy_(state["z"])
        return outcome.notes["loss"].mean()

    def changed(self, z: Tensor, batch: State) -> Tensor:
        noise, patch = (part.unflatten(1, shape) for part, shape in zip(z.split(self.sizes, 1), self.shapes, strict=True))
        x = batch["x"]
        if noise.numel():
            x = Added(noise * (self.eps * float(X.get("e", 1)) * ramp(batch["time"] * float(X.get("ramp", 1))) * self.noisy)).onto(x, batch)
        if patch.numel():
            x = torch.where(self.patched, Pasted((patch + 1) / 2, None).onto(x, batch), x)
        return x

    def _attacked(self, batch: State, start: Tensor, steps: int, *, rate: float, reach: float = 1) -> Tensor:
        with as_deployed(self.detector.model):
            return climbed(self._step(reach), batch | {"z": start, "rate": start.new_full((), rate)}, steps)

    def _step(self, reach: float, trains: bool = False) -> Step:
        def objective(z: Tensor, state: State) -> Outcome:
            outputs = self.detector(self.changed(z, state), resize=False)
            names = X.get("o", "outrank").split("+")
            merits = torch.stack([OBJECTIVES[name](self.detector, outputs, state).merit for name in names])
            slots = torch.arange(len(z), device=z.device) // 2 % len(names)
            merit = merits.gather(0, slots[None])[0]
            return Outcome([merit], merit, notes={"loss": self.detector.loss(outputs, state)} if trains else {})

        bound = self.z.new_full((), reach)
        return Step(Box(-bound, bound), objective, total, Steepest("linf"))

    def _loss(self, z: Tensor, batch: State) -> Tensor:
        return self.detector.loss(self.detector(self.changed(z, batch), resize=False), batch).mean()

    @staticmethod
    def _random(like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(-1, 1)


@dataclass(frozen=True)
class Method:
    """A batch is used `repeats` times in a row. `threats` are those that the method can train against."""

    loss: Callable[[Sparring, State], Tensor]
    repeats: int = 1
    threats: Sequence[str] = ("noise", "patch")


METHODS = {
    "free": Method(Sparring.free, int(X.get("rep", REPLAYS))),
    "pgd": Method(Sparring.pgd),
    "fast": Method(Sparring.fast),
    "rfgsm": Method(Sparring.rfgsm),
    "reuse": Method(Sparring.reuse, threats=("patch",)),
}
