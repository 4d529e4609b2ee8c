"""Convolutions and dense layers in int8 and fp8. Zero points and scales become a scale and a bias per filter."""

from dataclasses import replace
from math import ceil, inf, log2
from typing import Any

import numpy as np

from workbench.compiler.channels_last import grown
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT16, FLOAT32, UINT8, Buffer, call
from workbench.compiler.ir.operations import Contraction, Conv
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.precision.formats import FORMATS
from workbench.targets.cudnn import float_convolution
from workbench.targets.cudnn.convolution import Convolution, Requantization
from workbench.targets.cudnn.packing import FILTER_BLOCK, fits_output, groups_to_merge, pack

_LARGEST_SUM = 2**31 - 1
_LARGEST_HALF, _LARGEST_FLOAT = 60_000, 1e30


def accepts(operation: Contraction) -> bool:
    if not operation.quantization or not float_convolution.is_on_images(operation) or not fits_output(operation):
        return False
    if operation.groups > 1 and not groups_to_merge(operation):
        return False
    epilogue, source = operation.epilogue, operation.epilogue.residual_source
    if any(each.is_fp8 != operation.quantization.is_fp8 for each in _other_bytes(operation)):
        return False
    # Floats are added only from another quantized layer, which can be made to hand them over in float16.
    is_bounded = source and not source.epilogue.residual and _only_clamps(source.epilogue)
    hands_over = (
        source and is_bounded and not epilogue.adds_residual_last and source.output.dtype == FLOAT32 and accepts(source)
    )
    if epilogue.residual and not epilogue.residual_quantization and not hands_over:
        return False
    has_type = operation.output.dtype in (FLOAT32, FLOAT16) or epilogue.quantization is not None
    return has_type and bool((operation.sum_scales() >= 0).all())


def _other_bytes(operation: Contraction) -> list[Quantization]:
    return [each for each in (operation.epilogue.quantization, operation.epilogue.residual_quantization) if each]


def _only_clamps(epilogue: Epilogue) -> bool:
    return epilogue.activation is None or epilogue.activation.limits is not None


def emit(operation: Contraction, scope: Scope) -> Tensor:
    assert operation.quantization is not None
    packed, epilogue, name = pack(operation, scope), operation.epilogue, scope.names[0]
    filters, limits = packed.geometry.filters, epilogue.activation.limits if epilogue.activation else None
    scales = grown(operation.sum_scales(), (filters,))
    bias = grown(np.zeros(0) if epilogue.bias is None else epilogue.bias, (filters,))
    if operation.quantization.zero:
        bias = bias - operation.quantization.zero * scales * packed.weights.reshape(filters, -1).sum(axis=1)
    result = packed.call(_in_kernel_order(packed.weights), bias.astype(np.float32), operation.output.dtype)
    stored = weight_buffer(f"{name}.scales", scales.astype(np.float32))
    result = replace(result, requantization=Requantization(stored, is_fp8=operation.quantization.is_fp8))
    y, shift = epilogue.quantization or Quantization(1.0, 0), 0.0
    if epilogue.residual and (parameters := epilogue.residual_quantization):
        result, shift = (
            packed.with_residual(result, epilogue.residual, scope.builder),
            -parameters.zero * parameters.scale,
        )
        result = _changed(result, residual_scale=parameters.scale)
        if not epilogue.adds_residual_last:
            result, shift = _rescaled(result, 1, shift), 0.0
    elif epilogue.residual:
        source = scope.builder.producers[epilogue.residual.buffer]
        assert isinstance(source, Convolution)
        result = _adding_floats(result, source, scope)
    if _only_clamps(epilogue) and not epilogue.adds_residual_last:
        lowest, highest = limits or (-inf, inf)
        result = _rescaled(_changed(result, lowest=lowest, highest=highest), 1 / y.scale, y.zero)
    else:
        result = replace(result, activation=epilogue.activation)
        result = _changed(result, y_scale=1 / y.scale, y_zero=y.zero + shift / y.scale)
    scope.builder.add(result)
    return packed.output_of(result)


