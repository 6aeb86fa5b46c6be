"""Fourier transforms and their windows. ONNX keeps a complex number's two parts along a last axis."""

import torch
from torch import Tensor

from feint.importers.onnx.graph import DTYPES, widen
from feint.importers.onnx.operators.table import Int, operator

COSINE_SUMS = {"HannWindow": (0.5, 0.5), "HammingWindow": (25 / 46, 21 / 46), "BlackmanWindow": (0.42, 0.5, 0.08)}


def _as_numbers(x: Tensor) -> Tensor:
    x = x.to(widen(x.dtype))
    return x.squeeze(-1) if x.shape[-1] == 1 else torch.complex(*x.unbind(-1))


@operator("DFT")
def dft(
    x: Tensor, length: Int | None = None, axis: Int | None = None, *, inverse: int = 0, onesided: int = 0, opset: int
) -> Tensor:
    axis = ((1 if opset < 20 else -2) if axis is None else axis) % x.ndim
    if inverse and onesided:
        real: Tensor = torch.fft.irfft(_as_numbers(x), length, axis)
        return real.unsqueeze(-1)
    transform = torch.fft.ifft if inverse else torch.fft.rfft if onesided else torch.fft.fft
    return torch.view_as_real(transform(_as_numbers(x), length, axis).resolve_conj())


@operator("STFT")
def stft(x: Tensor, step: Int, window: Tensor | None = None, length: Int | None = None, *, onesided: int = 1) -> Tensor:
    signal = _as_numbers(x if x.ndim == 3 else x.unsqueeze(-1))
    frames = signal.unfold(1, length or 0, step) if window is None else signal.unfold(1, len(window), step) * window
    return torch.view_as_real((torch.fft.rfft if onesided else torch.fft.fft)(frames).resolve_conj())


def _register(name: str) -> None:
    @operator(name)
    def window(size: Int, *, periodic: int = 1, output_datatype: int = 1) -> Tensor:
        angles = torch.arange(size).double() * 2 * torch.pi / (size if periodic else size - 1)
        terms = [(-1) ** k * a * (k * angles).cos() for k, a in enumerate(COSINE_SUMS[name])]
        return torch.stack(terms).sum(0).to(widen(DTYPES[output_datatype]))


for _name in COSINE_SUMS:
    _register(_name)
