"""Keras steps through an LSTM or a GRU in Python on a CPU. Searches use torch's own kernels for the same sums."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def find_fusable(layers: Sequence[Any], keras: Any) -> list[Any]:
    """The recurrent layers that compute what torch's do."""
    return [
        layer
        for layer in layers
        if (type(layer) is keras.layers.LSTM or (type(layer) is keras.layers.GRU and layer.reset_after))
        and (layer.activation, layer.recurrent_activation) == (keras.activations.tanh, keras.activations.sigmoid)
        and layer.use_bias
        and layer.compute_dtype == layer.variable_dtype == "float32"
    ]


@contextmanager
def fusing(layers: Sequence[Any]) -> Iterator[None]:
    for layer in layers:
        vars(layer)["inner_loop"] = partial(_run_fused, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["inner_loop"]


def _run_fused(layer: Any, sequences: Tensor, initial_state: Any, mask: Any, training: bool = False) -> Any:
    """The last output, all outputs and the last state, as the layer's own `inner_loop` gives them."""
    if mask is not None or (training and layer.recurrent_dropout):
        return type(layer).inner_loop(layer, sequences, initial_state, mask, training)
    if training and layer.dropout:  # the same inputs are dropped at every step
        sequences = sequences * F.dropout(torch.ones_like(sequences[:, :1]), layer.dropout)
    sequences = sequences.flip(1) if layer.go_backwards else sequences
    states = [state[None] for state in initial_state]
    cell, settings = layer.cell, (True, 1, 0.0, torch.is_grad_enabled(), False, True)
    weights, bias = [cell.kernel.value.T, cell.recurrent_kernel.value.T], cell.bias.value
    if len(states) == 2:
        weights = [weight.contiguous() for weight in (*weights, bias, torch.zeros_like(bias))]
        outputs, *last = torch.lstm(sequences, states, weights, *settings)
    else:  # Keras has the update gate first, and torch the reset gate
        weights = [torch.cat([reset, update, new]) for update, reset, new in (w.chunk(3) for w in (*weights, *bias))]
        outputs, *last = torch.gru(sequences, states[0], weights, *settings)
    return outputs[:, -1], outputs, [state[0] for state in last]