def giving_bytes(layer: Convolution, writes: Buffer, gains: Array, zero: float, *, is_fp8: bool) -> Convolution | None:
    """The layer that stores `result * gains + zero` as bytes, in place of floats. None if no kernel can."""
    old = _requantization(layer)
    if layer.writes.dtype == UINT8 or is_fp8 != old.is_fp8 or layer.residual or gains.min() <= 0:
        return None
    if layer.activation and gains.min() == gains.max():
        return _changed(replace(layer, writes=writes), y_scale=float(gains[0]), y_zero=zero)
    if layer.activation:
        own = weight_buffer(f"{writes.name}.gains", gains.astype(np.float32))
        return _changed(replace(layer, writes=writes), gains=own, y_zero=zero)
    if old.lowest not in (0, -inf) or old.highest != inf:
        return None
    layer = replace(layer, writes=writes, bias=_holding(layer.bias, _numbers(layer.bias) * gains + zero))
    return _changed(layer, scales=_holding(old.scales, _scales(layer) * gains), lowest=old.lowest + zero)


def accepts_depthwise(operation: Conv) -> bool:
    is_depthwise = operation.groups == operation.x.shape[1] == operation.filters
    return _is_int8(operation) and is_depthwise and operation.epilogue.is_empty


def _is_int8(operation: Conv) -> bool:
    return operation.quantization is not None and not operation.quantization.is_fp8


def emit_depthwise(operation: Conv, scope: Scope) -> Tensor:
    """A generated loop that sums in float32, but reads the bytes where they lie."""
    assert operation.quantization is not None
    window, zero, spatial = operation.window, operation.quantization.zero, len(operation.window.kernel)
    channels_last = (0, *range(2, 2 + spatial), 1)
    centred = call("to_float32", window.patches(scope.builder.stored(operation.x, channels_last), zero).element)
    centred = call("sub", centred, zero) if zero else centred
    taps = np.moveaxis(_float_weights(operation)[:, 0], 0, -1) * np.float32(operation.quantization.scale)
    factors = constant_tensor(f"{scope.names[0]}.weights", np.ascontiguousarray(taps)).moved(-1, 0)
    shape = (*operation.output.shape, *window.kernel)
    factors = factors.reshaped((operation.filters, *(1,) * spatial, *window.kernel)).broadcast(shape)
    terms = Tensor(shape, FLOAT32, call("mul", centred, factors.element), operation.layers)
    return scope.builder.reduced("add", terms, spatial, FLOAT32, channels_last)


def accepts_grouped(operation: Conv) -> bool:
    """Groups that no int8 kernel takes run in fp16, if nothing that they read or give overflows or vanishes."""
    epilogue, scales = operation.epilogue, operation.weight_scales
    if not operation.quantization or scales is None or operation.groups == 1 or operation.output.dtype != FLOAT32:
        return False
    if not _is_int8(operation) or epilogue.scale is not None or not _only_clamps(epilogue):
        return False
    unit, half = operation.quantization.scale, np.finfo(np.float16)
    reach = 255 * unit * np.abs(_float_weights(operation)).reshape(len(scales), -1).sum(axis=1)
    reach = float(np.max(reach + (0 if epilogue.bias is None else np.abs(epilogue.bias))))
    fits = max(255 * unit, reach, 127 * float(scales.max())) < float(half.max)
    is_fine = min(unit, float(scales.min()), reach / 2**16) > float(half.smallest_subnormal)
    return fits and is_fine and not epilogue.residual and float_convolution.accepts(_in_half(operation))


def emit_grouped(operation: Conv, scope: Scope) -> Tensor:
    return float_convolution.emit(_in_half(operation), scope)


def _in_half(operation: Conv) -> Conv:
    assert operation.quantization is not None
    x = replace(operation.x, dtype=FLOAT16, element=operation.quantization.dequantized(operation.x.element))
    weights, output = constant_tensor("weights", _float_weights(operation)), replace(operation.output, dtype=FLOAT16)
    return replace(operation, x=x, weights=weights, outputs=(output,), quantization=None, weight_scales=None)


