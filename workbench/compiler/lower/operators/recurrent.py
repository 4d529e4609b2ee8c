"""RNN, GRU and LSTM."""

from collections.abc import Iterator
from functools import partial

from workbench.compiler.ir.activations import ACTIVATIONS, Activation, Definition
from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import INT64, Total, call, number
from workbench.compiler.ir.operations import DEFAULT_ACTIVATIONS, Cell, Recurrent
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.lower.index_checks import Span, check_range
from workbench.compiler.lower.layer import INTEGERS, NUMBERS, Layer, Rule
from workbench.network.shapes.extents import is_open

_GATES = {"rnn": 1, "gru": 3, "lstm": 4}
_SLOPES = {"alpha": 1.0, "beta": 1.0}
# By ONNX's names in lower case. Two exist only inside these layers.
_ACTIVATIONS = {row.operator.lower(): (name, row) for name, row in ACTIVATIONS.items() if row.operator} | {
    "affine": ("function", Definition("", lambda x, a, b: call("add", call("mul", x, a), b), _SLOPES | {"beta": 0.0})),
    "scaledtanh": (
        "function",
        Definition("", lambda x, a, b: call("mul", call("tanh", call("mul", x, b)), a), _SLOPES),
    ),
}


def _activations(layer: Layer, names: list[str]) -> Iterator[Activation]:
    given = [iter(layer.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for spelled in names:
        if spelled.lower() not in _ACTIVATIONS:
            raise Unsupported(f"ONNX has no recurrent activation named '{spelled}'.")
        name, row = _ACTIVATIONS[spelled.lower()]
        # Only the activations that take an alpha or a beta use one up.
        defaults = list(row.attributes.values())
        settings = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        yield Activation(name if settings == defaults else "function", row.formula(Total(layer.kind), *settings))


def _unless(tensor: Tensor | None, neutral: int) -> Tensor | None:
    """An optional operand, unless it is a constant that changes nothing."""
    if tensor and is_open(neutral):
        return None if tensor.element == number(neutral, INT64) else tensor
    return None if tensor and (known := tensor.repeated_constant) is not None and (known == neutral).all() else tensor


def _recurrent(cell: Cell, layer: Layer) -> list[Tensor]:
    batch_first = layer.attribute("layout", 0)
    x, weights, recurrence = layer.input(0).moved(batch_first, 0), layer.input(1), layer.input(2)
    backwards = {"reverse": (True,), "bidirectional": (False, True)}.get(layer.attribute("direction"), (False,))
    (length, batch, width), ways, size = x.shape, len(backwards), recurrence.shape[-1]
    gates, count = _GATES[cell] * size, len(DEFAULT_ACTIVATIONS[cell])
    shapes = {1: (ways, gates, width), 2: (ways, gates, size), 3: (ways, 2 * gates), 7: (ways, 3 * size)}
    if any(layer.has(index) and layer.input(index, NUMBERS).shape != shape for index, shape in shapes.items()):
        raise Unsupported(f"Its operands do not fit {width} inputs, {size} units and {ways} direction(s).")
    if layer.has(4):
        check_range(layer, 4, layer.input(4, INTEGERS), Span(0, length + 1), "a length")
    activations = list(_activations(layer, list(layer.attribute("activations") or DEFAULT_ACTIVATIONS[cell]) * 2))
    hidden, memory = (_unless(layer.optional(index), 0) for index in (5, 6))
    lengths = _unless(layer.optional(4, INTEGERS), length)
    outputs = [layer.builder.allocate(layer.names, (length, ways, batch, size), x.dtype, (0, 2, 1, 3))]
    for _ in range(1 + layer.wants(2)):
        outputs.append(layer.builder.allocate(layer.names, (ways, batch, size), x.dtype, (1, 0, 2)))
    operation = Recurrent(
        layer.names,
        tuple(outputs),
        cell,
        x,
        weights,
        recurrence,
        bias=layer.optional(3) or filled((ways, 2 * gates), weights.dtype, 0),
        backwards=backwards,
        activations=tuple(tuple(activations[way * count : (way + 1) * count]) for way in range(ways)),
        first_hidden=hidden and hidden.moved(batch_first, 0).broadcast(outputs[1].shape),
        first_memory=memory and memory.moved(batch_first, 0).broadcast(outputs[1].shape),
        lengths=lengths and lengths.broadcast((batch,)),
        peepholes=_unless(layer.optional(7), 0),
        clip=layer.attribute("clip"),
        input_forget=bool(layer.attribute("input_forget")),
        linear_before_reset=bool(layer.attribute("linear_before_reset")),
    )
    sequence, *states = layer.builder.emit(operation)
    return [sequence.moved(2, 0), *(state.moved(1, 0) for state in states)] if batch_first else [sequence, *states]


RULES: dict[str, Rule] = {
    "GRU": partial(_recurrent, "gru"),
    "LSTM": partial(_recurrent, "lstm"),
    "RNN": partial(_recurrent, "rnn"),
}
