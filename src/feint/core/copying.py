"""Copies of a model, also of those that `copy.deepcopy` refuses or leaves tied to the original."""

import inspect
from copy import deepcopy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from feint.core.state import derived_weights

M = TypeVar("M", bound=nn.Module)


def copy_model(model: M) -> M:
    """A deep copy whose weights are its own, tied and frozen as the original's are."""
    fields = [value for module in model.modules() for value in (*vars(module).values(), *module._buffers.values())]
    # deepcopy refuses a tensor that was computed from a weight, as weight_norm's is.
    memo: dict[int, Any] = {id(v): v.detach().clone() for v in fields if isinstance(v, Tensor) and not v.is_leaf}
    with torch.no_grad():  # or TorchScript's copies would pass their gradients on to the original
        copy = deepcopy(model, memo)
    for old, new in zip(model.parameters(), copy.parameters(), strict=True):
        new.requires_grad_(old.requires_grad)
    # A compiled method is a plain function to deepcopy, so it would stay bound to the original.
    compiled = [v for v in fields if inspect.isfunction(v) and hasattr(v, "_torchdynamo_orig_callable")]
    for module in copy.modules():
        stale = {name: value for name, value in vars(module).items() if any(value is old for old in compiled)}
        vars(module).update({name: deepcopy(uncompile(value), memo) for name, value in stale.items()})
    return copy


def uncompile(function: Any) -> Any:
    """The function or bound method that `torch.compile` was given."""
    return inspect.unwrap(function, stop=inspect.ismethod)


@torch.no_grad()
def reset_weights(model: nn.Module) -> int:
    """Draws new weights for each layer that has `reset_parameters` and no frozen weight, and counts those layers."""
    layers = [
        module
        for module in model.modules()
        if callable(getattr(module, "reset_parameters", None)) and all(w.requires_grad for w in module.parameters())
    ]
    for layer in layers:
        _reset(layer)
    return len(layers)


def _reset(layer: Any) -> None:
    """A normalised layer resets only the weight that it computes, so that is written back to its parameters."""
    with parametrize.cached():
        layer.reset_parameters()
        drawn = {name: getattr(layer, name) for name in getattr(layer, "parametrizations", ())}
    for name, weight in drawn.items():
        if all(hasattr(step, "right_inverse") for step in layer.parametrizations[name]):
            setattr(layer, name, weight)
    for name in derived_weights(layer):
        weight = getattr(layer, name)
        getattr(layer, f"{name}_v" if hasattr(layer, f"{name}_g") else f"{name}_orig").copy_(weight)
        if (length := getattr(layer, f"{name}_g", None)) is not None:
            length.copy_(weight.square().sum_to_size(length.shape).sqrt())
