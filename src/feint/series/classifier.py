"""The adapter for classifiers: any model as logits whose top one is the model's own decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import dtype_of, freezing_callees
from feint.core.errors import require
from feint.importers.keras import wrap_keras
from feint.importers.onnx import OnnxModel
from feint.series import estimators
from feint.series.formats.records import name_of
from feint.series.outputs import LastActivation, Output, drop_unit_axes, encode_labels, overrule, select_scores, unpack
from feint.series.preparing import Preparation
from feint.series.shapes import Form, Layout, Lengths, count_steps, declared_inputs

HUGE = 1e30
"""Logits are held within this, so that a class that is masked with infinity still has a finite margin."""


@dataclass(frozen=True)
class Signature:
    """How the model has to be called, as far as probing it has shown.

    It takes `dtype` in a `form`, perhaps with the series' `lengths`, in batches of exactly `fixed_batch` or of
    `least_batch` to `most_batch` series. It returns its scores as the `item` of several, and perhaps its decision as
    the `label_item`; or it has no scores, and answers with one of the `labels`. An estimator is asked by the `rule`.
    A `batch_sensitive` model, such as a dynamically quantised one, answers a little differently in each batch.
    The `layout_hint` is what earlier labels showed, for a model that runs on both layouts.
    """

    dtype: torch.dtype | None = None
    form: Form = field(default_factory=Form)
    lengths: Lengths | None = None
    fixed_batch: int | None = None
    least_batch: int = 1
    most_batch: int = 1 << 62
    item: int = 0
    label_item: int | None = None
    labels: tuple[str | None, ...] = ()
    rule: estimators.Rule = field(default_factory=estimators.Rule)
    batch_sensitive: bool = False
    backward_error: str | None = None
    layout_hint: Layout | None = None


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model and its decision rule. Wrap a model in one to give an attack the model options of an audit.

    Args:
        model: A module or function on tensors, a Keras model, or an estimator with scikit-learn's methods.
        layout: `nlc` if the model takes steps before channels, as in (N, L, C). An imported model's own shape tells.
        thresholds: The probabilities above which a label counts, for one output or several labels.
        fill: What the model gets for missing values and padding, instead of NaN.
        output: What the model returns. By default it is found by trying the model.
        columns: The model's output for each of the data's classes, or None for a class that it doesn't know.
        multilabel: Whether each label is decided by itself.
        differentiable: False keeps feint from asking the model for gradients.
        prepare: What runs in front of the model: `zscore`, `centre`, a function of (N, C, L) or `file.py:function`.

    Example:
        >>> import torch
        >>> from feint import series
        >>> model = series.Classifier(lambda x: x.mean((1, 2)).sigmoid(), output="probabilities", thresholds=0.9)
        >>> model.predict(model.logits(torch.tensor([[[1.0]], [[3.0]]])))
        tensor([0, 1])
    """

    model: Any
    layout: Layout | None = None
    thresholds: float | Sequence[float] | None = None
    fill: float | None = None
    output: Output | None = None
    columns: Sequence[int | None] | None = None
    multilabel: bool = False
    differentiable: bool = True
    signature: Signature = field(default_factory=Signature, repr=False)
    prepare: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", wrap_keras(self.model))
        object.__setattr__(self, "prepare", None if self.prepare is None else Preparation.of(self.prepare))
        require(self.layout in (None, "ncl", "nlc"), f"--layout must be ncl or nlc, not {self.layout!r}.")
        require(
            self.output in (None, "logits", "probabilities", "log-probabilities"),
            "--output must be logits, probabilities or log-probabilities.",
        )
        require(
            callable(self.model) or estimators.is_estimator(self.model),
            f"A {type(self.model).__name__} is no model. Pass an nn.Module, or an object with predict.",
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

    @property
    def is_built_in(self) -> bool:
        """Whether all of it is feint's own, which neither hides a gradient nor mixes up a batch."""
        return hasattr(self.model, "recipe") and (self.prepare is None or self.prepare.is_built_in)

    @property
    def own_classes(self) -> list[str] | None:
        """What the model itself calls its outputs, if it knows."""
        own = getattr(self.model, "recipe", {}).get("classes")
        if own is None and not self.multilabel:
            own = getattr(self.model, "classes" if isinstance(self.model, OnnxModel) else "classes_", None)
        return None if own is None else [name_of(name) for name in own]

    def logits(self, x: Tensor) -> Tensor:
        """(N, K), shifted so that the top one decides, or with several labels each that is above zero."""
        logits = self.map_batches(self._read, x).clamp(-HUGE, HUGE)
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

    def map_batches(self, read: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """A row for each series, from `read` of batches that the model takes."""
        parts = [read(batch) for batch in self.split(x)]
        rows = (parts[0] if len(parts) == 1 else torch.cat(parts))[: len(x)]
        return rows[_order_by_length(x).argsort()] if self.signature.lengths else rows

    def split(self, x: Tensor) -> Sequence[Tensor]:
        """`x` in batches that the model takes, the last one filled up with repeats.

        A model that takes lengths gets the longest series first, as `pack_padded_sequence` asks by default.
        """
        x = x[_order_by_length(x)] if self.signature.lengths else x
        size = self.signature.fixed_batch or min(max(len(x), self.signature.least_batch), self.signature.most_batch)
        if missing := -len(x) % size:
            x = torch.cat([x, x[-1:].expand(missing, -1, -1)])
        return [x] if len(x) == size else x.split(size)

    def call(self, x: Tensor) -> Any:
        """Whatever the model returns for one batch, or scores that stand for its answers if it gives no others."""
        prepared, signature = self.apply_preparation(x), self.signature
        given = self._arrange(prepared)
        with freezing_callees():
            if estimators.is_estimator(self.model):
                returned = signature.rule.score(self.model, given)
            elif signature.lengths:
                returned = signature.lengths.call(self.model, given, count_steps(prepared))
            else:
                returned = self.model(given)
        if declared_inputs(self.model):  # for any other, such a shape is a sign that it was called in the wrong way
            returned = drop_unit_axes(returned, given)
        return encode_labels(returned, signature.labels) if signature.labels else returned

    def describe_input(self, x: Tensor) -> str:
        shape = tuple(self.as_input(x[:1]).shape[1:])
        named = len(shape) == 2 - self.signature.form.flat + len(self.signature.form.unit_axes)
        axes = self.signature.form.name_axes(self.layout) if named else "from --prepare"
        return f"feint passed the model {str(self.dtype).removeprefix('torch.')} {(len(x), *shape)} ({axes})"

    @property
    def dtype(self) -> torch.dtype:
        return self.signature.dtype or dtype_of(self.model)

    def apply_preparation(self, x: Tensor) -> Tensor:
        x = x if self.differentiable else x.detach()
        return x if self.prepare is None else self.prepare(x)

    def as_input(self, x: Tensor) -> Tensor:
        return self._arrange(self.apply_preparation(x))

    def _arrange(self, x: Tensor) -> Tensor:
        fill = 0.0 if self.fill is None and self.signature.lengths else self.fill
        x = self.signature.form.arrange(x if fill is None else torch.where(x == x, x, fill), self.layout)
        return x.to(self.dtype, copy=True, memory_format=torch.contiguous_format)  # a model may work in place

    def find_decisions(self, x: Tensor, returned: Any, width: int) -> Tensor | None:
        """(N, `width`) flags, where the model has a decision of its own beside its scores."""
        if self.signature.label_item is not None:
            labels: Tensor = unpack(returned)[self.signature.label_item].reshape(len(x), 1)
            own = getattr(self.model, "classes", None)  # labels that are text come as indices
            values = own if own and isinstance(own[0], int) else range(max(width, 2))
            return torch.cat([labels == value for value in values[-width:]], 1)
        if not self.signature.rule.predicts:
            return None
        chosen = self.signature.rule.predict(self.model, self.as_input(x), width)
        if chosen is None:
            raise RuntimeError("The model's predict gave an answer that isn't one of its classes.")
        return chosen

    def _read(self, x: Tensor) -> Tensor:
        if self.output in (None, "logits"):
            logits = select_scores(returned := self.call(x), self.signature.item, x)
        else:
            with LastActivation() as activation:
                scores = select_scores(returned := self.call(x), self.signature.item, x)
            exclusive = scores.shape[1] > 1 and not self.multilabel
            logits = activation.undo(scores, logarithms=self.output == "log-probabilities", exclusive=exclusive)
        if (chosen := self.find_decisions(x, returned, logits.shape[1])) is not None:
            logits = overrule(logits, chosen.to(logits.device), self.multilabel)
        if logits.dtype == torch.float64 and logits.shape[1] > 1 and not self.multilabel:
            logits = logits - logits.detach().amax(1, keepdim=True).clamp(-HUGE, HUGE)  # float32 can't hold an offset
        return logits.float()


def _order_by_length(x: Tensor) -> Tensor:
    return count_steps(x).argsort(descending=True, stable=True)
