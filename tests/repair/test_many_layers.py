"""One answer for many layers, each of which has a shape only once the one before it is replaced."""

import numpy as np
import onnx
import pytest

from tests.repair.helpers import normal, run
from tests.support import network
from workbench import InputError
from workbench.network.graph import shape_of
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace

# What lies between a result r{n} and the next input x{m}. None changes a value.
BETWEEN = {
    "nothing": "x{m} = Identity(r{n})",
    "sizes": "s{n} = Shape(r{n}) f{n} = Flatten(r{n}) x{m} = Reshape(f{n}, s{n})",
    "branches": "x{m} = If(yes) <then_branch = t{n} () => (p{n}) {{ p{n} = Identity(r{n}) }}, "
    "else_branch = e{n} () => (q{n}) {{ q{n} = Neg(r{n}) }}>",
    "function": "x{m} = local.Same(r{n})",
}
FUNCTION = '<domain: "local", opset_import: ["": 17]> Same (a) => (b) { b = Identity(a) }'
DROP_FIRST = Replace(layer="odd0", replacement="slice", settings={"axis": 1, "start": 1}, all_of_kind=True)
PER_CHANNEL = Replace(layer="odd0", replacement="formula", settings={"formula": "x+[1,2]"}, all_of_kind=True)


def chain(folder, between, count):
    link = "[odd{n}] r{n} = vendor.Odd(x{n}) " + BETWEEN[between]
    body = " ".join(link.format(n=n, m=n + 1) for n in range(count))
    text = f"g (float[1,2,3,3] x0) => (float[?,?,?,?] x{count}) {{ {body} }} {FUNCTION}"
    return network(folder, text, {"yes": True}, domains=["vendor", "local"])


@pytest.mark.sweep(2)
@pytest.mark.parametrize("between", BETWEEN)
def test_each_layer_learns_its_input_and_the_work_grows_in_step(tmp_path, monkeypatch, between):
    real, sent, totals, x = onnx.shape_inference.infer_shapes, [], [], normal(1, 2, 3, 3)
    monkeypatch.setattr(
        onnx.shape_inference, "infer_shapes", lambda proto, **k: sent.append(len(proto.graph.node)) or real(proto, **k)
    )
    for count in (5, 50):
        model = chain(tmp_path, between, count)
        sent.clear()
        after = apply_edit(model, PER_CHANNEL)
        totals.append(sum(sent))
        assert shape_of(after.graph.outputs[0]) == x.shape
        np.testing.assert_allclose(run(after, x0=x), x + count * np.reshape([1, 2], (2, 1, 1)), atol=1e-4)
    assert totals[1] < 15 * totals[0]


def test_a_layer_is_refused_for_the_shape_that_those_before_it_leave(tmp_path):
    with pytest.raises(InputError, match="keeps nothing of an input of 1 × 1 × 3 × 3"):
        apply_edit(chain(tmp_path, "sizes", 3), DROP_FIRST)


def test_a_layer_in_a_branch_gives_its_shape_to_the_layers_after_the_if(tmp_path):
    text = """g (float[1,2,3,3] x, bool c) => (float[?,?,?,?] y) {
        a = If(c) <then_branch = t () => (p) { [odd0] p = vendor.Odd(x) }, else_branch = e () => (q) { q = Neg(x) }>
        y = vendor.Odd(a) }"""
    after, x = apply_edit(network(tmp_path, text, domains=["vendor"]), PER_CHANNEL), normal(1, 2, 3, 3)
    np.testing.assert_allclose(run(after, x=x, c=np.array(True)), x + np.reshape([2, 4], (2, 1, 1)), atol=1e-6)
