"""LSTM, GRU and RNN: on torch's own kernels where they compute the same, and otherwise a step at a time."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from feint.importers.onnx.operators.indexing import reverse_sequence
from feint.importers.onnx.operators.table import OPERATORS, Ints, operator
from feint.importers.onnx.stacking import rows

Activation = Callable[[Tensor], Tensor]

USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
TORCH_GATES = {"LSTM": (0, 2, 3, 1), "GRU": (1, 0, 2), "RNN": (0,)}
"""Where torch's gates lie in ONNX's weights: ifgo in iofc, and rzn in zrh."""


@dataclass(frozen=True)
class Cell:
    """One direction of a layer, in the symbols of ONNX's definition. `f`, `g` and `h` are its activations."""

    kind: str
    r: Tensor
    r_bias: Tensor
    peepholes: Tensor | None
    activations: list[Activation]
    linear_before_reset: bool

    def step(self, wx: Tensor, state: list[Tensor]) -> list[Tensor]:
        f, g, h = (self.activations * 3)[:3]
        rh = torch.addmm(self.r_bias, state[0], self.r.T)
        if self.kind == "RNN":
            return [f(wx + rh)]
        if self.kind == "GRU":
            n = 2 * self.r.shape[1]
            z, r = f(wx[:, :n] + rh[:, :n]).chunk(2, 1)
            reset = r * rh[:, n:] if self.linear_before_reset else (r * state[0]) @ self.r[n:].T + self.r_bias[n:]
            return [(1 - z) * g(wx[:, n:] + reset) + z * state[0]]
        i, o, forget, c = (wx + rh).chunk(4, 1)
        p_i, p_o, p_f = (0, 0, 0) if self.peepholes is None else self.peepholes.chunk(3)
        c = f(forget + p_f * state[1]) * state[1] + f(i + p_i * state[1]) * g(c)
        return [f(o + p_o * c) * h(c), c]

    def run(self, wx: Tensor, state: list[Tensor], lengths: Tensor) -> list[Tensor]:
        """The output at each step, which is zero past a sequence's length, and the last state."""
        outputs = []
        for time, step in enumerate(wx.unbind()):
            live = (time < lengths)[:, None]
            state = [new.where(live, old) for new, old in zip(self.step(step, state), state, strict=True)]
            outputs.append(state[0] * live)
        return [torch.stack(outputs), *state]


