"""Layer normalization and softmax over rows that lie in one piece: one pass, and one generated kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT64, Buffer
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.schedule.gpu import RowMapping, map_rows

# A warp holds a row in its registers.
_LONGEST_ROW = 4096
# Fewer elements than this are left to loops, which share a kernel with their neighbours.
_FEWEST_ELEMENTS = 2**13


@dataclass(frozen=True)
class RowNorm(Operation):
    layers: tuple[str, ...]
    # The method of the runtime's wb::Row.
    function: Literal["normalize", "softmax"]
    length: int
    x: Buffer
    writes: Buffer
    flops: int = 0
    parameters: tuple[Buffer, ...] = ()
    epsilon: float = 0.0

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.x, *self.parameters)

    @cached_property
    def mapping(self) -> RowMapping:
        return map_rows(self.writes.count // self.length, self.length, self.x.dtype.itemsize)

    @property
    def subgroup(self) -> int:
        return self.mapping.subgroup

    @property
    def threads(self) -> int:
        return self.mapping.threads


def accepts(operation: Norm) -> bool:
    x, length = operation.x, operation.x.shape[-1]
    affine = filter(None, (operation.scale, operation.bias))
    has_rows = all(each.constant is not None and each.shape[-1:] == (each.count,) == (length,) for each in affine)
    is_large = x.count >= _FEWEST_ELEMENTS and 8 <= length <= _LONGEST_ROW
    return operation.is_over_rows and x.dtype != FLOAT64 and is_large and has_rows


def emit(operation: Norm, scope: Scope) -> Tensor:
    x, length, is_softmax = operation.x, operation.x.shape[-1], operation.function == "softmax"
    rows = [
        np.full(length, neutral) if each is None else each.constant
        for each, neutral in ((operation.scale, 1), (operation.bias, 0))
    ]
    parameters = tuple(
        weight_buffer(scope.names[-1], np.ravel(np.array(row, x.dtype))) for row in rows if not is_softmax
    )
    order = [*(axis for axis in operation.output.natural_order() if axis != x.rank - 1), x.rank - 1]
    source = scope.builder.packed(scope.claimed(x).transposed(order))
    function: Literal["normalize", "softmax"] = "softmax" if is_softmax else "normalize"
    scope.builder.add(
        RowNorm(
            operation.layers, function, length, source, operation.writes, operation.flops, parameters, operation.epsilon
        )
    )
    return operation.output
