"""Resize and its kin."""

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.importers.onnx.operators.table import Floats, Ints, operator


@operator("Resize", "Upsample")
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    opset: int,
) -> Tensor:
    transform = coordinate_transformation_mode
    if opset < 11:  # the scales are the second input, and the coordinates aren't yet a choice
        scales, transform, nearest_mode = scales or roi, "asymmetric", "floor"
    if antialias or keep_aspect_ratio_policy != "stretch":
        raise NotImplementedError("it has antialias or keep_aspect_ratio_policy")
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    old = [x.shape[axis] for axis in axes]
    scales = [new / size for new, size in zip(sizes, old, strict=True)] if sizes else scales or []
    sizes = sizes or [int(size * scale * (1 + 1e-7)) for size, scale in zip(old, scales, strict=True)]
    changes = {axis: (size, scale) for axis, size, scale in zip(axes, sizes, scales, strict=True) if scale != 1}
    repeats = (transform, nearest_mode) == ("asymmetric", "floor") and all(scale % 1 == 0 for scale in scales)
    if mode == "nearest" and repeats and 3 <= x.ndim <= 5 and min(changes, default=0) >= 2:
        y: Tensor = F.interpolate(x, [changes.get(axis, (x.shape[axis],))[0] for axis in range(2, x.ndim)])
        return y
    for axis, (size, scale) in changes.items():
        places = _find_places(torch.arange(size, device=x.device).double(), x.shape[axis], scale, transform)
        if mode == "nearest":
            x = x.index_select(axis, _round(places, nearest_mode).long().clamp(0, x.shape[axis] - 1))
        else:
            x = _interpolate(x, axis, places, cubic_coeff_a if mode == "cubic" else None, bool(exclude_outside))
    return x


def _find_places(index: Tensor, old: int, scale: float, transform: str) -> Tensor:
    """Where along the input each element of the output lies."""
    new, centred = len(index), (index + 0.5) / scale - 0.5
    match transform:
        case "half_pixel":
            return centred
        case "pytorch_half_pixel":
            return centred * (new > 1)
        case "half_pixel_symmetric":
            return centred + (old - new / scale) / 2
        case "align_corners":
            return index * (old - 1) / max(new - 1, 1)
        case "asymmetric":
            return index / scale
        case "tf_half_pixel_for_nn":
            return centred + 0.5
    raise NotImplementedError(f"its coordinates are {transform}")


def _round(places: Tensor, mode: str) -> Tensor:
    places = places.round(decimals=6)  # so that rounding errors don't break ties
    if mode.startswith("round"):
        return (places - 0.5).ceil() if mode == "round_prefer_floor" else (places + 0.5).floor()
    return places.floor() if mode == "floor" else places.ceil()


def _interpolate(x: Tensor, axis: int, places: Tensor, a: float | None, exclude_outside: bool) -> Tensor:
    """Linear along one axis, or with `a` by the cubic kernel of Keys 1981."""
    reach, size = 1 if a is None else 2, x.shape[axis]
    taps = places.floor() + torch.arange(1 - reach, 1 + reach, device=x.device)[:, None]
    d = (taps - places).abs()
    weights = 1 - d if a is None else torch.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < size))
        weights = weights / weights.sum(0)
    picked = x.index_select(axis, taps.long().clamp(0, size - 1).flatten()).unflatten(axis, taps.shape)
    return torch.sum(picked * weights.to(x.dtype).view(*taps.shape, *[1] * (x.ndim - 1 - axis)), axis)


@operator("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Tensor:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x, grid, mode, padding_mode, bool(align_corners))
