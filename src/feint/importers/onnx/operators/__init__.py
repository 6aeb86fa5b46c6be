"""ONNX's operators in torch, a family to a file. Importing a family registers it."""

from feint.importers.onnx.operators import (  # noqa: F401
    control,
    elementwise,
    estimators,
    indexing,
    layers,
    pooling,
    quantised,
    recurrent,
    reductions,
    resizing,
    shapes,
    spectral,
)
from feint.importers.onnx.operators.table import OPERATORS, evaluate, find_unknown

__all__ = ["OPERATORS", "evaluate", "find_unknown"]
