"""Integer loops on the vectors of kernels/lanes.h, with the lanes along the loop's last axis.

Copies and max pooling work on whole bytes: 16 at a time on Helium, and 4 in a word on the Cortex-M4. Other arithmetic
takes four lanes of 32 bits on Helium. A loop stays scalar if it does not read its operands in order along that axis.
"""

from collections.abc import Mapping
from dataclasses import replace

from workbench.compiler.ir.expressions import (
    INT64,
    UINT8,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    Select,
    Total,
    call,
    loads_in,
)
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop
from workbench.compiler.render.cpu_expressions import ScalarRenderer
from workbench.compiler.render.cpu_loops import LoopBody
from workbench.compiler.render.dialect import IDENTITIES, CpuDialect
from workbench.compiler.render.expressions import index_text
from workbench.compiler.render.statements import block, for_loop
from workbench.compiler.schedule.partition import Partition, partition_loop
from workbench.compiler.schedule.vectorizable import varies
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.integer_ranges import MULTIPLY_HIGH, Ranges

_TYPES = ("uint8", "int8", "int16", "int32")
_FUNCTIONS = ("add", "sub", "mul", "max", "min", "neg", MULTIPLY_HIGH)
_WITH_A_SCALAR = ("add", "sub", "mul", "shift_right")
_SHORTEST_AXIS, _MOST_UNROLLED = 3, 9


class _NoVectors(Exception):
    """The loop has something that the vectors lack."""


def render_in_lanes(dialect: CpuDialect, loop: Loop, core: Core, ranges: Ranges) -> LoopBody | None:
    """For a loop whose ranges fit 32 bits. None if it has to be scalar."""
    partitions = partition_loop(loop)
    reads = dict.fromkeys(load.buffer for each in partitions for whole in each.expressions for load in loads_in(whole))
    pointers = {buffer: f"{'x' if buffer.data is None else 'w'}{number}" for number, buffer in enumerate(reads)}
    kinds = {"bytes": 16, "words": 4} if core.has_helium else {"bytes": 4}
    for kind, lanes in kinds.items() if loop.shape[-1] >= _SHORTEST_AXIS else ():
        nest = _Nest(dialect, loop, pointers, ranges, kind, lanes)
        try:
            lines = [line for partition in partitions for line in nest.lines(partition)]
        except _NoVectors:
            continue
        return LoopBody(lines, {name: (buffer, 0) for buffer, name in pointers.items()})
    return None


