"""The shapes in which models take a batch of series, and the lengths that some take beside it."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import torch
from torch import Tensor, nn

from feint.core.errors import FeintError, require
from feint.importers.base import ImportedModel, Port
from feint.importers.keras.model import KerasWithoutTorchBackend

Layout = Literal["ncl", "nlc"]

LENGTHS = re.compile(r"(?i)(.*_)?(seq|src|x)?(len|lens|length|lengths)([_.].*)?|sizes|n_?steps|[lnt]s?")
"""What models call the argument that takes each series' length."""


@dataclass(frozen=True)
class Form:
    """What becomes of (N, C, L) or (N, L, C): it is made `flat`, and gains axes of size 1 at `unit_axes`."""

    flat: bool = False
    unit_axes: tuple[int, ...] = ()

    def arrange(self, x: Tensor, layout: Layout | None) -> Tensor:
        """Anything that `--prepare` has given another number of axes is left as it is."""
        if x.ndim == 3:
            x = x.mT if layout == "nlc" else x
            x = x.flatten(1) if self.flat else x
            for axis in self.unit_axes:
                x = x.unsqueeze(axis)
        return x

    def name_axes(self, layout: Layout | None) -> str:
        names = ["steps", "channels"] if layout == "nlc" else ["channels", "steps"]
        names = ["series", *([" × ".join(names)] if self.flat else names)]
        for axis in self.unit_axes:
            names.insert(axis, "1")
        return ", ".join(names)


def list_forms(x: Tensor, layout: Layout | None, ranks: Sequence[int]) -> Iterator[tuple[Layout, Form]]:
    """Each different way to give the series `x` one of these numbers of axes."""
    seen, single = set(), 1 in x.shape[1:]
    orders: Sequence[Layout] = [layout] if layout else ["ncl", "nlc"]
    for rank in ranks:
        places = combinations(range(1, rank), rank - 3) if rank >= 3 else ()
        forms = [Form(flat=True)] if rank == 2 else [Form(unit_axes=axes) for axes in places]
        for order in orders:
            for form in forms:
                if (key := (form.arrange(x, order).shape, single or order)) not in seen:
                    seen.add(key)
                    yield order, form


def fits(port: Port, x: Tensor, layout: Layout, form: Form) -> bool:
    """Channels are put end to end only where the file asks for just that many values."""
    shape = form.arrange(x, layout).shape
    joined = form.flat and x.shape[1] > 1 and port.shape[1] is None
    return not joined and all(size in (None, own) for size, own in zip(port.shape[1:], shape[1:], strict=True))


def declared_inputs(model: Any) -> Sequence[Port]:
    return model.inputs if isinstance(model, ImportedModel | KerasWithoutTorchBackend) else ()  # type: ignore[return-value]


def find_series_input(model: Any) -> Port | None:
    """The input of an imported model that takes the series."""
    ports = declared_inputs(model)
    return max(ports, key=lambda port: (len(port.shape), port.dtype.is_floating_point)) if ports else None


def describe_port(port: Port) -> str:
    sizes = ["N", *("any" if size is None else str(size) for size in port.shape[1:])]
    return f"({', '.join(sizes)})"


def count_steps(x: Tensor) -> Tensor:
    """(N,): each series' length up to its padding, and at least 1."""
    present = (x == x).reshape(len(x), -1, x.shape[-1]).any(1)
    return (present * torch.arange(1, x.shape[-1] + 1, device=x.device)).amax(1).clamp_min(1)


@dataclass(frozen=True)
class Lengths:
    """How a model takes each series' length: as the argument at `place` or of that name, and perhaps as a `column`."""

    place: int | str = 1
    dtype: torch.dtype = torch.int64
    column: bool = False
    on_cpu: bool = False

    def call(self, model: Any, x: Tensor, lengths: Tensor) -> Any:
        lengths = (lengths[:, None] if self.column else lengths).to("cpu" if self.on_cpu else x.device, self.dtype)
        if isinstance(self.place, str):
            return model(x, **{self.place: lengths})
        return model(x, lengths) if self.place else model(lengths, x)


def find_lengths(model: Any) -> Lengths | None:
    """None for a model that takes the series alone. One that needs anything but their lengths is refused."""
    if ports := declared_inputs(model):
        others = [(place, port) for place, port in enumerate(ports) if port is not find_series_input(model)]
        for place, port in others:
            counts = LENGTHS.fullmatch(port.name) or (port.dtype in (torch.int32, torch.int64) and len(port.shape) == 1)
            if len(others) > 1 or not counts or port.shape[1:] not in ((), (1,)):
                raise _refuse([port.name for _, port in others])
            return Lengths(place, port.dtype, column=len(port.shape) == 2)
        return None
    arguments = _list_arguments(model)[1:]
    named = next((name for name, _, _ in arguments if LENGTHS.fullmatch(name)), None)
    if unknown := [name for name, required, _ in arguments if required and name != named]:
        raise _refuse(unknown)
    for place, (name, required, positional) in enumerate(arguments):
        if name == named and (required or name.lower().endswith(("lens", "lengths"))):  # not max_len=None
            return Lengths(1 if positional and not place else name)
    return None


def _list_arguments(model: Any) -> list[tuple[str, bool, bool]]:
    """Each argument's name, whether it is required, and whether it can go by position.

    One with a default other than None is the model's own setting, and is left out.
    """
    model = getattr(model, "_orig_mod", model)  # torch.compile
    if isinstance(model, torch.jit.ScriptModule):
        schema = getattr(getattr(model, "forward", None), "schema", None)
        arguments = schema.arguments[1:] if schema else []
        return [(a.name, not a.has_default_value(), True) for a in arguments if a.default_value is None]
    try:
        parameters = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
    except (TypeError, ValueError):  # an estimator, or a function that is written in C
        return []
    return [
        (p.name, p.default is p.empty, p.kind is not p.KEYWORD_ONLY)
        for place, p in enumerate(parameters)
        if not place
        or (p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and (p.default is p.empty or p.default is None))
    ]


def _refuse(names: Sequence[str]) -> FeintError:
    return FeintError(
        f"Beside the series, the model needs {', '.join(map(repr, names[:8]))}. feint can only give it each series' "
        "length, as an input called lengths. Wrap it in a function of the series alone, and pass file.py:function."
    )


def check_declared(port: Port, x: Tensor, layout: Layout | None) -> list[tuple[Layout, Form]]:
    """The ways to lay out `x` that the input takes, or an error that says what it does take."""
    require(
        port.dtype not in (torch.bool, torch.int32, torch.int64),  # narrower ones are a sensor's codes
        f"The model takes {str(port.dtype).removeprefix('torch.')} {describe_port(port)}, and feint changes series "
        "by fractions. Pass a model that takes the series as floats.",
    )
    ranks = [len(port.shape)] if len(port.shape) > 1 else []
    if found := [way for way in list_forms(x, layout, ranks) if fits(port, x, *way)]:
        return found
    advice = "Choose the channels with --channels and the length with --window, or resample with --prepare."
    if any(fits(port, x, *way) for way in list_forms(x, None, ranks)):
        advice = f"That doesn't fit --layout {layout}, so leave the option out."
    elif len(port.shape) > 3 and 3 in port.shape[1:] and sum(size is None or size >= 32 for size in port.shape[1:]) > 1:
        advice = "That looks like images, not series. If it is a detector, use feint video."
    raise FeintError(
        f"The model takes {describe_port(port)}, but the series have {x.shape[1]} "
        f"channel{'s' * (x.shape[1] > 1)} of {x.shape[2]} steps. {advice}"
    )