def _register(kind: str) -> None:
    @operator(kind, rule=rows({0: 1, 5: 1, 6: 1}, (2, 1, 1)))
    def recur(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Ints | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        hidden_size: int = 0,
        direction: str = "forward",
        activations: list[str] | None = None,
        activation_alpha: list[float] | None = None,
        activation_beta: list[float] | None = None,
        clip: float | None = None,
        linear_before_reset: int = 0,
        input_forget: int = 0,
        layout: int = 0,
    ) -> tuple[Tensor, ...]:
        if input_forget or layout:
            raise NotImplementedError("it has input_forget or layout")
        ways, (steps, batch, _), count = len(w), x.shape, len(USUAL[kind])
        names = [name.lower() for name in activations or USUAL[kind] * ways][: count * ways]
        b = w.new_zeros(ways, 2 * w.shape[1]) if b is None else b
        state = [w.new_zeros(ways, batch, r.shape[2]) if s is None else s for s in (h, c)[: 1 + (kind == "LSTM")]]
        lengths = lengths or [steps]
        is_usual = names == USUAL[kind] * ways or (kind == "RNN" and names == ["relu"] * ways)
        is_plain = peepholes is None and clip is None and (kind != "GRU" or linear_before_reset)
        if is_usual and is_plain and min(lengths) == steps:
            y, *last = _run_in_torch(kind, names[0], x.flip(0) if direction == "reverse" else x, w, r, b, state)
            return y.flip(0) if direction == "reverse" else y, *last
        functions = _make_activations(names, activation_alpha or [], activation_beta or [], clip, kind)
        ends = torch.tensor(lengths, device=x.device).repeat(batch // len(lengths))
        results = []
        for way in range(ways):
            w_bias, r_bias = b[way].chunk(2)
            own = functions[way * count : (way + 1) * count]
            cell = Cell(
                kind, r[way], r_bias, None if peepholes is None else peepholes[way], own, bool(linear_before_reset)
            )
            turn = partial(reverse_sequence, lengths=ends) if way or direction == "reverse" else torch.as_tensor
            y, *last = cell.run(turn(x) @ w[way].T + w_bias, [s[way] for s in state], ends)
            results.append([turn(y), *last])
        ys, *lasts = zip(*results, strict=True)
        return torch.stack(ys, 1), *(torch.stack(last) for last in lasts)


for _kind in USUAL:
    _register(_kind)


def _recurs(call: partial[Any], args: list[Any]) -> tuple[Any, ...] | None:
    """For steps of (batch, width) and a state of (1, batch, width), as torch's exporter has them."""
    is_usual = args[0].ndim == 3 and tuple(args[1].shape) == (1, *args[0].shape[1:])
    return rows({0: 1, 1: 1}, (2, 1))(call, args) if is_usual else None


@operator("feint.Recurrence", rule=_recurs)
def recurrence(
    source: Tensor, state: Tensor, bias: Tensor | None, *weights: Tensor, start: int, activation: str
) -> tuple[Tensor, Tensor]:
    """The states of an unrolled RNN, stacked and end to end. The file has a copy of the weights for each step."""
    steps = (source if bias is None else source + bias)[start : start + len(weights)]
    states, activate = [state.reshape(-1, state.shape[-1])], OPERATORS[activation].function
    for x, weight in zip(steps.reshape(len(steps), -1, steps.shape[-1]).unbind(), weights, strict=True):
        states.append(activate(torch.addmm(x, states[-1], weight)))
    whole = torch.stack(states[1:]).reshape(len(steps), *state.shape)
    return whole, whole.flatten(0, 1)


def _run_in_torch(
    kind: str, activation: str, x: Tensor, w: Tensor, r: Tensor, b: Tensor, state: list[Tensor]
) -> tuple[Tensor, ...]:
    def reorder(part: Tensor) -> Tensor:
        gates = part.chunk(len(TORCH_GATES[kind]))
        return torch.cat([gates[gate] for gate in TORCH_GATES[kind]])

    weights = [reorder(part) for way in range(len(w)) for part in (w[way], r[way], *b[way].chunk(2))]
    kernel = getattr(torch, f"rnn_{activation}" if kind == "RNN" else kind.lower())
    state = [part.contiguous() for part in state]
    training = x.is_cuda  # cuDNN has no backward pass otherwise
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        y, *last = kernel(x, state if kind == "LSTM" else state[0], weights, True, 1, 0.0, training, len(w) == 2, False)
    return y.unflatten(2, (len(w), -1)).transpose(1, 2), *last


def _make_activations(
    names: list[str], alphas: list[float], betas: list[float], clip: float | None, kind: str
) -> list[Activation]:
    """Each takes the next alpha and beta if it has any. All but an LSTM's third have their input clipped."""
    table = {name.lower(): entry.function for name, entry in OPERATORS.items()}
    settings = {"alpha": iter(alphas), "beta": iter(betas)}

    def make(place: int, function: Callable[..., Tensor]) -> Activation:
        taken = [key for key in settings if key in inspect.signature(function).parameters]
        given: dict[str, Any] = {key: value for key in taken if (value := next(settings[key], None)) is not None}
        is_clipped = clip is not None and (kind != "LSTM" or place % 3 < 2)
        return lambda x: function(x.clamp(-(clip or 0), clip) if is_clipped else x, **given)

    return [make(place, table[name]) for place, name in enumerate(names)]
