"""The padding of sliding windows, which convolutions and pooling share."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F


def find_padding(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: list[int] | None,
    auto_pad: str,
) -> tuple[list[int], list[int]]:
    """How much goes before each spatial axis, and how much after."""
    rank = len(kernel)
    if not auto_pad.startswith("SAME"):
        pads = pads or [0] * 2 * rank
        return pads[:rank], pads[rank:]
    windows = zip(sizes, kernel, strides, dilations, strict=True)
    totals = [max(0, (size - 1) // stride * stride + (k - 1) * gap + 1 - size) for size, k, stride, gap in windows]
    return halve(totals, auto_pad)


def halve(totals: list[int], auto_pad: str) -> tuple[list[int], list[int]]:
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def pad_sides(x: Tensor, before: list[int], after: list[int], value: float = 0.0) -> Tensor:
    return F.pad(x, [size for sides in zip(before[::-1], after[::-1], strict=True) for size in sides], value=value)
