"""Triton kernels for Relu(BatchNormalization(x) + shortcut) in training. Importing this needs Triton.

A channels-last tensor is a matrix with a row for each pixel. Each pass first reduces its columns, and then goes over
the matrix once more. The reduction is split among programs, whose partial sums are added in a fixed order, so results
repeat exactly. The variance is summed about the first row, so that a large mean cancels no digits.

Without a shortcut, the backward pass computes the Relu's mask again from x. With one, it reads the mask from the
result, and writes the masked gradient, which is also the shortcut's.
"""
# mypy: disable-error-code="untyped-decorator"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _COLUMNS = tl.constexpr(64), tl.constexpr(64)
_REDUCING_WARPS, _MAPPING_WARPS = 8, 4
_PARTS_AT_ONCE, _SUMS_AT_ONCE = tl.constexpr(256), tl.constexpr(16)
# Enough to fill the largest GPUs. With more, each would spend its time on adding up its own tile.
_REDUCING_PROGRAMS, _FEWEST_TILES = 528, 2


def normalized(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    shortcut: Tensor | None,
    has_relu: bool,
    momentum: float,
    epsilon: float,
) -> Tensor:
    """Also updates the running `mean` and `variance`."""
    result: Tensor = _Normalize.apply(  # type: ignore[no-untyped-call]
        x, scale, bias, shortcut, mean, variance, has_relu, momentum, epsilon
    )
    return result


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        scale: Tensor,
        bias: Tensor,
        shortcut: Tensor | None,
        mean: Tensor,
        variance: Tensor,
        has_relu: bool,
        momentum: float,
        epsilon: float,
    ) -> Tensor:
        y, sums = torch.empty_like(x), _reduced(_sum_values, x)
        statistics = torch.empty_like(sums)
        _mapped(_normalize, x, shortcut, y, sums, statistics, scale, bias, mean, variance, momentum, epsilon, has_relu)
        ctx.save_for_backward(x, None if shortcut is None else y, statistics, scale, bias)
        ctx.has_relu = has_relu
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, y, *rows = ctx.saved_tensors
        dy, dx = dy.contiguous(memory_format=torch.channels_last), torch.empty_like(x)
        masked, needs_mask = None if y is None else torch.empty_like(x), ctx.has_relu and y is None
        sums = _reduced(_sum_gradients, x, dy, y, masked, *rows, needs_mask)
        _mapped(_propagate, x, dy if masked is None else masked, dx, sums, *rows, needs_mask)
        return dx, sums[1], sums[0], masked, None, None, None, None, None


def _tiles(x: Tensor) -> tuple[int, int, int, int]:
    """The rows and the channels, and how many tiles each has."""
    rows, channels = x.numel() // x.shape[1], x.shape[1]
    return rows, channels, triton.cdiv(rows, _ROWS.value), triton.cdiv(channels, _COLUMNS.value)


