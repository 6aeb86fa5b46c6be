"""CUDA graphs: a small model's step is mostly kernel launches, and a graph makes them one."""

import warnings
from collections.abc import Callable

import torch

from feint.core.step import State


class Replay:
    """Calls a pure function from state to state, as a captured graph where the state is on a GPU.

    The first call at each batch size is eager, since it may add entries to the state. A function that can't be
    captured stays eager. What comes back is overwritten by the next call.
    """

    def __init__(self, advance: Callable[[State], State]) -> None:
        self.advance = advance
        self.capturable = True
        self.rows = 0
        self.captured: tuple[torch.cuda.CUDAGraph, State] | None = None

    def __call__(self, state: State) -> State:
        x = state["x"]
        if len(x) != self.rows:
            self.rows, self.captured = len(x), None
            return self.advance(state)
        if x.is_cuda and self.capturable and self.captured is None:
            with torch.cuda.device(x.device):
                self.captured = self._capture(state)
            self.capturable = self.captured is not None
        if self.captured is None:
            return self.advance(state)
        graph, state = self.captured
        graph.replay()
        return state

    def _capture(self, state: State) -> tuple[torch.cuda.CUDAGraph, State] | None:
        state = {name: values.clone() for name, values in state.items()}
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(side):
                self._warm_up(state)
                with torch.cuda.graph(graph, stream=side):
                    for name, values in self.advance(state).items():
                        state[name].copy_(values)
        except Exception:  # a user's model may wrap the error in its own
            return None
        finally:
            torch.cuda.current_stream().wait_stream(side)
        return graph, state

    def _warm_up(self, state: State) -> None:
        """Also raises if the function waits for the GPU, which is far cleaner than a capture that fails."""
        self.advance(state)
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")
        try:
            self.advance(state)
        finally:
            torch.cuda.set_sync_debug_mode(before)
