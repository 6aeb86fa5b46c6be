"""One prepared detector, the clips and limits that it is audited under, and the evidence so far."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from feint.audit import evidence
from feint.audit.evidence import Evidence
from feint.core.engine import PreparedModel
from feint.video.attacks.base import Attack, PerInstance
from feint.video.attacks.patch import default_side
from feint.video.attacks.perturbations import Pasted, Perturbation
from feint.video.auditing.effort import Effort
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.evaluation import AttackedBatch, score_clips
from feint.video.job import Job
from feint.video.metrics import Scores, surviving
from feint.video.training import check_known


@dataclass(frozen=True)
class Limits:
    """Noise stays within `eps` on the `frames`. A patch has its `side` and `position`. None is each one's default."""

    eps: float
    frames: Sequence[int] | None
    side: int | None
    position: tuple[float, float]


@dataclass(frozen=True, eq=False)
class AttackResult(evidence.AttackResult):
    """A control's `attack` is None. `shown` holds the perturbation on the example clip, and that clip's last frame.

    `late_gain` is the merit that a per-instance search won for each clip in the last quarter of its steps, and
    `stuck` says that it had no gradient for some clip. `threat` is `patch` or `noise`.
    """

    threat: str
    scores: Scores
    shown: tuple[Perturbation, Tensor] | None
    late_gain: Tensor
    stuck: bool

    @property
    def perturbation(self) -> Perturbation:
        assert self.shown is not None
        return self.shown[0]


@dataclass(frozen=True, eq=False)
class Case:
    """`test` holds the clips under audit, and `training` those to fit things on. Attacks get this in `for_audit`.

    With an `objective`, attacks try no other.
    """

    test: Job
    training: Clips
    limits: Limits
    objective: str | None
    effort: Effort
    seed: int
    evidence: Evidence[AttackResult] = field(default_factory=Evidence)

    @property
    def model(self) -> PreparedModel[Detector]:
        return self.test.model

    @cached_property
    def known(self) -> Job:
        check_known(self.training)
        return self.test.on(self.training.at(classes=self.test.clips.classes))

    @cached_property
    def blind(self) -> bool:
        """Whether the gradient is missing, zero or not finite for any class, on a clip that shows it, or for a clip
        that the attacks have come across."""
        return any(found.stuck for found in self.evidence) or any(
            self.test.lacks_gradient(row, [label]) for label, row in self.best_clips.items()
        )

    @cached_property
    def clean(self) -> Scores:
        return score_clips(self.test)

    @cached_property
    def richest(self) -> list[int]:
        """The test clips, from the one in which most objects are found."""
        return self._found.sum(1).argsort(descending=True, stable=True).tolist()

    @cached_property
    def best_clips(self) -> dict[int, int]:
        """For each class that has objects, the test clip in which most of them are found."""
        return {k: int(self._found[:, k].argmax()) for k, count in enumerate(self.clean.objects.values()) if count}

    @cached_property
    def _found(self) -> Tensor:
        """(clips, classes): how many objects are found. Those that aren't only break ties."""
        truths, classes = self.clean.truths, len(self.clean.classes)
        flags = self.clean.found(self.test.confidence).split([len(truth.boxes) for truth in truths])
        return torch.stack(
            [torch.zeros(classes).index_add(0, t.labels, f + 1e-3) for t, f in zip(truths, flags, strict=True)]
        )

    @cached_property
    def example(self) -> Tensor:
        """The clip that the report shows, (1, T, 3, H, W)."""
        return self.test.batch(self.richest[:1])["x"]

    @property
    def side(self) -> int:
        return default_side(*self.test.clips.shape) if self.limits.side is None else self.limits.side

    def sample(self, job: Job, count: int) -> list[int]:
        return job.clips.sample_rows(count, torch.Generator().manual_seed(self.seed))

    def attack(
        self, name: str, attack: Attack | None, threat: Perturbation | PerInstance, rows: Sequence[int] | None = None
    ) -> AttackResult:
        """Scores these rows of the test clips, or all, under the attack's `threat`, and adds that to the evidence."""
        job, began = self.test if rows is None else self.test.subset(rows), time.perf_counter()
        shown, gains, stuck, example = [], [torch.empty(0)], list[Tensor](), self.richest[0] if rows is None else -1

        pasted = list[bool]()

        def watch(batch: AttackedBatch) -> None:
            pasted.append(isinstance(batch.perturbation, Pasted))
            gains.append(batch.notes.get("late_gain", gains[0]).cpu())
            stuck.extend(batch.notes.get("stuck", ()))
            if example in batch.rows and batch.perturbation:
                row, values = batch.rows.index(example), batch.perturbation.values
                own = values[row].clone() if isinstance(threat, PerInstance) else values
                shown.append((replace(batch.perturbation, values=own.cpu()), batch.x[row, -1].to("cpu", copy=True)))

        scores, places = score_clips(job, threat, watch), torch.tensor(rows or range(len(job.clips)))
        seconds, kind = time.perf_counter() - began, "patch" if any(pasted) else "noise"
        found = AttackResult(
            name, attack, places, False, seconds, kind, scores, next(iter(shown), None), torch.cat(gains), any(stuck)
        )
        self.evidence.append(found)
        return found

    def list_result(self, found: AttackResult, began: float) -> None:
        """Gives a result its own line in the report, with all the time since `began`."""
        self.evidence[self.evidence.index(found)] = replace(found, listed=True, seconds=time.perf_counter() - began)

    def all_scores(self, threat: str | None = None) -> list[Scores]:
        """The scores of the whole test set under each piece of evidence, or under those of one `threat`.

        A search on a few clips takes their place in the results that hit the mean, some class or the counts hardest.
        """
        relevant, count = [found for found in self.evidence if threat in (None, found.threat)], len(self.test.clips)
        whole = [found.scores for found in relevant if len(found.rows) == count] or [self.clean]
        hardest = {min(whole, key=lambda scores: scores.ap[name] or 0) for name in self.clean.classes}
        hardest |= {min(whole, key=lambda scores: scores.map or 0), min(whole, key=self.share_counted)}
        parts = [found for found in relevant if len(found.rows) < count]
        return whole + [base.replacing(part.rows.tolist(), part.scores) for part in parts for base in hardest]

    def share_left(self, scores: Scores, clean: Scores | None = None) -> float:
        """How much of the clean result is left, for ranking attacks. Without labels it goes by the counts."""
        if self.test.clips.labelled:
            return (scores.map or 0) / ((clean or self.clean).map or 1)
        return self.share_counted(scores, clean)

    def share_counted(self, scores: Scores, clean: Scores | None = None) -> float:
        """AP goes by ranks, so it can stay whole while every score falls below the working confidence. This can't."""
        clean, confidence = clean or self.clean, self.test.confidence
        return surviving(
            int(clean.found(confidence).sum()), scores.vanished(clean, confidence), scores.invented(clean, confidence)
        )

    def is_wrecked(self, scores: Scores, clean: Scores | None = None) -> bool:
        """Whether so little of any class's AP is left that a stronger attack would change nothing."""
        return max(scores.kept(clean or self.clean).values(), default=0) <= 0.03
