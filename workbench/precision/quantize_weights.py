"""Quantizing weights to int8 with a scale for each output channel, and rounding them so that their errors cancel.

Neighbouring pixels are alike, and activations after a ReLU share a positive mean. So what reaches a layer's output is
mostly the sum of the rounding errors over each kernel, and over each output channel. Rounding a few weights that lie
near a half the other way brings both sums close to zero, as in SQuant: 0.4, 0.3 and 0.3 become 1, 0 and 0. That needs
no data. Where calibration gives the input's means, the bias is then corrected for the error that is left.
fp8 weights are rounded to the nearest, and get the same correction.
"""

from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import Array
from workbench.precision.quantization_parameters import FP8, QuantizationParameters, to_fp8
from workbench.precision.settings import ChannelRanges, QuantizationScheme
from workbench.precision.weights import Weights

_TOP = 127


@dataclass(frozen=True)
class QuantizedWeights:
    values: Array  # In the layout of `Weights.values`.
    scales: Array
    bias: Array | None


def quantize_weights(
    weights: Weights, parameters: QuantizationParameters, source: ChannelRanges | None, scheme: QuantizationScheme
) -> QuantizedWeights:
    """With a scale for each output channel. `parameters` and `source` describe the layer's input."""
    values, bias = weights.values, weights.bias
    reach = np.abs(values).max(axis=(1, 2))
    if scheme.sums_pairs_in_16_bits and not weights.is_depthwise:
        # 255 × 128 fits in 16 bits, so no two weights that a kernel reads together may add up to more.
        in_order = values.transpose(0, 2, 1).reshape(len(values), -1)
        reach = np.maximum(reach, np.abs(in_order[:, 1:] + in_order[:, :-1]).max(axis=1, initial=0))
    is_fp8 = parameters.dtype == FP8.numpy_type
    scales = reach / (FP8.largest if is_fp8 else _TOP)
    if bias is not None and not is_fp8:
        # A channel whose weights have all but died would need a bias beyond int32.
        scales = np.maximum(scales, np.abs(bias) / 2**30 / parameters.scale)
    scales = np.where(scales > 1e-20, scales, 1).astype(np.float32)
    exact = values / scales[:, None, None]
    quantized = to_fp8(exact) if is_fp8 else round_balanced(exact, _TOP).astype(np.int8)
    if bias is not None and source is not None and len(source.means) == weights.input_channels:
        # Bias correction: the bias takes back what the rounding errors add to the output's mean.
        errors = exact - quantized.astype(np.float32)
        bias = bias + scales * (errors * weights.spread(np.array(source.means, np.float32))).sum(axis=(1, 2))
    return QuantizedWeights(quantized, scales, bias)


def round_balanced(exact: Array, top: int) -> Array:
    """Whole numbers within `top` of zero, each less than 1 from `exact`, which is outputs × inputs × kernel."""
    quantized = np.rint(exact).clip(-top, top)
    if exact.shape[-1] == 1:
        return np.asarray(quantized + _corrections((exact - quantized)[..., 0], quantized[..., 0], top)[..., None])
    quantized += _corrections(exact - quantized, quantized, top)

    # For the channel's sum, each kernel offers the one weight that best moves it the way that is needed.
    errors = exact - quantized
    kernel_sums = errors.sum(axis=-1)
    wanted = np.sign(kernel_sums.sum(axis=-1))[:, None, None]
    offered = (errors * wanted).argmax(axis=-1)[..., None]
    offered_values = np.take_along_axis(quantized, offered, -1)[..., 0]
    changes = _corrections(kernel_sums, offered_values, top)
    np.put_along_axis(quantized, offered, (offered_values + changes)[..., None], -1)
    return quantized


def _corrections(errors: Array, quantized: Array, top: int) -> Array:
    """Changes of ±1 along the last axis that cancel each total, taken where the error already leans that way most."""
    totals, length = errors.sum(axis=-1, keepdims=True), errors.shape[-1]
    direction = np.sign(totals)
    lean = np.where(np.abs(quantized + direction) <= top, errors * direction, -1)
    order = lean + np.arange(length, dtype=lean.dtype) * 2**-22  # Equal weights must not all move together.
    staying = (length - np.rint(np.abs(totals))).clip(1, length).astype(np.intp)
    threshold = np.take_along_axis(np.sort(order, axis=-1), staying - 1, -1)
    return np.asarray(direction * ((order > threshold) & (lean > 0)))
