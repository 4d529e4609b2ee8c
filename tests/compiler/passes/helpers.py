"""Running the pipeline with the interpreter after every pass, for kernels that are the IR's own operations."""

from typing import get_args

from tests.compiler.networks import assert_close, example_of, prepared
from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.operations import Attention, Contraction, Feature, Norm
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.compiler.pipeline import compile_network

FEATURES = frozenset(get_args(Feature))


def _as_it_is(operation, scope):
    scope.builder.add(operation)
    return list(operation.outputs)


def table_of(accepts=lambda _: True, features=FEATURES):
    return KernelTable([Kernel(kind, accepts, _as_it_is, features) for kind in (Contraction, Attention, Norm)])


def after(name, model, table=None, batch=2, half=False, tolerance=1e-5, example=None):
    """The operations after that pass. After every pass, the program has to compute what the model does."""
    (inputs, expected), programs = example or example_of(model, batch), {}

    def check(name, program):
        if not programs or program.operations != list(programs.values())[-1]:
            assert_close(interpret(program, inputs), expected, 5e-3 if half else tolerance)
        programs[name] = list(program.operations)

    assert compile_network(prepared(model, batch, half), table or table_of(), check).blockers() == []
    return programs[name]


def kinds(operations):
    return [type(operation).__name__ for operation in operations]


def only(kind, operations):
    (found,) = (operation for operation in operations if isinstance(operation, kind))
    return found


def attention(net, x, weigh=lambda net, scores: net.Softmax(net.Mul(scores, 0.35), axis=-1), factor=None):
    """Two heads of depth 8, on [batch, tokens, 16]. `weigh` turns the scores into weights."""
    q, k, v = (
        net.Transpose(
            net.Reshape(net.Add(net.MatMul(x, net.normal(16, 16) / 4), net.normal(16)), [0, 0, 2, 8]), perm=order
        )
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    q, k = (net.Mul(q, factor), net.Mul(factor, k)) if factor else (q, k)
    return net.Reshape(net.Transpose(net.MatMul(weigh(net, net.MatMul(q, k)), v), perm=[0, 2, 1, 3]), [0, 0, 16])
