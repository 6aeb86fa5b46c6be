"""Devices, their random state, and the batch shapes that suit them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

from feint.core.copying import copy_model
from feint.core.errors import FeintError, require

T = TypeVar("T")


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best at hand."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        require(device.type in ("cpu", "cuda"), f"Can't use the device {name!r}. Pass cpu, cuda or cuda:N.")
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise FeintError(f"Can't use the device {name!r} here. Choose cpu, or leave the device out.") from error


def device_of(model: object, default: torch.device) -> torch.device:
    tensors = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    return next((tensor.device for tensor in tensors), default)


def dtype_of(model: object) -> torch.dtype:
    weights = model.parameters() if isinstance(model, nn.Module) else ()
    return next((weight.dtype for weight in weights if weight.is_floating_point()), torch.float32)


def to_device(model: T, device: torch.device) -> T:
    """`model` if it is there already, else a copy that is: the caller's model never moves."""
    if isinstance(model, nn.Module) and device_of(model, device) != device:
        return copy_model(model).to(device)
    return model


def on_best(device: str | torch.device | None, model: object, run: Callable[[torch.device], T]) -> T:
    """Unless a device was asked for, a model that won't run on the best one stays put."""
    best, own = pick_device(device), device_of(model, torch.device("cpu"))
    try:
        return run(best)
    except (FeintError, RuntimeError):
        if device is not None or best == own:
            raise
        return run(own)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Ordinary autograd and a private random state, whatever the caller has switched on."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


def rows_to_keep(done: Tensor, step: int) -> Tensor | None:
    """The rows that a batch should shrink to, or None to leave it.

    Every new shape costs a kernel plan or a captured graph, so batches shrink to a few sizes and carry some finished
    rows along. A GPU is asked only now and then, because asking waits for it, and gains only from halving a batch.
    """
    if done.is_cuda and step % 8:
        return None
    left = len(done) - int(done.sum())
    grain = 128 if done.is_cuda else 8 if left > 8 else 2
    count = -(-left // grain) * grain
    return (
        done.byte().argsort(stable=True)[:count]
        if count < len(done) // (2 if done.is_cuda else 1) or not left
        else None
    )
