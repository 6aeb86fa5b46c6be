"""What is being audited, and under which limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.video.attacks.patch import default_side
from feint.video.auditing.effort import Effort
from feint.video.auditing.subject import Subject
from feint.video.evaluation import scored
from feint.video.metrics import Scores, surviving
from feint.video.stage import Stage
from feint.video.training import check_known


@dataclass(frozen=True)
class Limits:
    """Noise stays within `eps` on the `frames`. A patch has its `side` and `position`. None is each one's default."""

    eps: float
    frames: Sequence[int] | None
    side: int | None
    position: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Case:
    """`test` holds the sample of test clips under audit. With an `objective`, attacks try no other."""

    subject: Subject
    test: Stage
    limits: Limits
    objective: str | None
    effort: Effort
    seed: int

    @cached_property
    def known(self) -> Stage:
        check_known(self.subject.known)
        return self.test.on(self.subject.known.at(classes=self.test.clips.classes))

    @cached_property
    def clean(self) -> Scores:
        return scored(self.test)

    @cached_property
    def richest(self) -> list[int]:
        """The test clips, from the one in which most objects are found."""
        return self._found.sum(1).argsort(descending=True, stable=True).tolist()

    @cached_property
    def witnesses(self) -> dict[int, int]:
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

    @property
    def noise(self) -> dict[str, Any]:
        return {"eps": self.limits.eps, "frames": self.limits.frames, "seed": self.seed}

    @property
    def patch(self) -> dict[str, Any]:
        return {"side": self.side, "position": self.limits.position, "seed": self.seed}

    def some(self, stage: Stage, count: int) -> Stage:
        return stage.on(stage.clips.sample(count, torch.Generator().manual_seed(self.seed)))

    def left(self, scores: Scores, clean: Scores | None = None) -> float:
        """How much of the clean result is left, for ranking attacks. Without labels it goes by the counts."""
        clean, confidence = clean or self.clean, self.test.confidence
        if self.test.clips.labelled:
            return (scores.map or 0) / (clean.map or 1)
        return surviving(
            int(clean.found(confidence).sum()), scores.vanished(clean, confidence), scores.invented(clean, confidence)
        )

    def is_wrecked(self, scores: Scores, clean: Scores | None = None) -> bool:
        """Whether so little of any class's AP is left that a stronger attack would change nothing."""
        return max(scores.kept(clean or self.clean).values(), default=0) <= 0.03
