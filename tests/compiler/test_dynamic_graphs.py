"""Control flow, counts and the rarer operators in the interpreter, against ONNX Runtime."""

from dataclasses import replace

import pytest

from tests.compiler.dynamic_graphs import CASES, Case
from tests.compiler.networks import assert_close, compiled, prepared
from tests.compiler.passes.helpers import _as_it_is, table_of
from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.roi_align import RoiAlign
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero, Scatter
from workbench.compiler.kernels import Kernel
from workbench.compiler.pipeline import compile_network

_KERNELS = [Kernel(kind, lambda _: True, _as_it_is) for kind in (NonMaxSuppression, NonZero, RoiAlign, Scatter)]
SEQUENTIAL = replace(table_of(), kernels=[*table_of().kernels, *_KERNELS], has_control_flow=True)


def reasons(case, table=SEQUENTIAL):
    return {finding.layer: finding.reason for finding in compile_network(case.prepared(), table).blockers()}


@pytest.mark.sweep(8)
@pytest.mark.parametrize("name", CASES)
def test_a_target_with_control_flow_takes_it_and_any_other_agrees_or_names_the_layer(name):
    case = CASES[name]
    sequential, plain = compile_network(case.prepared(), SEQUENTIAL), compiled(case.prepared())
    assert sequential.blockers() == []
    assert ["only the target" in finding.reason for finding in plain.blockers()][:1] == [True] * (not case.is_portable)
    for inputs, expected in case.examples():
        for compilation in (sequential, plain)[: 1 + case.is_portable]:
            assert_close(interpret(compilation.program, inputs), expected, 2e-5)


def test_a_sequence_keeps_its_type_when_the_layers_around_it_are_in_fp16():
    inputs, expected = next(CASES["sequence"].examples())
    assert_close(interpret(compiled(prepared(CASES["sequence"].model(), 1, half=True)).program, inputs), expected, 5e-3)


def test_the_code_of_a_recurrent_layer_does_not_grow_with_its_length():
    def size(length):
        case = replace(CASES["gru"], text=CASES["gru"].text.replace("[5,", f"[{length},"))
        compilation = compile_network(case.prepared(), SEQUENTIAL)
        assert compilation.blockers() == []
        return sum(len(program.operations) for program in programs_in(compilation.program))

    assert size(5000) == size(5)


_LISTED = "g (float[6] x) => (float y) { at = NonZero(x) listed = Cast<to=1>(at) %s }"
_BRANCHES = """g (float[4] x, bool up) => (float[N] y) {
    y = If(up) <then_branch = t () => (float[N] a) { %s }, else_branch = e () => (float[4] b) { b = Neg(x) }> }"""


@pytest.mark.parametrize(
    ("text", "layer", "reason"),
    [
        (_LISTED % "y = ReduceMean(listed)", "y", "works along an axis whose size depends on the data"),
        (_LISTED % "y = CumSum(listed, one)", "y", "reads a tensor whose size depends on the data"),
        (_LISTED % "y = Squeeze(listed)", "y", "squeezes"),
        (_LISTED % "own = Shape(at)  pads = Concat<axis=0>(own, own)  y = Pad(listed, pads)", "y", "pads a tensor"),
        (_LISTED % "y = Add(listed, x)", "y", "joins"),
        (_BRANCHES % "a = Slice(x, a0, a2)", "y", "One branch gives float32 of [2], and the other float32 of [4]"),
        (_BRANCHES % "a = RandomNormalLike(x)", "a", "no RandomNormalLike"),
        ("g (float[4] x) => (seq(float[4]) y) { y = SequenceConstruct(x, x) }", "y", "only inside the network"),
    ],
)
def test_what_padding_or_a_fixed_shape_would_get_wrong_is_a_finding(text, layer, reason):
    assert reason in reasons(Case(text))[layer]


def test_a_loop_that_is_too_long_to_unroll_is_a_finding_only_without_control_flow():
    case = replace(CASES["loop_that_slices_and_swaps"], weights={"five": 2000})
    assert reasons(case) == {}
    assert "2,000 turns" in reasons(case, table_of())["a"]
