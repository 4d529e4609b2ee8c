"""The scale and zero point of a quantized activation: `real = (quantized - zero_point) * scale`.

uint8 is asymmetric, so the range -1 to 3 gets the scale 4/255 and the zero point 64. int8 is symmetric, so the same
range gets the scale 3/127 and the zero point 0. Zero is always exact, since padding and ReLU give it.
fp8 is symmetric too. Its error is relative, so it can leave room for values that calibration has not seen.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.network.tensors import Array
from workbench.precision.formats import FORMATS
from workbench.precision.settings import QuantizationScheme

FP8 = FORMATS["fp8"]
_FP8_HEADROOM = 2


def to_fp8(values: Array) -> Array:
    """The nearest fp8 numbers. Those beyond its range become its largest."""
    return np.asarray(np.clip(values, -FP8.largest, FP8.largest)).astype(ir.DataType[FP8.onnx_type].numpy())


@dataclass(frozen=True)
class QuantizationParameters:
    scale: np.float32
    zero_point: int
    dtype: str

    @classmethod
    def for_range(cls, low: float, high: float, scheme: QuantizationScheme) -> "QuantizationParameters":
        low, high = min(low, 0.0), max(high, 0.0)
        exact = (high - low) / 255 if scheme.activations == "uint8" else max(-low, high) / 127
        scale = max(exact, 1e-12) if exact else 1.0
        return cls(np.float32(scale), round(-low / scale) if scheme.activations == "uint8" else 0, scheme.activations)

    @classmethod
    def for_fp8(cls, low: float, high: float) -> "QuantizationParameters":
        exact = max(-low, high) * _FP8_HEADROOM / FP8.largest
        return cls(np.float32(max(exact, 1e-12) if exact else 1.0), 0, FP8.numpy_type)

    def fake_quantize(self, values: Array) -> Array:
        """What comes out of a QuantizeLinear and a DequantizeLinear."""
        if self.dtype == FP8.numpy_type:
            return np.asarray(to_fp8(values / self.scale).astype(np.float32) * self.scale)
        limits = np.iinfo(self.dtype)
        result = np.asarray(values / self.scale)  # The rest is done in place, since a tensor can be very large.
        np.rint(result, out=result).clip(limits.min - self.zero_point, limits.max - self.zero_point, out=result)
        result *= self.scale
        return result
