"""Finding the scores in what a classifier returns, and turning probabilities back into logits."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from feint.core.engine import is_scoring
from feint.core.errors import require
from feint.core.norms import TINY
from feint.report.words import abridge
from feint.series.formats.records import name_of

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
    if is_dataclass(returned):
        return [getattr(returned, field.name) for field in fields(returned)]
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def name_parts(returned: Any) -> list[str]:
    """The names of the parts that `unpack` gives, or none where they have none."""
    if isinstance(returned, Mapping):
        return [str(name) for name in returned]
    return [field.name for field in fields(returned)] if is_dataclass(returned) else [*getattr(returned, "_fields", ())]


def drop_unit_axes(returned: Any, x: Tensor) -> Any:
    """(N, K) from the (N, K, 1, 1) or (N, 1, K) of a file that ends in a convolution. A whole series stays as it is."""
    if not isinstance(returned, Tensor) or returned.ndim < 3 or returned[0].numel() == x[0].numel():
        return returned
    return returned.flatten(1) if max(returned.shape[1:]) == returned[0].numel() else returned


def holds_labels(part: Any) -> bool:
    """Whether it is a column of whole numbers or of text, as decisions are and scores aren't."""
    if not isinstance(part, Tensor | np.ndarray) or tuple(part.shape[1:]) not in ((), (1,)):
        return False
    return not part.is_floating_point() if isinstance(part, Tensor) else part.dtype.kind != "f"


def encode_labels(answers: Any, labels: Sequence[str | None]) -> Tensor:
    """Scores of 1 for each answer's class and -1 for the others. A label of None stands for any further class."""
    columns = {label: column for column, label in enumerate(labels)}
    chosen = []
    for answer in answers.reshape(-1).tolist():
        name = name_of(int(answer) if isinstance(answer, bool) and name_of(answer) not in columns else answer)
        require(
            name in columns or None in columns,
            f"The model answered {name!r}, which is none of the classes {abridge([*map(str, labels)], 20)}. Name all "
            "of its classes with --classes.",
        )
        chosen.append(columns.get(name, len(labels) - 1))
    return 2.0 * F.one_hot(torch.tensor(chosen), len(labels)) - 1


def overrule(logits: Tensor, chosen: Tensor, multilabel: bool) -> Tensor:
    """`logits`, moved just across the boundary wherever the model's own decision differs, as a tuned threshold does.

    The further they had to move, the closer to the boundary they end up, so a search can still tell which way to go.
    """
    if multilabel or logits.shape[1] == 1:
        return torch.where(chosen == (logits > 0), logits, (chosen * 0.2 - 0.1) / (1 + logits.abs()))
    top, overruled = logits.amax(1, keepdim=True), ~chosen.gather(1, logits.argmax(1, keepdim=True))
    return torch.where(chosen & overruled, top + 0.1 / (1 + (top - logits).clamp_max(100)), logits)


def as_scores(part: Any, x: Tensor) -> Tensor | None:
    """(N, K), or None unless `part` has a row for each series in `x`. An axis of length 1 may be squeezed out."""
    if not (isinstance(part, Tensor) or (isinstance(part, np.ndarray | np.number) and part.dtype.kind in "biuf")):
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
    CASTS = (Tensor.to, Tensor.type, Tensor.type_as, Tensor.float, Tensor.double, Tensor.half, Tensor.bfloat16)

    def __init__(self) -> None:
        self.last: tuple[Any, Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and func in (*self.SOFTMAXES, *self.SIGMOIDS, *self.LOGARITHMS):
            self.last = func, args[0], result
        elif self.last and func in self.CASTS and not is_scoring() and _is_cast(self.last[2], args[0], result):
            self.last = *self.last[:2], result  # a verdict goes by the scores as cast, where two may be equal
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


def _is_cast(scores: Tensor, given: Tensor, result: Any) -> bool:
    """Whether `given` is all of the `scores` in their order, and the `result` still holds fractions."""
    whole = (given is scores or given._base is scores) and given.is_contiguous() and given.numel() == scores.numel()
    return whole and isinstance(result, Tensor) and result.is_floating_point()
