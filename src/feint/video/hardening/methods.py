"""The losses of adversarial training for detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, nn

from feint.core.directions import total
from feint.core.engine import as_deployed
from feint.core.hardening import ramp, run_steps
from feint.core.spaces import Box
from feint.core.step import Outcome, State, Step
from feint.core.updates import Steepest
from feint.video.attacks.objectives import outrank
from feint.video.attacks.perturbations import Added, Pasted, exact_placement
from feint.video.detector import Detector, Outputs

STEPS, REPLAYS = 5, 3

NOISE_RATE, PATCH_RATE = 1.0, 0.2
"""How far a step of `free` moves the noise and the patch, whose parameters run from -1 to 1."""

LATTICE, PHASES = 8, 30
"""Patches are placed on a lattice of 8 pixels, whose offset changes 30 times in a run. A patch placed on any pixel
couldn't learn to exploit the detector's strides, as one in a fixed place does."""


class AdversarialLoss(nn.Module):
    """A method's loss, for batches of clips shaped like `x`.

    A clip's noise and patch are one row of parameters from -1 to 1, so one step moves both. `eps` is 0 without noise,
    and `side` without patches. In every four clips, one has no noise and another no patch.
    """

    z: Tensor
    rates: Tensor
    noisy: Tensor
    phases: Tensor

    def __init__(self, method: "Method", detector: Detector, x: Tensor, eps: float, side: int) -> None:
        super().__init__()
        self.method, self.detector, self.eps, self.side = method, detector, eps * method.margin, side
        self.shapes = (tuple(x.shape[1:]) if eps else (0,), (3, side, side))
        self.sizes = [prod(shape) for shape in self.shapes]
        rates = torch.tensor([NOISE_RATE, PATCH_RATE]).repeat_interleave(torch.tensor(self.sizes))
        self.register_buffer("z", _random(torch.empty(len(x), sum(self.sizes))))
        self.register_buffer("phases", torch.randint(LATTICE, (PHASES, len(x), 2)))
        self.register_buffer("rates", rates, persistent=False)
        self.register_buffer("noisy", torch.arange(len(x)).view(-1, 1, 1, 1, 1) % 4 != 3, persistent=False)

    def forward(self, batch: State) -> Tensor:
        return self.method.loss(self, batch | {"chance": self._place_patches(batch)})

    def pgd(self, batch: State) -> Tensor:
        """Five steps from a random start, for every batch."""
        return self._loss(self._attack(batch, _random(self.z), STEPS, rate=2.5 / STEPS), batch)

    def rfgsm(self, batch: State) -> Tensor:
        """One step from a random start (Wong et al. 2020)."""
        return self._loss(self._attack(batch, _random(self.z), 1, rate=1.25), batch)

    def fast(self, batch: State) -> Tensor:
        """N-FGSM: noise of twice the budget, one step, and no projection (de Jorge et al. 2022)."""
        return self._loss(self._attack(batch, 2 * _random(self.z), 1, rate=1, reach=3), batch)

    def reuse(self, batch: State) -> Tensor:
        """A patch from the batch's `pool`, on each clip with a chance of one half."""
        pool, chance = batch["pool"], batch["chance"]
        picks = pool[torch.randint(len(pool), (len(chance),), device=pool.device)]
        patched = Pasted(picks, None).onto(batch["x"], {"chance": torch.rand_like(chance)})
        return self._loss(torch.where(torch.rand_like(self.noisy.float()) < 0.5, patched, batch["x"]), batch)

    def free(self, batch: State) -> Tensor:
        """Free training (Shafahi et al. 2019): one forward pass gives the attack's gradient for the perturbation, which
        is kept from batch to batch, and the training loss for the weights."""
        state, _, outcome = self._make_step(1, trains=True)(batch | {"z": self.z, "rate": self.rates})
        self.z.copy_(state["z"])
        return outcome.notes["loss"].mean()

    def perturb(self, z: Tensor, batch: State) -> Tensor:
        x, parts = batch["x"], z.split(self.sizes, 1)
        noise, patch = (part.unflatten(1, shape) for part, shape in zip(parts, self.shapes, strict=True))
        if self.eps:
            x = Added(noise * (self.eps * ramp(batch["time"]) * self.noisy)).onto(x, batch)
        return Pasted((patch + 1) / 2, None).onto(x, batch) if self.side else x

    def attack_loss(self, outputs: Outputs, batch: State) -> Tensor:
        return outrank(self.detector, outputs, batch).merit

    def _attack(self, batch: State, start: Tensor, steps: int, *, rate: float, reach: float = 1) -> Tensor:
        with as_deployed(self.detector.model):
            z = run_steps(self._make_step(reach), batch | {"z": start, "rate": start.new_full((), rate)}, steps)
        return self.perturb(z, batch)

    def _make_step(self, reach: float, trains: bool = False) -> Step:
        def objective(z: Tensor, state: State) -> Outcome:
            outputs = self.detector(self.perturb(z, state), resize=False)
            value = self.attack_loss(outputs, state)
            return Outcome([value], value, notes={"loss": self.detector.loss(outputs, state)} if trains else {})

        bound = self.z.new_full((), reach)
        return Step(Box(-bound, bound), objective, total, Steepest("linf"))

    def _loss(self, x: Tensor, batch: State) -> Tensor:
        return self.detector.loss(self.detector(x, resize=False), batch).mean()

    def _place_patches(self, batch: State) -> Tensor:
        phases = self.phases[(batch["time"] * PHASES).long().clamp_max(PHASES - 1)][0]
        height, width = batch["x"].shape[3:]
        left, top = (
            LATTICE * torch.randint_like(phase, max(1, (length - self.side) // LATTICE)) + phase
            for phase, length in zip(phases.T, (width, height), strict=True)
        )
        left = left.masked_fill(torch.arange(len(left), device=left.device) % 4 == 1, 2 * width)  # outside the frame
        return exact_placement(left, top, self.side, width, height)


def _random(like: Tensor) -> Tensor:
    return torch.empty_like(like).uniform_(-1, 1)


@dataclass(frozen=True)
class Method:
    """A batch is used `repeats` times in a row. `threats` are those that the method can train against.

    It trains with `margin` times the budget, which makes up for an inner attack that is far from converged.
    """

    loss: Callable[[AdversarialLoss, State], Tensor]
    repeats: int = 1
    threats: Sequence[str] = ("noise", "patch")
    margin: float = 1.0


METHODS = {
    "free": Method(AdversarialLoss.free, REPLAYS, margin=1.4),
    "pgd": Method(AdversarialLoss.pgd),
    "fast": Method(AdversarialLoss.fast),
    "rfgsm": Method(AdversarialLoss.rfgsm),
    "reuse": Method(AdversarialLoss.reuse, threats=("patch",)),
}
