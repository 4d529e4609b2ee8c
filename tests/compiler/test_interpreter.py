"""The parts of the IR that no ONNX layer is lowered to yet: dimensions with bounds, and control flow."""

from functools import partial

import numpy as np
import pytest

from tests.compiler.passes.helpers import table_of
from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.control_flow import If, While
from workbench.compiler.ir.dimensions import Symbol
from workbench.compiler.ir.expressions import BOOL, FLOAT32, Buffer, call
from workbench.compiler.ir.index import NotAffine
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.printer import text_of
from workbench.compiler.ir.program import Loop, Port, Program
from workbench.compiler.ir.tensor import constant_tensor, filled, view_of
from workbench.compiler.lower.operators.linear import multiplied
from workbench.compiler.lower.operators.reductions import over
from workbench.compiler.pipeline import run_passes

TOKENS = Symbol("tokens", 1, 9)
WEIGHTS = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)


def program_of(compute, **shapes):
    program = Program([Port(name, shape, Buffer(name, FLOAT32, int(np.prod(shape)))) for name, shape in shapes.items()])
    scope = Scope(Builder(program), ("layer",), FLOAT32)
    for number, y in enumerate(compute(scope, *(view_of(port.buffer, port.shape) for port in program.inputs))):
        program.outputs.append(Port(f"y{number}", y.shape, scope.builder.write(y)))
    return program


def self_attention(scope, x):
    scores = multiplied(scope, multiplied(scope, x, constant_tensor("weights", WEIGHTS)), x)
    output = scope.builder.allocate(scope.names, scores.shape, FLOAT32)
    (weights,) = scope.builder.emit(Norm(scope.names, (output,), "softmax", scores, (2,)))
    y = scope.combined(partial(call, "tanh"), multiplied(scope, weights, x.moved(1, 2)))
    return [y, over(scope, "add", y, [0, 1])]


@pytest.mark.parametrize("tokens", [1, 4, 9])
def test_one_program_runs_at_each_size_and_never_reads_its_padding(tokens):
    x = np.random.default_rng(tokens).standard_normal((2, tokens, 4)).astype(np.float32)
    powers = np.exp(x @ WEIGHTS.T @ x.swapaxes(1, 2))
    expected = np.tanh(powers / powers.sum(axis=2, keepdims=True) @ x)
    program, checked = program_of(self_attention, x=(2, TOKENS, 4)), []

    def check(name, program):
        y, total = interpret(program, {"x": x}).values()
        np.testing.assert_allclose(y, expected, atol=1e-5)
        np.testing.assert_allclose(total.ravel(), expected.sum(axis=(0, 1)), atol=1e-5)
        checked.append(name)

    # These kernels take no symbols, so everything becomes loops.
    run_passes(program, table_of(features=set()), check)
    assert checked[-1] == "fuse_loops" and all(isinstance(operation, Loop) for operation in program.operations)
    assert "Loop[2, tokens=1:9, 4]" in text_of(program)


@pytest.mark.parametrize("sizes", [(10, 10), (0, 0), (3, 4)])
def test_a_size_outside_the_bounds_or_unlike_another_is_an_error(sizes):
    program = program_of(lambda scope, a, b: [scope.combined(partial(call, "add"), a, b)], a=(TOKENS,), b=(TOKENS,))
    with pytest.raises(ValueError, match="tokens=1:9"):
        interpret(program, {name: np.zeros(size) for name, size in zip("ab", sizes, strict=True)})


def test_an_axis_with_a_symbol_is_never_merged_or_split():
    x = view_of(Buffer("x", FLOAT32, 72), (2, TOKENS, 4))
    assert x.reshaped((2, TOKENS, 2, 2)).element.index.strides == (36, 4, 2, 1)
    for shape in ((18, 4), (2, 3, 3, 4), (2, 9, 4), (TOKENS, 2, 4)):
        with pytest.raises(NotAffine):
            x.reshaped(shape)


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
