"""The same sums as Keras' costliest layers, on torch's own kernels. Searches use them, and verdicts don't.

Keras steps through an LSTM or a GRU in Python on a CPU, and calls convolutions in a way that the tuned path can't swap.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Swap = tuple[Any, str, Callable[..., Any]]
"""A layer, one of its methods, and what takes that method's place."""


def find_swaps(layers: Sequence[Any], keras: Any) -> list[Swap]:
    swaps: list[Swap] = []
    usual = keras.activations.tanh, keras.activations.sigmoid
    for layer in (layer for layer in layers if layer.dtype_policy.name == "float32"):
        kind = type(layer)
        if kind is keras.layers.LSTM or (kind is keras.layers.GRU and layer.reset_after):
            if layer.use_bias and (layer.activation, layer.recurrent_activation) == usual:
                swaps.append((layer, "inner_loop", _run_recurrent))
        elif kind is keras.layers.Conv1D and layer.data_format == "channels_last" and not layer.lora_enabled:
            swaps.append((layer, "call", _convolve))
        elif kind is keras.layers.BatchNormalization and layer.axis == -1:
            swaps.append((layer, "call", _normalise))
    return swaps


@contextmanager
def swapping(swaps: Sequence[Swap]) -> Iterator[None]:
    for layer, method, function in swaps:
        layer.__dict__[method] = partial(function, layer)
    try:
        yield
    finally:
        for layer, method, _ in swaps:
            del layer.__dict__[method]


def _convolve(layer: Any, inputs: Tensor) -> Any:
    (stride,), (dilation,), weight = layer.strides, layer.dilation_rate, layer.kernel.value.permute(2, 1, 0)
    reach = dilation * (weight.shape[2] - 1)
    total = {"valid": 0, "causal": reach, "same": max(reach - (inputs.shape[1] - 1) % stride, 0)}[layer.padding]
    before = total if layer.padding == "causal" else total // 2
    even = min(before, total - before)
    inputs = inputs if 2 * even == total else F.pad(inputs, (0, 0, before - even, total - before - even))
    bias = layer.bias.value if layer.use_bias else None
    return layer.activation(F.conv1d(inputs.mT, weight, bias, stride, even, dilation, layer.groups).mT)


def _normalise(layer: Any, inputs: Tensor, training: bool | None = None, mask: Any = None) -> Any:
    if training and layer.trainable:
        return type(layer).call(layer, inputs, training, mask)
    gain = (layer.moving_variance.value + layer.epsilon).rsqrt() * (layer.gamma.value if layer.scale else 1)
    return torch.addcmul((layer.beta.value if layer.center else 0) - layer.moving_mean.value * gain, inputs, gain)


def _run_recurrent(layer: Any, sequences: Tensor, initial_state: Any, mask: Any, training: bool = False) -> Any:
    """The last output, all outputs and the last state, as the layer's own `inner_loop` gives them."""
    if mask is not None or not sequences.is_cpu or (training and layer.recurrent_dropout):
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
