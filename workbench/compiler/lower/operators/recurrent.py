"""RNN, GRU and LSTM, unrolled in time. The inputs of all time steps are multiplied at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from workbench.compiler.index_checks import check_range
from workbench.compiler.ir.expressions import BOOL, INT64, Expression, call
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.lower.layer import INTEGERS, Layer, Rule, Unsupported
from workbench.compiler.lower.operators.elementwise import elu, hard_sigmoid, if_negative
from workbench.compiler.lower.operators.linear import arranged
from workbench.compiler.lower.operators.selection import joined

_MOST_TIME_STEPS = 1024
# Each activation with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Expression], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: call("add", call("mul", x, alpha), beta), (1.0, 0.0)),
    "elu": (elu, (1.0,)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (lambda x, alpha: if_negative(x, call("mul", x, alpha), x), (0.01,)),
    "relu": (lambda x: call("max", x, 0), ()),
    "scaledtanh": (lambda x, alpha, beta: call("mul", call("tanh", call("mul", x, beta)), alpha), (1.0, 1.0)),
    "sigmoid": (partial(call, "sigmoid"), ()),
    "softplus": (partial(call, "softplus"), ()),
    "softsign": (lambda x: call("div", x, call("add", call("abs", x), 1)), ()),
    "tanh": (partial(call, "tanh"), ()),
    "thresholdedrelu": (lambda x, alpha: call("where", call("less", alpha, x), x, 0), (1.0,)),
}


def _pick(x: Tensor, at: int) -> Tensor:
    return x.sliced(0, range(at, at + 1)).reshaped(x.shape[1:])


class _Cell:
    """One direction of a layer. `step` maps the inputs' share of the gates, and the states, to the next states."""

    activations: tuple[str, ...]
    # The inputs that hold the first states.
    initial: tuple[int, ...] = (5,)

    def __init__(self, layer: Layer, direction: int) -> None:
        self.layer, self.direction = layer, direction
        self.weights, self.recurrence = (arranged(layer, self.parameter(index), (0, 1)) for index in (1, 2))
        self.size, gates = self.recurrence.shape[1], self.recurrence.shape[0]
        biases = self.parameter(3) if layer.has(3) else filled((2 * gates,), self.weights.dtype, 0)
        self.input_bias, self.state_bias = (biases.sliced(0, range(at, at + gates)) for at in (0, gates))

    def parameter(self, index: int) -> Tensor:
        return _pick(self.layer.program.stored(self.layer.input(index)), self.direction)

    def gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        return x.sliced(x.rank - 1, range(first * self.size, (first + count) * self.size))

    def of(self, formula: Callable[..., Expression], *operands: Tensor) -> Tensor:
        return self.layer.combined(formula, *operands, dtype=self.weights.dtype)

    def dense(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        return self.layer.program.stored(
            self.of(partial(call, "add"), self.layer.kernels.product(self.layer, x, weights), bias)
        )

    def activate(self, number: int, *terms: Expression, clips: bool = True) -> Expression:
        """The cell's activation of that number, of the sum of the terms."""
        x = terms[0]
        for term in terms[1:]:
            x = call("add", x, term)
        if clips and (limit := self.layer.attribute("clip")) is not None:
            x = call("min", call("max", x, -limit), limit)
        names = list(self.layer.attribute("activations") or self.activations) * 2
        given = [iter(self.layer.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
        # Only the activations that take an alpha or a beta use one up.
        for name in names[: self.direction * len(self.activations) + number + 1]:
            if name.lower() not in _ACTIVATIONS:
                raise Unsupported(f"ONNX has no recurrent activation named '{name}'.")
            formula, defaults = _ACTIVATIONS[name.lower()]
            settings = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        return formula(x, *settings)

    def step(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        raise NotImplementedError


class _Plain(_Cell):
    activations = ("Tanh",)

    def step(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        return [self.of(partial(self.activate, 0), inputs, self.dense(states[0], self.recurrence, self.state_bias))]


class _Gated(_Cell):
    activations = ("Sigmoid", "Tanh")

    def step(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        def recurrent(x: Tensor, first: int, count: int) -> Tensor:
            weights = self.gates(self.recurrence.moved(0, 1), first, count).moved(0, 1)
            return self.dense(x, weights, self.gates(self.state_bias, first, count))

        def blended(update: Expression, new: Expression, old: Expression) -> Expression:
            return call("add", call("mul", call("sub", 1, update), new), call("mul", update, old))

        (state,), resets_late = states, self.layer.attribute("linear_before_reset")
        own = recurrent(state, 0, 3 if resets_late else 2)
        update, reset = (
            self.of(partial(self.activate, 0), self.gates(inputs, at), self.gates(own, at)) for at in (0, 1)
        )
        kept = self.of(partial(call, "mul"), reset, self.gates(own, 2) if resets_late else state)
        new = self.of(partial(self.activate, 1), self.gates(inputs, 2), kept if resets_late else recurrent(kept, 2, 1))
        return [self.of(blended, update, new, state)]


class _LongShortTerm(_Cell):
    activations = ("Sigmoid", "Tanh", "Tanh")
    initial = (5, 6)

    def step(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        def gate(at: int, memory: Tensor | None) -> Tensor:
            terms = [self.gates(inputs, at), self.gates(own, at)]
            if memory and self.layer.has(7):
                terms.append(self.of(partial(call, "mul"), self.gates(self.parameter(7), at), memory))
            return self.of(partial(self.activate, 0 if memory else 1), *terms)

        def remembered(entry: Expression, forget: Expression, new: Expression, old: Expression) -> Expression:
            forget = call("sub", 1, entry) if self.layer.attribute("input_forget") else forget
            return call("add", call("mul", forget, old), call("mul", entry, new))

        own, memory = self.dense(states[0], self.recurrence, self.state_bias), states[1]
        memory = self.layer.program.stored(self.of(remembered, gate(0, memory), gate(2, memory), gate(3, None), memory))
        return [
            self.of(lambda out, x: call("mul", out, self.activate(2, x, clips=False)), gate(1, memory), memory),
            memory,
        ]


def _run(cell: _Cell, x: Tensor, backwards: bool) -> list[Tensor]:
    """The hidden states of all time steps, and then the last of each state."""
    layer, (length, batch, _) = cell.layer, x.shape
    states = []
    for index in cell.initial:
        given = layer.input(index).moved(layer.attribute("layout", 0), 0) if layer.has(index) else None
        states.append(_pick(given, cell.direction) if given else filled((batch, cell.size), x.dtype, 0))
    states = [layer.program.stored(state) for state in states]
    inputs = cell.dense(layer.program.reshaped(x, (length * batch, x.shape[2])), cell.weights, cell.input_bias)
    lengths = layer.program.stored(layer.input(4, INTEGERS)).with_axis(1) if layer.has(4) else None

    def if_running(time: int, new: Tensor, otherwise: Tensor) -> Tensor:
        if lengths is None or (lengths.constant is not None and lengths.constant.min() > time):
            return new
        running = layer.combined(partial(call, "less"), filled((), INT64, time), lengths, dtype=BOOL)
        return cell.of(partial(call, "where"), running, new, otherwise)

    outputs = {}
    for time in reversed(range(length)) if backwards else range(length):
        new = cell.step(inputs.sliced(0, range(time * batch, (time + 1) * batch)), *states)
        states = [layer.program.stored(if_running(time, *pair)) for pair in zip(new, states, strict=True)]
        outputs[time] = if_running(time, states[0], filled((), x.dtype, 0)).with_axis(0)
    return [layer.program.stored(joined(layer, [outputs[time] for time in range(length)], 0), range(3)), *states]


def _recurrent(kind: type[_Cell], layer: Layer) -> list[Tensor]:
    batch_first = layer.attribute("layout", 0)
    x = layer.program.stored(layer.input(0)).moved(batch_first, 0)
    if layer.has(4):
        check_range(layer, 4, layer.input(4, INTEGERS), range(x.shape[0] + 1), "a length")
    if x.shape[0] > _MOST_TIME_STEPS:
        raise Unsupported(
            f"It has {x.shape[0]:,} time steps; the most is {_MOST_TIME_STEPS:,}. "
            "Run a long sequence in pieces, and pass the state on."
        )
    ways = {"reverse": [True], "bidirectional": [False, True]}.get(layer.attribute("direction"), [False])
    runs = [_run(kind(layer, direction), x, backwards) for direction, backwards in enumerate(ways)]
    sequence, *states = (
        joined(layer, [part.with_axis(-3) for part in parts], parts[0].rank - 2) for parts in zip(*runs, strict=True)
    )
    results = [sequence.moved(2, 0), *(state.moved(1, 0) for state in states)] if batch_first else [sequence, *states]
    return [replace(result, dtype=x.dtype) for result in results]


RULES: dict[str, Rule] = {
    "GRU": partial(_recurrent, _Gated),
    "LSTM": partial(_recurrent, _LongShortTerm),
    "RNN": partial(_recurrent, _Plain),
}
