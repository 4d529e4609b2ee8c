"""The evenly spaced values that int8 rounds an activation to."""

from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import Array
from workbench.precision.settings import QuantizationScheme


@dataclass(frozen=True)
class QuantizationParameters:
    """Zero is always one of its 256 values."""

    scale: np.float32
    zero_point: int
    dtype: str

    @classmethod
    def over(cls, low: float, high: float, scheme: QuantizationScheme) -> "QuantizationParameters":
        low, high = min(low, 0.0), max(high, 0.0)
        step = (high - low) / 255 if scheme.activations == "uint8" else max(-low, high) / 127
        scale = max(step, 1e-12) if step else 1.0
        return cls(np.float32(scale), round(-low / scale) if scheme.activations == "uint8" else 0, scheme.activations)

    def rounded(self, values: Array) -> Array:
        """What comes out of a QuantizeLinear and a DequantizeLinear."""
        levels = np.iinfo(self.dtype)
        steps = np.rint(values / self.scale).clip(levels.min - self.zero_point, levels.max - self.zero_point)
        return np.asarray(steps * self.scale)
