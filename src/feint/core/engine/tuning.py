"""Chooses the fastest way to run a function that still agrees with running it plainly."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from feint.core.engine.folding import Folds, find_folds
from feint.core.engine.kernels import Kernels, Untouched, has_bfloat16
from feint.core.errors import FeintError, describe
from feint.core.norms import dot, norm, normalise
from feint.core.step import gradient

Forward = Callable[[Tensor], Tensor]

CPU_MEMORY = 128 << 20
"""Bytes of activations in a batch. Larger batches are no faster on a CPU."""

HALF_PAYS = 64 << 10
"""Bytes of activations in a sample below which the casts to bfloat16 cost more than they save."""


@dataclass(frozen=True)
class Tuned:
    """A function on its tuned path.

    Its outputs were within `error` of the plain ones on the samples tried. `footprint` is the memory, in bytes, that
    one sample's backward pass needs.
    """

    forward: Forward
    error: float
    footprint: int
    kernels: Kernels = field(default_factory=Untouched)

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernels.run(self.forward, x).float()

    @property
    def half(self) -> bool:
        return self.kernels.half

    @property
    def for_training(self) -> Kernels:
        """The same path, less what holds only while the weights stand still."""
        return type(self.kernels)(self.half)

    def batch_size(self, device: torch.device, *others: "Tuned") -> int:
        """How many samples fit at once, through this function and `others` together."""
        memory = torch.cuda.get_device_properties(device).total_memory // 8 if device.type == "cuda" else CPU_MEMORY
        return max(1, memory // sum(tuned.footprint for tuned in (self, *others)))

    def max_batch_size(self, device: torch.device) -> int:
        """How many samples fit at all, for work that needs them in one batch."""
        memory = torch.cuda.get_device_properties(device).total_memory // 3 if device.type == "cuda" else 2 << 30
        return max(1, memory // self.footprint)


class Tuner:
    """Tries each fast path on the first few of `x`, and takes the first whose outputs and gradients hold up."""

    def __init__(self, forward: Forward, x: Tensor) -> None:
        self.forward, self.x = forward, x[: max(1, min(8, (1 << 14) // x[0].numel()))]
        self.output, self.slope, self.footprint = _measure(forward, self.x)
        self.ordinary = _find_ordinary(self.output)
        self.scale = float(self.output.where(self.ordinary, 0).abs().max())
        self.plain = Tuned(forward, 1e-6 * self.scale, self.footprint)

    @cached_property
    def exact(self) -> Tuned:
        """The fastest path in float32."""
        folded = self._try(Kernels(False, self._folds)) if self._folds.norms else None
        return folded or self._try(Kernels()) or self.plain

    @cached_property
    def fastest(self) -> Tuned:
        pays = self.footprint > HALF_PAYS and has_bfloat16(self.x.device)
        return (self._try(Kernels(True, self._folds)) if pays else None) or self.exact

    def path(self, *, tuned: bool, half: bool = True) -> Tuned:
        return self.plain if not tuned else self.fastest if half else self.exact

    @cached_property
    def _folds(self) -> Folds:
        return find_folds(self.forward, self.x)

    def _try(self, kernels: Kernels) -> Tuned | None:
        try:
            with kernels.keeping_weights():
                output, slope, _ = _measure(replace(self.plain, kernels=kernels), self.x)
        except (RuntimeError, TypeError, FeintError):  # such as a .view() of a channels-last tensor
            return None
        cosines = dot(normalise(self.slope), normalise(slope))
        agreement = float(torch.where(norm(self.slope, "linf") > 0, cosines, 1).mean())
        tolerance, least = (0.03, 0.97) if kernels.half else (1e-4, 0.999)
        errors = (output - self.output).abs()
        if not (errors <= tolerance * self.output.abs().clamp_min(self.scale)).all() or not agreement >= least:
            return None
        error = float(errors.where(self.ordinary, 0).max())
        return replace(self.plain, error=max(error, self.plain.error), kernels=kernels)


def find_backward_error(forward: Forward, x: Tensor) -> str | None:
    """What taking a gradient raises, if anything: the function may go through NumPy, or overwrite what it saved."""
    try:
        with torch.enable_grad():
            gradient(forward(x := x.detach().clone().requires_grad_()), x)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the user's code may raise anything
        return describe(error)
    return None


def _find_ordinary(output: Tensor) -> Tensor:
    """Which outputs show how large the function's rounding errors are.

    One that is far larger than the rest, such as a class masked at -1e9, says nothing of those that decide. The
    smallest of a row says nothing either, since it may be a fixed zero or the logarithm of a probability near 1.
    """
    sizes = output.reshape(len(output), -1).abs().nan_to_num(torch.inf, torch.inf)
    usual = sizes.kthvalue(min(2, sizes.shape[1]), 1).values.median()
    return output.abs() <= (100 * usual).clamp_max(1e8)


def _measure(forward: Forward, x: Tensor) -> tuple[Tensor, Tensor, int]:
    """The output, the input gradient of a fixed mix of the outputs, and the bytes that each sample needs."""
    held: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.requires_grad or tensor.dtype == torch.uint8:  # bytes are a workspace, such as an LSTM's
            held[tensor.data_ptr()] = tensor.nbytes
        return tensor.detach()

    x = x.detach().clone().requires_grad_()
    with torch.enable_grad():
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            output = forward(x)
        columns = output.reshape(len(x), -1)
        slope = gradient(columns * torch.arange(columns.shape[1], device=x.device).mul(2.4).cos(), x)
    # A model without gradients shows nothing of its insides, so assume those of a small network.
    footprint = sum(held.values()) + 32 * x.nbytes if output.requires_grad else 1024 * x.nbytes // x.shape[1]
    return output.detach(), slope, footprint // len(x)
