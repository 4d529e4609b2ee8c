"""Expressions as statements on the vectors of kernels/vector.h, whose lanes run along one axis."""

from workbench.compiler.ir.expressions import (
    BOOL,
    FLOAT32,
    Apply,
    Expression,
    Load,
    Number,
    Position,
    Select,
    Total,
    kind_of,
    walk,
)
from workbench.compiler.render.dialect import bounds_text
from workbench.targets.c.levels import UINT8
from workbench.targets.c.scalars import Scalars

SLOW_AS_SCALARS = {"erf", "exp", "expm1", "sigmoid", "softplus", "tanh"}
_FUNCTIONS = {"abs", "add", "div", "max", "min", "mul", "neg", "round", "sqrt", "sub", *SLOW_AS_SCALARS}
_COMPARISONS = {"less", "less_equal", "equal"}


def _varies(expression: Expression, axis: int) -> bool:
    """Whether it differs from lane to lane. The rest is computed once, as a scalar."""
    return any(
        isinstance(part, Total)
        or (isinstance(part, Load | Position) and part.index.steps[axis])
        or (isinstance(part, Load | Select) and any(bound.index.steps[axis] for bound in part.bounds))
        for part in walk(expression)
    )


def is_vectorizable(expression: Expression, axis: int) -> bool:
    if kind_of(expression) != FLOAT32:
        return False
    if not _varies(expression, axis) or isinstance(expression, Total):
        return True
    if isinstance(expression, Load):
        return _is_loadable(expression, axis)
    if isinstance(expression, Select):
        is_uniform = not any(bound.index.steps[axis] for bound in expression.bounds)
        return is_uniform and all(is_vectorizable(side, axis) for side in (expression.inside, expression.outside))
    assert isinstance(expression, Apply)
    first = expression.arguments[0]
    if expression.function == "to_float32":
        return isinstance(first, Load) and first.buffer.dtype == UINT8 and _is_loadable(first, axis)
    is_known = expression.function in _FUNCTIONS | _COMPARISONS | {"where"}
    return is_known and all(is_vectorizable(argument, axis) for argument in expression.arguments)


def is_activation(expression: Expression) -> bool:
    """Whether it is a function of `Total` alone that can be computed on vectors."""
    return all(isinstance(part, Apply | Number | Total) for part in walk(expression)) and is_vectorizable(expression, 0)


def _is_loadable(load: Load, axis: int) -> bool:
    if any(bound.index.steps[axis] for bound in load.bounds) or (load.shift and _varies(load.shift, axis)):
        return False
    return load.buffer.dtype == FLOAT32 or (load.buffer.dtype in (UINT8, BOOL) and load.index.steps[axis] == 1)


class Vectors:
    """Adds to the statements of `scalars`. Only the first `count` lanes touch memory."""

    def __init__(self, scalars: Scalars, axis: int, count: int, total: str = "") -> None:
        self._scalars, self._axis, self._count = scalars, axis, count
        self._names: dict[Expression, str] = {Total(): total}

    def value(self, expression: Expression) -> str:
        if not _varies(expression, self._axis):
            return f"wb_splat({self._scalars.value(expression)})"
        if expression not in self._names:
            text = self._text(expression)
            name = self._names[expression] = f"u{len(self._names)}"
            self._scalars.statements.append(f"const wb_vector {name} = {text};")
        return self._names[expression]

    def _text(self, expression: Expression) -> str:
        if isinstance(expression, Load):
            return self._load(expression)
        if isinstance(expression, Select):
            inside, outside = self.value(expression.inside), self.value(expression.outside)
            return f"{bounds_text(expression.bounds, self._scalars.coordinates)} ? {inside} : {outside}"
        assert isinstance(expression, Apply)
        function, arguments = expression.function, expression.arguments
        if function == "to_float32":
            return self._text(arguments[0])
        if function in _COMPARISONS:
            function, arguments = f"if_{function}", (*arguments, Number(1.0), Number(0.0))
        elif function == "where":
            condition, yes, no = arguments
            if (
                isinstance(condition, Apply)
                and condition.function in _COMPARISONS
                and kind_of(condition.arguments[0]) == FLOAT32
            ):
                function, arguments = f"if_{condition.function}", (*condition.arguments, yes, no)
            else:
                function, arguments = "if_equal", (condition, Number(0.0), no, yes)
        elif function in ("max", "min") and isinstance(limit := arguments[1], Number) and limit.value == limit.value:
            function = "at_least" if function == "max" else "at_most"
        return f"wb_{function}({', '.join(map(self.value, arguments))})"

    def _load(self, load: Load) -> str:
        scalars, step = self._scalars, load.index.steps[self._axis]
        address = f"&{scalars.pointers[load.buffer]}[{scalars.address(load, scalars.coordinates)}]"
        if load.buffer.dtype != FLOAT32:
            text = f"wb_to_float(wb_get_bytes({address}, {self._count}))"
        else:
            text = (
                f"wb_get({address}, {self._count})" if step == 1 else f"wb_get_spaced({address}, {step}, {self._count})"
            )
        return f"{bounds_text(load.bounds, scalars.coordinates)} ? {text} : wb_zero()" if load.bounds else text
