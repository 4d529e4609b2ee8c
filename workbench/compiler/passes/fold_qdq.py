"""Folding Quantize and Dequantize: lets operations read the integers that their float operands stand for.

    Conv(Dequantize(x), dequantized weights)    ->    Conv(x, int8 weights), with their quantization parameters
    max pooling of Dequantize(x)                ->    Dequantize(max pooling of x)
    Quantize(Dequantize(x)), same parameters    ->    x

A Quantize after a convolution is left to fuse_epilogue. An operation stays in floats if the target has no int8 kernel
for it, if its weights do not fit int8 with one scale for each filter, or if a sum could overflow int32.
"""

import math
from dataclasses import replace

import numpy as np

from workbench.compiler.ir.dataflow import read_through
from workbench.compiler.ir.expressions import FLOAT8, FLOAT32, INT64, UINT8, Buffer, Load, Number, Select, Total, call
from workbench.compiler.ir.index import NotAffine
from workbench.compiler.ir.operations import Contraction, Dequantize, Quantize
from workbench.compiler.ir.program import Loop, Operation, Program, Reduction
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor, view_of, weight_buffer
from workbench.compiler.kernels import KernelTable
from workbench.network.tensors import Array

_LARGEST_SUM = 2**31 - 1


def fold_qdq(program: Program, table: KernelTable) -> None:
    producers: dict[Buffer, Operation] = {}
    operations, program.operations = program.operations, []
    for operation in operations:
        folded: list[Operation] | None = None
        if isinstance(operation, Contraction):
            candidate = _in_int8(operation, producers)
            folded = [candidate] if candidate and table.accepts(candidate) else None
        elif isinstance(operation, Quantize):
            folded = _cancelled(operation, producers)
        elif isinstance(operation, Loop) and operation.reduction:
            folded = _pooled_as_bytes(operation, operation.reduction, producers)
        for each in folded or [operation]:
            producers[each.writes] = each
            program.operations.append(each)


def bytes_behind(x: Tensor, producers: dict[Buffer, Operation]) -> tuple[Tensor, Quantization] | None:
    """For a view of a Dequantize's result, the same view of its integers. Signed ones have 128 added."""
    source = producers.get(x.element.buffer) if isinstance(x.element, Load) and x.is_view else None
    if not isinstance(source, Dequantize) or not isinstance(x.element, Load) or x.dtype != FLOAT32:
        return None
    try:
        element, parameters = read_through(x.element, x.shape, source.x), source.quantization
    except NotAffine:
        return None
    if source.x.dtype != UINT8:
        element, parameters = call("add", element, 128), replace(parameters, zero=parameters.zero + 128)
    return Tensor(x.shape, UINT8, element, (*source.x.layers, *x.layers)), parameters


def _in_int8(operation: Contraction, producers: dict[Buffer, Operation]) -> Contraction | None:
    found = bytes_behind(operation.x, producers)
    integers = found and operation.has_constant_filters and _integer_weights(operation, found[1])
    if not found or not integers:
        return None
    return replace(operation, x=found[0], quantization=found[1], weights=integers[0], weight_scales=integers[1])


def _integer_weights(operation: Contraction, of_input: Quantization) -> tuple[Tensor, Array] | None:
    weights, load, axis = operation.weights, operation.weights.element, operation.weight_axis
    if not isinstance(load, Load) or (origin := load.buffer.quantized) is None or weights.count != load.buffer.count:
        return None
    scales = origin.scales.ravel()
    # ONNX shapes the scales of an axis to broadcast, so those that follow tell how far apart its elements lie.
    stride = math.prod(origin.values.shape[origin.values.ndim - origin.scales.ndim + 1 :])
    is_per_filter = (origin.scales.shape[:1], load.index.strides[axis]) == ((operation.filters,), stride)
    if scales.size > 1 and not (is_per_filter and scales.size == operation.filters):
        return None
    values = origin.values
    if (values.dtype == FLOAT8) != of_input.is_fp8 or (of_input.is_fp8 and origin.zeros.astype(FLOAT32).any()):
        return None
    if not of_input.is_fp8 and (values.dtype != np.int8 or origin.zeros.any()):
        centred = values.astype(np.int64) - origin.zeros
        values = centred.astype(np.int8)
        if not np.array_equal(values, centred):
            return None
    integers = Tensor(weights.shape, values.dtype, replace(load, buffer=weight_buffer(load.buffer.name, values)))
    if not of_input.is_fp8 and 255 * 128 * operation.depth > _LARGEST_SUM:
        sizes = np.abs(np.asarray(integers.constant, np.int64)).reshape(operation.filters, -1)
        if 255 * sizes.sum(axis=1).max() > _LARGEST_SUM:
            return None
    return integers, np.broadcast_to(scales.astype(np.float32), operation.filters)


def _cancelled(operation: Quantize, producers: dict[Buffer, Operation]) -> list[Operation] | None:
    found = bytes_behind(operation.x, producers)
    if not found or found[1] != operation.quantization or operation.output.dtype != UINT8:
        return None
    layers = tuple(dict.fromkeys(found[0].layers + operation.layers))
    return [Loop(layers, operation.x.shape, operation.writes, found[0].element, is_inlinable=True)]


def _pooled_as_bytes(loop: Loop, reduction: Reduction, producers: dict[Buffer, Operation]) -> list[Operation] | None:
    """Dequantizing keeps the order of values, so the largest byte stands for the largest float."""
    term, shape = reduction.term, loop.shape + reduction.extents
    if isinstance(term, Select) and isinstance(term.inside, Load) and term.outside == Number(-math.inf):
        term = term.inside if term.inside.bounds == term.bounds else term
    elif isinstance(term, Load) and term.bounds:
        return None
    if reduction.reducer != "max" or not isinstance(term, Load) or loop.element != Total():
        return None
    # A window that lies wholly in the padding gives -inf, which no byte stands for.
    for bound in term.bounds:
        first, last = replace(bound.index, strides=bound.index.strides[: len(loop.shape)]).extremes(loop.shape)
        taps = bound.index.strides[len(loop.shape) :]
        reach = sum(step * (size - 1) for step, size in zip(taps, reduction.extents, strict=True))
        if min(taps) < 0 or max(taps) > 1 or first + reach < 0 or last >= bound.limit:
            return None
    source = producers.get(term.buffer)
    if not isinstance(source, Dequantize) or source.x.dtype != UINT8 or term.shift is not None:
        return None
    if source.quantization.is_fp8:  # The bits of negative numbers are not in their order.
        return None
    try:
        integers = read_through(term, shape, source.x)
    except NotAffine:
        return None
    pooled = Buffer(loop.writes.name, UINT8, loop.writes.count)
    outputs = (view_of(loop.writes, loop.shape),)
    return [
        Loop(loop.layers, loop.shape, pooled, Total(INT64), Reduction("max", reduction.extents, integers)),
        Dequantize(loop.layers, outputs, view_of(pooled, loop.shape), source.quantization),
    ]
