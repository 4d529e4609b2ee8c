"""Has a kernel write its result as the loop after it would: quantized, in another type, or with its rows reordered.

    a = RowNorm(x)
    b = Loop quantize(a * gains)    ->    b = RowNorm(x), with the gains in its scale and bias

In a transformer every dense layer reads the result of a normalization, an attention or an activation, so with this no
pass over memory only converts. A normalization can also give both `a` and `b`, where a residual sum reads `a`.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.ir.dataflow import Dataflow
from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import (
    FLOAT32,
    ROUNDINGS,
    Apply,
    Buffer,
    Expression,
    Total,
    has_extents,
    indices_in,
    kind_of,
    loads_in,
)
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.quantization import Quantization, quantized_in
from workbench.compiler.ir.tensor import Tensor, view_of, weight_buffer
from workbench.compiler.passes.compose_gathers import constant_memory, in_rows, source_rows
from workbench.network.shapes.extents import is_open
from workbench.network.tensors import Array
from workbench.targets.cudnn.attention import Attention, ByteResult
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.quantized_convolution import giving_bytes

# A thread holds float32 factors for its part of a row.
_LONGEST_CONVERTED_ROW = 2048


@dataclass(frozen=True)
class _Conversion:
    """Row `i` of its result is `x[rows[i]] * gains + offsets`, rounded to its type."""

    rows: Array
    gains: Array
    offsets: Array
    quantization: Quantization | None = None

    @property
    def is_in_order(self) -> bool:
        return bool((self.rows == np.arange(len(self.rows))).all())


def fuse_conversions(program: Program) -> None:
    dataflow, replacements = Dataflow(program), dict[Operation, Operation | None]()
    for operation in program.operations:
        length, result = _row_length(operation), operation.writes
        for loop in dataflow.readers[result] if length and result not in program.parts else ():
            if not isinstance(loop, Loop) or loop.reduction or loop.writes in program.kept or is_open(length):
                continue
            found, is_only = _conversion(loop, result, length), dataflow.sole_reader(result) is loop
            if found and (fused := _fused(operation, found, loop.writes, is_only=is_only)):
                layers = tuple(dict.fromkeys(operation.layers + loop.layers))
                replacements |= {operation: replace(fused, layers=layers), loop: None}
                break
    program.operations = list(filter(None, (replacements.get(each, each) for each in program.operations)))


def _row_length(operation: Operation) -> int:
    """0 for an operation that cannot convert its result."""
    if isinstance(operation, RowNorm):
        return operation.length * (operation.function == "normalize")
    if isinstance(operation, Attention):
        return operation.heads * operation.depth
    is_quantized = isinstance(operation, Convolution) and operation.requantization and not operation.y_pitch
    return operation.geometry.filters if is_quantized and isinstance(operation, Convolution) else 0


def _fused(
    operation: Operation, conversion: _Conversion, writes: Buffer, *, is_only: bool
) -> RowNorm | Attention | Convolution | None:
    if isinstance(operation, RowNorm):
        return _with_result(operation, conversion, writes, is_only=is_only)
    parameters, zero = conversion.quantization, float(conversion.offsets[0])
    if not (parameters and is_only and conversion.is_in_order) or (conversion.offsets != zero).any():
        return None
    if isinstance(operation, Convolution):
        return giving_bytes(operation, writes, conversion.gains, zero, is_fp8=parameters.is_fp8)
    assert isinstance(operation, Attention)
    gains = weight_buffer(f"{writes.name}.gains", conversion.gains.astype(np.float32))
    return replace(
        operation, y=replace(operation.y, buffer=writes), as_bytes=ByteResult(gains, zero, parameters.is_fp8)
    )


def _with_result(norm: RowNorm, conversion: _Conversion, writes: Buffer, *, is_only: bool) -> RowNorm | None:
    (own,) = norm.outputs
    result = replace(own, buffer=writes, is_fp8=bool(conversion.quantization and conversion.quantization.is_fp8))
    if (conversion.gains != 1).any() or conversion.offsets.any():
        if norm.length > _LONGEST_CONVERTED_ROW:
            return None
        scale, bias = (np.asarray(each.data, np.float64) * conversion.gains for each in own.affine)
        rows = (weight_buffer(writes.name, row.astype(np.float32)) for row in (scale, bias + conversion.offsets))
        result = replace(result, affine=tuple(rows))
    if conversion.is_in_order:
        return replace(norm, outputs=(result,) if is_only else (own, result))
    places = np.argsort(conversion.rows).astype(np.int32)
    if not is_only or (conversion.rows[places] != np.arange(len(places))).any():
        return None
    return replace(norm, outputs=(result,), places=weight_buffer("rows", places))


def _conversion(loop: Loop, source: Buffer, length: int) -> _Conversion | None:
    x = in_rows(loop.tensor, length) if loop.writes.count == source.count else None
    value, parameters = quantized_in(x.element) if x else (Total(), None)
    is_held = loop.writes.dtype.itemsize == 1 if parameters else loop.writes.dtype in (FLOAT32, source.dtype)
    if not x or not is_held or kind_of(value) != FLOAT32 or not (found := _affine(x, value, source)):
        return None
    if parameters:
        gains, offsets = found.gains / parameters.scale, found.offsets / parameters.scale + parameters.zero
        found = _Conversion(found.rows, gains, offsets, parameters)
    return found if (np.abs([found.gains, found.offsets]) < 2**40).all() else None


def _affine(x: Tensor, value: Expression, source: Buffer) -> _Conversion | None:
    """Roundings on the way are dropped, which makes the result only more exact."""
    if not isinstance(value, Apply) and is_open(source.count):
        # No table can hold the rows of every size, so they must be in order.
        is_own = value == view_of(source, x.shape).element
        return _Conversion(np.arange(0), np.ones(x.shape[-1]), np.zeros(x.shape[-1])) if is_own else None
    if not isinstance(value, Apply):
        found = source_rows(replace(x, element=value))
        is_own = found is not None and found[0] is source and found[1].min() >= 0
        return _Conversion(found[1], np.ones(x.shape[-1]), np.zeros(x.shape[-1])) if found and is_own else None
    if value.function == ROUNDINGS.get(source.dtype):
        return _affine(x, value.arguments[0], source)
    if value.function not in ("add", "sub", "mul"):
        return None
    for own, other in (value.arguments, value.arguments[::-1])[: 1 + (value.function != "sub")]:
        if (row := _constant_row(x, other)) is not None and (inner := _affine(x, own, source)):
            if value.function == "mul":
                return replace(inner, gains=inner.gains * row, offsets=inner.offsets * row)
            return replace(inner, offsets=inner.offsets + (row if value.function == "add" else -row))
    return None


def _constant_row(x: Tensor, value: Expression) -> Array | None:
    is_constant = all(load.buffer.data is not None for load in loads_in(value)) and not has_extents(value)
    if not is_constant or any(any(index.strides[:-1]) for index in indices_in(value)):
        return None
    return evaluate(value, (*(1,) * (x.rank - 1), x.shape[-1]), constant_memory).ravel().astype(np.float64)
