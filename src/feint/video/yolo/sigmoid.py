"""Gradients through scores that a network's own sigmoid has rounded to 0 or 1."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

LEAST, MOST = 1e-12, 1 - 1e-7
"""The scores beyond which neither a logarithm nor a sigmoid's slope goes on falling."""


class SteepSigmoids(TorchFunctionMode):
    """Makes each sigmoid float32, with a slope that is never zero. `seen` says whether there was any.

    The result may be overwritten, as some heads do when they decode their boxes.
    """

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.sigmoid, Tensor.sigmoid, Tensor.sigmoid_) and args and args[0].requires_grad:
            self.seen = True
            scores = _Sigmoid.apply(args[0])  # type: ignore[no-untyped-call]
            return args[0].copy_(scores) if func is Tensor.sigmoid_ else scores
        if func is F.conv2d and self.seen and len(args) > 1 and args[1].element_size() < args[0].element_size():
            args = args[0].to(args[1].dtype), *args[1:]  # the sigmoid was a gate inside a half-precision network
        return func(*args, **(kwargs or {}))


class _Sigmoid(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        scores = logits.to(torch.promote_types(logits.dtype, torch.float32)).sigmoid()
        context.save_for_backward(scores.clamp(LEAST, MOST))
        return scores

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Tensor:
        result: Tensor = torch.ops.aten.sigmoid_backward(slope, context.saved_tensors[0])
        return result


def log_of(scores: Tensor) -> Tensor:
    """The logarithm, which stays finite at 0 and still passes a gradient there."""
    held = scores.clone()
    held.detach().clamp_(LEAST, 1)  # unseen by autograd
    return held.log()
