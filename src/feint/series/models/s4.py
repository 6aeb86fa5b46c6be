"""S4: Gu, Goel and Ré 2022, Efficiently modeling long sequences with structured state spaces."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn

from feint.core.errors import require
from feint.series.models.base import Network, masked_mean


def hippo_legs(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """HiPPO-LegS in the basis where A = diag(Λ) - PP*. Gives Λ, P and B for one of each conjugate pair."""
    b = (2 * torch.arange(size, dtype=torch.float64) + 1).sqrt()
    products = torch.outer(b, b) / 2
    frequencies, basis = torch.linalg.eigh(-1j * (products.triu(1) - products.tril(-1)))
    b = (basis.mH @ b.to(basis.dtype))[size // 2 :]
    return -0.5 + 1j * frequencies[size // 2 :], b / math.sqrt(2), b


class StateSpace(nn.Module):
    """`width` systems x' = Ax + Bu, y = Cx + Du that share A and B, applied as convolutions by FFT.

    As in the paper, the parameter `c` is C(I - Ā^length), which saves taking that power. Neither of torch's ONNX
    exporters can follow `kernel`, so export the model inside `precomputed()`.
    """

    def __init__(self, width: int, size: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.cached: Tensor | None = None
        poles, p, b = (part.to(torch.complex64) for part in hippo_legs(size))
        self.log_decay, self.frequency = nn.Parameter((-poles.real).log()), nn.Parameter(poles.imag.clone())
        self.p, self.b = (nn.Parameter(torch.view_as_real(part).clone()) for part in (p, b))
        self.c = nn.Parameter(torch.randn(width, size // 2, 2) / math.sqrt(2))
        self.d = nn.Parameter(torch.randn(width, 1))
        self.log_step = nn.Parameter(torch.empty(width, 1).uniform_(math.log(1e-3), math.log(1e-1)))

    def system(self) -> tuple[Tensor, ...]:
        """Λ, P, B and C, with both of each conjugate pair."""
        poles = torch.complex(-self.log_decay.exp(), self.frequency)
        halves = poles, *(torch.view_as_complex(part) for part in (self.p, self.b, self.c))
        return tuple(torch.cat([half, half.conj()], -1) for half in halves)

    def kernel(self) -> Tensor:
        """(width, length): the generating function at the roots of unity, by Woodbury's identity, transformed back."""
        poles, p, b, c = self.system()
        turns = torch.fft.rfftfreq(self.length, dtype=self.d.dtype, device=self.d.device)
        roots = torch.exp(-2j * torch.pi * turns)
        half = (1 + roots) / 2
        resolvent = (((1 - roots) / self.log_step.exp())[:, None] - poles[:, None] * half).reciprocal()
        products = torch.stack(torch.broadcast_tensors(c * b, c * p, p.conj() * b, p.conj() * p), 1)
        cb, cp, pb, pp = (products @ resolvent).unbind(1)
        kernel: Tensor = torch.fft.irfft(cb - half * cp * pb / (1 + half * pp), self.length)
        return kernel

    @contextmanager
    def precomputed(self) -> Iterator[None]:
        before, self.cached = self.cached, self.kernel().detach()
        try:
            yield
        finally:
            self.cached = before

    def forward(self, u: Tensor) -> Tensor:
        require(
            self.cached is not None or not torch.onnx.is_in_onnx_export(),
            "torch can't export s4's kernel. Call torch.onnx.export inside `with model.state_space.precomputed():`.",
        )
        kernel = self.kernel() if self.cached is None else self.cached
        # torch's older exporter has no complex numbers, and on short series onnxruntime's DFT is the slower by far.
        if torch.onnx.is_in_onnx_export() and (self.length <= 1024 or not torch.compiler.is_exporting()):
            past = nn.functional.pad(u, (self.length - 1, 0))
            return nn.functional.conv1d(past, kernel.flip(1)[:, None], groups=len(kernel)) + self.d * u
        padded = 2 * next_fast_len(self.length, real=True)
        response = torch.fft.rfft(kernel, padded) + self.d
        y: Tensor = torch.fft.irfft(torch.fft.rfft(u.to(kernel.dtype), padded) * response, padded)
        return y[..., : self.length]


class S4(Network):
    """A linear encoder, one residual S4 block with a gated output, a global average and a linear head."""

    name = "s4"
    rate = 1e-2

    def __init__(self, channels: int, length: int, classes: list[str], *, width: int = 64, state: int = 32) -> None:
        super().__init__(channels, length, classes, width=width, state=state)
        require(state % 2 == 0, f"s4's state must be even, not {state}.")
        self.encode = nn.Linear(channels, width)
        self.state_space = StateSpace(width, state, length)
        self.mix = nn.Sequential(nn.GELU(), nn.Linear(width, 2 * width), nn.GLU())
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(classes))

    def classify(self, x: Tensor, present: Tensor) -> Tensor:
        u = self.encode(x.transpose(1, 2))
        features = self.norm(u + self.mix(self.state_space(u.transpose(1, 2)).transpose(1, 2)))
        logits: Tensor = self.head(masked_mean(features, present))
        return logits
