"""ONNX's own operator tests, as networks that a generating target is given."""

import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import simplify

# Inputs that exporters write as constants, and that decide a shape or a table. The tests feed them while running.
SETTINGS = {"axes", "axis", "starts", "ends", "steps", "pads", "split", "repeats", "shape", "roi", "scales", "sizes"}
SETTINGS |= {"K", "depth", "output_shape", "training_mode", "size", "start", "limit", "delta"}
SETTINGS |= {"dft_length", "frame_step", "frame_length", "image_shape", "block_shape", "target_type", "M"}
SETTINGS |= {"num_mel_bins", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"}
# Their expected values are one draw of a random generator.
RANDOM = ("bernoulli", "training_dropout")
# In their tests, the size of an output depends on the data.
ONLY_ON_C = ("Compress", "Loop", "NonMaxSuppression", "NonZero")
# ONNX computes their expected values in float32, and has 2e-7 where the answer is 0. They are computed in float64 here.
NOISY = ("test_dft_inverse", "test_dft_inverse_opset19")


@dataclass(frozen=True)
class NodeTest:
    name: str
    op: str
    proto: onnx.ModelProto
    given: dict
    expected: dict
    rtol: float
    atol: float

    def network(self):
        """The model as a backend receives it, and its inputs."""
        model, inputs = ir.from_proto(self.proto), dict(self.given)
        node = model.graph[0]
        node.name = "layer"
        formal = onnx.defs.get_schema(node.op_type, model.opset_imports[""]).inputs
        for value, parameter in zip(node.inputs, formal, strict=False):
            if (
                value is not None
                and value.name in inputs
                and (parameter.name in SETTINGS or self.op == "ConstantOfShape")
            ):
                model.graph.inputs.remove(value)
                value.const_value = ir.tensor(inputs.pop(value.name), name=value.name)
                model.graph.register_initializer(value)
        model = simplify(model)
        fold_constants(model)
        return model, inputs

    def unrounded(self):
        """Expecting what ONNX's reference gives in float64. For a kernel that keeps its intermediates in float32."""
        given = {name: x.astype(np.float64) if x.dtype == np.float16 else x for name, x in self.given.items()}
        exact = ReferenceEvaluator(self.proto).run(list(self.expected), given)
        pairs = zip(self.expected.items(), exact, strict=True)
        return replace(self, expected={name: y.astype(wanted.dtype) for (name, wanted), y in pairs})

    def check(self, outputs):
        assert list(outputs) == list(self.expected)
        for name, wanted in self.expected.items():
            actual = outputs[name]
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), name
            if wanted.dtype.kind in "iub":
                np.testing.assert_array_equal(actual, wanted, err_msg=name)
            else:
                # As ONNX's own runner, which allows bfloat16 two of its steps.
                rtol = max(self.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else self.rtol
                np.testing.assert_allclose(actual.astype(float), wanted.astype(float), rtol, self.atol, err_msg=name)


@cache
def node_tests():
    """By name, those of one standard operator on tensors. It takes some seconds to make them."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    tests = {}
    for case in cases:
        graph, (given, expected) = case.model.graph, case.data_sets[0]
        if len(graph.node) != 1 or graph.node[0].domain or "_expanded" in case.name:
            continue
        if any(word in case.name for word in RANDOM) or not all(
            v.type.HasField("tensor_type") for v in (*graph.input, *graph.output)
        ):
            continue
        arrays = [_by_name(values, data) for values, data in ((graph.input, given), (graph.output, expected))]
        if case.name in NOISY:
            x, (name,) = arrays[0]["x"], arrays[1]
            exact = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
            arrays[1][name] = np.stack([exact.real, exact.imag], -1).astype(x.dtype)
        tests[case.name] = NodeTest(case.name, graph.node[0].op_type, case.model, *arrays, case.rtol, case.atol)
    return tests


def _by_name(values, data):
    arrays = (onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in data)
    return {value.name: array for value, array in zip(values, arrays, strict=True)}
