"""The parts of adversarial training that classifiers and detectors share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from feint.core.checkpoint import Checkpoint
from feint.core.copying import copy_model, reset_weights
from feint.core.engine import device_of, uncompiled
from feint.core.errors import FeintError, require
from feint.core.state import pack_state
from feint.core.step import State, Step
from feint.core.training import Fitted

LONGER = 2
"""Hardening takes this many times the updates of ordinary training."""


@dataclass(frozen=True, eq=False)
class Hardened:
    """A hardened copy of a model. Its `checkpoint`, if any, stays on disk until the caller has saved the result."""

    model: nn.Module
    method: str
    fitted: Fitted
    checkpoint: Checkpoint | None

    @property
    def seconds(self) -> float:
        return self.fitted.seconds


def check_trainable(model: Any) -> None:
    require(
        isinstance(model, nn.Module) and any(weight.is_floating_point() for weight in model.parameters()),
        f"Hardening changes a model's weights, so it needs an nn.Module with some, not a {type(model).__name__}.",
    )
    pack_state(model)  # fails now, not after the training, if the result couldn't be saved


@contextmanager
def trainable_copy(model: Any, device: torch.device, *, from_scratch: bool = False) -> Iterator[nn.Module]:
    """A copy of `model` to train on `device`, which ends up where the original is.

    Weights that the user froze stay so, unless all are. `from_scratch` draws new weights for the other layers.
    """
    check_trainable(model)
    try:
        copy: nn.Module = copy_model(model).to(device)
    except (TypeError, RuntimeError) as error:
        raise FeintError(f"Hardening works on a copy of the model, and copy.deepcopy fails on it: {error}") from error
    weights = [weight for weight in copy.parameters() if weight.is_floating_point() or weight.is_complex()]
    thawed = weights if not any(weight.requires_grad for weight in weights) else []
    for weight in thawed:
        weight.requires_grad_()
    require(
        not from_scratch or reset_weights(copy),
        "To train from scratch, feint calls reset_parameters on the model's layers, and this model has none that can "
        "be reset. Pass a model with new weights instead.",
    )
    for module in copy.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()
    with uncompiled():
        yield copy
    for weight in thawed:
        weight.requires_grad_(False)
    copy.to(device_of(model, torch.device("cpu")))


def run_steps(step: Step, state: State, steps: int) -> Tensor:
    """The change after a few steps. Unlike a search, it neither keeps the best iterate nor stops early."""
    for _ in range(steps):
        state = step(state)[0]
    return step.space(state["z"], state)


def ramp(time: Tensor) -> Tensor:
    """The share of the budget to train with. The whole budget from the start can make a model give one answer only."""
    return (3 * time).clamp(0.05, 1)
