"""Evidence must not say "same" of an edit that is not."""

import numpy as np
import onnx
import pytest

from tests.repair.helpers import blockers, normal, repaired, replaced, run
from tests.support import network, write_network
from workbench import InputError
from workbench.network.importers.onnx_file import read_onnx
from workbench.repair.comparison import compare


@pytest.mark.parametrize(
    ("layers", "formula"),
    [
        ("[it] y = Clip(x, zero, six)", "relu(x)"),
        ("d = Div(x, large) [it] y = Tanh(d)", "x - x^3/3"),
        ("[it] s = Sigmoid(x) b = Mul(x, large) c = Mul(b, large) y = Concat<axis=0>(c, s)", "0*x"),
        (
            "never = Greater(six, large) y = If(never) <then_branch = t () => (float[4] p) { [it] p = Sigmoid(x) }, "
            "else_branch = e () => (float[4] q) { q = Neg(x) }>",
            "100*x",
        ),
    ],
)
def test_a_change_that_random_inputs_would_hide_is_found(tmp_path, layers, formula):
    model = network(tmp_path, f"g (float[4] x) => (float[?] y) {{ {layers} }}", {"zero": 0.0, "six": 6.0, "large": 1e4})
    assert replaced(model, "it", "formula", formula=formula)[1].verdict == "different"


def test_an_answer_that_is_right_is_the_same(tmp_path):
    model = network(tmp_path, "g (float[4] x) => (float[4] y) { [it] y = Softsign(x) }")
    assert replaced(model, "it", "formula", formula="x / (1 + abs(x))")[1].verdict == "same"


def test_infinity_is_not_nan():
    assert compare([(np.array([1, -np.inf]), np.array([1, np.nan]))], "before", 1, 1e-5).verdict == "different"


def test_the_other_spelling_of_the_standard_domain_needs_no_upgrade(tmp_path):
    proto = onnx.load(write_network(tmp_path / "n.onnx", "g (float[1,3,4] x) => (float[1,3,4] y) { y = Softmax(x) }"))
    proto.opset_import[0].domain = "ai.onnx"
    onnx.save(proto, tmp_path / "n.onnx")
    np.testing.assert_allclose(run(repaired(read_onnx(tmp_path / "n.onnx")), x=normal(1, 3, 4)).sum(-1), 1, rtol=1e-6)


def test_layers_inside_a_local_function_are_all_named_and_can_be_repaired(tmp_path):
    text = """g (float[4] x) => (float[4] y) { [call] y = local.F(x) }
        <domain: "local", opset_import: ["": 17]>
        F (a) => (c) { b = Affine<alpha=2.0>(a) c = ScaledTanh(b) }"""
    model, x = network(tmp_path, text, domains=["local"]), normal(4)
    assert all(op in blockers(model)[0].reason for op in ("Affine", "ScaledTanh"))
    np.testing.assert_allclose(run(repaired(model, "inline", "affine", "successor"), x=x), np.tanh(2 * x), 1e-6)


def test_constants_take_the_type_of_a_half_network_behind_an_unknown_layer(tmp_path):
    text = "g (float16[4] x) => (float16[4] y) { [first] a = v.Odd(x) [second] y = v.Odd(a) }"
    model, _ = replaced(network(tmp_path, text, domains=["v"]), "second", "formula", formula="2*x")
    with pytest.raises(InputError, match="float16, which cannot hold"):
        replaced(model, "first", "affine", scale=1e5)
    assert run(replaced(model, "first", "identity")[0], x=np.ones(4, np.float16)).tolist() == [2] * 4
