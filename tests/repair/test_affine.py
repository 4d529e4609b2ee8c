import numpy as np
import pytest

from tests.support import network
from workbench import InputError
from workbench.network.reference.evaluator import Reference
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace
from workbench.repair.evidence import evidence_for

MATLAB = ["com.mathworks"]
SCALING = "g (float[N,2] x) => (float[N,2] y) { h = Tanh(x) [scaling] y = com.mathworks.ScalingLayer(h, s, b) }"
STORED = {"s": [2.0, -3.0], "b": [0.5]}
X = np.array([[0.3, -1.2]], np.float32)


def replaced(model, layer, **settings):
    edit = Replace(layer=layer, replacement="affine", settings=settings)
    after = apply_edit(model, edit)
    return after, evidence_for(model, after, edit)


def test_a_scaling_layer_keeps_its_name_scale_and_bias(tmp_path):
    model = network(tmp_path, SCALING, STORED, domains=MATLAB)
    after, evidence = replaced(model, "scaling")
    assert (after.graph[-1].name, after.graph[-1].op_type, model.graph[-1].op_type) == (
        "scaling",
        "Affine",
        "ScalingLayer",
    )
    np.testing.assert_allclose(Reference(after).run({"x": X})["y"], np.tanh(X) * [2, -3] + 0.5, rtol=1e-6)
    assert (evidence.verdict, evidence.largest_difference, evidence.inputs) == ("same", 0, 256)


def test_other_numbers_are_shown_to_differ_by_how_much(tmp_path):
    _, evidence = replaced(network(tmp_path, SCALING, STORED, domains=MATLAB), "scaling", bias="0.5, 0.75")
    assert evidence.verdict == "different"
    assert evidence.largest_difference == pytest.approx(0.25, abs=1e-6)


def test_beside_a_layer_that_nothing_runs_the_definition_is_the_judge(tmp_path):
    text = """g (float[N,2] x) => (float[N,2] y) {
        [scaling] h = com.mathworks.ScalingLayer(x, s, b) y = com.mathworks.Odd(h) }"""
    _, evidence = replaced(network(tmp_path, text, STORED, domains=MATLAB), "scaling")
    assert (evidence.verdict, evidence.against) == ("same", "the layer's definition")


def test_a_placeholder_is_never_taken_for_identity_and_stays_unverified(tmp_path):
    text = "g (float[N,2,1,3] x) => (float[N,2,1,3] y) { h = Tanh(x) [unknown] y = com.mathworks.Placeholder(h) }"
    model = network(tmp_path, text, domains=MATLAB)
    with pytest.raises(InputError, match="does not hold a scale or a bias"):
        replaced(model, "unknown")
    after, evidence = replaced(model, "unknown", scale="2,4", bias=[0, 1])
    outputs = Reference(after).run({"x": np.full((1, 2, 1, 3), 100, np.float32)})["y"]
    assert outputs.ravel().tolist() == [2, 2, 2, 5, 5, 5]
    assert evidence.verdict == "unverified"


@pytest.mark.parametrize(
    ("layer", "settings", "message"),
    [
        ("scalin", {}, "Did you mean 'scaling'"),
        ("scaling", {"scale": "1,2,3"}, "scale has 3 numbers"),
        ("scaling", {"scale": "two"}, "cannot take scale=two"),
        ("scaling", {"bias": "nan"}, "cannot take bias=nan"),
        ("scaling", {"offset": "1"}, "no setting of affine named 'offset'"),
    ],
)
def test_bad_settings_are_refused(tmp_path, layer, settings, message):
    with pytest.raises(InputError, match=message):
        replaced(network(tmp_path, SCALING, STORED, domains=MATLAB), layer, **settings)
