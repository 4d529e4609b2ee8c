"""LSTM and GRU layers, which the runtime's persistent kernel runs from the first time step to the last.

The inputs of all time steps and directions are multiplied first, as one dense layer. What is left is sequential.
Layers that the kernel does not take are unrolled.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.channels_last import grown
from workbench.compiler.ir.builder import MOST_ELEMENTS, Scope
from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOAT32, Buffer
from workbench.compiler.ir.operations import Cell, Recurrent
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.lower.operators.linear import multiplied
from workbench.compiler.lower.operators.selection import joined
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.shapes.extents import is_open, largest, largest_shape
from workbench.network.tensors import Array

# Fewer time steps are faster unrolled, where they share a kernel with the layers around them.
_FEWEST_STEPS = 8
# For each size of state, the most samples times directions. With more, a time step is a large matrix product.
_MOST_ROWS = {128: 1024, 256: 256, 512: 64, 1024: 4}


@dataclass(frozen=True)
class Recurrence(Operation):
    """The runtime's description.h gives the layouts. Missing first states are zeros."""

    layers: tuple[str, ...]
    cell: Cell
    length: int
    batch: int
    directions: int
    size: int
    is_reversed: bool
    gives_memory: bool
    x: Buffer
    weights: Buffer
    bias: Buffer
    first_hidden: Buffer | None
    first_memory: Buffer | None
    writes: Buffer

    @property
    def flops(self) -> int:
        return 2 * largest(self.x.count) * self.size


def accepts(operation: Recurrent) -> bool:
    (directions, gates, size), (length, batch, _) = operation.recurrence.shape, largest_shape(operation.x.shape)
    most_rows = next((rows for most, rows in _MOST_ROWS.items() if size <= most), 0)
    fits = batch * directions <= most_rows and (length + 1) * batch * directions * gates <= MOST_ELEMENTS
    is_long = length >= _FEWEST_STEPS or is_open(operation.x.shape[0])
    return operation.x.dtype in (FLOAT16, BFLOAT16, FLOAT32) and is_long and fits and operation.is_plain


def emit(operation: Recurrent, scope: Scope) -> list[Tensor]:
    weights, recurrent, biases = operation.weights.constant, operation.recurrence.constant, operation.bias.constant
    assert weights is not None and recurrent is not None and biases is not None
    builder, name, (directions, gates, size) = scope.builder, scope.names[0], recurrent.shape
    (length, batch, width), gives_memory = operation.x.shape, len(operation.outputs) > 2
    rows = builder.reshaped(builder.stored(operation.x), (length * batch, width))
    inputs = multiplied(scope, rows, constant_tensor(f"{name}.weights", weights.reshape(directions * gates, width)))
    matrices, bias = _by_unit(recurrent, biases, operation.cell == "lstm")
    y = builder.allocate((name,), (length + gives_memory, batch, directions, size), scope.dtype)

    def first(state: Tensor | None) -> Buffer | None:
        return builder.packed(scope.claimed(state.moved(1, 0))) if state else None

    def at(time: int) -> Tensor:
        return y.cut(0, time, 1).reshaped(y.shape[1:]).moved(1, 0)

    builder.add(
        Recurrence(
            layers=operation.layers,
            cell=operation.cell,
            length=length,
            batch=batch,
            directions=directions,
            size=size,
            is_reversed=operation.backwards[0],
            gives_memory=gives_memory,
            x=builder.packed(scope.claimed(replace(inputs, dtype=scope.dtype))),
            weights=weight_buffer(f"{name}.recurrence", matrices.astype(scope.dtype)),
            bias=weight_buffer(f"{name}.bias", bias),
            first_hidden=first(operation.first_hidden),
            first_memory=first(operation.first_memory),
            writes=y.buffer,
        )
    )
    ends = [0 if backwards else length - 1 for backwards in operation.backwards]
    hidden = joined(scope, [at(end).sliced(0, range(way, way + 1)) for way, end in enumerate(ends)], 0)
    return [y.cut(0, 0, length).moved(2, 1), hidden, *([at(length)] if gives_memory else [])]


def _by_unit(recurrent: Array, biases: Array, is_lstm: bool) -> tuple[Array, Array]:
    """The weights and the bias of each unit's four sums."""
    directions, _, size = recurrent.shape
    matrices = recurrent.reshape(directions, -1, size, size)
    of_input, of_state = biases.astype(np.float32).reshape(directions, 2, -1, size).swapaxes(0, 1)
    bias = of_input + of_state
    if not is_lstm:
        # The reset gate scales only the state's part of the hidden gate, so the two parts are sums of their own.
        matrices = np.insert(matrices, 2, 0, axis=1)
        bias = np.concatenate([bias[:, :2], of_input[:, 2:], of_state[:, 2:]], axis=1)
    padded = grown(matrices.swapaxes(1, 2), (directions, size, 4, round_up(size, 8)))
    return np.ascontiguousarray(padded), np.ascontiguousarray(bias.swapaxes(1, 2))
