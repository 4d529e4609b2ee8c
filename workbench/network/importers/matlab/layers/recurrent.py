"""LSTM, BiLSTM and GRU layers: over a whole sequence, or one step a call where the input has no time."""

import json
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.network.graph import INITIAL_STATE
from workbench.network.importers.matlab.activation import Activation, Translation, size_text
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable
from workbench.network.importers.matlab.matfile import fields_of
from workbench.network.tensors import Array

# ONNX's HardSigmoid has MATLAB's slope and offset as its defaults.
_FUNCTIONS = {
    "sigmoid": "Sigmoid",
    "hard-sigmoid": "HardSigmoid",
    "tanh": "Tanh",
    "softsign": "Softsign",
    "relu": "Relu",
}
_RESET_MODES = ("before-multiplication", "after-multiplication", "recurrent-bias-after-multiplication")
# MATLAB stacks an LSTM's gates as input, forget, candidate, output, and a GRU's as reset, update, candidate.
_ONNX_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}
_STATES = {"LSTM": ("hidden", "cell"), "GRU": ("hidden",)}


@dataclass(frozen=True)
class _Cell:
    """Each array is directions × gates × units, and the weights have their inputs after that."""

    op: str
    input_weights: Array
    recurrent_weights: Array
    input_bias: Array
    recurrent_bias: Array
    gate_function: str
    state_function: str
    resets_first: bool

    @property
    def directions(self) -> int:
        return len(self.input_bias)

    @property
    def units(self) -> int:
        return int(self.input_bias.shape[2])


def recurrent(op: str, directions: int, net: Translation, layer: Layer, x: Activation) -> Activation:
    cell = _read_cell(op, directions, layer)
    if x.features not in (None, cell.input_weights.shape[3]):
        raise layer.error(f"takes {cell.input_weights.shape[3]} values, but its input is {size_text(x.size)}")
    x = net.as_vector(x, f"{layer.name}.flatten")
    if x.time or (x.presumed and not net.stepwise):
        return _sequence(net, layer, cell, x)
    if directions == 2:
        raise Unreadable("it needs a whole sequence, and is given one step")
    return _one_time_step(net, layer, cell, x)


def _read_cell(op: str, directions: int, layer: Layer) -> _Cell:
    units = layer.integers("NumHiddenUnits", 1)[0]
    shape = (directions, len(_ONNX_ORDER[op]), units)
    rows = int(np.prod(shape))
    inward, back = layer.numbers("InputWeights"), layer.numbers("RecurrentWeights")
    if "Projected" in layer.matlab_class:
        inward, back = inward @ layer.numbers("InputProjector").T, back @ layer.numbers("OutputProjector").T
    if inward.ndim != 2 or len(inward) != rows or back.shape != (rows, units):
        raise layer.error(f"has weights of {size_text(inward.shape)} and {size_text(back.shape)} for {units} units")
    mode = layer.text("ResetGateMode", "after-multiplication")
    gate, state = layer.text("GateActivationFunction", "sigmoid"), layer.text("StateActivationFunction", "tanh")
    if unknown := {mode, gate, state} - {*_RESET_MODES, *_FUNCTIONS}:
        raise Unreadable(f"its setting '{min(unknown)}' is unknown")
    two_biases = mode == "recurrent-bias-after-multiplication"
    bias = layer.vector("Bias", rows * (1 + two_biases)).reshape(-1, *shape)
    return _Cell(
        op,
        inward.reshape(*shape, -1),
        back.reshape(*shape, -1),
        bias[0],
        bias[1] if two_biases else np.zeros(shape),
        _FUNCTIONS[gate],
        _FUNCTIONS[state],
        resets_first=mode == "before-multiplication",
    )


def _sequence(net: Translation, layer: Layer, cell: _Cell, x: Activation) -> Activation:
    def stacked(array: Array) -> Array:
        return array[:, _ONNX_ORDER[cell.op]].reshape(cell.directions, -1, *array.shape[3:])

    name, width = layer.name, cell.directions * cell.units
    operands = [
        net.append("Transpose", f"{name}.time_first", [x.value], perm=[2, 0, 1]),
        net.floats(f"{name}.InputWeights", stacked(cell.input_weights)),
        net.floats(f"{name}.RecurrentWeights", stacked(cell.recurrent_weights)),
        net.floats(f"{name}.Bias", np.hstack([stacked(cell.input_bias), stacked(cell.recurrent_bias)])),
        None,
        *(_saved_state(net, layer, cell, x, state) for state in _STATES[cell.op]),
    ]
    functions = [cell.gate_function, *[cell.state_function] * len(_STATES[cell.op])] * cell.directions
    every, last = net.several(
        cell.op,
        name,
        operands,
        ["hidden"],
        hidden_size=cell.units,
        direction="bidirectional" if cell.directions == 2 else "forward",
        activations=functions,
        **({"linear_before_reset": int(not cell.resets_first)} if cell.op == "GRU" else {}),
    )
    time = bool(layer.number("ReturnSequence"))
    if time:  # From time × directions × batch × units.
        value = net.append("Transpose", f"{name}.batch_first", [every], perm=[2, 0, 1, 3])
        value = net.reshape(f"{name}.join", value, [0, 0, width])
        value = net.append("Transpose", f"{name}.time_last", [value], perm=[0, 2, 1])
    else:
        value = net.append("Transpose", f"{name}.batch_first", [last], perm=[1, 0, 2])
        value = net.reshape(f"{name}.last", value, [0, width])
    return Activation(value, (width,), True, time)


