"""Finds a layer normalization that an exporter has written out, as all do before opset 17, and makes it one Norm.

    mean = sum(x) / n
    centred = x - mean
    y = centred / sqrt(sum(centred * centred) / n + epsilon) * scale + bias    ->    y = Norm(x, scale, bias, epsilon)

A kernel then reads each row once, where the loops read it three times. The scale and the bias are optional, and casts
between floats may stand anywhere. It does not apply if the target has no kernel for the result.
"""

from dataclasses import replace

from workbench.compiler.ir.dataflow import Dataflow, is_in_order
from workbench.compiler.ir.expressions import ROUNDINGS, Apply, Expression, Load, Number, Total
from workbench.compiler.ir.index import Index, NotAffine, Shape, is_many
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.kernels import KernelTable


def match_norm(program: Program, table: KernelTable) -> None:
    dataflow = Dataflow(program)
    replacements: dict[Operation, Operation] = {}
    for loop in program.operations:
        if not isinstance(loop, Loop) or loop.reduction or not isinstance(loop.element, Apply):
            continue
        if loop.element.function == "div" and all(isinstance(x, Load) for x in loop.element.arguments):
            try:
                candidates = _Matcher(dataflow, loop).candidates()
            except (_NoMatch, NotAffine):
                continue
            replacements.update([(last, norm) for last, norm in candidates if table.accepts(norm)][-1:])
    program.operations = [replacements.get(operation, operation) for operation in program.operations]


class _NoMatch(Exception):
    pass


class _Matcher:
    """Follows the pattern backwards from the division. Every expression is over the axes of that loop."""

    def __init__(self, dataflow: Dataflow, division: Loop) -> None:
        self._dataflow, self._division, self._shape = dataflow, division, division.shape
        self._seen: list[Loop] = [division]

    def candidates(self) -> list[tuple[Loop, Norm]]:
        """Each with the loop that it replaces, from the shortest to the longest."""
        centred, deviation = self._arguments(self._division.element, "div")
        assert isinstance(deviation, Load)
        axes = [axis for axis, size in enumerate(self._shape) if is_many(size) and not deviation.index.strides[axis]]
        if len(axes) != 1:
            raise _NoMatch
        variance, epsilon = sorted(self._arguments(self._arguments(deviation, "sqrt")[0], "add"), key=_is_number)
        squared = self._arguments(self._averaged(variance, axes[0]), "mul")
        x, mean = self._arguments(centred, "sub")
        if {self._uncast(each) for each in (*squared, centred)} != {self._uncast(centred)}:
            raise _NoMatch
        if self._uncast(self._averaged(mean, axes[0])) != self._uncast(x) or not isinstance(epsilon, Number):
            raise _NoMatch
        sources = [each for each in dict.fromkeys((self._uncast(x), x)) if isinstance(each, Load)]
        return [pair for source in sources for pair in self._with_scale_and_bias(source, axes[0], epsilon.value)]

    def _with_scale_and_bias(self, source: Load, axis: int, epsilon: float) -> list[tuple[Loop, Norm]]:
        """Goes on forwards, through the scale, the bias and casts."""
        x, rank = Tensor(self._shape, source.buffer.dtype, source).moved(axis, -1), len(self._shape)
        layers = tuple(dict.fromkeys(name for loop in reversed(self._seen) for name in loop.layers))
        norm, loop, found = Norm(layers, (), "layer_norm", x, (rank - 1,), epsilon=epsilon), self._division, []
        while True:
            output = view_of(loop.writes, self._shape).moved(axis, -1)
            norm = replace(norm, layers=tuple(dict.fromkeys(norm.layers + loop.layers)), outputs=(output,))
            found += [(loop, norm)] if output.dtype == x.dtype else []
            reader = self._dataflow.sole_reader(loop.writes)
            if not isinstance(reader, Loop) or reader.reduction or reader.shape != self._shape:
                return found
            if not isinstance(element := reader.element, Apply):
                return found
            others = [each for each in element.arguments if not _reads_in_order(each, loop, self._shape)]
            operand = Tensor(self._shape, reader.writes.dtype, others[0]).moved(axis, -1) if len(others) == 1 else None
            array = operand.repeated_constant if operand else None
            is_row = array is not None and not any(array.strides[:-1])
            row = (
                operand.viewed(x.shape[-1:], [*[Index((0,))] * (rank - 1), Index((1,))]) if operand and is_row else None
            )
            if row and element.function == "mul" and not (norm.scale or norm.bias):
                norm = replace(norm, scale=row)
            elif row and element.function == "add" and not norm.bias:
                norm = replace(norm, bias=row)
            elif others or element.function not in ROUNDINGS.values():
                return found
            loop = reader

    def _arguments(self, value: Expression, function: str) -> tuple[Expression, ...]:
        value = self._uncast(value)
        if definition := self._dataflow.definition_of(value, self._shape):
            self._seen.append(definition[0])
            value = definition[1]
        if not isinstance(value, Apply) or value.function != function:
            raise _NoMatch
        return value.arguments

    def _uncast(self, value: Expression) -> Expression:
        definition = self._dataflow.definition_of(value, self._shape)
        if definition and isinstance(inner := definition[1], Apply) and inner.function in ROUNDINGS.values():
            return self._uncast(inner.arguments[0])
        return value

    def _averaged(self, value: Expression, axis: int) -> Expression:
        """What `value` is the mean of, along `axis`."""
        total, count = self._arguments(value, "div")
        loop, size = self._dataflow.producer_of(total), self._shape[axis]
        if not isinstance(loop, Loop) or not loop.reduction or not isinstance(loop.element, Total):
            raise _NoMatch
        assert isinstance(total, Load)
        is_mean = (loop.reduction.reducer, loop.reduction.extents) == ("add", (size,)) and not total.index.strides[axis]
        if not is_mean or not isinstance(count, Number) or count.value != size:
            raise _NoMatch
        self._seen.append(loop)
        coordinates = [*total.index.delinearized(loop.shape, self._shape), Index.axis(len(self._shape), axis)]
        return (
            Tensor((*loop.shape, size), loop.writes.dtype, loop.reduction.term).viewed(self._shape, coordinates).element
        )


def _is_number(value: Expression) -> bool:
    return isinstance(value, Number)


def _reads_in_order(value: Expression, loop: Loop, shape: Shape) -> bool:
    return isinstance(value, Load) and value.buffer is loop.writes and is_in_order(value, shape)
