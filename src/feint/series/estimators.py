"""Models with scikit-learn's methods. `predict_proba` gives the scores, and `predict` the decision."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def is_estimator(model: Any) -> bool:
    return hasattr(model, "predict_proba") and not isinstance(model, nn.Module)


def predict_proba(estimator: Any, x: Tensor) -> Any:
    """A multi-output estimator gives a table for each label, of which the last column is kept."""
    scores = estimator.predict_proba(_as_array(estimator, x))
    if isinstance(scores, list) and np.ndim(scores[0]) == 2:
        return np.stack([np.asarray(table)[:, -1] for table in scores], 1)
    return scores if isinstance(scores, Tensor) else np.array(scores)


def predict(estimator: Any, x: Tensor, width: int) -> Tensor | None:
    """The decisions as (N, `width`) flags, or None where `predict` gives something else, such as scores."""
    answers = np.asarray(estimator.predict(_as_array(estimator, x))).reshape(len(x), -1)
    if answers.shape[1] > 1:
        fits = answers.shape[1] == width and np.isin(answers, (0, 1)).all()
        return torch.from_numpy(answers == 1) if fits else None
    flags = answers == np.asarray(getattr(estimator, "classes_", range(max(width, 2))))
    return torch.from_numpy(flags[:, -width:]) if flags.any(1).all() and flags.shape[1] >= width else None


def follow_predict(estimator: Any, x: Tensor, logits: Tensor, multilabel: bool) -> Tensor:
    """`logits`, moved just across the boundary wherever `predict` overrules them, as a tuned threshold does.

    The further they had to move, the closer to the boundary they end up, so a search can still tell which way to go.
    """
    chosen = predict(estimator, x, logits.shape[1])
    if chosen is None:
        raise RuntimeError("The model's predict gave an answer that isn't one of its classes.")
    chosen = chosen.to(logits.device)
    if multilabel or logits.shape[1] == 1:
        return torch.where(chosen == (logits > 0), logits, (chosen * 0.2 - 0.1) / (1 + logits.abs()))
    top, overruled = logits.amax(1, keepdim=True), ~chosen.gather(1, logits.argmax(1, keepdim=True))
    return torch.where(chosen & overruled, top + 0.1 / (1 + (top - logits).clamp_max(100)), logits)


def _as_array(estimator: Any, x: Tensor) -> Any:
    """scikit-learn's own estimators take the series flattened. One that was fitted on (N, C, L) counts C features."""
    features = getattr(estimator, "n_features_in_", None)
    whole = features is None or features == x.shape[1] != x[0].numel()
    return (x if whole else x.flatten(1)).detach().cpu().numpy()
