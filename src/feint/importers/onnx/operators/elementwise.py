"""Arithmetic, comparisons, activations and casts."""

import math
from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.importers.onnx.graph import DTYPES, widen
from feint.importers.onnx.operators.table import Scalar, operator
from feint.importers.onnx.stacking import broadcasts

UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": torch.abs,
    "Acos": torch.acos,
    "Acosh": torch.acosh,
    "Asin": torch.asin,
    "Asinh": torch.asinh,
    "Atan": torch.atan,
    "Atanh": torch.atanh,
    "BitwiseNot": torch.bitwise_not,
    "Ceil": torch.ceil,
    "Cos": torch.cos,
    "Cosh": torch.cosh,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expm1": torch.expm1,
    "Floor": torch.floor,
    "HardSwish": F.hardswish,
    "IsNaN": torch.isnan,
    "Log": torch.log,
    "Log1p": torch.log1p,
    "Mish": F.mish,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Round": torch.round,
    "Sigmoid": torch.sigmoid,
    "Sign": torch.sign,
    "Sin": torch.sin,
    "Sinh": torch.sinh,
    "Softplus": F.softplus,
    "Softsign": F.softsign,
    "Tan": torch.tan,
    "Tanh": torch.tanh,
}

FOLDED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": torch.add,
    "And": torch.logical_and,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Or": torch.logical_or,
    "Sub": torch.sub,
    "Sum": torch.add,
    "Xor": torch.logical_xor,
}
"""Functions of two tensors, which are folded over as many as there are."""


def _register(name: str) -> None:
    function = (lambda x: UNARY[name](x)) if name in UNARY else (lambda *xs: reduce(FOLDED[name], xs))
    operator(name, rule=broadcasts)(function)


for _name in (*UNARY, *FOLDED):
    _register(_name)


@operator("Identity", rule=broadcasts)
def identity(x: Tensor) -> Tensor:
    return x


@operator("Dropout")
def dropout(x: Tensor, ratio: Scalar = 0.5, training_mode: Scalar = False, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    if training_mode and ratio:
        raise NotImplementedError("it is in training mode")
    return x, x.new_ones((), dtype=torch.bool).expand(x.shape)


@operator("Cast", rule=broadcasts)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.to(widen(DTYPES[to]))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.to(widen(like.dtype))


@operator("Div", rule=broadcasts)
def div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@operator("Mod", rule=broadcasts)
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return torch.fmod(a, b) if fmod else torch.remainder(a, b)


@operator("Pow", rule=broadcasts)
def power(x: Tensor, exponent: Scalar) -> Tensor:
    return x.pow(exponent).to(x.dtype)


@operator("Sqrt", rule=broadcasts)
def sqrt(x: Tensor) -> Tensor:
    """Exporters spell a norm or a modulus with a root. Its slope at zero is 0 in torch, and must not be NaN here."""
    return x.masked_fill(x == 0, 0).sqrt() if x.requires_grad else x.sqrt()


@operator("Mean", rule=broadcasts)
def mean(*xs: Tensor) -> Tensor:
    return reduce(torch.add, xs) / len(xs)


@operator("Where", rule=broadcasts)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(condition, a, b)


@operator("IsInf", rule=broadcasts)
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@operator("Clip", rule=broadcasts)
def clip(x: Tensor, min: Scalar = None, max: Scalar = None) -> Tensor:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else x.clamp(min=min)  # torch takes two numbers or two tensors, but not one of each
        return x if max is None else x.clamp(max=max)
    return x if min is None and max is None else x.clamp(min, max)


@operator("LeakyRelu", rule=broadcasts)
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("PRelu", rule=broadcasts)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    if slope.numel() == 1 or (slope.ndim >= x.ndim - 1 > 0 and slope.numel() == slope.shape[1 - x.ndim] == x.shape[1]):
        return F.prelu(x, slope.reshape(-1))
    return torch.where(x > 0, x, slope * x)


@operator("Elu", rule=broadcasts)
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Celu", rule=broadcasts)
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@operator("Selu", rule=broadcasts)
def selu(x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * F.elu(x, alpha)


@operator("Gelu", "com.microsoft.Gelu", rule=broadcasts)
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return F.gelu(x, approximate=approximate)


@operator("Swish", rule=broadcasts)
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else x * (alpha * x).sigmoid()


@operator("HardSigmoid", rule=broadcasts)
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    is_torchs = math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5
    return F.hardsigmoid(x) if is_torchs else (alpha * x + beta).clamp(0, 1)


@operator("ThresholdedRelu", rule=broadcasts)
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.threshold(x, alpha, 0)


@operator("Shrink", rule=broadcasts)
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return torch.where(x.abs() > lambd, x - bias * x.sign(), 0).to(x.dtype)
