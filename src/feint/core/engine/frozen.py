"""Borrowing a model: as deployed while we have it, and as we found it afterwards."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn


class Freezer:
    """Puts modules in evaluation mode with no weight gradients, and leaves it to `undo` to restore them.

    A module may offer `precomputed()`, a context in which it caches what depends on its weights alone.
    """

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo
        self.seen: set[nn.Module] = set()

    def freeze(self, model: object) -> None:
        model = getattr(model, "__self__", model)
        if isinstance(model, nn.Module) and model not in self.seen:
            modules = [module for module in model.modules() if module not in self.seen]
            self.seen.update(modules)
            _guard_state(modules, self.undo)
            _freeze(modules, self.undo)


_FREEZER: ContextVar[Freezer | None] = ContextVar("freezer", default=None)


@contextmanager
def frozen(*models: object) -> Iterator[Freezer]:
    """Freezes the models, and any other module that is called under `freezing_callees`, until the block ends."""
    with ExitStack() as undo:
        freezer = Freezer(undo)
        undo.callback(_FREEZER.reset, _FREEZER.set(freezer))
        undo.enter_context(uncompiled())
        for model in models:
            freezer.freeze(model)
        yield freezer


@contextmanager
def freezing_callees() -> Iterator[None]:
    """Goes round each call of the user's code, since a function only shows which modules it uses by calling them."""
    freezer = _FREEZER.get()

    def freeze(module: nn.Module, _: object) -> None:
        if freezer is not None and _FREEZER.get() is freezer:  # the hook also sees other threads' calls
            freezer.freeze(module)

    with nn.modules.module.register_module_forward_pre_hook(freeze):
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    """Runs `torch.compile`d code eagerly: a search changes shapes and hooks too often for compiling to pay."""
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and importing it takes a second
            undo.enter_context(torch.compiler.set_stance("force_eager"))
            undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Using `torch.compile.*global hooks")  # ours may well fire twice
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


def _guard_state(modules: list[nn.Module], undo: ExitStack) -> None:
    """Some models count calls, track statistics or carry a hidden state even in evaluation mode."""
    for module in modules:
        for name, buffer in module.named_buffers(recurse=False):
            undo.callback(_restore, module, name, buffer, buffer.clone())
        undo.callback(_restore_attributes, module, dict(vars(module)))


def _freeze(modules: list[nn.Module], undo: ExitStack) -> None:
    for module in modules:
        if isinstance(module, nn.RNNBase) and next(module.parameters()).is_cuda:
            _borrow(module, "training", True, undo)  # cuDNN has no backward pass otherwise
            _borrow(module, "dropout", 0.0, undo)
        elif getattr(module, "training", False):
            _borrow(module, "training", False, undo)
        for weight in module.parameters(recurse=False):
            if weight.requires_grad and weight.is_leaf and not weight.is_inference():  # fusing can leave no leaf
                _borrow(weight, "requires_grad", False, undo)
    for module in modules:
        if callable(hook := getattr(module, "precomputed", None)):
            undo.enter_context(hook())


def _borrow(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _restore(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    setattr(module, name, buffer)
    if not buffer.is_inference() and not torch.equal(buffer, saved):
        buffer.data.copy_(saved)


def _restore_attributes(module: nn.Module, saved: dict[str, object]) -> None:
    """Puts back those that now hold a tensor, or a tuple such as an LSTM's state."""
    attributes = vars(module)
    for name in [name for name, value in attributes.items() if isinstance(value, Tensor | tuple)]:
        if name in saved:
            attributes[name] = saved[name]
        else:
            del attributes[name]
