"""A program as text, with one line for each operation.

    %1: float32[8] = Loop[2, 4] max(add(%0[4*i0 + i1], @0[i1]), 0)  # "bias", "relu"

`%` is a tensor and `@` a weight, numbered as they first appear. `i0` is a coordinate of the result and `r0` one of a
reduction. The user's names stand in quotes with JSON's escapes, so that no name can break a line or steer a terminal.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields

from workbench.compiler.ir.control_flow import ControlFlow
from workbench.compiler.ir.expressions import Apply, Buffer, Dimension, Expression, Load, Number, Position, Select
from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.compiler.ir.operations import Contraction, TensorOperation
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window


class Printer:
    """A buffer keeps its number in every program that one printer prints, so the texts can be compared."""

    def __init__(self) -> None:
        self._names: dict[Buffer, str] = {}
        self._counts = {"%": 0, "@": 0}
        self._lines: dict[Operation, str] = {}

    def lines(self, program: Program) -> Iterator[str]:
        for port in program.inputs:
            yield f"{self._typed(port.buffer, port.shape)} = input {_quoted(port.name)}"
        for operation in program.operations:
            if operation not in self._lines:
                self._lines[operation] = self._line(operation)
            yield self._lines[operation]
            for name, nested in operation.programs.items() if isinstance(operation, ControlFlow) else ():
                yield f"  {name}:"
                yield from (f"    {line}" for line in self.lines(nested))
        for part, (whole, start) in program.parts.items():
            yield f"{self._name(part)} lies in {self._name(whole)} from {start}"
        for port in program.outputs:
            yield f"output {_quoted(port.name)} = {self._typed(port.buffer, port.shape)}"

    def _line(self, operation: Operation) -> str:
        if isinstance(operation, Loop):
            text = f"Loop{list(operation.shape)} "
            names = _coordinates(operation.shape)
            if reduction := operation.reduction:
                term = self._expression(reduction.term, names + _coordinates(reduction.extents, "r"))
                text += f"total = {reduction.reducer}{list(reduction.extents)} {term}; "
            text += self._expression(operation.element, names)
        elif isinstance(operation, TensorOperation):
            text = f"{type(operation).__name__}({', '.join(self._arguments(operation))})"
        else:
            text = f"{type(operation).__name__}({', '.join(self._typed(x, (x.count,)) for x in operation.reads)})"
        shapes = [x.shape for x in operation.outputs] if isinstance(operation, TensorOperation) else None
        results = zip(operation.results, shapes or [(x.count,) for x in operation.results], strict=True)
        layers = f"  # {', '.join(map(_quoted, operation.layers))}" if operation.layers else ""
        return f"{', '.join(self._typed(*result) for result in results)} = {text}{layers}"

    def _arguments(self, operation: TensorOperation) -> Iterator[str]:
        yield from (f"{name}={self._tensor(x)}" for name, x in operation.operands.items() if name != "residual")
        for field in fields(operation):
            value = getattr(operation, field.name)
            if (isinstance(value, str | int | float | Window | Quantization) and value) or field.name == "axes":
                yield f"{field.name}={value}"
        if isinstance(operation, Contraction) and not operation.epilogue.is_empty:
            yield f"epilogue={self._expression(operation.element, _coordinates(operation.output.shape))}"

    def _tensor(self, x: Tensor) -> str:
        return f"{x.dtype.name}{list(x.shape)} {self._expression(x.element, _coordinates(x.shape))}"

    def _typed(self, buffer: Buffer, shape: Shape) -> str:
        return f"{self._name(buffer)}: {buffer.dtype.name}{list(shape)}"

    def _name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            sign = "%" if buffer.data is None else "@"
            self._names[buffer] = f"{sign}{self._counts[sign]}"
            self._counts[sign] += 1
        return self._names[buffer]

    def _expression(self, part: Expression, names: Sequence[str]) -> str:
        if isinstance(part, Load):
            shift = "" if part.shift is None else f" + {self._expression(part.shift, names)}"
            guard = f" if {_bounds(part.bounds, names)}" if part.bounds else ""
            return f"{self._name(part.buffer)}[{_index(part.index, names)}{shift}{guard}]"
        if isinstance(part, Apply):
            return f"{part.function}({', '.join(self._expression(each, names) for each in part.arguments)})"
        if isinstance(part, Select):
            inside, outside = self._expression(part.inside, names), self._expression(part.outside, names)
            return f"({inside} if {_bounds(part.bounds, names)} else {outside})"
        if isinstance(part, Position):
            return _index(part.index, names)
        if isinstance(part, Dimension):
            return str(part.extent)
        return f"{part.value:g}" if isinstance(part, Number) else "total"


def text_of(program: Program) -> str:
    return "\n".join(Printer().lines(program))


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())


def _coordinates(shape: Shape, letter: str = "i") -> list[str]:
    return [f"{letter}{axis}" for axis in range(len(shape))]


def _index(index: Index, names: Sequence[str]) -> str:
    terms = [
        name if stride == 1 else f"{stride}*{name}" for stride, name in zip(index.strides, names, strict=True) if stride
    ]
    return " + ".join([*terms, str(index.offset)] if index.offset or not terms else terms).replace("+ -", "- ")


def _bounds(bounds: Sequence[Bound], names: Sequence[str]) -> str:
    return " and ".join(f"0 <= {_index(bound.index, names)} < {bound.limit}" for bound in bounds)
