"""A new attack is a few lines. feint batches it, enforces its budget and scores it with the untouched model."""

from dataclasses import dataclass

import torch

from feint import series
from feint.core.directions import total
from feint.core.step import Outcome, Step
from feint.core.updates import Steepest


class Lines:
    """The space of straight lines: z holds the change at each end, in budgets."""

    def __call__(self, z, state):
        return state["eps"] * torch.nn.functional.interpolate(z, state["x"].shape[2], mode="linear", align_corners=True)

    def project(self, z, state):
        return z.clamp(-1, 1)


@dataclass(frozen=True, kw_only=True)
class Drift(series.Attack):
    """The worst that a slowly drifting sensor can do."""

    steps: int = 10

    def search(self, job):
        def objective(change, state):
            logits = job.logits(job.allowed(change, state), state)
            lead = job.lead(logits, state)
            return Outcome([job.loss(logits, state)], merit=lead, done=lead > 0)

        ends = job.x.new_zeros(*job.x.shape[:2], 2)
        return job.search(Step(Lines(), objective, total, Steepest("linf")), self.steps, z=ends, rate=ends + 0.25)


print(series.audit("patchtst", series.load("GunPoint"), attacks=["pgd", Drift(eps=0.3)], effort="quick"))
