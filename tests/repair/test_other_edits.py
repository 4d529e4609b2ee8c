import numpy as np
import pytest

from tests.repair.helpers import blockers, edited, normal, run
from tests.support import network
from workbench import InputError
from workbench.network.graph import inputs_of, outputs_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.serialization import write_onnx
from workbench.repair.edits import Cut, Rename, SetShape

W, X = normal(3, 2), normal(5, 3)


@pytest.fixture
def model(tmp_path):
    text = """g (float[N,3] x) => (float[N,2] y) {
        h = MatMul(x, w) [relu] r = Relu(h) [odd] o = vendor.Odd(r) y = Neg(o) }"""
    return network(tmp_path, text, {"w": W}, domains=["vendor"])


def test_a_cut_after_a_relu_with_a_symbolic_batch_saves_and_reopens(model, tmp_path):
    after, evidence = edited(model, Cut(outputs=["relu"]))
    write_onnx(after, tmp_path / "cut.onnx")
    reopened = read_onnx(tmp_path / "cut.onnx")
    assert [(tensor.name, tensor.shape) for tensor in outputs_of(reopened)] == [("r", ("N", 2))]
    np.testing.assert_allclose(run(reopened, x=X), (X @ W).clip(0), 1e-5, 1e-6)
    assert (evidence.verdict, evidence.largest_difference, reopened.opset_imports) == ("same", 0, {"": 17})


def test_a_cut_can_start_inside_and_after_an_unknown_layer(model):
    middle, evidence = edited(model, Cut(inputs=["h"], outputs=["r"]))
    assert ([node.name for node in middle.graph], evidence.verdict, len(middle.graph.initializers)) == (
        ["relu"],
        "same",
        0,
    )
    tail, evidence = edited(model, Cut(inputs=["odd"]))
    assert (evidence.verdict, blockers(tail)[0].op) == ("unverified", "Input")
    tail, _ = edited(tail, SetShape(input="o", shape=("N", 2)))
    assert run(tail, o=np.ones((1, 2), np.float32)).tolist() == [[-1, -1]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Cut(), "needs a tensor"),
        (Cut(outputs=["rel"]), "Did you mean 'relu'"),
        (Cut(outputs=["x"]), "no layers"),
        (Cut(inputs=["o"], outputs=["r"]), "No layer lies between 'o'"),
        (Rename(old="h", new="z"), "no input or output named 'h'"),
        (Rename(old="x", new="w"), "already has a tensor named 'w'"),
    ],
)
def test_edits_that_make_no_sense_are_refused(model, edit, message):
    with pytest.raises(InputError, match=message):
        edited(model, edit)


def test_renaming_leaves_the_earlier_network_as_it_was(model):
    cut, _ = edited(model, Cut(outputs=["r"]))
    after, evidence = edited(cut, Rename(old="x", new="état"))
    assert (inputs_of(after)[0].name, inputs_of(cut)[0].name, evidence.verdict) == ("état", "x", "same")


def test_freeing_the_batch_mends_a_reshape_and_is_checked_sample_by_sample(tmp_path):
    text = "g (float[1,3,1] x) => (float[1,2] y) { f = Reshape(x, row) y = MatMul(f, w) }"
    model = network(tmp_path, text, {"row": [1, 3], "w": W})
    after, evidence = edited(model, SetShape(input="x", shape=("batch", 3, 1)))
    assert (evidence.verdict, outputs_of(after)[0].shape) == ("same", ("batch", 2))
    np.testing.assert_allclose(run(after, x=X[..., None]), X @ W, 1e-5, 1e-6)
    with pytest.raises(InputError, match="does not fit input 'x'"):
        edited(model, SetShape(input="x", shape=(1, 4, 1)))


def test_freeing_a_batch_that_the_layers_mix_is_shown_to_differ(tmp_path):
    model = network(tmp_path, "g (float[1,3] x) => (float[1,3] y) { y = Softmax<axis=0>(x) }")
    assert edited(model, SetShape(input="x", shape=("batch", 3)))[1].verdict == "different"
