"""The adapter for classifiers: any model as logits whose top one is the model's own decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import dtype_of, freezing_callees
from feint.core.errors import require
from feint.series import estimators
from feint.series.outputs import LastActivation, Output, select_scores

HUGE = 1e30
"""Logits are held within this, so that a class that is masked with infinity still has a finite margin."""


@dataclass(frozen=True)
class Signature:
    """How the model has to be called, as far as probing it has shown.

    It takes `dtype`, in batches of exactly `fixed_batch` or of `least_batch` to `most_batch` series, and returns its
    scores as the `item` of several. An estimator that `predicts` decides by that method. A `batch_sensitive` model,
    such as a dynamically quantised one, answers a little differently in each batch.
    """

    dtype: torch.dtype | None = None
    fixed_batch: int | None = None
    least_batch: int = 1
    most_batch: int = 1 << 62
    item: int = 0
    predicts: bool = False
    batch_sensitive: bool = False
    backward_error: str | None = None


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model and its decision rule. Wrap a model in one to give an attack the model options of an audit.

    Args:
        model: A module or function on tensors, or an object with `predict_proba`.
        layout: `nlc` if the model takes (N, L, C).
        thresholds: The probabilities above which a label counts, for one output or several labels.
        fill: What the model gets for missing values and padding, instead of NaN.
        output: What the model returns. By default it is found by trying the model.
        columns: The model's output for each of the data's classes, or None for a class that it doesn't know.
        multilabel: Whether each label is decided by itself.
        differentiable: False keeps feint from asking the model for gradients.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model = series.Classifier(lambda x: x.mean((1, 2)).sigmoid(), output="probabilities", thresholds=0.9)
        >>> model.predict(model.logits(torch.tensor([[[1.0]], [[3.0]]])))
        tensor([0, 1])
    """

    model: Any
    layout: Literal["ncl", "nlc"] = "ncl"
    thresholds: float | Sequence[float] | None = None
    fill: float | None = None
    output: Output | None = None
    columns: Sequence[int | None] | None = None
    multilabel: bool = False
    differentiable: bool = True
    signature: Signature = field(default_factory=Signature, repr=False)

    def __post_init__(self) -> None:
        require(self.layout in ("ncl", "nlc"), f"--layout must be ncl or nlc, not {self.layout!r}.")
        require(
            self.output in (None, "logits", "probabilities", "log-probabilities"),
            "--output must be logits, probabilities or log-probabilities.",
        )
        require(
            callable(self.model) or estimators.is_estimator(self.model),
            f"A {type(self.model).__name__} is no model. Pass an nn.Module, or an object with predict_proba.",
        )
        cuts = torch.tensor(0.5 if self.thresholds is None else self.thresholds)
        require(((cuts > 0) & (cuts < 1)).all(), f"--thresholds must lie between 0 and 1, not {self.thresholds}.")

    @classmethod
    def of(cls, model: Any, **changes: Any) -> Self:
        return replace(model, **changes) if isinstance(model, cls) else cls(model, **changes)

    def with_model(self, model: Any) -> Self:
        return replace(self, model=model)

    def with_signature(self, **changes: Any) -> Self:
        return replace(self, signature=replace(self.signature, **changes))

    def logits(self, x: Tensor) -> Tensor:
        """(N, K), shifted so that the top one decides, or with several labels each that is above zero."""
        parts = [self._read(batch) for batch in self.split(x)]
        logits = (parts[0] if len(parts) == 1 else torch.cat(parts))[: len(x)].clamp(-HUGE, HUGE)
        if self.thresholds is not None:
            cuts = torch.tensor(self.thresholds).logit().expand(logits.shape[1]).tolist()
            logits = torch.stack([column - cut for column, cut in zip(logits.unbind(1), cuts, strict=True)], 1)
        if logits.shape[1] == 1 and not self.multilabel and None not in (self.columns or ()):
            logits = F.pad(logits, (1, 0))
        if self.columns is not None:
            unknown = torch.full_like(logits[:, 0], -HUGE)
            logits = torch.stack([unknown if column is None else logits[:, column] for column in self.columns], 1)
        return logits

    def summary(self, x: Tensor) -> Tensor:
        return self.logits(x)

    def predict(self, logits: Tensor) -> Tensor:
        return (logits > 0).long() if self.multilabel else logits.argmax(1)

    def agrees(self, logits: Tensor, y: Tensor) -> Tensor:
        """Whether the decision is `y`, in every label."""
        return (self.predict(logits) == y).reshape(len(y), -1).all(1)

    def margins(self, logits: Tensor, y: Tensor) -> Tensor:
        """(N, K): the margin of `y` over each rival, which is another class or one label flipped."""
        if self.multilabel:
            return logits * (2 * y - 1)
        own = y[:, None] == torch.arange(logits.shape[1], device=y.device)
        return (logits.gather(1, y[:, None]) - logits).masked_fill(own, torch.inf)

    def margin(self, logits: Tensor, y: Tensor) -> Tensor:
        return self.margins(logits, y).amin(1)

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """The log-odds against `y`. Cross-entropy is its softplus, but this doesn't flatten on a confident model."""
        return (-self.margins(logits, y)).logsumexp(1)

    def split(self, x: Tensor) -> Sequence[Tensor]:
        """`x` in batches that the model takes, the last one filled up with repeats."""
        size = self.signature.fixed_batch or min(max(len(x), self.signature.least_batch), self.signature.most_batch)
        if missing := -len(x) % size:
            x = torch.cat([x, x[-1:].expand(missing, -1, -1)])
        return [x] if len(x) == size else x.split(size)

    def call(self, x: Tensor) -> Any:
        """Whatever the model returns for one batch."""
        with freezing_callees():
            if estimators.is_estimator(self.model):
                return estimators.predict_proba(self.model, self.as_input(x))
            return self.model(self.as_input(x))

    def describe_input(self, x: Tensor) -> str:
        shape, axes = (x.mT.shape, "steps, channels") if self.layout == "nlc" else (x.shape, "channels, steps")
        return f"feint passed the model {str(self.dtype).removeprefix('torch.')} {tuple(shape)} (series, {axes})"

    @property
    def dtype(self) -> torch.dtype:
        return self.signature.dtype or dtype_of(self.model)

    def as_input(self, x: Tensor) -> Tensor:
        x = x if self.differentiable else x.detach()
        x = x if self.fill is None else torch.where(x == x, x, self.fill)
        x = x.mT if self.layout == "nlc" else x
        return x.to(self.dtype, copy=True, memory_format=torch.contiguous_format)  # a model may work in place

    def _read(self, x: Tensor) -> Tensor:
        if self.output in (None, "logits"):
            logits = select_scores(self.call(x), self.signature.item, x)
        else:
            with LastActivation() as activation:
                scores = select_scores(self.call(x), self.signature.item, x)
            exclusive = scores.shape[1] > 1 and not self.multilabel
            logits = activation.undo(scores, logarithms=self.output == "log-probabilities", exclusive=exclusive)
        if self.signature.predicts:
            logits = estimators.follow_predict(self.model, self.as_input(x), logits, self.multilabel)
        if logits.dtype == torch.float64 and logits.shape[1] > 1 and not self.multilabel:
            logits = logits - logits.detach().amax(1, keepdim=True).clamp(-HUGE, HUGE)  # float32 can't hold an offset
        return logits.float()
