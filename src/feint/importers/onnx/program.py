"""Runs a graph in torch. What follows from constants and shapes alone is worked out once, on the host."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from feint.importers.onnx.graph import Graph, Node
from feint.importers.onnx.operators import OPERATORS, evaluate
from feint.importers.onnx.operators.table import on_one_device

MEASURES = ("Shape", "Size")
MOST_PLANS = 16

Values = dict[str, Any]


@contextmanager
def plainly() -> Iterator[None]:
    """Outside the tuned path and the caller's modes, for results that are kept or that others are held to."""
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch.inference_mode(False), torch.no_grad():
        yield


def split_by_source(graph: Graph, weights: Sequence[str]) -> tuple[Graph, Graph]:
    """Folds the constants, and gives a graph from the weights to what follows from them alone, and one for the rest.

    The second takes the original's inputs and then the first one's outputs.
    """
    constants, derived = dict(graph.constants), set(weights)
    early, late = list[Node](), list[Node]()
    for node in graph.nodes:
        if all(name in constants for name in node.reads):
            with plainly(), _naming(node):
                constants |= evaluate(node, constants)
        elif node.op not in MEASURES and all(name in constants or name in derived for name in node.reads):
            derived.update(node.outputs)
            early.append(node)
        else:
            late.append(node)
    read = {name for node in (*early, *late) for name in node.reads}
    constants = {name: value for name, value in constants.items() if name in read or name in graph.outputs}
    passed = tuple(sorted(derived & {*graph.outputs, *(name for node in late for name in node.reads)}))
    return (
        Graph(tuple(weights), passed, tuple(early), constants),
        replace(graph, inputs=graph.inputs + passed, nodes=tuple(late), constants=constants),
    )


class Step:
    """A node that runs on every call, with the inputs that are `known` already in their place."""

    def __init__(self, node: Node, known: Values) -> None:
        self.node, self.operator, self.known = node, OPERATORS[node.op], known
        self.call = self.operator.bind(node)
        self.args = [known.get(name) for name in node.inputs]
        self.open = [(place, name) for place, name in enumerate(node.inputs) if name and name not in known]
        self.nested, self.on_cpu = bool(node.bodies), True

    def __call__(self, values: Values) -> None:
        if self.nested:
            values.update(evaluate(self.node, values | self.known))
            return
        args = list(self.args)
        for place, name in self.open:
            args[place] = self.operator.convert(place, values[name])
        results = self.operator.apply(self.call, args if self.on_cpu else on_one_device(args))
        values.update(zip(self.node.outputs, results, strict=False))


@dataclass
class Plan:
    """The steps for inputs of given shapes, each with the values that nothing reads after it."""

    steps: list[tuple[Step, list[str]]] = field(default_factory=list)
    outputs: Values = field(default_factory=dict)
    is_captured: bool = False


class Program:
    """A graph with its plans. The first call with each set of shapes makes one as it runs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.plans: dict[Hashable, Plan] = {}
        self.placed: dict[tuple[str, torch.device], Tensor] = {}

    def __call__(self, inputs: Sequence[Any], device: torch.device) -> list[Any]:
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        key = device, *(getattr(value, "shape", None) for value in inputs)
        if (plan := self.plans.pop(key, None)) is None:
            plan = _Planner(self, values, device).make_plan()
            for stale in [key for key, plan in self.plans.items() if not plan.is_captured][:-MOST_PLANS]:
                del self.plans[stale]
        else:
            self.plans[key] = plan
            for step, spent in plan.steps:
                step(values)
                for name in spent:
                    values.pop(name, None)
        self.plans[key] = plan
        # A CUDA graph goes on reading the plan's tensors, so they must outlive it.
        plan.is_captured |= device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        return [plan.outputs[name] if name in plan.outputs else values[name] for name in self.graph.outputs]


class _Planner:
    """Runs the graph once. `ragged` values have shapes that depend on the data, so those can't be kept."""

    def __init__(self, program: Program, values: Values, device: torch.device) -> None:
        self.program, self.values, self.device = program, values, device
        self.known: Values = dict(program.graph.constants)
        self.ragged: set[str] = set()
        self.steps: list[Step] = []

    def make_plan(self) -> Plan:
        graph = self.program.graph
        for node, spent in zip(graph.nodes, _find_spent(graph.nodes, graph.outputs), strict=True):
            self.visit(node)
            for name in spent:
                self.values.pop(name, None)
        spent_by_step = _find_spent([step.node for step in self.steps], graph.outputs)
        outputs = {name: self.place(name) for name in graph.outputs if name in self.known}
        return Plan(list(zip(self.steps, spent_by_step, strict=True)), outputs)

    def visit(self, node: Node) -> None:
        if node.op == "If" and node.inputs[0] in self.known:
            branch = node.attributes["then_branch" if self.known[node.inputs[0]] else "else_branch"]
            results = [Node("Identity", (a,), (b,)) for a, b in zip(branch.outputs, node.outputs, strict=True)]
            for inner in (*branch.nodes, *results):
                self.visit(inner)
            return
        with _naming(node):
            if all(name in self.known for name in node.reads):
                with plainly():
                    self.known |= evaluate(node, self.known)
            elif node.op in MEASURES and node.inputs[0] not in self.ragged:
                with plainly():
                    self.known |= evaluate(node, self.values)
            else:
                self.add_step(node)

    def add_step(self, node: Node) -> None:
        operator = OPERATORS[node.op]
        step = Step(node, {name: self.known[name] for name in node.reads if name in self.known})
        step.on_cpu = self.device.type == "cpu"
        for place, name in enumerate(() if step.nested else node.inputs):
            if name in self.known:
                value = operator.convert(place, self.known[name], constant=True)
                step.args[place] = self.place(name) if isinstance(value, Tensor) else value
        step(self.values)
        self.steps.append(step)
        shaped_by_data = any(operator.forms.get(place) in ("list", "number") for place, _ in step.open)
        if operator.ragged or shaped_by_data or self.ragged.intersection(node.reads):
            self.ragged.update(node.outputs)

    def place(self, name: str) -> Any:
        """A known value on the device. Plans share the graph's constants."""
        value, shared = self.known[name], name in self.program.graph.constants
        placed = self.program.placed if shared else {}
        if isinstance(value, Tensor) and (name, self.device) not in placed:
            with plainly():
                placed[name, self.device] = value.to(self.device)
        return placed.get((name, self.device), value)


def _find_spent(nodes: Sequence[Node], kept: Sequence[str]) -> list[list[str]]:
    """For each node, the values that it is the last to touch."""
    last = {name: index for index, node in enumerate(nodes) for name in (*node.reads, *node.outputs)}
    spent: list[list[str]] = [[] for _ in nodes]
    for name in last.keys() - set(kept):
        spent[last[name]].append(name)
    return spent


@contextmanager
def _naming(node: Node) -> Iterator[None]:
    """Says in which node an error arose."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError, TypeError, LookupError) as error:
        raise RuntimeError(f"the operator {node.op} that makes {node.outputs[0]!r} fails in torch ({error})") from error
