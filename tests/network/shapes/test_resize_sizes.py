"""Sizes after Resize layers whose scales need rounding, against those that ONNX Runtime gives."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.support import network
from workbench.network.graph import shape_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import infer_shapes

WEIGHTS = {"less": [1, 1, 0.7], "pads": [0, 0, 0, 0, 0, 3], "wanted": [1.0, 1.0, 7.0]}
# Each takes x{n} of 10 values to x{m} of 10 again, by way of r{n} of 7.
LINKS = {
    "constant": "r{n} = Resize(x{n}, , less) x{m} = Pad(r{n}, pads)",
    "reshaped": "r{n} = Resize(x{n}, , less) p{n} = Pad(r{n}, pads) s{n} = Shape(p{n}) x{m} = Reshape(p{n}, s{n})",
    "computed": "s{n} = Shape(x{n}) f{n} = Cast<to=1>(s{n}) k{n} = Div(wanted, f{n}) r{n} = Resize(x{n}, , k{n}) "
    "x{m} = Pad(r{n}, pads)",
}


def chain(folder, link, count):
    body = " ".join(LINKS[link].format(n=n, m=n + 1) for n in range(count))
    return network(folder, f"g (float[1,1,10] x0) => (float[?,?,?] x{count}) {{ {body} }}", WEIGHTS)


def resized(model):
    return [shape_of(node.outputs[0]) for node in model.graph if node.op_type == "Resize"]


@pytest.mark.parametrize("link", LINKS)
def test_a_long_chain_gets_its_sizes_from_as_few_inferences_as_a_short_one(tmp_path, monkeypatch, link):
    real, calls, counts = onnx.shape_inference.infer_shapes, [], []
    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", lambda *a, **k: calls.append(1) or real(*a, **k))
    for count in (3, 30):
        calls.clear()
        model = simplify(chain(tmp_path, link, count))
        counts.append(len(calls))
        assert resized(model) == [(1, 1, 7)] * count
        (result,) = Reference(model).run({"x0": np.ones((1, 1, 10), np.float32)}).values()
        assert shape_of(model.graph.outputs[0]) == result.shape == (1, 1, 10)
        assert set(model.opset_imports) == {""} and {node.domain for node in model.graph} == {""}
    assert counts[0] == counts[1]


def test_sizes_that_onnx_has_written_into_the_file_are_mended(tmp_path):
    model = chain(tmp_path, "constant", 3)
    for node in model.graph:
        node.outputs[0].shape = None
    model = ir.from_proto(onnx.shape_inference.infer_shapes(ir.to_proto(model)))
    assert resized(model)[0] == (1, 1, 6)
    infer_shapes(model)
    assert resized(model) == [(1, 1, 7)] * 3


def test_what_a_file_rightly_declares_past_an_unknown_layer_is_kept(tmp_path):
    text = """g (float[1,1,10] x) => (float[?,?,?] y) <float[1,1,7] a, float[1,1,20] b> {
        a = Resize(x, , less) b = vendor.Odd(a) y = Resize(b, , less) }"""
    assert resized(network(tmp_path, text, WEIGHTS, domains=["vendor"])) == [(1, 1, 7), (1, 1, 14)]


def test_a_faulty_resize_leaves_the_other_layers_their_shapes(tmp_path):
    text = """g (float[1,1,10] x) => (float[?,?,?] a, float[?,?,?] b) {
        a = Resize(x, , few) b = Resize(x, , less) }"""
    assert resized(network(tmp_path, text, WEIGHTS | {"few": [0.7]}))[1] == (1, 1, 7)
