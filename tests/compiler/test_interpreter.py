"""The parts of the IR that no ONNX layer is lowered to yet: dimensions with bounds, and control flow."""

from functools import partial

import numpy as np
import pytest

from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.control_flow import If, While
from workbench.compiler.ir.expressions import BOOL, FLOAT32, Buffer, call
from workbench.compiler.ir.printer import text_of
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.ir.tensor import filled, view_of
from workbench.compiler.lower.operators.reductions import over


def program_of(compute, **shapes):
    program = Program([Port(name, shape, Buffer(name, FLOAT32, int(np.prod(shape)))) for name, shape in shapes.items()])
    scope = Scope(Builder(program), ("layer",), FLOAT32)
    for number, y in enumerate(compute(scope, *(view_of(port.buffer, port.shape) for port in program.inputs))):
        program.outputs.append(Port(f"y{number}", y.shape, scope.builder.write(y)))
    return program


def is_below(scope, x, limit):
    return scope.combined(lambda total: call("less", total, limit), over(scope, "add", x, [0]), dtype=BOOL)


def test_a_branch_runs_one_of_two_programs():
    def compute(scope, x):
        branches = (program_of(lambda s, x, f=f: [s.combined(partial(call, f), x)], x=(3,)) for f in ("neg", "exp"))
        output = scope.builder.allocate(scope.names, (3,), FLOAT32)
        return scope.builder.emit(If(scope.names, (output,), is_below(scope, x, 0), (x,), *branches))

    program = program_of(compute, x=(3,))
    np.testing.assert_array_equal(interpret(program, {"x": np.float32([-1, -2, 1])})["y0"], [1, 2, -1])
    np.testing.assert_allclose(interpret(program, {"x": np.float32([0, 1, 2])})["y0"], np.exp([0, 1, 2]), 1e-6)
    lines = text_of(program).splitlines()
    assert "= If(condition=bool[1] less(%1[0], 0), argument0=float32[3] %0[i0])" in lines[2]
    assert lines[3] == "  then:" and lines[5].startswith("    ") and "neg(" in lines[5] and lines[7] == "  otherwise:"


@pytest.mark.parametrize(("start", "turns"), [(1, 4), (50, 0), (0, 6)])
def test_a_loop_carries_several_values_until_its_condition_or_its_limit_ends_it(start, turns):
    def body(scope, x, count, factor):
        x = scope.builder.stored(scope.combined(partial(call, "mul"), x, factor))
        return [is_below(scope, x, 100), x, scope.combined(lambda count: call("add", count, 1), count)]

    def compute(scope, x):
        outputs = tuple(scope.builder.allocate(scope.names, shape, FLOAT32) for shape in ((2,), ()))
        arguments, nested = (
            (x, filled((), FLOAT32, 0), filled((), FLOAT32, 3)),
            program_of(body, x=(2,), count=(), factor=()),
        )
        return scope.builder.emit(While(scope.names, outputs, is_below(scope, x, 100), arguments, nested, 6))

    x, count = interpret(program_of(compute, x=(2,)), {"x": np.float32([start, start])}).values()
    assert (x.tolist(), count) == ([start * 3**turns] * 2, turns)
