"""The reference interpreter: runs a program with NumPy, at any point in the pipeline, so that each pass can be checked.

    outputs = interpret(program, {"x": x})

Each operation is defined here directly, in float64, and shares no code with its decomposition. Tensors lie in the arena
as plan_memory lays it out, and every byte that holds no value is 0xFF, so an overlap or a read of padding shows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.compiler.definitions import DEFINITIONS
from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.control_flow import If, While
from workbench.compiler.ir.dimensions import shape_at
from workbench.compiler.ir.evaluate import at_sizes, evaluate, places_of
from workbench.compiler.ir.expressions import INT64, Buffer, Expression, Load, kind_for
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.operations import (
    Attention,
    Contraction,
    Conv,
    Dequantize,
    MatMul,
    Norm,
    Quantize,
    Recurrent,
    Sort,
    TensorOperation,
)
from workbench.compiler.ir.program import Loop, Operation, Port, Program
from workbench.compiler.ir.squeeze_excite import SqueezeExcite
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.ir.window import Window
from workbench.compiler.passes.plan_memory import plan_arena
from workbench.network.shapes.extents import largest
from workbench.network.tensors import Array

# What a target's own call computes, as an operation of the IR on the call's packed buffers.
Meaning = Callable[[Operation], Operation | list[Operation]]
_REDUCTIONS: dict[str, Callable[..., Any]] = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}


def interpret(program: Program, inputs: Mapping[str, Array], meaning: Meaning | None = None) -> dict[str, Array]:
    arrays = [inputs[port.name] for port in program.inputs]
    sizes = program.sizes.of([array.shape for array in arrays]) if program.sizes else {}
    if sizes is None:
        raise ValueError("The shapes of the inputs are outside the program's ranges.")
    results = _Interpreter(program, meaning, sizes).run(arrays)
    return {port.name: result for port, result in zip(program.outputs, results, strict=True)}


def _empty_result(reducer: str, dtype: np.dtype[Any]) -> float:
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return {"add": 0, "mul": 1, "max": low, "min": high}[reducer]


class _Interpreter:
    def __init__(self, program: Program, meaning: Meaning | None, sizes: dict[int, int]) -> None:
        self._program, self._meaning, self._placement = program, meaning, plan_arena(program, alignment=16)
        self._arena = np.full(self._placement.size_bytes, 0xFF, np.uint8)
        self._sizes = sizes
        # What passes between the operations that make up one call of a target.
        self._registers: dict[Buffer, Array] = {}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for port, array in zip(self._program.inputs, inputs, strict=True):
            self._write(view_of(port.buffer, port.shape), np.reshape(array, self._actual(port.shape)))
        with np.errstate(all="ignore"):
            for operation in self._program.operations:
                self._run(operation)
        return [self._output(port) for port in self._program.outputs]

    def _output(self, port: Port) -> Array:
        array = self._read(view_of(port.buffer, port.shape)).astype(port.buffer.dtype)
        if port.elements is None:
            return array
        shape = [-1 if axis == port.counted_axis else size for axis, size in enumerate(port.shape)]
        return array.ravel()[: self._memory(port.elements)[0]].reshape(shape)

    def _run(self, operation: Operation) -> None:
        offsets, host = self._placement.offsets, operation.may_overwrite
        # An operation that read its own destination would see this.
        for buffer in operation.results:
            if buffer not in self._program.parts and (host is None or offsets.get(host) != offsets[buffer]):
                self._memory(buffer).view(np.uint8)[:] = 0xFF
        parts: Operation | list[Operation] = operation
        if not isinstance(operation, Loop | TensorOperation):
            assert self._meaning is not None, f"Only its target knows what {type(operation).__name__} computes."
            parts = self._meaning(operation)
        for part in parts if isinstance(parts, list) else [parts]:
            if part.writes not in offsets:
                self._registers[part.writes] = np.empty(largest(part.writes.count), part.writes.dtype)
            self._compute(part)

    def _compute(self, operation: Operation) -> None:
        if isinstance(operation, Loop):
            self._write(view_of(operation.writes, operation.shape), self._loop(operation))
        else:
            assert isinstance(operation, TensorOperation)
            for output, array in zip(operation.outputs, self._computed(operation), strict=False):
                self._write(output, array)

    def _memory(self, buffer: Buffer) -> Array:
        if buffer.data is not None:
            return buffer.data.ravel()
        if buffer in self._registers:
            return self._registers[buffer]
        return self._arena[self._placement.offsets[buffer] :][: buffer.size_bytes].view(buffer.dtype)

    def _actual(self, shape: Shape) -> Shape:
        return shape_at(shape, self._sizes)

    def _value(self, expression: Expression, shape: Shape, total: Array | None = None) -> Array:
        expression = at_sizes(expression, self._sizes) if self._sizes else expression
        return evaluate(expression, self._actual(shape), self._memory, total)

    def _read(self, x: Tensor) -> Array:
        array = self._value(x.element, x.shape)
        return array if kind_for(x.dtype) == INT64 else array.astype(np.float64)

    def _write(self, view: Tensor, array: Array) -> None:
        element = at_sizes(view.element, self._sizes)
        assert isinstance(element, Load)
        self._memory(view.buffer)[places_of(element.index, self._actual(view.shape))] = array

    def _loop(self, loop: Loop) -> Array:
        total = None
        if reduction := loop.reduction:
            terms = self._value(reduction.term, loop.shape + reduction.extents)
            axes = tuple(range(len(loop.shape), terms.ndim))
            of_nothing = {} if terms.size else {"initial": _empty_result(reduction.reducer, terms.dtype)}
            total = _REDUCTIONS[reduction.reducer](terms, axis=axes, **of_nothing)
        return self._value(loop.element, loop.shape, total)

    def _computed(self, operation: TensorOperation) -> Sequence[Array]:
        if isinstance(operation, Quantize | Dequantize):
            x, parameters = operation.x, operation.quantization
            if isinstance(operation, Dequantize):
                return [self._value(parameters.dequantized(x.element), x.shape)]
            return [self._value(parameters.quantized(x.element, operation.output.dtype), x.shape)]
        operands = {name: self._read(x) for name, x in operation.operands.items()}
        if isinstance(operation, Conv):
            sizes = {name: self._actual(each) for name, each in vars(operation.window).items()}
            operation = replace(operation, window=Window(**sizes))
        if isinstance(operation, Contraction):
            return [self._value(operation.element, operation.output.shape, _sums(operation, operands))]
        if isinstance(operation, If | While):
            condition, *arguments = operands.values()
            return self._branched(operation, bool(condition.all()), arguments)
        return _DEFINITIONS[type(operation)](operation, **operands)

    def _branched(self, operation: If | While, condition: bool, values: list[Array]) -> list[Array]:
        if isinstance(operation, If):
            chosen = operation.then if condition else operation.otherwise
            return _Interpreter(chosen, self._meaning, self._sizes).run(values)
        count, shared = operation.carried, operation.carried + operation.scanned
        stacks = [np.full(self._actual(x.shape), -1).astype(x.dtype) for x in operation.outputs[count:]]
        carried = values[:count]
        for turn in range(self._actual((operation.limit,))[0] if condition else 0):
            given = [*carried, *(rows[turn] for rows in values[count:shared]), *values[shared:]]
            goes_on, *results = _Interpreter(operation.body, self._meaning, self._sizes).run(given)
            carried = results[:count]
            for stack, row in zip(stacks, results[count:], strict=True):
                stack[turn] = row
            if not goes_on.all():
                break
        return [*carried, *stacks]


def _sums(operation: Contraction, operands: Mapping[str, Array]) -> Array:
    x, weights = operands["x"], operands["weights"]
    if (parameters := operation.quantization) and operation.weight_scales is not None:
        scales = operation.weight_scales.reshape(-1, *(1,) * (weights.ndim - 1 - operation.weight_axis))
        x, weights = (x - parameters.zero) * parameters.scale, weights * scales.astype(np.float64)
    if isinstance(operation, MatMul):
        return np.asarray(x @ weights.swapaxes(-1, -2))
    assert isinstance(operation, Conv)
    window, groups = operation.window, operation.groups
    x = np.pad(x, [(0, 0), (0, 0), *zip(window.before, window.reach, strict=True)])
    sums = np.zeros((len(x), groups, operation.filters // groups, np.prod(window.positions)), x.dtype)
    for tap in np.ndindex(window.kernel):
        axes = zip(tap, window.dilations, window.strides, window.positions, strict=True)
        taps: list[Any] = [slice(at * apart, at * apart + stride * count, stride) for at, apart, stride, count in axes]
        pixels = x[:, :, *taps]
        filters = weights[:, :, *tap].reshape(groups, -1, weights.shape[1])
        sums += filters @ pixels.reshape(len(x), groups, weights.shape[1], -1)
    return sums.reshape(len(x), -1, *window.positions)


def _softmax(x: Array, axes: tuple[int, ...]) -> Array:
    powers = np.exp(x - x.max(axis=axes, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axes, keepdims=True))


def _attention(operation: Attention, q: Array, k: Array, v: Array, mask: Array | float = 0.0) -> list[Array]:
    mask = np.resize(mask, (len(q), *np.shape(mask)[1:])) if operation.mask else mask
    k, v = (np.repeat(x, operation.group, axis=1) for x in (k, v))
    weights = _softmax((operation.scale * q @ k.swapaxes(2, 3) + mask).astype(np.float32).astype(np.float64), (3,))
    return [(np.nan_to_num(weights) if operation.zeroes_masked_rows else weights) @ v]


def _norm(operation: Norm, x: Array, scale: Array | float = 1.0, bias: Array | float = 0.0) -> list[Array]:
    if operation.function == "softmax":
        return [_softmax(x, operation.axes)]
    mean, variance = x.mean(operation.axes, keepdims=True), x.var(operation.axes, keepdims=True)
    return [(x - mean) / np.sqrt(variance + operation.epsilon) * scale + bias]


def _squeeze_excite(operation: SqueezeExcite, x: Array, **own: Array) -> list[Array]:
    def layer(value: Array, activation: Activation | None) -> Array:
        return evaluate(activation.expression, value.shape, total=value) if activation else value

    hidden = layer(x.mean(axis=1) @ own["first"].T + own["first_bias"], operation.activation)
    return [x * layer(hidden @ own["second"] + own["second_bias"], operation.gate)[:, None]]


def _sort(operation: Sort, x: Array) -> list[Array]:
    if operation.descending:  # Reversing twice keeps equal elements in their order.
        order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(x, kind="stable")
    order = order[..., : operation.output.shape[-1]]
    return [np.take_along_axis(x, order, -1), order]


def _recurrent(operation: Recurrent, x: Array, **operands: Array) -> list[Array]:
    ways, _, size = operands["recurrence"].shape
    zeros, running = np.zeros((ways, x.shape[1], size)), operands.get("lengths", np.full(1, len(x)))[:, None]
    hidden, memory = (operands.get(name, zeros).copy() for name in ("first_hidden", "first_memory"))
    sequence = np.zeros((len(x), *zeros.shape))
    for way, backwards in enumerate(operation.backwards):
        own = {name: array[way] for name, array in operands.items() if name != "lengths"}
        for time in range(len(x))[:: -1 if backwards else 1]:
            states = _cell(operation, way, own, x[time], hidden[way], memory[way])
            hidden[way], memory[way] = np.where(time < running, states, (hidden[way], memory[way]))
            sequence[time, way] = np.where(time < running, hidden[way], 0)
    return [sequence, hidden, memory]


def _cell(
    operation: Recurrent, way: int, own: Mapping[str, Array], x: Array, h: Array, c: Array
) -> tuple[Array, Array]:
    def activate(number: int, value: Array, limit: float | None = operation.clip) -> Array:
        value = value if limit is None else np.clip(value, -limit, limit)
        return evaluate(operation.activations[way][number].expression, value.shape, total=value)

    size, (input_bias, state_bias) = h.shape[1], np.split(own["bias"], 2)
    inputs, states = x @ own["weights"].T + input_bias, h @ own["recurrence"].T + state_bias
    gates = np.split(inputs + states, inputs.shape[1] // size, axis=1)
    if operation.cell == "rnn":
        return activate(0, gates[0]), c
    if operation.cell == "gru":
        update, reset = activate(0, gates[0]), activate(0, gates[1])
        early = (reset * h) @ own["recurrence"][-size:].T + state_bias[-size:]
        new = activate(1, inputs[:, -size:] + (reset * states[:, -size:] if operation.linear_before_reset else early))
        return (1 - update) * new + update * h, c
    peepholes = np.split(own.get("peepholes", np.zeros(3)), 3)
    entry = activate(0, gates[0] + peepholes[0] * c)
    c = (1 - entry if operation.input_forget else activate(0, gates[2] + peepholes[2] * c)) * c + entry * activate(
        1, gates[3]
    )
    return activate(0, gates[1] + peepholes[1] * c) * activate(2, c, None), c


_DEFINITIONS: dict[type[TensorOperation], Callable[..., list[Array]]] = {
    **DEFINITIONS,
    Attention: _attention,
    Norm: _norm,
    Recurrent: _recurrent,
    Sort: _sort,
    SqueezeExcite: _squeeze_excite,
}
