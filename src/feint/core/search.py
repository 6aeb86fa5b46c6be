"""The loop around the step: it keeps each sample's best iterate and lets finished samples go."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Protocol

import torch
from torch import Tensor

from feint.core.engine import Replay, rows_to_keep
from feint.core.norms import batch_view
from feint.core.step import Outcome, State

NOTE = "note "


class Stepper(Protocol):
    """A `Step`, or a search without gradients that moves the same way."""

    def look(self, state: State) -> tuple[Tensor, Outcome]: ...

    def __call__(self, state: State) -> tuple[State, Tensor, Outcome]: ...


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Each sample's best `change` and its `merit`, and `notes` about the search, a row for each sample."""

    change: Tensor
    merit: Tensor
    notes: State = field(default_factory=dict)


def best_of(first: SearchResult, second: SearchResult) -> SearchResult:
    """For each sample, whichever has the higher merit."""

    def pick(a: Tensor, b: Tensor) -> Tensor:
        return torch.where(batch_view(second.merit > first.merit, a), b, a)

    notes = {name: pick(values, second.notes[name]) for name, values in first.notes.items()}
    return SearchResult(pick(first.change, second.change), pick(first.merit, second.merit), notes)


def select(state: State, rows: Tensor | slice) -> State:
    return {name: values[rows] for name, values in state.items()}


def make_replay(step: Stepper) -> Replay:
    """The loop's body. Searches that take the same step can share it, and so share its CUDA graphs."""
    return Replay(partial(_advance, step), pure=True)


def search(
    step: Stepper,
    state: State,
    steps: int,
    *,
    advance: Replay | None = None,
    trace: bool = False,
    tick: Callable[[float], None] = lambda share: None,
) -> SearchResult:
    """Takes `steps` steps, and reports each one's share of the work to `tick`.

    Until an iterate is kept, a sample's change is the state's `change`, or else zeros like `x`.
    The notes hold each sample's `merit`, the `steps` it needed, `late_gain`, the merit won in the last quarter, and
    whether it `met_nan`. With `trace` they also hold the objective's own notes, shaped (samples, steps + 1, ...).
    """
    x = state["x"]
    zero, change = x.new_zeros(len(x)), state["change"].clone() if "change" in state else torch.zeros_like(x)
    kept = {"change": change, "merit": zero - torch.inf, "earlier": zero - torch.inf, "steps": zero - 1}
    kept["met_nan"] = zero.bool()
    state = {"time": zero, "done": zero.bool(), **state, **{name: values.clone() for name, values in kept.items()}}
    state["pace"] = zero + 1 / max(steps, 1)
    rows, advance = torch.arange(len(x), device=x.device), advance or make_replay(step)
    history: list[State] = []

    def save() -> None:
        for name, values in kept.items():
            values[rows] = state[name]

    for taken in range(steps + 1):
        if not trace and (going := rows_to_keep(state["done"], taken)) is not None:
            save()
            state, rows = select(state, going), rows[going]
        if not len(rows):
            tick(1 - taken / (steps + 1))
            break
        with torch.no_grad():
            whole = taken < steps or advance.has_graph(state)  # replaying a whole step is quicker than an eager look
            state = advance(state) if whole else _keep(state, *step.look(state))
        if trace:
            history.append({name.removeprefix(NOTE): state[name].clone() for name in state if name.startswith(NOTE)})
        tick(1 / (steps + 1))
    save()
    notes = {name: torch.stack([seen[name] for seen in history], 1) for name in history[0]} if trace else {}
    notes |= {"merit": kept["merit"], "steps": kept["steps"].long(), "late_gain": kept["merit"] - kept["earlier"]}
    return SearchResult(kept["change"], kept["merit"], notes | {"met_nan": kept["met_nan"]})


def stream(
    step: Stepper, z: Tensor, batches: Iterable[State], steps: int, tick: Callable[[float], None] = lambda share: None
) -> Tensor:
    """Moves one row of parameters, which all samples share, by a step on each batch."""

    def advance(state: State) -> State:
        return {**step(state)[0], "time": state["time"] + 1 / steps}

    state, replay = {"z": z, "time": z.new_zeros(1)}, Replay(advance, pure=True)
    for batch in islice(batches, steps):
        state = replay(state | batch)
        tick(1 / steps)
    return state["z"].clone()


def _advance(step: Stepper, state: State) -> State:
    state = _keep(*step(state))
    return {**state, "time": state["time"] + state["pace"]}


def _keep(state: State, change: Tensor, outcome: Outcome) -> State:
    """Keeps the better iterate. A finished sample's result never changes, however late the loop drops it."""
    better = (outcome.merit > state["merit"]) & ~state["done"]
    merit = torch.where(better, outcome.merit.detach(), state["merit"])
    return {
        **state,
        **{NOTE + name: values.detach() for name, values in outcome.notes.items()},
        "change": torch.where(batch_view(better, change), change, state["change"]),
        "merit": merit,
        "steps": state["steps"] + ~state["done"],
        "met_nan": state["met_nan"] | (outcome.terms[0].isnan() & ~state["done"]),
        "earlier": torch.where(state["time"] <= 0.75, merit, state["earlier"]),
        "done": state["done"] if outcome.done is None else state["done"] | outcome.done,
    }
