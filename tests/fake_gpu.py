"""CUDA graphs, imitated on the CPU.

Like the real thing, a capture has no effect and fails if a value is read, and a replay repeats the captured operations
on the same memory with none of the Python between them.
"""

import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from feint.core.engine import Replay, graphs

aten = torch.ops.aten


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def waits(operation, args):
    masked = operation is aten.index.Tensor and any(index.dtype == torch.bool for index in tensors(args[1]))
    return masked or operation in (aten._local_scalar_dense.default, aten.nonzero.default)


class Graph(TorchDispatchMode):
    def capture_begin(self, pool):
        self.operations, self.memory, self.random = [], {}, torch.get_rng_state()
        self.__enter__()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if waits(operation, args):
            raise RuntimeError("operation not permitted when stream is capturing")
        for storage in (tensor.untyped_storage() for tensor in tensors((args, kwargs))):
            if storage.data_ptr() not in self.memory:
                self.memory[storage.data_ptr()] = storage, storage.clone()
        result = operation(*args, **(kwargs or {}))
        if operation.namespace == "aten" and not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.operations.append(
                (operation, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result)))
            )
        return result

    def capture_end(self):
        self.__exit__(None, None, None)
        torch.set_rng_state(self.random)
        for storage, before in self.memory.values():
            storage.copy_(before)

    def replay(self):
        with torch.no_grad():
            for operation, args, kwargs, result in self.operations:
                for held, new in zip(tensors(result), tensors(operation(*args, **kwargs)), strict=True):
                    if held.data_ptr() != new.data_ptr():
                        held.copy_(new)

    def pool(self):
        return None


class SyncDebug(TorchDispatchMode):
    def set(self, mode):
        return self.__enter__() if mode == "warn" else self.__exit__(None, None, None)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if waits(operation, args):
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operation(*args, **(kwargs or {}))


class OnGpu(dict):
    """A state that tells `Replay` that it is on a GPU."""

    def values(self):
        return [SimpleNamespace(device=torch.device("cuda"))]


def install(monkeypatch):
    call, on_host = Replay.__call__, graphs._host_random_state
    monkeypatch.setattr(Replay, "__call__", lambda replay, state: call(replay, OnGpu(state)))
    monkeypatch.setattr(graphs, "_aside", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: "default")
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", SyncDebug().set)
    # torch's generator stands for the GPU's, which leaves Python's and NumPy's as the host's.
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: torch.get_rng_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: torch.set_rng_state(state))
    monkeypatch.setattr(graphs, "_host_random_state", lambda: on_host()[:-1])