def _float_weights(operation: Conv) -> Array:
    assert operation.weight_scales is not None
    scales = operation.weight_scales.reshape(-1, *(1,) * (operation.weights.rank - 1))
    return np.asarray(operation.weights.constant, np.float32) * scales


def rows_of_filters(filters: int) -> Array:
    """Where the weights of each filter lie: the runtime's `row_of_filter`."""
    at = np.arange(filters)
    return at // FILTER_BLOCK * FILTER_BLOCK + at % 16 // 2 * 8 + at % FILTER_BLOCK // 16 * 2 + at % 2


def _in_kernel_order(weights: Array) -> Array:
    ordered = np.zeros((round_up(len(weights), FILTER_BLOCK), *weights.shape[1:]), weights.dtype)
    ordered[rows_of_filters(len(weights))] = weights
    return ordered


def _adding_floats(layer: Convolution, source: Convolution, scope: Scope) -> Convolution:
    """The other layer is added again, and hands its result over in float16, in a unit in which it cannot overflow."""
    bound = np.max(_largest_sums(source) * _scales(source) + np.abs(_numbers(source.bias)))
    bound = max(bound, _requantization(source).lowest, -_requantization(source).highest)
    unit = 2.0 ** ceil(log2(max(bound, 1e-30) / _LARGEST_HALF))
    other = replace(_rescaled(source, 1 / unit, 0), writes=replace(source.writes, dtype=FLOAT16))
    layer = _changed(replace(layer, residual=other.writes), residual_scale=unit)
    shortcut = _as_shortcut(other, layer) if layer.can_take_in(other) and not other.clamps else None
    scope.builder.add(shortcut or other)
    return replace(layer, shortcut=shortcut)


def _as_shortcut(other: Convolution, layer: Convolution) -> Convolution | None:
    """A kernel that does both counts the sums of `layer` in the units of `other`. None if they could overflow."""
    unit, own, theirs = (
        _requantization(layer).residual_scale,
        _largest_sums(layer) * _scales(layer),
        _largest_sums(other),
    )
    # A filter of zeros can have any scale, so it takes one that loses nothing.
    scales = np.where(theirs > 0, _scales(other), np.maximum(own / unit / 2**30, 1e-20))
    if (scales <= 0).any() or np.max(own / (scales * unit) + theirs) > (
        _LARGEST_FLOAT if layer.is_fp8 else _LARGEST_SUM
    ):
        return None
    return _changed(other, scales=_holding(_requantization(other).scales, scales))


def _rescaled(layer: Convolution, factor: float, shift: float) -> Convolution:
    """The layer whose result is this one's times `factor`, plus `shift`."""
    old = _requantization(layer)
    return _changed(
        replace(layer, bias=_holding(layer.bias, _numbers(layer.bias) * factor + shift)),
        scales=_holding(old.scales, _scales(layer) * factor),
        residual_scale=old.residual_scale * factor,
        lowest=old.lowest * factor + shift,
        highest=old.highest * factor + shift,
    )


def _changed(layer: Convolution, **fields: Any) -> Convolution:
    return replace(layer, requantization=replace(_requantization(layer), **fields))


def _largest_sums(layer: Convolution) -> Array:
    """For each filter, what no input can take its sum beyond."""
    assert layer.weights.data is not None
    weights = layer.weights.data[rows_of_filters(layer.geometry.filters)]
    top = FORMATS["fp8"].largest if layer.is_fp8 else 255.0
    largest: Array = top * np.abs(weights.astype(np.float32)).reshape(len(weights), -1).sum(axis=1, dtype=np.float64)
    return largest


def _requantization(layer: Convolution) -> Requantization:
    assert layer.requantization is not None
    return layer.requantization


def _scales(layer: Convolution) -> Array:
    return _numbers(_requantization(layer).scales)


def _numbers(buffer: Buffer) -> Array:
    return np.asarray(buffer.data, np.float64)


def _holding(buffer: Buffer, numbers: Array) -> Buffer:
    return replace(buffer, data=numbers.astype(buffer.dtype))
