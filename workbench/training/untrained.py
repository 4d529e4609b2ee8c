"""Telling how much a network knows from its weights alone."""

import numpy as np
import onnx_ir as ir

from workbench.network.serialization import weights_of
from workbench.network.tensors import Array

# One with fewer weights has learnt its own task, and no features that would serve another.
_FEWEST_FOR_GENERAL_FEATURES = 500_000
_FEWEST_TO_JUDGE, _MOST_LOOKED_AT = 256, 50_000
# A uniform draw has 1.8, and a normal one 3. Training gives weights heavier tails.
_KURTOSIS_OF_A_DRAW = 3.15


def has_general_features(model: ir.Model) -> bool:
    return sum(tensor.size for tensor in _matrices(model)) >= _FEWEST_FOR_GENERAL_FEATURES and not is_untrained(model)


def is_untrained(model: ir.Model) -> bool:
    """Whether its weights still look like the random draws that they began as."""
    centred = [values - values.mean() for values in _samples(model) if values.size >= _FEWEST_TO_JUDGE]
    kurtoses = [np.mean(values**4) / np.mean(values**2) ** 2 for values in centred if values.any()]
    return bool(kurtoses) and float(np.quantile(kurtoses, 0.75)) < _KURTOSIS_OF_A_DRAW


def typical_weight(model: ir.Model) -> float:
    """The median of the layers' root mean squares."""
    return float(np.median([np.sqrt(np.mean(values**2)) for values in _samples(model) if values.any()] or [0.02]))


def _matrices(model: ir.Model) -> list[ir.TensorProtocol]:
    floats = (tensor for tensor in weights_of(model) if tensor.dtype.is_floating_point())
    return [tensor for tensor in floats if sum(size != 1 for size in tensor.shape) > 1]


def _samples(model: ir.Model) -> list[Array]:
    flat = (tensor.numpy().ravel() for tensor in _matrices(model) if tensor.size)
    return [values[:: values.size // _MOST_LOOKED_AT | 1].astype(np.float64) for values in flat]
