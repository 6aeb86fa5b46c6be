"""The losses of adversarial training for classifiers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.budget import Budget
from feint.core.directions import total
from feint.core.engine import as_deployed
from feint.core.hardening import ramp, run_steps
from feint.core.norms import normalise
from feint.core.spaces import Additive
from feint.core.step import Outcome, State, Step
from feint.core.updates import Steepest
from feint.series.classifier import Classifier
from feint.series.tensors import as_units
from feint.series.training import cross_entropy

STEPS = 5


@dataclass(frozen=True, eq=False)
class AdversarialLoss:
    """The classifier in training, and the budget of the attacks on it."""

    classifier: Classifier
    budget: Budget

    def pgd(self, batch: State) -> Tensor:
        """Cross-entropy on the series after five steps of PGD (Madry et al. 2018), and on half of them clean."""
        return self._mixed_loss(batch, self._attack(batch, self._attack_loss, STEPS, rate=2.5 / STEPS))

    def fast(self, batch: State) -> Tensor:
        """The same after N-FGSM: noise of twice the budget, one step, and no projection (de Jorge et al. 2022)."""
        return self._mixed_loss(batch, self._attack(batch, self._attack_loss, 1, rate=1, noise=2, projected=False))

    def trades(self, batch: State) -> Tensor:
        """Clean cross-entropy, plus six times the divergence that PGD can cause from it (Zhang et al. 2019)."""
        with torch.no_grad(), as_deployed(self.classifier.model):
            answer = self.classifier.logits(batch["x"])
        attacked = self._attack(batch, lambda logits, _: self._divergence(answer, logits), STEPS, rate=2.5 / STEPS)
        clean, moved = self.classifier.logits(torch.cat([batch["x"], attacked])).chunk(2)
        return cross_entropy(clean, batch["y"]) + 6 * self._divergence(clean, moved).mean()

    def _mixed_loss(self, batch: State, attacked: Tensor) -> Tensor:
        y = batch["y"]
        rows = torch.rand(len(y), device=y.device).argsort()[: len(y) // 2]
        return cross_entropy(self.classifier.logits(torch.cat([batch["x"][rows], attacked])), torch.cat([y[rows], y]))

    def _attack(
        self,
        batch: State,
        term: Callable[[Tensor, State], Tensor],
        steps: int,
        *,
        rate: float,
        noise: float = 1,
        projected: bool = True,
    ) -> Tensor:
        def objective(change: Tensor, state: State) -> Outcome:
            value = term(self.classifier.logits(x + change), state)
            return Outcome([value], value)

        assert self.budget.eps is not None
        x, eps, norm = batch["x"], self.budget.eps * ramp(batch["time"]), self.budget.norm
        # Quanta are left out: a model that withstands every change in the budget withstands the whole ones.
        space = Additive(replace(self.budget, quantum=None))
        state = batch | {"unit": as_units(eps), "rate": x.new_full((), rate), "eps": eps if projected else 1e3 * eps}
        start = 2 * torch.rand_like(x) - 1
        state["z"] = space.project(noise * (start if norm == "linf" else normalise(start)), state)
        with as_deployed(self.classifier.model):
            return x + run_steps(Step(space, objective, total, Steepest(norm)), state, steps)

    def _attack_loss(self, logits: Tensor, state: State) -> Tensor:
        return self.classifier.loss(logits, state["y"])

    def _divergence(self, first: Tensor, second: Tensor) -> Tensor:
        """(N,): Kullback-Leibler. With several labels a series, each is a distribution of its own."""
        if self.classifier.multilabel:
            first, second = (F.pad(logits[..., None], (1, 0)) for logits in (first, second))
        divergence = F.kl_div(second.log_softmax(-1), first.log_softmax(-1), reduction="none", log_target=True)
        return divergence.sum(-1).reshape(len(first), -1).mean(1)


METHODS = {method.__name__: method for method in (AdversarialLoss.pgd, AdversarialLoss.trades, AdversarialLoss.fast)}
