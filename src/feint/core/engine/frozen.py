"""Borrowing a model: as deployed while we have it, and as we found it afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def frozen(*models: object) -> Iterator[None]:
    """Evaluation mode with no weight gradients. Anything but a module passes through.

    A module may offer `precomputed()`, a context in which it caches what depends on its weights alone.
    """
    modules = [module for model in models if isinstance(model, nn.Module) for module in model.modules()]
    with ExitStack() as undo:

        def borrow(owner: object, name: str, value: object) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for module in modules:
            borrow(module, "training", False)  # not .eval(): some models override train()
            if isinstance(module, nn.RNNBase) and next(module.parameters()).is_cuda:
                borrow(module, "training", True)  # cuDNN has no backward pass otherwise
                borrow(module, "dropout", 0.0)
            for weight in module.parameters(recurse=False):
                if weight.requires_grad and not weight.is_inference():
                    borrow(weight, "requires_grad", False)
            for name, buffer in module.named_buffers(recurse=False):
                undo.callback(_restore, module, name, buffer, buffer.clone())
        for module in modules:
            if callable(hook := getattr(module, "precomputed", None)):
                undo.enter_context(hook())
        yield


def _restore(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    """Some models count calls or track statistics even in evaluation mode."""
    setattr(module, name, buffer)
    if not buffer.is_inference() and not torch.equal(buffer, saved):
        buffer.data.copy_(saved)
