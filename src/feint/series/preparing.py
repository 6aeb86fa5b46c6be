"""`--prepare`: what runs in front of the model, so that budgets stay in the data's own units."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import freezing_callees
from feint.core.errors import FeintError, choose, describe, require
from feint.core.importing import find_named, names_function
from feint.series.shapes import count_steps


def centre(x: Tensor) -> Tensor:
    """Each channel of each series less its mean. Missing values stay NaN, and count for nothing."""
    return _centre(x).masked_fill(x != x, torch.nan)


def zscore(x: Tensor) -> Tensor:
    """`centre`, over the standard deviation as NumPy takes it. A constant channel becomes zeros."""
    centred = _centre(x)
    peak = centred.detach().abs().amax(2, keepdim=True)
    scaled = centred / torch.where(peak > 0, peak, 1)  # so that the squares of tiny values don't underflow
    spread = torch.where(peak > 0, _average(scaled.square(), x == x), 1).sqrt()
    return (scaled / spread).masked_fill(x != x, torch.nan)


def _centre(x: Tensor) -> Tensor:
    """With zeros where values are missing. Taking off one of its own values first leaves a constant exactly zero."""
    present = x == x
    shifted = torch.where(present, x - x.detach().nan_to_num(-torch.inf).amax(2, keepdim=True), 0)
    return torch.where(present, shifted - _average(shifted, present), 0)


def _average(x: Tensor, present: Tensor) -> Tensor:
    return x.sum(2, keepdim=True) / present.sum(2, keepdim=True).clamp_min(1)


BUILT_IN = {"zscore": zscore, "centre": centre}


@dataclass(frozen=True, eq=False)
class Preparation:
    """A function of (N, C, L). The user's own gets NumPy `arrays` if it fails on tensors.

    Where series may be `padded`, it gets those of each length by themselves and without the padding, as deployed.
    """

    name: str
    function: Callable[[Any], Any]
    arrays: bool = False
    padded: bool = True

    @classmethod
    def of(cls, source: Any) -> Self:
        if isinstance(source, cls):
            return source
        if callable(source):
            return cls(getattr(source, "__name__", type(source).__name__), source)
        require(isinstance(source, str), f"prepare must be a name or a function, not a {type(source).__name__}.")
        if not names_function(source):
            require(not source.endswith(".py"), f"Name the function for --prepare, as in {source}:prepare.")
            return cls(source, choose("preparation", source, {**BUILT_IN, "file.py:function": centre}))
        function = find_named(source)
        require(inspect.signature(function).parameters, f"--prepare {source} must take the series, as (N, C, L).")
        return cls(source, function)

    @property
    def is_built_in(self) -> bool:
        return self.function in BUILT_IN.values()

    @property
    def key(self) -> object:
        """What tells it from another in a fingerprint. A name holds from one version of feint to the next."""
        return self.name if self.is_built_in else self.function

    def __call__(self, x: Tensor) -> Tensor:
        if self.is_built_in or not self.padded:
            return self._apply(x)
        lengths = count_steps(x)
        groups = {length: (lengths == length).nonzero()[:, 0] for length in lengths.unique().tolist()}
        parts = [self._apply(x[rows, :, :length]) for length, rows in groups.items()]
        # A function may change the length, so it is asked what becomes of a whole series.
        whole = parts[-1] if x.shape[2] in groups else self._apply(x[:1].detach().nan_to_num())
        padded = [F.pad(part, (0, whole.shape[-1] - part.shape[-1]), value=torch.nan) for part in parts]
        return torch.cat(padded)[torch.cat(list(groups.values())).argsort()]

    def probe(self, x: Tensor) -> Self:
        """Itself, set to give the function what it takes, or an error that says why it can't run."""
        failures = []
        for variant in (replace(self, arrays=False), replace(self, arrays=True)):
            try:
                prepared = variant(x)
            except Exception as error:  # the user's code may raise anything
                failures.append(describe(error))
                continue
            require(
                prepared.ndim > 1 and len(prepared) == len(x),
                f"--prepare {self.name} was given {len(x)} series, and returned the shape {tuple(prepared.shape)}.",
            )
            missing = prepared.isnan().flatten(1).all(1)
            require(not missing.all(), f"--prepare {self.name} returned nothing but NaN. Do the series have gaps?")
            return variant
        raise FeintError(
            f"--prepare {self.name} was given {tuple(x.shape)} (series, channels, steps), and raised "
            f"{'; and on a NumPy array, '.join(dict.fromkeys(failures))}."
        )

    def _apply(self, x: Tensor) -> Tensor:
        if self.is_built_in:
            return self.function(x)  # type: ignore[no-any-return]
        with freezing_callees():  # it gets a copy, since it may work in place
            prepared = self.function(x.detach().cpu().numpy().copy() if self.arrays else x.clone())
        return prepared if isinstance(prepared, Tensor) else torch.from_numpy(np.array(prepared, order="C")).to(x)
