"""A softmax from bytes to bytes in integers, as three loops.

    largest = max x[r]        total = add table[largest - x[r]]        y[i] = table[largest - x[i]] / total

The table holds the exponential of each distance from the largest. The quotient has 16 bits, which is plenty for the
byte that it is rounded to, and too few for a small probability that leaves the network as a float.
"""

from collections.abc import Collection
from dataclasses import replace
from math import prod

import numpy as np

from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.dataflow import read_through
from workbench.compiler.ir.expressions import FLOAT32, INT64, Expression, Load, call
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.program import Loop, Reducer
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.targets.c.cortex_m.fixed_point import FixedPoint
from workbench.targets.c.cortex_m.integer_ranges import Ranges, TooWide

_MOST_BITS, _QUOTIENT_BITS, _DIVISOR_BITS = 22, 16, 14


def accepts(rounded_layers: Collection[str], operation: Norm) -> bool:
    """`rounded_layers` are those whose result is only quantized."""
    return (
        operation.function == "softmax"
        and operation.layers[-1] in rounded_layers
        and _bits(operation) >= _QUOTIENT_BITS
    )


def emit(operation: Norm, scope: Scope) -> Tensor:
    x, bits, ranges = operation.x, _bits(operation), Ranges()
    try:
        # A dequantized tensor that other layers read too has been stored.
        source = scope.builder.producers.get(x.element.buffer) if isinstance(x.element, Load) else None
        if isinstance(source, Loop) and not source.reduction and isinstance(x.element, Load):
            x = replace(x, element=read_through(x.element, x.shape, source.tensor))
        linear = FixedPoint(ranges, operation.layers[-1], x.rank).linear(x.element)
        ((integer, step),) = linear.terms
        low, high = ranges.of(integer)
    except (TooWide, NotAffine, ValueError):
        return decompose(operation, scope)[0]
    if linear.is_clamped or linear.error or step <= 0 or high - low > 255:
        return decompose(operation, scope)[0]
    powers = np.rint(np.exp(-step * np.arange(256)) * 2**bits).astype(np.int32)
    table = weight_buffer(f"{operation.layers[-1]}.table", powers[: np.count_nonzero(powers) + 1])
    integers = Scope(scope.builder, scope.names, np.dtype(np.int32))
    values = integers.claimed(Tensor(x.shape, INT64, call("sub", integer, low), x.layers))

    def reduced(reducer: Reducer, terms: Tensor, dtype: type) -> Tensor:
        kept = [axis for axis in range(x.rank) if axis not in operation.axes]
        moved = terms.transposed([*kept, *operation.axes])
        result = scope.builder.reduced(reducer, moved, len(operation.axes), np.dtype(dtype))
        return result.reshaped(tuple(1 if axis in operation.axes else size for axis, size in enumerate(x.shape)))

    def power(value: Expression, largest: Expression) -> Expression:
        return Load(table, Index((0,) * x.rank), shift=call("min", call("sub", largest, value), table.count - 1))

    def quotient(power: Expression, total: Expression) -> Expression:
        divisor = call("max", call("shift_right", total, bits - _DIVISOR_BITS), 2**_DIVISOR_BITS)
        share = call("div", call("mul", power, 2 ** (_QUOTIENT_BITS + _DIVISOR_BITS - bits)), divisor)
        return call("mul", call("to_float32", share), 2.0**-_QUOTIENT_BITS)

    terms = integers.combined(power, values, reduced("max", values, np.uint8))
    return scope.combined(quotient, terms, reduced("add", terms, np.int32), dtype=FLOAT32)


def _bits(operation: Norm) -> int:
    """Of the table's first entry. A row of those has to fit 31 bits."""
    return min(_MOST_BITS, 30 - (prod(operation.x.shape[axis] for axis in operation.axes) - 1).bit_length())
