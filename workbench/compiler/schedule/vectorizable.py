"""Whether a CPU can compute an expression on vectors whose lanes run along one axis.

It can if every part that varies along the axis is float32 arithmetic with a vector instruction or routine, and no bound
changes from lane to lane. The parts that do not vary are computed once as scalars, so they can be anything.
"""

from workbench.compiler.ir.expressions import (
    BOOL,
    FLOAT32,
    UINT8,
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

# As scalars these are calls of the C library, so even a vector of two lanes pays.
TRANSCENDENTAL = {"erf", "exp", "expm1", "sigmoid", "softplus", "tanh"}
COMPARISONS = {"less", "less_equal", "equal"}
VECTOR_FUNCTIONS = {"abs", "add", "div", "max", "min", "mul", "neg", "round", "sqrt", "sub", "where"}
VECTOR_FUNCTIONS |= TRANSCENDENTAL | COMPARISONS


def varies(expression: Expression, axis: int) -> bool:
    """Whether it differs from lane to lane."""
    return any(
        isinstance(part, Total)
        or (isinstance(part, Load | Position) and part.index.strides[axis])
        or (isinstance(part, Load | Select) and any(bound.index.strides[axis] for bound in part.bounds))
        for part in walk(expression)
    )


def is_vectorizable(expression: Expression, axis: int) -> bool:
    if kind_of(expression) != FLOAT32:
        return False
    if not varies(expression, axis) or isinstance(expression, Total):
        return True
    if isinstance(expression, Load):
        return _is_loadable(expression, axis)
    if isinstance(expression, Select):
        is_uniform = not any(bound.index.strides[axis] for bound in expression.bounds)
        return is_uniform and all(is_vectorizable(side, axis) for side in (expression.inside, expression.outside))
    assert isinstance(expression, Apply)
    first = expression.arguments[0]
    if expression.function == "to_float32":
        return isinstance(first, Load) and first.buffer.dtype == UINT8 and _is_loadable(first, axis)
    return expression.function in VECTOR_FUNCTIONS and all(is_vectorizable(x, axis) for x in expression.arguments)


def is_vector_activation(expression: Expression) -> bool:
    """Whether it is float32 arithmetic on `Total` alone. A function with no vector form is then taken lane by lane."""
    return all(isinstance(part, Apply | Number | Total) and kind_of(part) == FLOAT32 for part in walk(expression))


def _is_loadable(load: Load, axis: int) -> bool:
    if any(bound.index.strides[axis] for bound in load.bounds) or (load.shift and varies(load.shift, axis)):
        return False
    return load.buffer.dtype == FLOAT32 or (load.buffer.dtype in (UINT8, BOOL) and load.index.strides[axis] == 1)
