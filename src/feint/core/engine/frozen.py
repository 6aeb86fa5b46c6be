"""Borrowing a model: as deployed while we have it, and as we found it afterwards."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def frozen(*models: object) -> Iterator[None]:
    """Evaluation mode, true float32 and no weight gradients, also for modules that a function turns out to call.

    A module may offer `precomputed()`, a context in which it caches what depends on its weights alone.
    """
    seen: set[nn.Module] = set()
    thread = threading.get_ident()
    with ExitStack() as undo:

        def freeze(model: object, *_: object) -> None:
            if isinstance(model, nn.Module) and model not in seen and threading.get_ident() == thread:
                modules = [module for module in model.modules() if module not in seen]
                seen.update(modules)
                _guard_buffers(modules, undo)
                _freeze(modules, undo)

        for model in models:
            freeze(getattr(model, "__self__", model))
        undo.callback(nn.modules.module.register_module_forward_pre_hook(freeze).remove)
        undo.enter_context(repeatable())
        if torch.cuda.is_initialized():
            _borrow(torch.backends.cudnn, "allow_tf32", False, undo)
            _borrow(torch.backends.cuda.matmul, "allow_tf32", False, undo)
        yield


@contextmanager
def as_deployed(model: nn.Module) -> Iterator[None]:
    """The part of `frozen` that a model in training needs while it is attacked. It never waits for a GPU."""
    with ExitStack() as undo:
        _freeze(list(model.modules()), undo)
        yield


@contextmanager
def repeatable() -> Iterator[None]:
    """Convolutions that give the same gradients every time."""
    with ExitStack() as undo:
        if torch.cuda.is_initialized():
            _borrow(torch.backends.cudnn, "deterministic", True, undo)
        yield


def set_training(model: nn.Module, training: bool) -> None:
    """Not `.train()`, which some models override with something else entirely."""
    for module in model.modules():
        module.training = training


def _guard_buffers(modules: list[nn.Module], undo: ExitStack) -> None:
    for module in modules:
        for name, buffer in module.named_buffers(recurse=False):
            undo.callback(_restore, module, name, buffer, buffer.clone())


def _freeze(modules: list[nn.Module], undo: ExitStack) -> None:
    for module in modules:
        if isinstance(module, nn.RNNBase) and next(module.parameters()).is_cuda:
            _borrow(module, "training", True, undo)  # cuDNN has no backward pass otherwise
            _borrow(module, "dropout", 0.0, undo)
        elif getattr(module, "training", False):
            _borrow(module, "training", False, undo)
        for weight in module.parameters(recurse=False):
            if weight.requires_grad and not weight.is_inference():
                _borrow(weight, "requires_grad", False, undo)
    for module in modules:
        if callable(hook := getattr(module, "precomputed", None)):
            undo.enter_context(hook())


def _borrow(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _restore(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    """Some models count calls or track statistics even in evaluation mode."""
    setattr(module, name, buffer)
    if not buffer.is_inference() and not torch.equal(buffer, saved):
        buffer.data.copy_(saved)
