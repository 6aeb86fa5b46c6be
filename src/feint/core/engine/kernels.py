"""Runs a model's layers on faster kernels without touching the model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from feint.core.engine.folding import LAYERS, Folds

T = TypeVar("T")

WIDE = 32
"""Layers with fewer inputs or outputs than this stay in float32. They cost little, and they are the ones that read
the raw input and write the logits, where rounding would swallow a small change."""


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware itself multiplies in bfloat16."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported())


class Kernels(TorchFunctionMode):
    """Swaps calls as they are made: folded batch norm, channels-last convolutions and, with `half`, bfloat16."""

    def __init__(self, half: bool = False, folds: Folds | None = None) -> None:
        self.half, self.folds = half, folds or Folds()
        self._keeping = False
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}

    @contextmanager
    def keeping_weights(self) -> Iterator[None]:
        """The weights that this block uses are cast and laid out once and for all, so they must stand still after it.

        On a GPU each cast and copy in a step is a kernel of its own.
        """
        self._keeping = True
        try:
            yield
        finally:
            self._keeping = False

    def active(self, device: torch.device) -> AbstractContextManager[None]:
        return _swapping(self, device)

    def run(self, forward: Callable[[Tensor], T], x: Tensor) -> T:
        with self.active(x.device):
            return forward(x)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in LAYERS and len(args) > 2 and not kwargs:
            return self.layer(func, *args)
        if func is F.batch_norm:
            return self.batch_norm(*args, **kwargs)
        if func is F.prelu and args[0].is_cpu and args[1].numel() == 1:
            return _prelu(*args)
        if func is F.scaled_dot_product_attention and self.half and args[0].is_cpu and len(args) == 3 and not kwargs:
            return _attention(*args)
        return func(*args, **(kwargs or {}))

    def layer(self, func: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        lasts = id(weight) in self.folds.layers  # other tensors may be worked out afresh in each call
        weight, bias = self.folds.layers.get(id(weight), (weight, bias))
        wide = min(weight.shape[:2]) >= WIDE and not _too_short(x, weight)
        if wide:
            weight, bias = self._lay_out(weight, lasts), bias if bias is None else self._lay_out(bias, lasts)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.half and wide, cache_enabled=False):
            x = x if self.half and wide else x.to(weight.dtype)
            if func is F.conv1d and x.ndim == 3:
                return _conv1d(x, weight, bias, *options)
            if func is F.linear and wide and not self.half and x.is_cpu:
                return _linear(x, weight, bias)
            if func in (F.conv2d, F.conv3d) and x.ndim == weight.ndim:
                x = x.contiguous(memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d)
            result: Tensor = func(x, weight, bias, *options)
            return result

    def _lay_out(self, weight: Tensor, lasts: bool) -> Tensor:
        """A wide layer's weight or bias as its kernel takes it, if it was kept, or else as it is."""
        lasts = lasts or (isinstance(weight, nn.Parameter) and not weight.requires_grad)
        if self._keeping and lasts and weight.dtype == torch.float32:
            laid = weight.mT.contiguous().mT if weight.ndim == 3 else weight
            self._kept[id(weight)] = weight, laid.bfloat16() if self.half else laid  # holding it reserves its id
        return self._kept[id(weight)][1] if id(weight) in self._kept else weight

    def batch_norm(self, x: Tensor, mean: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if id(mean) in self.folds.norms:
            return x
        if x.ndim == 3 and x.stride(1) == 1:
            return F.batch_norm(_as_image(x), mean, *args, **kwargs).squeeze(2)
        return F.batch_norm(x, mean, *args, **kwargs)


class Untouched(Kernels):
    """For a model that none of the fast paths suits."""

    def active(self, device: torch.device) -> AbstractContextManager[None]:
        return nullcontext()


@contextmanager
def _swapping(kernels: Kernels, device: torch.device) -> Iterator[None]:
    with torch.autocast(device.type, torch.bfloat16, enabled=kernels.half, cache_enabled=False), kernels:
        yield


def _as_image(x: Tensor) -> Tensor:
    """(N, C, L) as a channels-last (N, C, 1, L): only images have the channels-last kernels."""
    return x.mT.contiguous().unsqueeze(1).permute(0, 3, 1, 2)


def _conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    def pair(first: int, option: Any) -> Any:
        return option if isinstance(option, str) else (first, option if isinstance(option, int) else option[0])

    options = pair(1, stride), pair(0, padding), pair(1, dilation), groups
    return F.conv2d(_as_image(x), _as_image(weight), bias, *options).squeeze(2)


def _too_short(x: Tensor, weight: Tensor) -> bool:
    """In bfloat16, oneDNN leaves part of the weights' gradient unwritten for a clip about as short as the kernel."""
    return weight.ndim == 5 and weight.requires_grad and x.is_cpu and 1 < x.shape[-3] < 2 * weight.shape[2] - 2


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As a 1x1 convolution, which goes to oneDNN. Matrix products go to MKL, several times slower on AMD."""
    rows = x.reshape(1, -1, x.shape[-1]).mT
    return _conv1d(rows, weight.unsqueeze(2), bias).mT.reshape(*x.shape[:-1], -1)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    """The CPU's own backward pass isn't vectorised, and always computes the slope's gradient."""
    y = F.leaky_relu(x, float(slope.detach()))
    return y + x.detach().clamp_max(0) * (slope - slope.detach()).squeeze() if slope.requires_grad else y


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On a CPU the fused kernel pays only once the scores outgrow the cache."""
    if key.shape[-2] > 512:
        return F.scaled_dot_product_attention(query, key, value)
    scores: Tensor = query * query.shape[-1] ** -0.5 @ key.mT
    return scores.softmax(-1) @ value
