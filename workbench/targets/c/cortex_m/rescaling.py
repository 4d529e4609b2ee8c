"""Fixed-point rescaling: the integers with which a kernel turns a layer's int32 sums into bytes.

    byte = clamp((high_word((sum * 2^gain + start) * multiplier) + offset) >> shift)

Each filter has a start and a multiplier, and the rest is the layer's. The gain gives the bias a fraction, and lets the
scale exceed 1. There is one rounding, at the end.

LiteRT and ONNX Runtime multiply a sum by its scale in float32, which now and then rounds a product onto a tie. One step
of difference in an early layer can grow to dozens at the output. So each multiplier is moved in its last bits to where
it steps at the same sums as float32 does.
"""

from dataclasses import dataclass
from math import ceil, floor, inf, log2

import numpy as np

from workbench.compiler.ir.operations import Contraction
from workbench.network.tensors import Array

# The zero point, shifted by this much, still leaves the product room in 32 bits.
_LONGEST_SHIFT = 22
# A bias that is this close to a whole number of sums, relatively, was stored as one.
_WHOLE = 2.0**-21
# How far a multiplier may move, relatively. That is two roundings of float32.
_LEEWAY = 2.0**-23


@dataclass(frozen=True)
class Rescaling:
    gain: int
    shift: int
    offset: int
    low: int
    high: int
    # For each filter, with the share of the input's zero point in the start.
    starts: Array
    multipliers: Array


def zero_point_shares(operation: Contraction) -> Array:
    """What each filter's sum of products with the bytes has to be corrected by."""
    assert operation.quantization is not None
    weights = operation.filter_weights().reshape(operation.filters, -1)
    return np.asarray(-operation.quantization.zero * weights.sum(axis=1, dtype=np.int64))


def shifts_of(operation: Contraction) -> tuple[int, int] | None:
    """The gain and the shift. None if the scales or the biases are so large that 32 bits cannot hold the result."""
    assert operation.quantization is not None
    scales, biases = _scales(operation), _biases(operation)
    weights, zero = operation.filter_weights().reshape(operation.filters, -1), operation.quantization.zero
    largest = (np.abs(weights.astype(np.int16)).sum(axis=1) * max(zero, 255 - zero) + np.abs(biases)).max() + 1
    if not (largest < 2**31 and np.isfinite(scales).all() and scales.all()):
        return None
    exponent = min(_LONGEST_SHIFT, -2 - floor(log2(np.abs(scales).max() * (1 + 4 * _LEEWAY))))
    gain = min(31 - ceil(log2(largest + 1)), _LONGEST_SHIFT - exponent, 30)
    return (gain, exponent + gain) if gain >= 0 and exponent + gain >= 1 else None


def rescaling_of(operation: Contraction) -> Rescaling:
    """Of an operation that `shifts_of` gives an answer for."""
    shifts, output = shifts_of(operation), operation.epilogue.quantization
    assert shifts is not None and output is not None
    gain, shift = shifts
    limits = operation.epilogue.activation.limits if operation.epilogue.activation else None
    with np.errstate(over="ignore"):
        steps = np.rint(np.array(limits or (-inf, inf), np.float32) / np.float32(output.scale))
    low, high = (int(each) for each in np.clip(steps + output.zero, 0, 255))
    starts = np.rint(_biases(operation) * 2**gain).astype(np.int64) + (zero_point_shares(operation) << gain)
    boundaries = np.arange(low, high) - output.zero + 0.5
    multipliers = [_multiplier(scale, 32 + shift - gain, boundaries) for scale in _scales(operation)]
    offset = (2 * output.zero + 1) << (shift - 1)
    return Rescaling(gain, shift, offset, low, high, starts, np.array(multipliers, np.int64))


def _scales(operation: Contraction) -> Array:
    """From a sum to steps of the output, worked out in float32 as the runtimes do."""
    assert operation.epilogue.quantization is not None
    with np.errstate(all="ignore"):
        scales = operation.sum_scales().astype(np.float32) / np.float32(operation.epilogue.quantization.scale)
    return np.asarray(scales, np.float64)


def _biases(operation: Contraction) -> Array:
    """In the unit of the sums."""
    if operation.epilogue.bias is None:
        return np.zeros(operation.filters)
    with np.errstate(all="ignore"):
        biases = operation.epilogue.bias / operation.sum_scales()
        return np.where(np.abs(biases - np.rint(biases)) <= _WHOLE * np.abs(biases), np.rint(biases), biases)


def _multiplier(scale: float, bits: int, boundaries: Array) -> int:
    """Near `scale * 2^bits`. It disagrees with float32 at the fewest `boundaries`, where those near 0 count most."""
    exact = scale * 2.0**bits
    sums = np.rint(boundaries / scale)
    is_close = (np.abs(sums * scale - boundaries) <= 2 * _LEEWAY * np.abs(boundaries)) & (np.abs(sums) < 2**24)
    sums, boundaries = sums[is_close], boundaries[is_close]
    # At these multipliers, a sum crosses its boundary.
    crossings = np.floor(boundaries * 2.0**bits / sums)
    candidates = np.concatenate([[np.rint(exact)], crossings, crossings + 1, crossings - 1])
    distances = np.abs(candidates - exact)
    is_near = distances <= max(0.5, _LEEWAY * abs(exact))
    candidates = candidates[is_near][np.argsort(distances[is_near], kind="stable")].astype(np.int64)
    in_float = np.rint(sums.astype(np.float32) * np.float32(scale))
    in_integers = ((candidates[:, None] * sums.astype(np.int64) >> (bits - 1)) + 1) >> 1
    return int(candidates[np.argmin((in_integers != in_float) @ (1 / (np.abs(boundaries) + 8) ** 2))])
