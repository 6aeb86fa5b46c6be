"""Models with scikit-learn's methods. `predict` decides, and another of them may give scores."""

import sys
from dataclasses import dataclass
from itertools import combinations
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feint.series.shapes import count_steps

METHODS = ("predict_proba", "decision_function", "predict")


def is_estimator(model: Any) -> bool:
    """Something that can be called is a function, unless it has `predict_proba`."""
    methods = METHODS[:1] if callable(model) else METHODS
    return not isinstance(model, nn.Module) and any(hasattr(model, method) for method in methods)


def find_method(estimator: Any) -> str:
    return next(method for method in METHODS if hasattr(estimator, method))


def is_regressor(estimator: Any) -> bool:
    sklearn = sys.modules.get("sklearn.base")
    return sklearn is not None and isinstance(estimator, sklearn.BaseEstimator) and sklearn.is_regressor(estimator)


def is_from(package: str, estimator: Any) -> bool:
    """Whether the part that reads the series, in a search or a pipeline too, is of that package."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(steps := getattr(estimator, "steps", None), list):
        return is_from(package, steps[0][1])
    return any(kind.__module__.partition(".")[0] == package for kind in type(estimator).__mro__)


@dataclass(frozen=True)
class Rule:
    """How an estimator is asked. It takes series `whole` whatever it says of its features, and scores `pairs` of
    classes in place of classes. One that `predicts` decides by that method."""

    whole: bool = False
    pairs: bool = False
    predicts: bool = False

    def score(self, estimator: Any, x: Tensor) -> Any:
        """A multi-output estimator gives a table for each label, of which the last column is kept."""
        scores = getattr(estimator, find_method(estimator))(self._as_array(estimator, x))
        if isinstance(scores, list) and np.ndim(scores[0]) == 2:
            return np.stack([np.asarray(table)[:, -1] for table in scores], 1)
        if isinstance(scores, Tensor):
            return scores
        return _score_classes(np.array(scores)) if self.pairs else np.array(scores)

    def predict(self, estimator: Any, x: Tensor, width: int) -> Tensor | None:
        """The decisions as (N, `width`) flags, or None where `predict` gives something else, such as scores."""
        answers = np.asarray(estimator.predict(self._as_array(estimator, x))).reshape(len(x), -1)
        if answers.shape[1] > 1:
            fits = answers.shape[1] == width and np.isin(answers, (0, 1)).all()
            return torch.from_numpy(answers == 1) if fits else None
        flags = answers == np.asarray(getattr(estimator, "classes_", range(max(width, 2))))
        return torch.from_numpy(flags[:, -width:]) if flags.any(1).all() and flags.shape[1] >= width else None

    def _as_array(self, estimator: Any, x: Tensor) -> Any:
        """scikit-learn's own estimators take the series flattened. One fitted on (N, C, L) counts C features."""
        features, x = getattr(estimator, "n_features_in_", None), x.detach().cpu()
        if is_from("aeon", estimator) and x.ndim == 3 and x[..., -1].isnan().all(1).any():  # it takes no padding
            return [series[:, :length].numpy() for series, length in zip(x, count_steps(x).tolist(), strict=True)]
        if self.whole or features is None or features == x.shape[1] != x[0].numel() or is_from("tslearn", estimator):
            return x.numpy()
        if (names := getattr(estimator, "feature_names_in_", None)) is not None and len(names) == x[0].numel():
            import pandas as pd  # slow to import

            return pd.DataFrame(x.flatten(1).numpy(), columns=names)
        return x.flatten(1).numpy()


def count_paired(width: int) -> int | None:
    """The number of classes that make this many pairs, if any does."""
    count = (1 + isqrt(1 + 8 * width)) // 2
    return count if count * (count - 1) == 2 * width else None


def _score_classes(pairs: Any) -> Any:
    """Each class's worst margin against another, from one-vs-one margins that favour the first of each pair."""
    count = count_paired(pairs.shape[1]) or 0
    first, second = np.array(list(combinations(range(count), 2))).T
    margins = np.full((len(pairs), count, count), np.inf)
    margins[:, first, second], margins[:, second, first] = pairs, -pairs
    return margins.min(2)
