"""Expressions for a CPU: on scalars, and on the vectors of the `c` target's kernels/vector.h.

What is the same in all lanes stays a scalar. With the lanes along `i1`, `x[i0, i1] * w[i0]` becomes:

    const wb_vector u1 = wb_load_n(&x0[i0 * 64 + i1], 8);
    const float v0 = w1[i0];
    const wb_vector u2 = wb_mul(u1, wb_splat(v0));
"""

from workbench.compiler.ir.expressions import (
    FLOAT32,
    Apply,
    DType,
    Expression,
    Load,
    Number,
    Select,
    Total,
    kind_for,
    kind_of,
)
from workbench.compiler.render.dialect import CpuDialect
from workbench.compiler.render.expressions import ExpressionRenderer
from workbench.compiler.render.statements import for_loop
from workbench.compiler.schedule.vectorizable import COMPARISONS, VECTOR_FUNCTIONS, varies


class ScalarRenderer(ExpressionRenderer):
    dialect: CpuDialect

    def load(self, load: Load) -> str:
        dtype, text = load.buffer.dtype, f"{self.pointers[load.buffer]}[{self.address(load)}]"
        if dtype.name in self.dialect.decode:
            text = self.dialect.decode[dtype.name].format(text)
        elif dtype != kind_of(load):
            text = self.dialect.cast.format(type=self.dialect.type_name(kind_of(load)), value=text)
        return f"{self.condition(load.bounds)} ? {text} : 0" if load.bounds else text

    def stored(self, expression: Expression, dtype: DType) -> str:
        """Its value as a buffer of `dtype` holds it."""
        text, dialect = self.value(expression), self.dialect
        if dtype.name in dialect.encode:
            return dialect.encode[dtype.name].format(text)
        return text if dtype == kind_for(dtype) else dialect.cast.format(type=dialect.type_name(dtype), value=text)


class VectorRenderer:
    """Adds to the statements of `scalars`. The lanes run along `axis`, and only the first `count` touch memory."""

    def __init__(self, scalars: ScalarRenderer, axis: int, count: int, total: str = "") -> None:
        self._scalars, self._axis, self._count = scalars, axis, count
        self._names: dict[Expression, str] = {Total(): total}

    def value(self, expression: Expression) -> str:
        if not varies(expression, self._axis):
            return f"wb_splat({self._scalars.value(expression)})"
        if expression not in self._names:
            text = self._text(expression)
            name = self._names[expression] = f"u{len(self._names)}"
            self._scalars.statements.append(f"const wb_vector {name} = {text};")
        return self._names[expression]

    def _text(self, expression: Expression) -> str:
        match expression:
            case Load():
                return self._load(expression)
            case Select(bounds, inside, outside):
                return f"{self._scalars.condition(bounds)} ? {self.value(inside)} : {self.value(outside)}"
            case Apply("to_float32", (byte,)):
                return self._text(byte)
            case Apply(function, arguments) if function in COMPARISONS:
                return self._call(f"if_{function}", *arguments, Number(1.0), Number(0.0))
            case Apply("where", (Apply(test, (a, b)), yes, no)) if test in COMPARISONS and kind_of(a) == FLOAT32:
                return self._call(f"if_{test}", a, b, yes, no)
            case Apply("where", (condition, yes, no)):
                return self._call("if_equal", condition, Number(0.0), no, yes)
            # Against a constant that is not NaN, one instruction passes NaN on.
            case Apply("max" | "min" as function, (x, Number(limit) as constant)) if limit == limit:
                return self._call("at_least" if function == "max" else "at_most", x, constant)
        assert isinstance(expression, Apply)
        if expression.function in VECTOR_FUNCTIONS:
            return self._call(expression.function, *expression.arguments)
        return self._lane_by_lane(expression)

    def _lane_by_lane(self, expression: Apply) -> str:
        scalars, arguments = self._scalars, [self.value(argument) for argument in expression.arguments]
        name = f"lanes{len(self._names)}"
        result = scalars.dialect.applied(
            expression.function, FLOAT32, *(f"{name}[{n}][lane]" for n in range(len(arguments)))
        )
        scalars.statements += [
            f"float {name}[{len(arguments)}][WB_LANES];",
            *(f"wb_store({name}[{number}], {argument});" for number, argument in enumerate(arguments)),
            *for_loop("lane", 0, "WB_LANES", [f"{name}[0][lane] = {result};"]),
        ]
        return f"wb_load({name}[0])"

    def _call(self, function: str, *arguments: Expression) -> str:
        return f"wb_{function}({', '.join(map(self.value, arguments))})"

    def _load(self, load: Load) -> str:
        scalars, stride = self._scalars, load.index.strides[self._axis]
        address = f"&{scalars.pointers[load.buffer]}[{scalars.address(load)}]"
        if load.buffer.dtype != FLOAT32:
            text = f"wb_to_float(wb_load_bytes_n({address}, {self._count}))"
        elif stride == 1:
            text = f"wb_load_n({address}, {self._count})"
        else:
            text = f"wb_load_strided({address}, {stride}, {self._count})"
        return f"{scalars.condition(load.bounds)} ? {text} : wb_zero()" if load.bounds else text


def render_vector_function(dialect: CpuDialect, expression: Expression, argument: str = "x") -> list[str]:
    """The body of a function that returns an expression of `Total` alone, which is its `argument`."""
    scalars = ScalarRenderer(dialect, {}, [])
    result = VectorRenderer(scalars, 0, 0, argument).value(expression)
    return [*scalars.statements, f"return {result};"]