class _Nest:
    def __init__(
        self, dialect: CpuDialect, loop: Loop, pointers: Mapping[Buffer, str], ranges: Ranges, kind: str, lanes: int
    ) -> None:
        self._dialect, self._loop, self._pointers, self._ranges = dialect, loop, pointers, ranges
        self._kind, self._lanes, self._axis = kind, lanes, len(loop.shape) - 1
        self._outer = [f"i{axis}" for axis in range(len(loop.shape))]

    def lines(self, partition: Partition) -> list[str]:
        size, name, lanes = partition.shape[-1], self._outer[-1], self._lanes
        whole = size // lanes * lanes
        lines = for_loop(name, 0, whole, self._vector(partition, lanes), lanes) if whole else []
        lines += for_loop(name, whole, size, self._vector(partition, size - whole), lanes) if whole < size else []
        for axis in reversed(range(self._axis)):
            lines = for_loop(self._outer[axis], 0, partition.shape[axis], lines)
        return lines

    def _vector(self, partition: Partition, count: int) -> list[str]:
        """Computes and stores that many neighbouring elements."""
        lines, kind = [], self._kind
        if reduction := partition.reduction:
            inner = [f"r{axis}" for axis in range(len(reduction.extents))]
            scalars = ScalarRenderer(self._dialect, self._pointers, [*self._outer, *inner])
            term = self._value(reduction.term, scalars, count, {})
            lines = [*scalars.statements, f"total = {self._function(reduction.reducer)}(total, {term});"]
            unroll = self._dialect.unroll * (self._loop.work <= _MOST_UNROLLED * self._loop.writes.count)
            for name, extent in reversed(list(zip(inner, reduction.extents, strict=True))):
                lines = for_loop(name, 0, extent, lines, prefix=unroll)
            first = "0" if kind == "bytes" else self._dialect.literal(IDENTITIES[reduction.reducer], INT64)
            lines = [f"wb_{kind} total = wb_{kind}_splat({first});", *lines]
        scalars = ScalarRenderer(self._dialect, self._pointers, self._outer)
        value = self._value(partition.element, scalars, count, {Total(INT64): "total"})
        destination = f"&y[{index_text(partition.destination, self._outer)}]"
        store = f"{self._typed('store', self._loop.writes)}({destination}, {value}, {count});"
        return [*lines, *block("", [*scalars.statements, store])] if lines else [*scalars.statements, store]

    def _value(self, expression: Expression, scalars: ScalarRenderer, count: int, names: dict[Expression, str]) -> str:
        if not varies(expression, self._axis):
            low, high = self._ranges.of(expression)
            if self._kind == "bytes" and not 0 <= low <= high <= 255:
                raise _NoVectors
            return f"wb_{self._kind}_splat({scalars.value(expression)})"
        if expression not in names:
            text = self._text(expression, scalars, count, names)
            names[expression] = f"u{len(names)}"
            scalars.statements.append(f"const wb_{self._kind} {names[expression]} = {text};")
        return names[expression]

    def _text(self, expression: Expression, scalars: ScalarRenderer, count: int, names: dict[Expression, str]) -> str:
        def value(part: Expression) -> str:
            return self._value(part, scalars, count, names)

        if isinstance(expression, Load | Select) and any(x.index.strides[self._axis] for x in expression.bounds):
            raise _NoVectors
        match expression:
            case Select(bounds, inside, outside):
                return f"{scalars.condition(bounds)} ? {value(inside)} : {value(outside)}"
            case Load(buffer, index, bounds, shift):
                pointer, stride = self._pointers[buffer], index.strides[self._axis]
                if shift is not None and varies(shift, self._axis):
                    if stride or self._kind == "bytes":
                        raise _NoVectors
                    # The places that it gathers from have no sign, so they take in the index's offset.
                    places = value(call("add", shift, index.offset) if index.offset else shift)
                    start = scalars.address(replace(expression, index=Index(index.strides), shift=None))
                    text = f"{self._typed('look_up', buffer)}({pointer} + {start}, {places}, {count})"
                elif stride == 1:
                    text = f"{self._typed('load', buffer)}(&{pointer}[{scalars.address(expression)}], {count})"
                else:
                    raise _NoVectors
                return f"{scalars.condition(bounds)} ? {text} : {value(Number(0, INT64))}" if bounds else text
            case Apply(function, (argument,)) if function.startswith("wrap_"):
                total = self._ranges.of_total(self._loop)
                if self._ranges.of(expression, total) == self._ranges.of(argument, total):
                    return value(argument)
            case Apply(function, (a, b)) if function in _WITH_A_SCALAR and not varies(b, self._axis):
                if self._kind == "words":
                    return f"wb_words_{function}_by({value(a)}, {scalars.value(b)})"
            case Apply(function, arguments):
                return f"{self._function(function)}({', '.join(map(value, arguments))})"
        raise _NoVectors

    def _function(self, name: str) -> str:
        if name not in (("max",) if self._kind == "bytes" else _FUNCTIONS):
            raise _NoVectors
        return f"wb_{self._kind}_{name}"

    def _typed(self, action: str, buffer: Buffer) -> str:
        if buffer.dtype.name not in _TYPES or (self._kind == "bytes" and buffer.dtype != UINT8):
            raise _NoVectors
        return f"wb_{self._kind}_{action}_{buffer.dtype.name}"
