"""CUDA graphs: a small model's step is mostly kernel launches, and a graph makes them one."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from feint.core.step import State

Shapes = frozenset[tuple[str, torch.Size]]

IDLE_MEMORY = 2 << 30
"""Bytes that may lie unused in torch's cache when a graph is captured."""


class Replay:
    """Calls a function from state to state, as a captured graph where the state is on a GPU.

    The first call with each set of shapes is eager, so every call takes effect exactly once and the function may
    update weights in place. One that can't be captured stays eager. What comes back is overwritten by the next call.
    """

    def __init__(self, advance: Callable[[State], State]) -> None:
        self.advance = advance
        self.capturable, self.started = True, False
        self.rehearsed: set[Shapes] = set()
        self.graphs: dict[Shapes, tuple[torch.cuda.CUDAGraph, State]] = {}

    def __call__(self, state: State) -> State:
        device = next(iter(state.values())).device
        if device.type != "cuda" or not self.capturable:
            return self.advance(state)
        shapes = frozenset((name, values.shape) for name, values in state.items())
        if shapes not in self.graphs:
            with _aside(device):
                if shapes not in self.rehearsed:
                    return self._rehearse(state, shapes)
                try:
                    self.graphs[shapes] = self._capture(state)
                except Exception:  # a user's model may wrap the error in its own
                    self.capturable = False
                    return self.advance(state)
        graph, held = self.graphs[shapes]
        _overwrite(held, state)
        graph.replay()
        return held

    def _rehearse(self, state: State, shapes: Shapes) -> State:
        """Notes whether the function waits for the GPU, which is far cleaner than a capture that fails."""
        if not self.started:  # any function may wait once, to set itself up
            self.started = True
            return self.advance(state)
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as seen:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                following = self.advance(state)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        self.capturable = not any("called a synchronizing" in str(warning.message) for warning in seen)
        if following.keys() == state.keys():
            self.rehearsed.add(shapes)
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
