"""The adapter for classifiers. Nothing else looks at a classifier's raw output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from feint.core.engine import survives_backward
from feint.core.errors import FeintError, require
from feint.core.norms import TINY
from feint.series.tensors import predict_proba


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model and its decision rule.

    `model` is a module or function on tensors, or an object with `predict_proba`. `layout` is the order of the axes
    that it takes. `fill` stands in for missing values and padding, which otherwise reach it as NaN. `thresholds` are
    the probabilities above which a label counts, for one output or several labels. `output` is found by trying the
    model unless it is given, and `columns` are the outputs in the order of the data's classes.
    """

    model: Any
    layout: Literal["ncl", "nlc"] = "ncl"
    thresholds: float | Sequence[float] | None = None
    fill: float | None = None
    output: Literal["logits", "probabilities"] | None = None
    columns: Sequence[int] | None = None
    multilabel: bool = False
    differentiable: bool = True

    def __post_init__(self) -> None:
        require(self.layout in ("ncl", "nlc"), f"--layout must be ncl or nlc, not {self.layout!r}.")
        require(self.output in (None, "logits", "probabilities"), "--output must be logits or probabilities.")
        require(
            callable(self.model) or hasattr(self.model, "predict_proba"),
            f"A {type(self.model).__name__} is no model. Pass an nn.Module, or an object with predict_proba.",
        )
        cuts = torch.tensor(0.5 if self.thresholds is None else self.thresholds)
        require(((cuts > 0) & (cuts < 1)).all(), f"--thresholds must lie between 0 and 1, not {self.thresholds}.")

    @classmethod
    def of(cls, model: Any) -> Self:
        return model if isinstance(model, cls) else cls(model)

    def checked(self, x: Tensor, y: Tensor) -> Self:
        """This adapter, ready for series and labels like these, or an error that says what doesn't fit."""
        x, multilabel = x[:2], y.ndim == 2
        declared = self.multilabel or self.thresholds is not None or hasattr(self.model, "recipe")
        require(
            declared or not multilabel or len(y) < 12 or (y.sum(1) != 1).any(),
            "Every series has exactly one of its labels. If they are one-hot, give class indices: y.argmax(1). "
            "If the model decides each label by itself, say so with --thresholds 0.5.",
        )
        with torch.no_grad():
            raw = self._tried(x)
            width, needed = raw.shape[1], y.shape[1] if multilabel else int(y.max()) + 1
            fits = width == needed if multilabel else max(width, 2) >= needed
            require(fits, f"{self.passed(x)} and got {tuple(raw.shape)} back, but the data has {needed} classes.")
            if self.thresholds is not None:
                require(multilabel or width == 1, "--thresholds needs one output, or several labels a series.")
                require(
                    torch.tensor(self.thresholds).numel() in (1, width), f"--thresholds needs 1 or {width} numbers."
                )
            ready = replace(self, multilabel=multilabel, output=self.output or self._output(x, raw, multilabel))
        return replace(ready, differentiable=self.differentiable and survives_backward(ready.logits, x))

    def logits(self, x: Tensor) -> Tensor:
        """(N, K), shifted so that the top one decides, or with several labels each that is above zero."""
        if self.output == "probabilities":
            with _Squashes() as squashes:
                raw = self._raw(x)
            logits = squashes.undo(raw, exclusive=raw.shape[1] > 1 and not self.multilabel)
        else:
            logits = self._raw(x)
        if self.thresholds is not None:
            cuts = torch.tensor(self.thresholds).logit().expand(logits.shape[1]).tolist()
            logits = torch.stack([column - cut for column, cut in zip(logits.unbind(1), cuts, strict=True)], 1)
        if self.columns is not None:
            logits = torch.stack([logits[:, column] for column in self.columns], 1)
        return F.pad(logits, (1, 0)) if logits.shape[1] == 1 and not self.multilabel else logits

    def verified(self, x: Tensor) -> Tensor:
        """`logits`, or an error if any is NaN."""
        logits = self.logits(x)
        if (broken := logits.isnan().any(1)).any():
            advice = "Look for a division by zero or a log of a negative number in it, and check its weights."
            if self.fill is None and x[broken].isnan().any():
                advice = "Missing values and padding are NaN: pass --fill with the number that it expects for them."
            raise FeintError(f"{self.passed(x)} and got NaN back for {int(broken.sum())} series. {advice}")
        return logits

    def predict(self, logits: Tensor) -> Tensor:
        return (logits > 0).long() if self.multilabel else logits.argmax(1)

    def agrees(self, logits: Tensor, y: Tensor) -> Tensor:
        """Whether the decision is `y`, in every label."""
        return (self.predict(logits) == y).reshape(len(y), -1).all(1)

    def margins(self, logits: Tensor, y: Tensor) -> Tensor:
        """(N, K): the lead of `y` over each rival, which is another class or one label flipped."""
        if self.multilabel:
            return logits * (2 * y - 1)
        own = y[:, None] == torch.arange(logits.shape[1], device=y.device)
        return (logits.gather(1, y[:, None]) - logits).masked_fill(own, torch.inf)

    def margin(self, logits: Tensor, y: Tensor) -> Tensor:
        return self.margins(logits, y).amin(1)

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """The log-odds against `y`. Cross-entropy is its softplus, but this doesn't flatten on a confident model."""
        return (-self.margins(logits, y)).logsumexp(1)

    def _raw(self, x: Tensor) -> Tensor:
        x = x if self.differentiable else x.detach()
        x = x if self.fill is None else torch.where(x == x, x, self.fill)
        given = x.mT.contiguous() if self.layout == "nlc" else x.clone()  # a model may work in place
        if isinstance(self.model, nn.Module):
            kinds = (weight.dtype for weight in self.model.parameters() if weight.is_floating_point())
            raw = self.model(given.to(next(kinds, torch.float32)))
        elif hasattr(self.model, "predict_proba"):
            raw = predict_proba(self.model, given)
            raw = torch.stack([torch.as_tensor(part)[:, -1] for part in raw], 1) if isinstance(raw, list) else raw
        else:
            raw = self.model(given.float())
        raw = raw["logits"] if isinstance(raw, dict) else getattr(raw, "logits", raw)
        raw = torch.as_tensor(raw[0] if isinstance(raw, tuple | list) else raw, device=x.device).float()
        return raw.reshape(-1, 1) if raw.ndim < 2 and (len(x) > 1 or raw.numel() == 1) else torch.atleast_2d(raw)

    def _tried(self, x: Tensor) -> Tensor:
        other = "--layout nlc if it takes (N, L, C)" if self.layout == "ncl" else "--layout ncl if it takes (N, C, L)"
        try:
            raw = self._raw(x)
        except Exception as error:  # the user's code may raise anything
            cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
            raise FeintError(
                f"{self.passed(x)} and it raised {cause}. Pass {other}; otherwise reshape inside the model, or "
                "check that it was made for this data."
            ) from error
        require(
            raw.ndim == 2 and len(raw) == len(x),
            f"{self.passed(x)} and got {tuple(raw.shape)} back instead of ({len(x)}, classes). "
            f"Return one row of scores for each series, and pass {other}.",
        )
        return raw

    def passed(self, x: Tensor) -> str:
        shape, axes = (x.mT.shape, "steps, channels") if self.layout == "nlc" else (x.shape, "channels, steps")
        return f"feint passed the model float32 {tuple(shape)} (series, {axes})"

    def _output(self, x: Tensor, raw: Tensor, multilabel: bool) -> Literal["logits", "probabilities"]:
        """Logits can lie between 0 and 1 by chance, but not for inputs far from the data as well."""
        if hasattr(self.model, "predict_proba") and not isinstance(self.model, nn.Module):
            return "probabilities"
        if raw.min() < 0 or raw.max() > 1:
            return "logits"
        if raw.shape[1] > 1 and not multilabel and (raw.sum(1) - 1).abs().max() < 1e-2:
            return "probabilities"
        far = torch.cat([self._raw(factor * x + shift) for factor, shift in ((-1, 0), (300, 30), (-300, -30))])
        return "logits" if ((far < 0) | (far > 1)).any() else "probabilities"


class _Squashes(TorchFunctionMode):
    """Remembers the last softmax or sigmoid: in float32 they saturate, and their input has the gradient they lose."""

    SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)
    SIGMOIDS = (F.sigmoid, torch.sigmoid, Tensor.sigmoid)

    def __init__(self) -> None:
        self.last: tuple[bool, Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and (func in self.SOFTMAXES or func in self.SIGMOIDS):
            self.last = func in self.SOFTMAXES, args[0], result
        return result

    def undo(self, probabilities: Tensor, exclusive: bool) -> Tensor:
        if self.last is not None:
            softmax, logits, result = self.last
            same = result.data_ptr() == probabilities.data_ptr() and result.numel() == probabilities.numel()
            if same and probabilities.is_contiguous() and (exclusive or not softmax):
                return logits.reshape(probabilities.shape).float()
        logs = probabilities.clamp_min(TINY).log()
        return logs if exclusive else logs - (1 - probabilities).clamp_min(TINY).log()
