"""An ONNX file as a module."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch
from torch import Tensor, nn

from feint.core.engine.scoring import is_scoring
from feint.core.errors import FeintError
from feint.core.state import digest
from feint.importers.base import ImportedModel, Port
from feint.importers.onnx.batches import Batches, find_baked_batch
from feint.importers.onnx.checking import agrees, find_parting, find_precision
from feint.importers.onnx.files import count_nodes, read_file, write_file
from feint.importers.onnx.fusing import fuse
from feint.importers.onnx.graph import Graph, widen
from feint.importers.onnx.lowering import lower
from feint.importers.onnx.operators import find_unknown
from feint.importers.onnx.operators.quantised import to_codes
from feint.importers.onnx.parsing import (
    check_sizes,
    inline_functions,
    parse_class_labels,
    parse_graph,
    parse_ports,
    parse_stored_types,
)
from feint.importers.onnx.program import Program, plainly, split_by_source
from feint.importers.onnx.session import Interface, Session, as_output, explain
from feint.importers.onnx.weights import as_inputs, find_weights, input_name

if TYPE_CHECKING:
    from onnx import ModelProto

T = TypeVar("T")

CHECKED_SAMPLES, CHECKED_VALUES = 8, 1 << 20
"""The self-check takes this many samples of a call, or as few as two if they hold more values than this."""

PER_BATCH = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
"""These take their range from the whole batch, so each sample runs as a batch of its own."""


def load_onnx(path: str | PathLike[str]) -> "OnnxModel":
    """An ONNX file as a differentiable module, with the graph's own inputs and outputs."""
    path = Path(path)
    proto = read_file(path)
    try:
        return OnnxModel(proto)
    except FeintError as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise
        raise FeintError(f"{path} can't be used as an ONNX model: {error}.") from error


@dataclass
class Cache:
    """What a module has made or found out while running. A copy starts without it, and no fingerprint sees it."""

    session: Session | None = None
    session_weights: str | None = None
    programs: tuple[Program, Program] | None = None
    frozen: dict[str, Any] | None = None
    checked: set[bool] = field(default_factory=set)
    batch: int | None = None
    needs_loop: bool = False
    obstacle: str | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


