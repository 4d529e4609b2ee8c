"""Resize and GridSample.

The common forms of Resize are PyTorch's `interpolate`. Any other is done one axis at a time, as a weighted sum of the
few inputs that lie near each output.
"""

from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, UnsupportedForm

_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}


def _resize(
    layer: Layer,
    x: Tensor,
    region: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
) -> Tensor:
    if layer.opset < 11:
        scales = layer.either(region, "scales")
    axes = list(layer.get("axes") or range(x.ndim))
    if sizes:
        scales = [size / x.shape[axis] for axis, size in zip(axes, sizes, strict=True)]
        if (policy := layer.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [int(x.shape[axis] * scales[0] + 0.5) for axis in axes]
    assert scales
    shape, factors = list(x.shape), [1.0] * x.ndim
    for i, axis in enumerate(axes):
        # The product is rounded as fp32 would round it.
        shape[axis], factors[axis] = sizes[i] if sizes else int(x.shape[axis] * scales[i] * (1 + 3e-8)), scales[i]
    mode = layer.get("mode", "nearest").removeprefix("bi")
    transform = layer.get("coordinate_transformation_mode", "half_pixel" if layer.opset >= 11 else "asymmetric")
    if (native := _interpolated(layer, x, shape, factors, mode, transform)) is not None:
        return native
    for axis in range(x.ndim):
        if factors[axis] != 1:
            places = _source_places(transform, x.shape[axis], shape[axis], factors[axis], x.device)
            x = (_nearest if mode == "nearest" else _weighted)(layer, x, axis, places, factors[axis])
    return x


def _rounding(layer: Layer, factor: float) -> str:
    return str(
        layer.get("nearest_mode", "round_prefer_floor" if layer.opset >= 11 else "floor" if factor > 1 else "ceil")
    )


def _interpolated(
    layer: Layer, x: Tensor, shape: list[int], factors: list[float], mode: str, transform: str
) -> Tensor | None:
    is_exact = all(abs(old * factor - new) < 1e-6 for old, factor, new in zip(x.shape, factors, shape, strict=True))
    if x.ndim not in _LINEAR or factors[:2] != [1, 1] or not is_exact or not x.is_floating_point():
        return None
    if mode == "nearest" and all(factor == int(factor) for factor in factors):
        rounding = _rounding(layer, 2)
        if (transform, rounding) == ("asymmetric", "floor") or (transform == "half_pixel" and "round" in rounding):
            return functional.interpolate(x, shape[2:], mode="nearest")
    is_centred = transform in ("half_pixel", "pytorch_half_pixel", "align_corners") and min(shape[2:]) > 1
    if mode == "linear" and is_centred and not layer.get("antialias"):
        corners = transform == "align_corners"
        return functional.interpolate(x, shape[2:], mode=_LINEAR[x.ndim], align_corners=corners)
    return None


def _source_places(transform: str, old: int, new: int, factor: float, device: torch.device) -> Tensor:
    """Where in the input each output lies. In fp32, as runtimes have it, so that ties round the same way."""
    places = torch.arange(new, dtype=torch.float32, device=device)
    if transform == "asymmetric":
        return places / factor
    if transform == "align_corners":
        return places * (old - 1) / max(new - 1, 1)
    if transform == "tf_half_pixel_for_nn":
        return (places + 0.5) / factor
    if transform == "pytorch_half_pixel" and new == 1:
        return places
    if transform == "tf_crop_and_resize":
        raise UnsupportedForm(transform)
    offset = (old - new / factor) / 2 if transform == "half_pixel_symmetric" else 0
    return (places + 0.5) / factor - 0.5 + offset


def _nearest(layer: Layer, x: Tensor, axis: int, places: Tensor, factor: float) -> Tensor:
    rounding = _rounding(layer, factor)
    places = places + {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    places = places.ceil() if rounding in ("ceil", "round_prefer_floor") else places.floor()
    return x.index_select(axis, places.long().clamp(0, x.shape[axis] - 1))


def _weighted(layer: Layer, x: Tensor, axis: int, places: Tensor, factor: float) -> Tensor:
    is_cubic, size = layer.get("mode") == "cubic", x.shape[axis]
    stretch = min(factor, 1) if layer.get("antialias") else 1
    reach = ceil((2 if is_cubic else 1) / stretch)
    taps = places.floor().unsqueeze(1) + torch.arange(1 - reach, reach + 1, device=x.device)
    distance = (taps - places.unsqueeze(1)).abs() * stretch
    if is_cubic:
        a = layer.get("cubic_coeff_a", -0.75)
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        weights = torch.where(distance <= 1, near, torch.where(distance < 2, far, 0))
    else:
        weights = (1 - distance).clamp(min=0)
    if layer.get("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < size))
    weights = weights / weights.sum(1, keepdim=True)
    weights = weights.to(x.dtype if x.is_floating_point() else layer.float_type)
    near_values = x.movedim(axis, -1)[..., taps.long().clamp(0, size - 1)]
    return (near_values * weights).sum(-1).movedim(-1, axis)


def _grid_sample(layer: Layer, x: Tensor, grid: Tensor) -> Tensor:
    mode = layer.get("mode", "linear")
    return functional.grid_sample(
        x,
        grid,
        {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        layer.get("padding_mode", "zeros"),
        bool(layer.get("align_corners")),
    )


OPERATORS: dict[str, Operator] = {"GridSample": _grid_sample, "Resize": _resize, "Upsample": _resize}
