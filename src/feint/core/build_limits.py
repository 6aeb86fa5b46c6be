"""Limits on building a model from a file's recipe, so that a small file can't ask for a huge model."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from feint.core.errors import require

MAX_DEPTH = 32
MAX_SIZE = 1 << 22
"""No size in a recipe is larger, which keeps a list or an array of that length small."""


def check_recipe(setting: Any, depth: int = 0) -> None:
    require(depth <= MAX_DEPTH, "they are nested too deeply")
    if isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            check_recipe(item, depth + 1)
    elif isinstance(setting, int):
        require(abs(setting) <= MAX_SIZE, f"one is a number above {MAX_SIZE:,}")


class TensorLimit(TorchFunctionMode):
    """Stops a build in this thread that makes far more tensors than the file has `stored`.

    The meta device makes a tensor's size free, and this bounds their number. It allows for initialising each one.
    """

    def __init__(self, stored: int) -> None:
        self.left = 10 * stored + 200

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.left -= isinstance(result, Tensor)
        require(self.left >= 0, "they ask for far more layers than the file has weights for")
        return result