class OnnxModel(ImportedModel):
    """Takes the graph's `inputs` in order, in batches of any size, and returns its output, or a tuple of several.

    It runs in torch, once that has given onnxruntime's answers on its first inputs, and in onnxruntime while
    `is_scoring()`. Where torch can't follow the graph, it always runs in onnxruntime, and its backward pass raises the
    `obstacle`. `classes` are those that a classifier from ai.onnx.ml names, and text labels come back as their indices.
    """

    suffix = ".onnx"

    def __init__(self, proto: "ModelProto") -> None:
        super().__init__()
        self.file: bytes = proto.SerializeToString()
        self.metadata = {entry.key: entry.value for entry in proto.metadata_props}
        self.inputs, self.outputs = parse_ports(proto)
        self.cache = Cache()
        try:
            dtypes, proto = parse_stored_types(proto), inline_functions(proto)
            check_sizes(proto)
            self.classes = parse_class_labels(proto)
            self.interface = Interface(self.inputs, self.classes or [], count_nodes(proto))
            self.cache.session = Session(self.file, self.interface)
        except FeintError:
            raise
        except Exception as error:  # the two libraries' errors share no other base class
            raise FeintError(explain(error)) from error
        is_per_batch = any(node.op_type in PER_BATCH for node in proto.graph.node)
        self.fixed_batch = next(iter(self.inputs[0].shape), None) or (1 if is_per_batch else None)
        with plainly():
            self._follow(proto, dtypes)
        self.original = self.cache.session_weights = self._digest()

    @property
    def obstacle(self) -> str | None:
        """Why the module has no gradients, if it has none."""
        return self.unknown or self.cache.obstacle

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        inputs = self._take(inputs)
        if not self.obstacle and (inputs[0].shape[:1] > (1,)) not in self.cache.checked:
            with plainly():
                self._check([x.detach() for x in inputs])
        if self.obstacle:
            outputs = _WithoutGradient.apply(self, len(inputs), *inputs, *self.weights)  # type: ignore[no-untyped-call]
        else:
            outputs = self._run_deployed(inputs) if is_scoring() else self._run_in_torch(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def export(self) -> bytes:
        if self._digest() == self.original:
            return self.file
        pairs = zip(self.stored, self.weights, strict=True)
        return write_file(self.file, {stored.name: stored.encode(weight.detach()) for stored, weight in pairs})

    @torch.no_grad()
    def round_weights(self) -> None:
        for stored, weight in zip(self.stored, self.weights, strict=True):
            weight.copy_(stored.decode(stored.encode(weight)))

    @contextmanager
    def precomputed(self) -> Iterator[None]:
        """While the weights stand still, what follows from them alone is computed once, when it is first needed."""
        before, self.cache.frozen = self.cache.frozen, {}
        try:
            yield
        finally:
            self.cache.frozen = before

    def extra_repr(self) -> str:
        return f"inputs={self.inputs}, outputs={self.outputs}"

    def _follow(self, proto: "ModelProto", dtypes: dict[str, torch.dtype]) -> None:
        """Sets up the graph that torch runs, and its weights."""
        try:
            graph = lower(parse_graph(proto).pruned())
            missing = ", ".join(map(repr, unknown := find_unknown(graph)))
            missing = missing and f"the operator{'s' * (len(unknown) > 1)} {missing}"
        except (NotImplementedError, TypeError, ValueError) as error:  # TypeError and ValueError: constants of text
            graph, dtypes, missing = Graph((), (), ()), {}, str(error)
        self.unknown = f"feint has no gradient for {missing} in this ONNX graph" if missing else None
        self.precision = find_precision(graph, [*dtypes.values(), *(port.dtype for port in self.inputs)])
        self.stored = find_weights(graph, dtypes)
        self.weights = nn.ParameterList(weight.decode(graph.constants[weight.name]) for weight in self.stored)
        self.graph = as_inputs(graph if missing else fuse(graph), self.stored)
        self.eval()

    def _take(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The inputs in the types that torch computes in, or an error if they don't fit the graph."""
        wanted = " and ".join(_describe(port) for port in self.inputs)
        fits = len(inputs) == len(self.inputs) and all(map(_fits, inputs, self.inputs))
        if not fits:
            raise FeintError(f"The ONNX model takes {wanted}, not {' and '.join(str(tuple(x.shape)) for x in inputs)}.")
        return tuple(map(_cast, inputs, self.inputs))

    def _cut(self, inputs: Sequence[Tensor]) -> Batches | None:
        """The batches that the graph needs these inputs in, unless it takes them as they are."""
        if not inputs[0].ndim or not len(inputs[0]):
            return None
        if self.cache.batch is None:
            with plainly():
                self.cache.batch = self.fixed_batch or find_baked_batch(self._open_session(), inputs)
        return Batches(inputs, self.cache.batch) if self.cache.batch not in (0, len(inputs[0])) else None

    def _open_session(self) -> Session:
        cache, weights = self.cache, self._remember("digest", self._digest)
        if not cache.session or (cache.session_weights, cache.session.threads) != (weights, torch.get_num_threads()):
            cache.session, cache.session_weights = Session(self.export(), self.interface), weights
        return cache.session

    def _run_deployed(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        session, batches = self._open_session(), self._cut(inputs)
        return batches.run_each(session) if batches else session(*inputs)

    def _run_in_torch(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        device = inputs[0].device
        derived = self._derive(device)

        def run(*batch: Any) -> list[Any]:
            return self._compile()[1]([*batch, *derived], device)

        batches = self._cut(inputs)
        outputs = (
            (batches.run_each if self.cache.needs_loop else batches.run_together)(run) if batches else run(*inputs)
        )
        return [as_output(y).to(device) for y in outputs]

    def _compile(self) -> tuple[Program, Program]:
        if self.cache.programs is None:
            from_weights, from_inputs = split_by_source(self.graph, [input_name(weight) for weight in self.stored])
            self.cache.programs = Program(from_weights), Program(from_inputs)
        return self.cache.programs

    def _derive(self, device: torch.device) -> list[Tensor]:
        """The weights in the form that the layers read them."""

        def derive() -> list[Tensor]:
            pairs = zip(self.stored, self.weights, strict=True)
            weights = [weight.to(torch.promote_types(stored.dtype, torch.float32)) for stored, weight in pairs]
            with torch._C._DisableAutocast():
                return self._compile()[0](weights, device)

        return self._remember(f"weights on {device}", derive)

    def _remember(self, key: str, compute: Callable[[], T]) -> T:
        if (frozen := self.cache.frozen) is None:
            return compute()
        if key not in frozen:
            with plainly():
                frozen[key] = compute()
        return cast(T, frozen[key])

    def _digest(self) -> str:
        """By value, since fused optimisers and CUDA graphs change a weight without leaving any other trace."""
        return digest(dict(self.weights.named_parameters()))

    def _check(self, inputs: list[Tensor]) -> None:
        """Holds torch to onnxruntime, on the first single sample and the first batch that aren't blank."""
        first, cache = inputs[0], self.cache
        count = max(2, min(CHECKED_SAMPLES, CHECKED_VALUES * len(first) // max(first.numel(), 1))) if first.ndim else 1
        inputs = [x[:count] if x.ndim and x.shape[:1] == first.shape[:1] else x for x in inputs]
        theirs = self._run_deployed(inputs)
        cache.obstacle = self._compare(inputs, theirs)
        if cache.obstacle and self._cut(inputs) and not cache.needs_loop:
            cache.needs_loop = True
            cache.obstacle = self._compare(inputs, theirs)
        if first.numel() and (first != first.flatten()[0]).any():
            cache.checked.add(first.shape[:1] > (1,))

    def _compare(self, inputs: list[Tensor], theirs: list[Tensor]) -> str | None:
        """What keeps torch from giving `theirs`, if anything."""
        try:
            ours = self._run_in_torch(inputs)
            if all(agrees(a, b, self.precision, self.graph) for a, b in zip(ours, theirs, strict=True)):
                return None
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, LookupError, AttributeError) as error:
            return f"feint has no gradient for this ONNX graph, because {error}"
        place = "the output"
        with suppress(Exception):  # this only refines the message
            batch = inputs if (batches := self._cut(inputs)) is None else [x[: batches.size] for x in inputs]
            given = [*batch, *self._derive(inputs[0].device)]
            place = find_parting(self.export(), self.interface, self._compile()[1].graph, given, self.precision)
        return f"feint has no gradient for this ONNX graph, because torch and onnxruntime disagree at {place}"


class _WithoutGradient(torch.autograd.Function):
    """onnxruntime's answers, which refuse a backward pass so that nothing takes them for a flat model's."""

    @staticmethod
    def forward(ctx: Any, model: OnnxModel, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.obstacle = model.obstacle
        return tuple(y.clone() for y in model._run_deployed(tensors[:count]))

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> None:
        raise FeintError(f"{ctx.obstacle}.")


def _describe(port: Port) -> str:
    sizes = ["N", *("any" if size is None else str(size) for size in port.shape[1:])] if port.shape else []
    return f"{port.name!r} of shape ({', '.join(sizes)})"


def _fits(x: Tensor, port: Port) -> bool:
    """A port without a shape is a scalar or declares none."""
    sizes = zip(port.shape[1:], x.shape[1:], strict=False)
    return not port.shape or (x.ndim == len(port.shape) and all(want in (None, have) for want, have in sizes))


def _cast(x: Tensor, port: Port) -> Tensor:
    """Pixels and quantised samples stay floats, rounded with the gradient passed straight through."""
    if port.dtype in (torch.uint8, torch.int8, torch.int16):
        return to_codes(x, 1.0, 0.0, port.dtype)
    return x.to(widen(port.dtype))
