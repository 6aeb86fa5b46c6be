"""What an attack may do to an input."""

from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.norms import Norm, norm, project


@dataclass(frozen=True, eq=False)
class Budget:
    """A change is allowed if `|change / eps| <= 1` and it respects every limit that is given.

    All tensors broadcast against a batch of inputs. Values that are NaN, or outside `mask`, never change;
    changed values stay within `bounds`; a change is a whole number of `quantum`s where that is above zero.
    """

    norm: Norm = "linf"
    eps: Tensor | None = None
    bounds: tuple[Tensor, Tensor] | None = None
    mask: Tensor | None = None
    quantum: Tensor | None = None

    def free(self, x: Tensor) -> Tensor:
        """Which values may change."""
        free = x == x if self.mask is None else (x == x) & self.mask
        return free if self.eps is None else free & (self.eps > 0)

    def spent(self, change: Tensor) -> Tensor:
        """The share of `eps` that each change uses."""
        assert self.eps is not None
        return norm(torch.where(change == 0, 0, change / self.eps), self.norm)

    def confine(self, change: Tensor, x: Tensor) -> Tensor:
        """`change` brought within every limit but the quantum. Differentiable."""
        if self.bounds is not None:
            change = change.clamp(*((bound - x.nan_to_num()).to(change.dtype) for bound in self.bounds))
        change = torch.where(self.free(x), change, 0)
        if self.eps is None:
            return change
        return project(change, self.eps, "linf") if self.norm == "linf" else change / self.spent(change).clamp_min(1)

    def snap(self, change: Tensor, x: Tensor) -> Tensor:
        """A confined `change` in whole quanta. Gradients pass as if nothing were rounded."""
        if self.quantum is None:
            return change
        exact = change.detach()
        whole = self._round(exact, x, self.quantum)
        if self.eps is not None and self.norm == "l2":
            whole = self._fill(exact, x, self.quantum)
        return whole + (change - exact)

    def apply(self, change: Tensor, x: Tensor) -> Tensor:
        """`x` plus the nearest allowed change, in `x`'s type. Where rounding would pass `eps`, it goes towards `x`."""
        precise = x.double()
        change = self.snap(self.confine(change.double().nan_to_num(0, 0, 0), precise), precise)
        changed = (precise + change).to(x.dtype)
        if self.eps is None:
            return changed
        made = (changed - precise).nan_to_num()
        beyond = made.abs() > self.eps if self.norm == "linf" else self.spent(made) > 1
        return torch.where(beyond & (made.abs() > change.abs()), changed.nextafter(x), changed)

    def _round(self, change: Tensor, x: Tensor, quantum: Tensor) -> Tensor:
        """The nearest whole number of quanta, value by value, that keeps within `eps` and the bounds."""
        reach = torch.full_like(change, torch.inf) if self.eps is None else self.eps.expand_as(change)
        if self.bounds is not None:
            room = torch.where(change > 0, self.bounds[1] - x, x - self.bounds[0])
            reach = reach.minimum(room.nan_to_num(0).to(reach.dtype))
        # 0.3 / 0.1 falls just short of 3 in floating point.
        count = (change / quantum).round().abs().minimum((reach / quantum * (1 + 1e-6)).floor())
        return change.sign() * torch.where(quantum > 0, count * quantum, change.abs()).minimum(reach)

    def _fill(self, change: Tensor, x: Tensor, quantum: Tensor) -> Tensor:
        """The largest multiple of `change` that, once rounded, is no longer than `change` was.

        Plain rounding would erase an L2 change that is spread thinly, or push it past `eps`.
        """
        allowed = self.spent(change).mul(1 + 1e-5).clamp_max(1)
        best, power = torch.zeros_like(change), torch.zeros_like(allowed)
        for halving in range(14):
            whole = self._round(change * power.exp2(), x, quantum)
            fits = self.spent(whole) <= allowed
            best = torch.where(fits, whole, best)
            power = power + torch.where(fits, 4.0, -4.0) / 2**halving
        return best
