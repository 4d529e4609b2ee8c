"""Expressions as statements of the C family, with one constant for each distinct part.

A part that occurs twice is computed once, and each argument of a function is a name or a literal. So SiLU becomes:

    const float v0 = x0[i0];
    const float v1 = 1.0f / (1.0f + expf(-v0));
    const float v2 = v0 * v1;
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial

from workbench.compiler.ir.expressions import (
    Apply,
    Buffer,
    Dimension,
    Expression,
    Load,
    Number,
    Position,
    Select,
    Total,
    kind_of,
)
from workbench.compiler.ir.index import Bound, Index
from workbench.compiler.render.dialect import Dialect
from workbench.network.shapes.extents import is_open


def index_text(index: Index, coordinates: Sequence[str]) -> str:
    def term(number: int, name: str = "") -> str:
        sign, number = ("+", number) if is_open(number) or number >= 0 else ("-", -number)
        return f"{sign} {name if name and number == 1 else f'{name} * {number}' if name else number}"

    terms = [term(stride, name) for stride, name in zip(index.strides, coordinates, strict=True) if stride]
    text = " ".join([*terms, term(index.offset)] if index.offset or not terms else terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


class ExpressionRenderer(ABC):
    """Collects `statements`. `pointers`, `coordinates` and `total` are the names of what the expressions refer to."""

    def __init__(
        self, dialect: Dialect, pointers: Mapping[Buffer, str], coordinates: Sequence[str], total: str = ""
    ) -> None:
        self.dialect, self.pointers, self.coordinates = dialect, pointers, coordinates
        self.statements: list[str] = []
        self._total = total
        self._names: dict[Expression, str] = {}

    @abstractmethod
    def load(self, load: Load) -> str:
        """The text of this element's value."""

    def value(self, expression: Expression) -> str:
        """The name or the literal that holds the expression's value."""
        if isinstance(expression, Number):
            return self.dialect.literal(expression.value, expression.kind)
        if isinstance(expression, Total):
            return self._total
        if expression not in self._names:
            text = self._text(expression)
            name = self._names[expression] = f"v{len(self._names)}"
            self.statements.append(f"const {self.dialect.type_name(kind_of(expression))} {name} = {text};")
        return self._names[expression]

    def address(self, load: Load, coordinates: Sequence[str] | None = None) -> str:
        """The text of the element's position in its buffer."""
        text = index_text(load.index, coordinates or self.coordinates)
        if load.shift is None:
            return text
        shift = self.dialect.cast.format(type="int", value=self.value(load.shift))
        return shift if text == "0" else f"{text} + {shift}"

    def condition(self, bounds: Sequence[Bound], coordinates: Sequence[str] | None = None) -> str:
        """As unsigned, a negative index is a large one, so one comparison tests both ends."""

        def test(bound: Bound) -> str:
            index = f"({index_text(bound.index, coordinates or self.coordinates)})"
            unsigned = partial(self.dialect.cast.format, type=self.dialect.unsigned)
            limit = unsigned(value=bound.limit) if is_open(bound.limit) else f"{bound.limit}u"
            return f"{unsigned(value=index)} < {limit}"

        return " && ".join(map(test, bounds))

    def _text(self, expression: Load | Dimension | Position | Apply | Select) -> str:
        if isinstance(expression, Dimension):
            return self.dialect.cast.format(type=self.dialect.type_name(expression.kind), value=expression.extent)
        if isinstance(expression, Load):
            return self.load(expression)
        if isinstance(expression, Position):
            return self.dialect.position.format(index_text(expression.index, self.coordinates))
        if isinstance(expression, Apply):
            arguments = expression.arguments
            return self.dialect.applied(expression.function, kind_of(arguments[-1]), *map(self.value, arguments))
        inside, outside = self.value(expression.inside), self.value(expression.outside)
        return f"{self.condition(expression.bounds)} ? {inside} : {outside}"