def _saved_state(net: Translation, layer: Layer, cell: _Cell, x: Activation, state: str) -> ir.Value | None:
    """A prediction starts from the state that the network was saved in, which is most often zero."""
    field = f"{state.title()}State"
    if (parts := fields_of(layer.fields.get(field))) and "Value" not in parts:
        raise Unreadable("its state is stored in an unknown way")
    if not layer.flag(field):
        return None
    if layer.numbers(field).size != cell.directions * cell.units:
        raise Unreadable("it was saved with a state for each of several sequences")
    saved = net.floats(f"{layer.name}.{field}", layer.vector(field).reshape(cell.directions, 1, cell.units))
    batch = net.append("Shape", f"{layer.name}.{state}.batch", [x.value], end=1)
    shape = net.append("Concat", f"{layer.name}.{state}.shape", [batch, net.integers(f"{layer.name}.one", [1])], axis=0)
    return net.append("Expand", f"{layer.name}.{state}.start", [saved, shape])


def _one_time_step(net: Translation, layer: Layer, cell: _Cell, x: Activation) -> Activation:
    """In plain operators, which every target takes."""

    def add(op: str, part: str, *inputs: ir.Value) -> ir.Value:
        return net.append(op, f"{layer.name}.{part}", inputs)

    def product(part: str, value: ir.Value, weights: Array, bias: Array) -> ir.Value:
        name = f"{layer.name}.{part}"
        operands = [value, net.floats(f"{name}.Weights", weights), net.floats(f"{name}.Bias", bias)]
        return net.append("Gemm", name, operands, transB=1)

    def terms(part: str, at: int, state: ir.Value) -> tuple[ir.Value, ir.Value]:
        return (
            product(f"{part}.from_input", x.value, cell.input_weights[0, at], cell.input_bias[0, at]),
            product(f"{part}.from_state", state, cell.recurrent_weights[0, at], cell.recurrent_bias[0, at]),
        )

    def gate(part: str, at: int, state: ir.Value, function: str = cell.gate_function) -> ir.Value:
        return add(function, part, add("Add", f"{part}.sum", *terms(part, at, state)))

    hidden, *rest = (net.input(f"{layer.name}_{state}", [cell.units]) for state in _STATES[cell.op])
    if cell.op == "LSTM":
        kept = add("Mul", "keep", gate("forget_gate", 1, hidden), rest[0])
        new = add("Mul", "admit", gate("input_gate", 0, hidden), gate("candidate", 2, hidden, cell.state_function))
        memory = add("Add", "cell", kept, new)
        shown = [gate("output_gate", 3, hidden), add(cell.state_function, "squash", memory)]
        results = [net.append("Mul", layer.name, shown), memory]
    else:
        reset = gate("reset_gate", 0, hidden)
        if cell.resets_first:
            candidate = gate("candidate", 2, add("Mul", "reset", reset, hidden), cell.state_function)
        else:
            direct, recalled = terms("candidate", 2, hidden)
            total = add("Add", "candidate.sum", direct, add("Mul", "reset", reset, recalled))
            candidate = add(cell.state_function, "candidate", total)
        kept = add("Mul", "keep", gate("update_gate", 1, hidden), add("Sub", "change", hidden, candidate))
        results = [net.append("Add", layer.name, [candidate, kept])]

    for state, given, value in zip(_STATES[cell.op], (hidden, *rest), results, strict=True):
        net.states.append((f"{layer.name}_{state}_next", value))
        start = layer.optional(f"Initial{state.title()}State")
        if start is not None and start.any() and start.size == cell.units:
            given.metadata_props[INITIAL_STATE] = json.dumps(start.astype(float).ravel().tolist())
        first = "zeros" if start is None or not start.any() else f"MATLAB's Initial{state.title()}State"
        net.notes.append(
            f"Give '{layer.name}_{state}' {first} at the first step, "
            f"then the '{layer.name}_{state}_next' of the step before."
        )
    return Activation(results[0], (cell.units,), True)
