"""The step for LSTM and GRU layers, which the runtime's persistent kernel runs from the first time step to the last.

The inputs of all time steps and directions are multiplied first, as one dense layer. What is left is sequential.
Layers that the kernel does not take are unrolled by the shared lowering.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOAT32, Buffer, Load
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.lower.layer import Layer
from workbench.compiler.lower.lowering import MOST_ELEMENTS
from workbench.compiler.lower.operators.selection import joined
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.cudnn.packing import grown

_DEFAULT_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"]}
_LENGTHS, _FIRST_HIDDEN, _FIRST_MEMORY, _PEEPHOLES = 4, 5, 6, 7
# Fewer time steps are faster unrolled, where they share a kernel with the layers around them.
_FEWEST_STEPS = 8
# For each size of state, the most samples times directions. With more, a time step is a large matrix product.
_MOST_ROWS = {128: 1024, 256: 256, 512: 64, 1024: 4}


@dataclass(frozen=True)
class Recurrence:
    """The runtime's description.h gives the layouts. Missing first states are zeros."""

    layers: tuple[str, ...]
    cell: Literal["lstm", "gru"]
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
    may_overwrite: None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        every = (self.x, self.weights, self.bias, self.first_hidden, self.first_memory)
        return tuple(dict.fromkeys(filter(None, every)))

    @property
    def operations(self) -> int:
        return 2 * self.x.count * self.size


def recurrence(layer: Layer) -> list[Tensor] | None:
    """The outputs of an LSTM or a GRU, or None if it is to be unrolled."""
    program, batch_first = layer.program, layer.attribute("layout", 0)
    x, weights, recurrent = layer.input(0), layer.input(1).constant, layer.input(2).constant
    if weights is None or recurrent is None or x.rank != 3 or not _is_plain(layer, x.shape[batch_first]):
        return None
    (directions, gates, size), length, batch = recurrent.shape, x.shape[batch_first], x.shape[1 - batch_first]
    biases = layer.input(3).constant if layer.has(3) else np.zeros((directions, 2 * gates))
    most_rows = next((rows for most, rows in _MOST_ROWS.items() if size <= most), 0)
    if biases is None or x.dtype not in (FLOAT16, BFLOAT16, FLOAT32) or batch * directions > most_rows:
        return None
    if length < _FEWEST_STEPS or (length + 1) * batch * directions * gates > MOST_ELEMENTS:
        return None

    name, is_lstm = layer.names[0], layer.node.op_type == "LSTM"
    rows = program.reshaped(program.stored(x).moved(batch_first, 0), (length * batch, x.shape[2]))
    columns = constant_tensor(f"{name}.weights", weights.reshape(directions * gates, x.shape[2]))
    inputs = layer.claimed(replace(layer.kernels.product(layer, rows, columns), dtype=x.dtype))
    matrices, bias = _by_unit(recurrent, biases, is_lstm)
    gives_memory = is_lstm and layer.wants(2)
    shape = (length + gives_memory, batch, directions, size)
    step = Recurrence(
        layers=layer.names,
        cell="lstm" if is_lstm else "gru",
        length=length,
        batch=batch,
        directions=directions,
        size=size,
        is_reversed=layer.attribute("direction") == "reverse",
        gives_memory=gives_memory,
        x=program.packed(inputs),
        weights=weight_buffer(f"{name}.recurrence", matrices.astype(x.dtype)),
        bias=weight_buffer(f"{name}.bias", bias),
        first_hidden=_first_state(layer, _FIRST_HIDDEN, shape[1:]),
        first_memory=_first_state(layer, _FIRST_MEMORY, shape[1:]),
        writes=Buffer(name, x.dtype, int(np.prod(shape))),
    )
    program.steps.append(step)
    return _outputs(layer, step, Tensor(shape, x.dtype, Load(step.writes, Index.packed(shape))))


def _is_plain(layer: Layer, length: int) -> bool:
    """Whether it has the cell that the kernel computes, and every sequence runs to the end."""
    op, directions = layer.node.op_type, 2 if layer.attribute("direction") == "bidirectional" else 1
    activations = [name.lower() for name in layer.attribute("activations") or ()]
    lengths, peepholes = layer.constant(_LENGTHS), layer.constant(_PEEPHOLES)
    return (
        activations in ([], _DEFAULT_ACTIVATIONS[op] * directions)
        and layer.input(2).shape[:2] == (directions, (4 if op == "LSTM" else 3) * layer.input(2).shape[-1])
        and layer.attribute("clip") is None
        and not layer.attribute("input_forget")
        and (op == "LSTM" or bool(layer.attribute("linear_before_reset")))
        and (not layer.has(_LENGTHS) or (lengths is not None and bool((lengths == length).all())))
        and (not layer.has(_PEEPHOLES) or (peepholes is not None and not peepholes.any()))
    )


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


def _first_state(layer: Layer, index: int, shape: tuple[int, ...]) -> Buffer | None:
    if not layer.has(index):
        return None
    state = layer.input(index)
    if state.constant is not None and not state.constant.any():
        return None
    state = state if layer.attribute("layout") else state.moved(1, 0)
    return layer.program.packed(layer.claimed(state.broadcast(shape)))


def _outputs(layer: Layer, step: Recurrence, y: Tensor) -> list[Tensor]:
    """As ONNX lays them out, from `y` in [step, sample, direction, unit]."""

    def at(time: int) -> Tensor:
        return y.sliced(0, range(time, time + 1)).reshaped(y.shape[1:])

    ends = [0 if step.is_reversed or direction else step.length - 1 for direction in range(step.directions)]
    hidden = joined(layer, [at(end).sliced(1, range(way, way + 1)) for way, end in enumerate(ends)], 1)
    sequence, states = y.sliced(0, range(step.length)), [hidden, at(step.length)] if step.gives_memory else [hidden]
    if layer.attribute("layout"):
        return [sequence.moved(1, 0), *states]
    return [sequence.moved(2, 1), *(state.moved(1, 0) for state in states)]
