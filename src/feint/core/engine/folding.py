"""Finds the batch norms that can be folded into the layer before them, by watching one forward pass."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from feint.core.norms import batch_view

LAYERS = (F.conv1d, F.conv2d, F.conv3d, F.linear)


@dataclass(frozen=True)
class Folds:
    """New weights and biases by the `id` of the old weight, and the `id`s of the running means that they absorb."""

    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    norms: set[int] = field(default_factory=set)


def find_folds(forward: Callable[[Tensor], Tensor], x: Tensor) -> Folds:
    """Needs no tracing, so control flow is no obstacle. A layer's output may have a second reader: check the result."""
    with torch.no_grad(), _Watch() as watch:
        forward(x)
    pairs = [pair for pair in watch.pairs if watch.uses[pair[0]] == watch.uses[pair[1]] == 1]
    return Folds({layer: folded for layer, _, folded in pairs}, {norm for _, norm, _ in pairs})


class _Watch(TorchFunctionMode):
    def __init__(self) -> None:
        self.uses: Counter[int] = Counter()
        self.made: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}
        self.pairs: list[tuple[int, int, tuple[Tensor, Tensor]]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in LAYERS and len(args) > 2 and isinstance(args[1], nn.Parameter):
            self.uses[id(args[1])] += 1
            if func is not F.linear or result.ndim == 2:
                self.made[id(result)] = result, args[1], args[2]
        elif func is F.batch_norm:
            self.norm(*args, **kwargs)
        return result

    def norm(self, x: Tensor, mean: Tensor, variance: Tensor, *, training: bool, eps: float, **affine: Any) -> None:
        self.uses[id(mean)] += 1
        if training or id(x) not in self.made:
            return
        _, weight, bias = self.made[id(x)]
        gain = (variance + eps).rsqrt() * (1 if affine["weight"] is None else affine["weight"])
        shift = ((0 if bias is None else bias) - mean) * gain + (0 if affine["bias"] is None else affine["bias"])
        self.pairs.append((id(weight), id(mean), (weight * batch_view(gain, weight), shift)))
