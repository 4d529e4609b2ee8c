"""RNN, GRU and LSTM, one time step after another. The inputs of all time steps are multiplied at once.

Each time step is then a matrix product with the state, which may get a kernel of its own, and a loop for the gates.
It is the body of a While, or is repeated for each time step on a target without control flow.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from workbench.compiler.decompose.contractions import arranged
from workbench.compiler.ir.builder import Scope, Unsupported
from workbench.compiler.ir.expressions import BOOL, INT64, Expression, call
from workbench.compiler.ir.nesting import Nest
from workbench.compiler.ir.operations import Recurrent
from workbench.compiler.ir.tensor import Tensor, filled, positions
from workbench.compiler.lower.operators.linear import multiplied
from workbench.compiler.lower.operators.selection import joined
from workbench.network.shapes.extents import is_open

MOST_TIME_STEPS = 1024


def unrolled(operation: Recurrent, scope: Scope) -> list[Tensor]:
    x = scope.builder.stored(operation.x)
    if is_open(x.shape[0]):
        raise Unsupported("This target unrolls such a layer, so it needs a fixed size where the length has a range.")
    if x.shape[0] > MOST_TIME_STEPS:
        raise Unsupported(
            f"It has {x.shape[0]:,} time steps; the most is {MOST_TIME_STEPS:,}. "
            "Run a long sequence in pieces, and pass the state on."
        )
    return _joined(operation, scope, [_Direction(operation, scope, way).run(x) for way in _ways(operation)])


def looped(operation: Recurrent, scope: Scope) -> list[Tensor]:
    x = scope.builder.stored(operation.x)
    return _joined(operation, scope, [_Direction(operation, scope, way).loop(x) for way in _ways(operation)])


def _ways(operation: Recurrent) -> range:
    return range(len(operation.backwards))


def _joined(operation: Recurrent, scope: Scope, runs: list[list[Tensor]]) -> list[Tensor]:
    outputs = zip(*runs, strict=True)
    results = [joined(scope, [part.with_axis(-3) for part in parts], parts[0].rank - 2) for parts in outputs]
    return results[: len(operation.outputs)]


class _Direction:
    """A cell's method maps the inputs' share of the gates, and the states, to the next states."""

    def __init__(self, operation: Recurrent, scope: Scope, way: int) -> None:
        self._operation, self._scope, self._way = operation, scope, way
        self._recurrence = arranged(scope, self._own(operation.recurrence), (0, 1))
        gates, self._size = self._recurrence.shape
        self._input_bias, self._state_bias = (
            self._own(operation.bias).sliced(0, range(at, at + gates)) for at in (0, gates)
        )

    def run(self, x: Tensor) -> list[Tensor]:
        """The hidden states of all time steps, and then the last of each state."""
        operation, builder, (length, batch, _) = self._operation, self._scope.builder, x.shape
        inputs, states = self._start(x)
        lengths = builder.stored(operation.lengths).with_axis(1) if operation.lengths else None

        def if_running(time: int, new: Tensor, otherwise: Tensor) -> Tensor:
            if lengths is None or (lengths.constant is not None and lengths.constant.min() > time):
                return new
            running = self._scope.combined(partial(call, "less"), filled((), INT64, time), lengths, dtype=BOOL)
            return self._of(partial(call, "where"), running, new, otherwise)

        outputs = {}
        for time in reversed(range(length)) if operation.backwards[self._way] else range(length):
            new = self._cell(inputs.sliced(0, range(time * batch, (time + 1) * batch)), *states)
            states = [builder.stored(if_running(time, *pair)) for pair in zip(new, states, strict=True)]
            outputs[time] = if_running(time, states[0], filled((), x.dtype, 0)).with_axis(0)
        return [builder.stored(joined(self._scope, [outputs[time] for time in range(length)], 0), range(3)), *states]

    def loop(self, x: Tensor) -> list[Tensor]:
        """The same as `run`, by a While."""
        operation, scope, nest, (length, batch, _) = self._operation, self._scope, Nest(self._scope), x.shape
        order = (length - 1, length, -1) if operation.backwards[self._way] else (0, length, 1)
        inputs, firsts = self._start(x)
        shared = {"recurrence": operation.recurrence, "bias": operation.bias, "peepholes": operation.peepholes}
        inner: dict[str, Any] = {name: tensor and nest.argument(tensor) for name, tensor in shared.items()}
        states = [nest.carried(first) for first in firsts]
        row = nest.scanned(inputs.reshaped((length, batch, inputs.shape[1])).cut(0, *order))
        new = _Direction(replace(operation, **inner), nest.scope, self._way)._cell(row, *states)
        hidden = new[0] = nest.scope.builder.stored(new[0])
        if operation.lengths:
            times, lengths = positions((length, 1, 1), 0).cut(0, *order), operation.lengths.with_axis(1)
            is_running = nest.scanned(scope.combined(partial(call, "less"), times, lengths, dtype=BOOL))
            pairs = zip([hidden, *new], [filled((), x.dtype, 0), *states], strict=True)
            hidden, *new = (nest.scope.combined(partial(call, "where"), is_running, *pair) for pair in pairs)
        *lasts, sequence = nest.repeated(length, (filled((), BOOL, 1),) * 2, new, [hidden])
        return [sequence.cut(0, *order), *lasts]

    def _start(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The inputs' share of the gates, with a row for each time step and sample, and the first states."""
        operation, (length, batch, width) = self._operation, x.shape
        weights = arranged(self._scope, self._own(operation.weights), (0, 1))
        firsts = (operation.first_hidden, operation.first_memory)[: 1 + (operation.cell == "lstm")]
        states = [self._own(first) if first else filled((batch, self._size), x.dtype, 0) for first in firsts]
        return self._dense(self._scope.builder.reshaped(x, (length * batch, width)), weights, self._input_bias), states

    def _cell(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        return {"rnn": self._rnn, "gru": self._gru, "lstm": self._lstm}[self._operation.cell](inputs, *states)

    def _rnn(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        return [
            self._of(partial(self._activate, 0), inputs, self._dense(states[0], self._recurrence, self._state_bias))
        ]

    def _gru(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        def recurrent(x: Tensor, first: int, count: int) -> Tensor:
            weights = self._gates(self._recurrence.moved(0, 1), first, count).moved(0, 1)
            return self._dense(x, weights, self._gates(self._state_bias, first, count))

        def blended(update: Expression, new: Expression, old: Expression) -> Expression:
            return call("add", call("mul", call("sub", 1, update), new), call("mul", update, old))

        (state,), resets_late = states, self._operation.linear_before_reset
        own = recurrent(state, 0, 3 if resets_late else 2)
        update, reset = (
            self._of(partial(self._activate, 0), self._gates(inputs, at), self._gates(own, at)) for at in (0, 1)
        )
        kept = self._of(partial(call, "mul"), reset, self._gates(own, 2) if resets_late else state)
        new = self._of(
            partial(self._activate, 1), self._gates(inputs, 2), kept if resets_late else recurrent(kept, 2, 1)
        )
        return [self._of(blended, update, new, state)]

    def _lstm(self, inputs: Tensor, *states: Tensor) -> list[Tensor]:
        def gate(at: int, memory: Tensor | None) -> Tensor:
            terms = [self._gates(inputs, at), self._gates(own, at)]
            if memory and (peepholes := self._operation.peepholes):
                terms.append(self._of(partial(call, "mul"), self._gates(self._own(peepholes), at), memory))
            return self._of(partial(self._activate, 0 if memory else 1), *terms)

        def remembered(entry: Expression, forget: Expression, new: Expression, old: Expression) -> Expression:
            forget = call("sub", 1, entry) if self._operation.input_forget else forget
            return call("add", call("mul", forget, old), call("mul", entry, new))

        own, memory = self._dense(states[0], self._recurrence, self._state_bias), states[1]
        memory = self._scope.builder.stored(
            self._of(remembered, gate(0, memory), gate(2, memory), gate(3, None), memory)
        )
        last = self._operation.activations[self._way][2]
        return [self._of(lambda out, x: call("mul", out, last.of(x)), gate(1, memory), memory), memory]

    def _own(self, x: Tensor) -> Tensor:
        """This direction's part of an operand."""
        return self._scope.builder.stored(x).sliced(0, range(self._way, self._way + 1)).reshaped(x.shape[1:])

    def _gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        return x.sliced(x.rank - 1, range(first * self._size, (first + count) * self._size))

    def _of(self, formula: Callable[..., Expression], *operands: Tensor) -> Tensor:
        return self._scope.combined(formula, *operands)

    def _dense(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        return self._scope.builder.stored(self._of(partial(call, "add"), multiplied(self._scope, x, weights), bias))

    def _activate(self, number: int, *terms: Expression) -> Expression:
        """The cell's activation of that number, of the sum of the terms."""
        x = reduce(partial(call, "add"), terms)
        if (limit := self._operation.clip) is not None:
            x = call("min", call("max", x, -limit), limit)
        return self._operation.activations[self._way][number].of(x)
