"""Finding the scores in what a classifier returns, and turning probabilities back into logits."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from feint.core.norms import TINY

Output = Literal["logits", "probabilities", "log-probabilities"]

NAMES = ("logits", "prediction_logits", "prediction_outputs")
"""What Hugging Face's models call their scores."""


def unpack(returned: Any) -> list[Any]:
    """The parts of a model's return value that may be its scores."""
    for name in NAMES:
        named = returned.get(name) if isinstance(returned, Mapping) else getattr(returned, name, None)
        if named is not None:
            return [named]
    if isinstance(returned, Mapping):
        return list(returned.values())
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def as_scores(part: Any, x: Tensor) -> Tensor | None:
    """(N, K), or None unless `part` has a row for each series in `x`. An axis of length 1 may be squeezed out."""
    if not isinstance(part, Tensor | np.ndarray | np.number):
        return None
    scores = torch.as_tensor(part, device=x.device)
    scores = scores if scores.dtype == torch.float64 else scores.float()
    if scores.ndim < 2 and (len(x) == 1 or scores.shape == (len(x),)):
        scores = scores.reshape(len(x), -1)
    return scores if scores.ndim == 2 and len(scores) == len(x) else None


def select_scores(returned: Any, item: int, x: Tensor) -> Tensor:
    scores = as_scores(unpack(returned)[item], x)
    if scores is None:
        raise RuntimeError(f"The model returned no row of scores for each of {len(x)} series.")
    return scores


class LastActivation(TorchFunctionMode):
    """Remembers the last softmax or sigmoid: in float32 they saturate, and their input has the gradient they lose."""

    SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)
    SIGMOIDS = (F.sigmoid, torch.sigmoid, Tensor.sigmoid)
    LOGARITHMS = (F.logsigmoid, torch.log, Tensor.log)

    def __init__(self) -> None:
        self.last: tuple[Any, Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and func in (*self.SOFTMAXES, *self.SIGMOIDS, *self.LOGARITHMS):
            self.last = func, args[0], result
        return result

    def input_of(self, scores: Tensor, functions: tuple[Any, ...]) -> Tensor | None:
        """What went into one of these functions, if `scores` came straight out of it."""
        if self.last is None or self.last[0] not in functions or not scores.is_contiguous():
            return None
        _, given, result = self.last
        same = result.data_ptr() == scores.data_ptr() and result.numel() == scores.numel()
        return given.reshape(scores.shape) if same else None

    def undo(self, scores: Tensor, *, logarithms: bool, exclusive: bool) -> Tensor:
        """The logits behind probabilities or their `logarithms`, which sum to 1 if the classes are `exclusive`."""
        logits = self.input_of(scores, (*self.SIGMOIDS, F.logsigmoid, *(self.SOFTMAXES if exclusive else ())))
        if logits is not None:
            return logits
        logs = scores if logarithms else scores.clamp_min(TINY).log()
        return logs if exclusive else logs - (-scores.expm1() if logarithms else 1 - scores).clamp_min(TINY).log()
