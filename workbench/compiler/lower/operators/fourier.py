"""DFT and STFT, as products with constant matrices, which every target has a fast kernel for.

A complex number is a pair along the last axis. A short transform is one product with the matrix of the roots of unity.
A long one takes a step of Cooley and Tukey's method: for a length of a * b, it is b transforms of length a, a product
with twiddle factors, and a transforms of length b. So 4,096 points need two matrices of 128 by 128, not one of 8,192.
"""

from dataclasses import replace
from functools import partial
from math import isqrt

import numpy as np

from workbench.compiler.ir.builder import Scope, Unsupported
from workbench.compiler.ir.expressions import Expression, call
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.lower.layer import Layer, Rule
from workbench.compiler.lower.operators.linear import multiplied
from workbench.network.shapes.extents import always_at_most
from workbench.network.tensors import Array

_LARGEST_USUAL_MATRIX = 2**19
# For a length that has no factors.
_LARGEST_MATRIX = 2**26


def _roots(rows: int, columns: int, length: int, sign: int) -> Array:
    """`exp(sign * 2 pi i * row * column / length)`, with exact zeros, each as the real matrix that multiplies by it."""
    angles = sign * 2 * np.pi * np.arange(length) / length
    real, imaginary = (np.where(np.abs(part) < 1e-15, 0, part) for part in (np.cos(angles), np.sin(angles)))
    matrices = np.stack([real, -imaginary, imaginary, real], -1).reshape(length, 2, 2)
    return matrices[np.outer(np.arange(rows), np.arange(columns)) % length]


def _transformed(scope: Scope, x: Tensor, length: int, sign: int, bins: int, parts: int = 2) -> Tensor:
    """From [rows, at most `length`, 1 or 2] to [rows, bins, parts], with no scaling."""
    (rows, given, own_parts), reshaped = x.shape, scope.builder.reshaped
    size = bins * parts * given * own_parts
    short = next(factor for factor in range(isqrt(length), 0, -1) if length % factor == 0)
    if size <= _LARGEST_USUAL_MATRIX or short == 1:
        if size > _LARGEST_MATRIX:
            raise Unsupported(f"Its length has the prime factor {length:,}, which is too large. Pad the signal.")
        matrix = _roots(bins, given, length, sign)[..., :parts, :own_parts].swapaxes(1, 2).reshape(bins * parts, -1)
        weights = constant_tensor(f"{scope.names[0]}.roots", np.ascontiguousarray(matrix, scope.kind))
        return multiplied(scope, reshaped(x, (rows, given * own_parts)), weights).reshaped((rows, bins, parts))

    def rotated(real: Expression, imaginary: Expression, by_real: Expression, by_imaginary: Expression) -> Expression:
        return call("add", call("mul", real, by_real), call("mul", imaginary, by_imaginary))

    long = length // short
    columns = reshaped(x.padded([0] * 3, (rows, length, own_parts)), (rows, short, long, own_parts)).moved(2, 1)
    first = _transformed(scope, reshaped(columns, (rows * long, short, own_parts)), short, sign, short)
    first = scope.builder.stored(reshaped(first, (rows, long, short, 2)).moved(2, 1))
    twiddles = _roots(short, long, length, sign).astype(scope.kind)
    factors = [constant_tensor(f"{scope.names[0]}.twiddles", twiddles[..., part].copy()) for part in (0, 1)]
    turned = scope.combined(rotated, first.sliced(3, range(1)), first.sliced(3, range(1, 2)), *factors)
    needed = -(-bins // short)
    second = _transformed(scope, reshaped(turned, (rows * short, long, 2)), long, sign, needed, parts)
    whole = reshaped(second, (rows, short, needed, parts)).moved(2, 1)
    return reshaped(whole, (rows, needed * short, parts)).sliced(1, range(bins))


def _along_rows(layer: Layer, x: Tensor, length: int, sign: int, bins: int, parts: int = 2) -> Tensor:
    """Of [..., any length, 1 or 2]. Half-precision signals are transformed in float32."""
    if x.shape[-1] not in (1, 2):
        raise Unsupported("The last axis of its signal must have one element for real values, or two for complex ones.")
    scope = Scope(layer.builder, layer.names, layer.kind)
    x = x.sliced(x.rank - 2, range(min(length, x.shape[-2])))
    x = layer.builder.reshaped(replace(x, dtype=layer.kind), (x.count // (x.shape[-2] * x.shape[-1]), *x.shape[-2:]))
    return _transformed(scope, x, length, sign, bins, parts)


def _dft(layer: Layer) -> Tensor:
    x, is_inverse = layer.input(0), layer.attribute("inverse")
    (axis,) = (layer.integers("axis", 2) or [-2]) if layer.opset >= 20 else [layer.attribute("axis", 1)]
    axis %= x.rank
    x, bins = x.moved(axis, -2), layer.shape[axis]
    (length,) = layer.integers("dft_length", 1) or [bins if is_inverse else x.shape[-2]]
    if is_inverse and layer.attribute("onesided"):
        # Each bin also stands for its mirror image, except the two that are their own.
        x = x.sliced(x.rank - 2, range(min(x.shape[-2], length // 2 + 1)))
        shares = np.where(2 * np.arange(x.shape[-2]) % length, 2, 1).astype(layer.kind)[:, None]
        x = layer.combined(partial(call, "mul"), x, constant_tensor("shares", shares), dtype=layer.kind)
    total = _along_rows(layer, x, length, 1 if is_inverse else -1, bins, layer.shape[-1])
    total = layer.builder.reshaped(total, (*x.shape[:-2], *total.shape[1:])).moved(-2, axis)
    return layer.combined(lambda total: call("div", total, length) if is_inverse else total, total)


def _stft(layer: Layer) -> Tensor:
    x, window = layer.builder.stored(layer.input(0)), layer.optional(2)
    (step,) = layer.integers("frame_step", 1) or [1]
    (length,) = layer.integers("frame_length", 3) or [window.count if window else x.shape[1]]
    batch, count, bins, _ = layer.shape
    if x.rank != 3 or step < 1 or not always_at_most((count - 1) * step + length, x.shape[1]):
        raise Unsupported("Its signal must have the axes batch, time and parts, and hold every frame.")
    coordinates = Index.axis(4, 0), Index.axis(4, 1, step) + Index.axis(4, 2), Index.axis(4, 3)
    frames = x.viewed((batch, count, length, x.shape[2]), coordinates)
    if window:
        frames = layer.combined(partial(call, "mul"), frames, window.with_axis(1), dtype=layer.kind)
    total = _along_rows(layer, layer.claimed(frames), length, -1, bins)
    return layer.combined(lambda total: total, layer.builder.reshaped(total, layer.shape))


RULES: dict[str, Rule] = {"DFT": _dft, "STFT": _stft}
