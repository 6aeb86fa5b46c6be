"""Monitors made of other monitors, or of the user's own code."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from feint.core.engine import find_backward_error, freezing_callees, frozen
from feint.core.errors import FeintError, require
from feint.series.estimators import Rule
from feint.series.monitors.base import FALSE_ALARMS, Monitor
from feint.series.tensors import as_series


class _Combined(Monitor):
    def __init__(self, members: Sequence[Monitor]) -> None:
        require(members, "A combined monitor needs at least one member.")
        super().__init__(members=[member.recipe for member in members])
        self.parts = nn.ModuleList(members)
        self.eval()

    @property
    def members(self) -> list[Monitor]:
        return [member for member in self.parts if isinstance(member, Monitor)]


class Ensemble(_Combined):
    """The mean score of monitors of one kind, each fitted with another fold held out."""

    name = "ensemble"

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([member(x) for member in self.members]).mean(0)


class Panel(_Combined):
    """Several calibrated monitors as one alarm: the score is that of the member which finds a series most unusual.

    Args:
        members: The monitors.

    Example:
        >>> from feint import series
        >>> high, low = series.Custom(lambda x: x.amax((1, 2)) - 5), series.Custom(lambda x: -x.amin((1, 2)) - 5)
        >>> series.Panel.any_of([high, low]).alarm([[0.0, 1], [0, 9], [-9, 0]])
        tensor([False,  True,  True])
    """

    name = "panel"

    def forward(self, x: Tensor) -> Tensor:
        return self.combine([member(x) for member in self.members])

    @classmethod
    def any_of(cls, monitors: Sequence[Monitor]) -> Self:
        """An alarm that goes off whenever one of these does, each at its own threshold."""
        return cls([_copy_with(monitor, centre=monitor.threshold.clone()) for monitor in monitors])

    def separate(self) -> list[Monitor]:
        """The members, each with the threshold at which it sets off this alarm."""
        return [_copy_with(member, threshold=member.centre + self.threshold * member.spread) for member in self.members]

    def by_name(self) -> dict[str, Monitor]:
        """The members by their kind, numbered where a kind occurs twice."""
        kinds = [(member.members[0] if isinstance(member, Ensemble) else member).name for member in self.members]
        names = [kind if kinds.count(kind) == 1 else f"{kind} {number}" for number, kind in enumerate(kinds, 1)]
        return dict(zip(names, self.members, strict=True))

    def combine(self, scores: Sequence[Tensor]) -> Tensor:
        pairs = zip(scores, self.members, strict=True)
        return torch.stack([(score - member.centre) / member.spread for score, member in pairs]).amax(0)


class Custom(Monitor):
    """The user's own monitor: a module or function from (N, C, L) tensors to scores that are higher where suspect.

    Args:
        scorer: That module or function, or an estimator with `predict_proba`. Of two columns, the second is the score.
            Until `calibrate` is called, a score above 0 is an alarm.

    Example:
        >>> from feint import series
        >>> series.Custom(lambda x: x.abs().amax((1, 2)) - 5).alarm([[0.0, 1], [0, 9]])
        tensor([False,  True])
    """

    name = "custom"

    def __init__(self, scorer: Any) -> None:
        super().__init__()
        self.scorer, self.differentiable = scorer, True

    def calibrate(self, clean: Any, false_alarms: float = FALSE_ALARMS) -> Self:
        super().calibrate(clean, false_alarms)
        with frozen(self):
            self.differentiable = find_backward_error(self, as_series(clean[:2]).float()) is None
        return self

    def forward(self, x: Tensor) -> Tensor:
        passed = f"feint passed the monitor float32 {tuple(x.shape)} (series, channels, steps)"
        try:
            with freezing_callees():
                if hasattr(self.scorer, "predict_proba"):
                    raw = Rule().score(self.scorer, x)
                else:
                    raw = self.scorer(x.clone() if self.differentiable else x.detach().clone())
            scores = torch.as_tensor(raw, device=x.device).float().reshape(len(x), -1)
        except Exception as error:  # the user's code may raise anything
            raise FeintError(f"{passed} and it raised {type(error).__name__}: {error}") from error
        require(scores.shape[1] <= 2, f"{passed} and got {scores.shape[1]} numbers a series back. Return one.")
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]


def _copy_with(monitor: Monitor, **buffers: Tensor) -> Monitor:
    """A monitor that shares this one's weights but has other buffers."""
    twin = copy(monitor)
    twin._buffers = {**monitor._buffers, **buffers}
    return twin
