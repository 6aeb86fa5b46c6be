"""The table of operators, and how a node becomes a call of one.

An operator is a function. The node's inputs are its positional arguments and the node's attributes its keywords, so
one parameter serves an attribute that a later opset made an input. It may also ask for `opset`, for the number of its
`outputs`, and for the values that its bodies have `captured`.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar, get_args, get_origin

from torch import Tensor

from feint.importers.onnx.graph import Graph, Node
from feint.importers.onnx.stacking import Rule, Stack, map_stacks

F = TypeVar("F", bound=Callable[..., Any])

Ints = Annotated[list[int], "list"]
Floats = Annotated[list[float], "list"]
Int = Annotated[int, "number"]
Float = Annotated[float, "number"]
"""Parameters of these types get Python's numbers in place of a tensor."""

Scalar = Annotated[Any, "number if constant"]
"""A number where it is known before the run, which is faster, and otherwise a tensor, which keeps its gradient."""


@dataclass(frozen=True)
class Operator:
    """`rule` runs it on a `Stack` faster than vmap would. One that is `ragged` has shapes that depend on the data."""

    function: Callable[..., Any]
    signature: inspect.Signature
    forms: dict[int, str]
    rule: Rule | None
    ragged: bool

    def bind(self, node: Node) -> partial[Any]:
        extras = {"opset": node.opset, "outputs": len(node.outputs)}
        wanted = {name: value for name, value in extras.items() if name in self.signature.parameters}
        return partial(self.function, **node.attributes, **wanted)

    def convert(self, position: int, value: Any, constant: bool = False) -> Any:
        """An input in the form that its parameter asks for."""
        form = self.forms.get(position)
        if form is None or not isinstance(value, Tensor | Stack):
            return value
        if form == "number if constant":
            return value.item() if constant and isinstance(value, Tensor) and value.ndim == 0 else value
        if isinstance(value, Stack):
            raise NotImplementedError("a shape that differs from sample to sample")
        return value.reshape(-1).tolist() if form == "list" else value.item()

    def apply(self, call: partial[Any], args: list[Any]) -> tuple[Any, ...]:
        """The results of a bound call on converted inputs."""
        if any(isinstance(value, Stack) for value in args):
            results = (self.rule and self.rule(call, args)) or map_stacks(call, args)
        else:
            results = call(*args)
        return results if isinstance(results, tuple) else (results,)


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, rule: Rule | None = None, ragged: bool = False) -> Callable[[F], F]:
    """Registers a function as these operators."""

    def register(function: F) -> F:
        signature = inspect.signature(function)
        hints = [parameter.annotation for parameter in signature.parameters.values()]
        kinds = [(position, kind) for position, hint in enumerate(hints) for kind in (hint, *get_args(hint))]
        forms = {position: kind.__metadata__[0] for position, kind in kinds if get_origin(kind) is Annotated}
        OPERATORS.update(dict.fromkeys(names, Operator(function, signature, forms, rule, ragged)))
        return function

    return register


def find_unknown(graph: Graph) -> list[str]:
    """The operators that aren't in the table, and the attributes that those in it don't take."""
    unknown = []
    for node in graph.walk():
        if node.op not in OPERATORS:
            unknown.append(node.op)
        else:
            taken = OPERATORS[node.op].signature.parameters
            unknown += [f"{node.op} with {name}" for name in node.attributes if name not in taken]
    return list(dict.fromkeys(unknown))


def evaluate(node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
    """One node's outputs, by name."""
    entry = OPERATORS[node.op]
    args = [entry.convert(position, values[name]) if name else None for position, name in enumerate(node.inputs)]
    call = entry.bind(node)
    if node.bodies:
        names = node.captures
        call, args = partial(_call_with_captures, call, names), [*(values[name] for name in names), *args]
    else:
        args = on_one_device(args)
    return {name: result for name, result in zip(node.outputs, entry.apply(call, args), strict=False) if name}


def on_one_device(args: list[Any]) -> list[Any]:
    """Shape arithmetic stays on the host until it meets a tensor that isn't."""
    device = next((x.device for x in args if isinstance(x, Tensor | Stack) and x.device.type != "cpu"), None)
    return args if device is None else [x.to(device) if isinstance(x, Tensor) else x for x in args]


def _call_with_captures(call: partial[Any], names: list[str], *args: Any) -> Any:
    """Captured values travel as arguments, so that vmap sees them."""
    return call(*args[len(names) :], captured=dict(zip(names, args, strict=False)))
