"""Quantization, with the straight-through estimator: rounding passes its gradient on, and saturation passes none.

A quantized tensor is held as whole numbers in a float type, since integers have no gradient.
"""

import onnx_ir as ir
import torch
from torch import Tensor

from workbench.training.module.layer import Layer, Operator, UnsupportedForm

_RANGES = {
    int(ir.DataType.UINT8): (0, 255),
    int(ir.DataType.INT8): (-128, 127),
    int(ir.DataType.UINT16): (0, 65535),
    int(ir.DataType.INT16): (-32768, 32767),
    int(ir.DataType.UINT4): (0, 15),
    int(ir.DataType.INT4): (-8, 7),
}


def _spread(layer: Layer, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or a zero point in a shape that broadcasts over `x`."""
    if parameter.numel() == 1:
        return parameter.reshape(())
    axis = layer.get("axis", 1) % x.ndim
    if block := layer.get("block_size"):
        return parameter.repeat_interleave(block, axis).narrow(axis, 0, x.shape[axis])
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _quantize(layer: Layer, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    if (quantized_type := layer.get("output_dtype") or int(ir.DataType.UINT8)) not in _RANGES:
        raise UnsupportedForm(f"the type {ir.DataType(quantized_type).name.lower()}")
    scaled = x.to(layer.float_type) / _spread(layer, scale, x)
    rounded = scaled + (scaled.round() - scaled).detach()
    low, high = _RANGES[quantized_type]
    return torch.clamp(rounded if zero is None else rounded + _spread(layer, zero, x), low, high)


def _dequantize(layer: Layer, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    x = x.to(layer.float_type)
    return (x if zero is None else x - _spread(layer, zero, x)) * _spread(layer, scale, x)


OPERATORS: dict[str, Operator] = {"DequantizeLinear": _dequantize, "QuantizeLinear": _quantize}
