"""CUDA graphs: a small model's step is mostly kernel launches, and a graph makes them one."""

import pickle
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from feint.core.step import State

Shapes = frozenset[tuple[str, torch.Size, torch.dtype]]

IDLE_MEMORY = 2 << 30
"""Bytes that may lie unused in torch's cache when a graph is captured."""

STRAY = 0.01
"""The share of a tensor's values in which a replay may differ from an eager step, as where rounding flips a sign."""


class Replay:
    """Calls a function from state to state, as a captured graph where the state is on a GPU.

    The first call with each set of shapes is eager, so every call takes effect exactly once and the function may
    update weights in place. What comes back is overwritten by the next call.

    A graph freezes all that the host decided while it was captured. So a function stays eager if it waits for the GPU,
    draws from the host's random generators or can't be captured. One that is `pure`, and so can be repeated, also stays
    eager unless its graph gives what its eager call gave.
    """

    def __init__(self, advance: Callable[[State], State], *, pure: bool = False) -> None:
        self.advance, self.pure = advance, pure
        self.capturable, self.started = True, False
        self.graphs: dict[Shapes, tuple[torch.cuda.CUDAGraph, State]] = {}

    def __call__(self, state: State) -> State:
        device = next(iter(state.values())).device
        if device.type != "cuda" or not self.capturable:
            return self.advance(state)
        if (shapes := _shapes(state)) in self.graphs:
            return _replay(*self.graphs[shapes], state)
        with _aside(device):
            return self._rehearse(state, device)

    def has_graph(self, state: State) -> bool:
        return self.capturable and bool(self.graphs) and _shapes(state) in self.graphs

    def _rehearse(self, state: State, device: torch.device) -> State:
        """Takes the step eagerly, and captures it for the next time if nothing speaks against that."""
        on_host, on_device = _host_random_state(), torch.cuda.get_rng_state(device)
        with _watching_for_waits() as waited:
            following = self.advance(state)
        first, self.started = not self.started, True
        if waited() or _host_random_state() != on_host:
            self.capturable = first  # any function may do so once, to set itself up
        elif _shapes(following) == _shapes(state) and (self.pure or not first):
            try:
                graph, held = self._capture(state)
            except Exception:  # a user's model may wrap the error in its own
                self.capturable = False
                return following

            def repeat() -> State:
                torch.cuda.set_rng_state(on_device, device)
                return _replay(graph, held, state)

            self.capturable = not self.pure or _reproduces(repeat, following)
            if self.capturable:
                self.graphs[_shapes(state)] = graph, held
        return following

    def _capture(self, state: State) -> tuple[torch.cuda.CUDAGraph, State]:
        if torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > IDLE_MEMORY:
            torch.cuda.empty_cache()  # a graph can use neither the eager cache nor what earlier graphs left behind
        held, graph = {name: values.clone() for name, values in state.items()}, torch.cuda.CUDAGraph()
        graph.capture_begin(next((earlier.pool() for earlier, _ in self.graphs.values()), None))
        try:
            _overwrite(held, self.advance(held))
        finally:
            graph.capture_end()
        return graph, held


def _shapes(state: State) -> Shapes:
    return frozenset((name, values.shape, values.dtype) for name, values in state.items())


def _replay(graph: torch.cuda.CUDAGraph, held: State, state: State) -> State:
    _overwrite(held, state)
    graph.replay()
    return held


def _reproduces(repeat: Callable[[], State], eager: State) -> bool:
    """Whether a replay is about as close to the eager step as to another replay: some kernels add up in any order."""

    def differ(a: Tensor, b: Tensor) -> float:
        return 1 - float(a.isclose(b, 1e-3, equal_nan=True).float().mean())

    first = {name: values.clone() for name, values in repeat().items() if not torch.equal(values, eager[name])}
    second = repeat() if first else {}
    return all(differ(first[name], eager[name]) <= STRAY + 3 * differ(first[name], second[name]) for name in first)


def _host_random_state() -> tuple[object, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().numpy().tobytes()


@contextmanager
def _watching_for_waits() -> Iterator[Callable[[], bool]]:
    """Tells whether the block waited for the GPU, which is far cleaner than a capture that fails."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as seen:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: any("called a synchronizing" in str(warning.message) for warning in seen)
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _overwrite(held: State, state: State) -> None:
    for name, values in state.items():
        if values is not held[name]:
            held[name].copy_(values)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _aside(device: torch.device) -> Iterator[None]:
    """The default stream can't be captured."""
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)