def _reduced(kernel: Any, x: Tensor, *arguments: object) -> Tensor:
    """Two sums for each channel."""
    rows, channels, down, across = _tiles(x)
    parts = max(min(_REDUCING_PROGRAMS // across, down // _FEWEST_TILES), 1)
    partial, sums = (x.new_empty((*more, 2, channels), dtype=torch.float32) for more in ((parts,), ()))
    with torch.cuda.device(x.device):
        kernel[across, parts](rows, channels, partial, x, *arguments, num_warps=_REDUCING_WARPS)
        _add_parts[(2 * channels // _SUMS_AT_ONCE.value,)](
            parts, 2 * channels, partial, sums, num_warps=_REDUCING_WARPS
        )
    return sums


def _mapped(kernel: Any, x: Tensor, *arguments: object) -> None:
    rows, channels, down, across = _tiles(x)
    with torch.cuda.device(x.device):
        kernel[(down * across,)](rows, channels, x, *arguments, num_warps=_MAPPING_WARPS)


@triton.jit
def _tile(first_row: tl.tensor, columns: tl.tensor, rows: tl.tensor, channels: tl.tensor) -> tl.tuple:
    """The offsets of a tile's values, and which of them lie within the matrix."""
    own = first_row + tl.arange(0, _ROWS)
    return own[:, None] * channels + columns[None, :], (own < rows)[:, None] & (columns < channels)[None, :]


@triton.jit
def _own_tile(channels: tl.tensor) -> tl.tuple:
    """Its first row and its columns. The last tiles come first, since the reduction has left those in the cache."""
    number, across = tl.num_programs(0) - 1 - tl.program_id(0), tl.cdiv(channels, _COLUMNS)
    return number // across * _ROWS, number % across * _COLUMNS + tl.arange(0, _COLUMNS)


@triton.jit
def _read(pointers: tl.tensor, is_inside: tl.tensor) -> tl.tensor:
    return tl.load(pointers, is_inside, 0).to(tl.float32)


@triton.jit
def _write_part(
    partial: tl.tensor, first: tl.tensor, second: tl.tensor, columns: tl.tensor, channels: tl.tensor
) -> None:
    own = partial + tl.program_id(1) * 2 * channels + columns
    tl.store(own, tl.sum(first, 0), columns < channels)
    tl.store(own + channels, tl.sum(second, 0), columns < channels)


@triton.jit(do_not_specialize=["parts"])
def _add_parts(parts: tl.tensor, width: tl.tensor, partial: tl.tensor, sums: tl.tensor) -> None:
    columns = tl.program_id(0) * _SUMS_AT_ONCE + tl.arange(0, _SUMS_AT_ONCE)
    total = tl.zeros((_PARTS_AT_ONCE, _SUMS_AT_ONCE), tl.float32)
    for first in range(0, parts, _PARTS_AT_ONCE):
        own = first + tl.arange(0, _PARTS_AT_ONCE)[:, None]
        total += _read(partial + own * width + columns[None, :], own < parts)
    tl.store(sums + columns, tl.sum(total, 0))


@triton.jit(do_not_specialize=["rows"])
def _sum_values(rows: tl.tensor, channels: tl.tensor, partial: tl.tensor, x: tl.tensor) -> None:
    columns = tl.program_id(0) * _COLUMNS + tl.arange(0, _COLUMNS)
    origin = _read(x + columns, columns < channels)
    total, squares = tl.zeros((_ROWS, _COLUMNS), tl.float32), tl.zeros((_ROWS, _COLUMNS), tl.float32)
    for first_row in range(tl.program_id(1) * _ROWS, rows, tl.num_programs(1) * _ROWS):
        offsets, is_inside = _tile(first_row, columns, rows, channels)
        values = tl.where(is_inside, _read(x + offsets, is_inside) - origin[None, :], 0.0)
        total += values
        squares += values * values
    _write_part(partial, total, squares, columns, channels)


@triton.jit(do_not_specialize=["rows"])
def _normalize(
    rows: tl.tensor,
    channels: tl.tensor,
    x: tl.tensor,
    shortcut: tl.tensor,
    y: tl.tensor,
    sums: tl.tensor,
    statistics: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_variance: tl.tensor,
    momentum: tl.tensor,
    epsilon: tl.tensor,
    has_relu: tl.constexpr,
) -> None:
    first_row, columns = _own_tile(channels)
    offsets, is_inside = _tile(first_row, columns, rows, channels)
    values, is_channel = _read(x + offsets, is_inside), columns < channels
    if shortcut is not None:
        added = _read(shortcut + offsets, is_inside)
    shift = _read(sums + columns, is_channel) / rows
    variance = tl.maximum(_read(sums + channels + columns, is_channel) / rows - shift * shift, 0.0)
    mean, inverse = _read(x + columns, is_channel) + shift, tl.rsqrt(variance + epsilon)
    factor = _read(scale + columns, is_channel) * inverse
    values = (values - mean[None, :]) * factor[None, :] + _read(bias + columns, is_channel)[None, :]
    if shortcut is not None:
        values += added
    if has_relu:
        values = tl.where(values < 0, 0.0, values)  # NaN has to stay NaN.
    tl.store(y + offsets, values, is_inside)
    if first_row == 0:
        tl.store(statistics + columns, mean, is_channel)
        tl.store(statistics + channels + columns, inverse, is_channel)
        old_mean = _read(running_mean + columns, is_channel)
        old_variance = _read(running_variance + columns, is_channel)
        tl.debug_barrier()  # Several threads may hold a channel, and all must read it before one writes it.
        unbiased = variance * rows / tl.maximum(rows - 1, 1)
        tl.store(running_mean + columns, old_mean + momentum * (mean - old_mean), is_channel)
        tl.store(running_variance + columns, old_variance + momentum * (unbiased - old_variance), is_channel)


@triton.jit
def _by_channel(
    statistics: tl.tensor, scale: tl.tensor, bias: tl.tensor, columns: tl.tensor, channels: tl.tensor
) -> tl.tuple:
    """The mean, the inverse deviation, the factor of a centred value, and the bias. Each is one row."""
    own = columns[None, :]
    mean, inverse = _read(statistics + own, own < channels), _read(statistics + channels + own, own < channels)
    return mean, inverse, _read(scale + own, own < channels) * inverse, _read(bias + own, own < channels)


@triton.jit(do_not_specialize=["rows"])
def _sum_gradients(
    rows: tl.tensor,
    channels: tl.tensor,
    partial: tl.tensor,
    x: tl.tensor,
    dy: tl.tensor,
    y: tl.tensor,
    masked: tl.tensor,
    statistics: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    needs_mask: tl.constexpr,
) -> None:
    """Those of the bias and of the scale."""
    columns = tl.program_id(0) * _COLUMNS + tl.arange(0, _COLUMNS)
    mean, inverse, factor, offset = _by_channel(statistics, scale, bias, columns, channels)
    total, products = tl.zeros((_ROWS, _COLUMNS), tl.float32), tl.zeros((_ROWS, _COLUMNS), tl.float32)
    for first_row in range(tl.program_id(1) * _ROWS, rows, tl.num_programs(1) * _ROWS):
        offsets, is_inside = _tile(first_row, columns, rows, channels)
        centred, gradient = _read(x + offsets, is_inside) - mean, _read(dy + offsets, is_inside)
        if needs_mask:
            gradient = tl.where(centred * factor + offset > 0, gradient, 0.0)
        if y is not None:
            gradient = tl.where(_read(y + offsets, is_inside) > 0, gradient, 0.0)
            tl.store(masked + offsets, gradient, is_inside)
        total += gradient
        products += gradient * centred
    _write_part(partial, total, products * inverse, columns, channels)


@triton.jit(do_not_specialize=["rows"])
def _propagate(
    rows: tl.tensor,
    channels: tl.tensor,
    x: tl.tensor,
    dy: tl.tensor,
    dx: tl.tensor,
    sums: tl.tensor,
    statistics: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    needs_mask: tl.constexpr,
) -> None:
    first_row, columns = _own_tile(channels)
    offsets, is_inside = _tile(first_row, columns, rows, channels)
    values, gradient = _read(x + offsets, is_inside), _read(dy + offsets, is_inside)
    mean, inverse, factor, offset = _by_channel(statistics, scale, bias, columns, channels)
    shift = _read(sums + columns, columns < channels)[None, :] / rows
    slope = _read(sums + channels + columns, columns < channels)[None, :] / rows * inverse
    if needs_mask:
        gradient = tl.where((values - mean) * factor + offset > 0, gradient, 0.0)
    tl.store(dx + offsets, (gradient - shift - (values - mean) * slope) * factor, is_inside)
