"""Generated shaders against ONNX Runtime and ONNX's own tests."""

from itertools import product

import pytest

from tests.compiler import dynamic_graphs
from tests.compiler.networks import NETWORKS, assert_close, example_of, prepared
from tests.compiler.node_tests import ONLY_ON_C, node_tests
from tests.compiler.random_graphs import random_graph
from tests.targets.c.helpers import PASSING_NODE_TESTS
from tests.targets.vulkan.helpers import check_against_onnx_runtime, first_gpu, program_of, run_together

# ONNX's expected values round each intermediate to float16, and are twice as far from exact as the fused kernel is.
ROUNDED_TOO_OFTEN = ("test_attention_4d_gqa_with_past_and_present_fp16",)
NODE_TEST_SHARES = 96
# In fp16, values that differ in fp32 can tie, and unpooling then puts the largest in another place.
CASES = [case for case in product(NETWORKS, ["fp32", "fp16"]) if case != ("segmentation", "fp16")]


@pytest.mark.sweep(1)
@pytest.mark.parametrize("portable", [False, True], ids=["own", "portable"])
@pytest.mark.parametrize(("name", "precision"), CASES)
def test_networks_of_every_kind(tmp_path, name, portable, precision):
    check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, portable=portable, autotune=False)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("seed", range(120))
def test_random_graphs(seed):
    gpu, rows, model = first_gpu(portable=seed // 2 % 4 == 1), 1 + seed // 2 % 2, random_graph(seed)
    inputs, expected = example_of(model, rows)
    (outputs,) = run_together([(program_of(prepared(model, rows), gpu), inputs)], gpu)
    assert_close(outputs, expected, 1e-4)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("share", range(NODE_TEST_SHARES))
def test_every_node_test_of_onnx_that_c_passes(share):
    names = PASSING_NODE_TESTS.read_text().split()[share::NODE_TEST_SHARES]
    tests = [node_tests()[name] for name in names if name in node_tests()]  # An older onnx lacks some.
    tests = [test.unrounded() if test.name in ROUNDED_TOO_OFTEN else test for test in tests if test.op not in ONLY_ON_C]
    gpu, wrong = first_gpu(), []
    cases = [(program_of(model, gpu), inputs) for model, inputs in (test.network() for test in tests)]
    for test, outputs in zip(tests, run_together(cases, gpu), strict=True):
        try:
            test.check(outputs)
        except AssertionError as error:
            wrong.append(f"{test.name}: {error}")
    assert tests and not wrong, "\n".join(wrong)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", [name for name, case in dynamic_graphs.CASES.items() if case.is_portable])
def test_branches_unrolled_loops_and_transforms(name):
    case, gpu = dynamic_graphs.CASES[name], first_gpu()
    program = program_of(case.prepared(), gpu)
    for inputs, expected in case.examples():
        assert_close(run_together([(program, inputs)], gpu)[0], expected, 2e-5)
