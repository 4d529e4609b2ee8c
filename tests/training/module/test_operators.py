"""The table of operators against ONNX's own operator tests."""

from contextlib import suppress

import numpy as np
import onnx_ir as ir
import pytest

pytest.importorskip("torch")

import torch

from tests.compiler.node_tests import node_tests
from workbench.training.module.layer import UnsupportedForm, as_tensor
from workbench.training.module.operators.table import OPERATORS
from workbench.training.module.program import Mode, Program, Setup


def results_of(case):
    model = ir.from_proto(case.proto)
    graph = model.graph
    program = Program(graph, graph.inputs, graph.outputs, Setup(model.opset_imports[""], OPERATORS))
    inputs = [as_tensor(case.given[value.name]) for value in graph.inputs]
    mode = Mode(False, torch.device("cpu"), None)
    program(mode, *inputs)
    return program(mode, *inputs)  # By its plan.


def check(case):
    for (name, wanted), tensor in zip(case.expected.items(), results_of(case), strict=True):
        assert tuple(tensor.shape) == wanted.shape, name
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(tensor.numpy(), wanted, err_msg=name)
        else:
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(tensor.double(), wanted.astype(float), rtol, case.atol, err_msg=name)


# Tests that the table does not pass, by a part of their names.
DIFFERENT = {
    "attention_4d_fp16": "one step of fp16",
    "attention_4d_causal_fp16": "one step of fp16",
    "dft_inverse": "the test expects its own rounding error, where the answer is zero",
    "small_log_probability": "PyTorch rounds a logarithm next to zero to zero",
    "large_count_include_pad_is_1_ceil_mode_is_True": "the test counts values past the padding, unlike the reference",
    "INT4": "CastLike sees a 4-bit tensor as one of 8 bits",
}
# These have no test of one node on tensors. `test_layers.py` has them.
UNTESTED = ("Sequence", "Random", "Multinomial")


@pytest.mark.sweep(40)
@pytest.mark.parametrize("op", [op for op in OPERATORS if op == "ReverseSequence" or not any(map(op.count, UNTESTED))])
def test_an_operator_passes_onnx_s_tests_or_refuses_their_form(op):
    passed = 0
    for case in node_tests().values():
        if case.op == op and not any(part in case.name for part in DIFFERENT):
            with suppress(UnsupportedForm):
                check(case)
                passed += 1
    assert passed
