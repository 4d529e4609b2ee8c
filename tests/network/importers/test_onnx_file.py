import numpy as np
import onnx
import pytest

from tests.support import network, write_network
from workbench import InputError
from workbench.network.builtin import SAMPLES
from workbench.network.describe.summarize import summarize
from workbench.network.graph import inputs_of, outputs_of
from workbench.network.importers.onnx_file import read_onnx, side_files
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import set_input_shape

DENSE = "g (float[N,3] x) => (float[N,2] y) { y = MatMul(x, w) }"
WEIGHTS = np.arange(6.0).reshape(3, 2)


def test_unnamed_and_duplicate_layers_get_stable_names(tmp_path):
    text = "g (float[2] x) => (float[2] y) { a = Relu(x) b = Relu(a) [twin] c = Neg(b) [twin] y = Neg(c) }"
    names = [[node.name for node in network(tmp_path, text).graph] for _ in range(2)]
    assert names[0] == names[1]
    assert len(set(names[0])) == 4
    assert names[0][2] == "twin"


@pytest.mark.parametrize("keep", [0, 1, 10, 5000, 60000, -3])
def test_a_truncated_file_is_refused(tmp_path, keep):
    (tmp_path / "cut.onnx").write_bytes((SAMPLES / "digits" / "network.onnx").read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cut\.onnx cannot be read as an ONNX network"):
        read_onnx(tmp_path / "cut.onnx")


def test_a_tensor_that_nothing_produces_is_named(tmp_path):
    with pytest.raises(InputError, match="nothing produces the tensor 'w'"):
        network(tmp_path, DENSE)


def test_the_newest_opset_is_lowered_to_one_that_runtimes_read(tmp_path):
    model = network(tmp_path, DENSE, {"w": WEIGHTS}, opset=onnx.defs.onnx_opset_version())
    assert model.opset_imports[""] == 21
    assert Reference(model).run({"x": np.ones((1, 3), np.float32)})["y"].tolist() == [[6, 9]]


def test_external_weights_are_found_from_any_folder_and_named_when_missing(tmp_path):
    path = write_network(tmp_path / "net.onnx", DENSE, {"w": WEIGHTS})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="net.data", size_threshold=0)
    model = read_onnx(path)
    assert side_files(model) == ["net.data"]
    assert Reference(model).run({"x": np.ones((1, 3), np.float32)})["y"].tolist() == [[6, 9]]
    (tmp_path / "net.data").rename(tmp_path / "gone")
    with pytest.raises(InputError, match=r"net\.data, which is missing"):
        read_onnx(path)


@pytest.mark.parametrize("spelling", [{"dim_value": 0}, {"dim_value": -1}, {"dim_param": "None"}, {}])
def test_each_spelling_of_an_open_dimension_is_open(tmp_path, spelling):
    model = onnx.load(write_network(tmp_path / "net.onnx", "g (float[1,3] x) => (float[?,?] y) { y = Relu(x) }"))
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        dimension.CopyFrom(onnx.TensorShapeProto.Dimension(**spelling))
    onnx.save(model, tmp_path / "net.onnx")
    (tensor,) = inputs_of(read_onnx(tmp_path / "net.onnx"))
    assert tensor.shape == (None, None)
    with pytest.raises(InputError, match="no fixed size"):
        tensor.sized()


def test_a_shape_fixes_open_dimensions(tmp_path):
    model = network(tmp_path, DENSE, {"w": WEIGHTS})
    with pytest.raises(InputError, match="does not fit input 'x'"):
        set_input_shape(model, "x", [5, 3, 1])
    set_input_shape(model, "x", [5, 3])
    assert outputs_of(model)[0].shape == (5, 2)


def test_the_summary_counts_weights_and_work_and_lays_layers_out_downwards():
    summary = summarize(read_onnx(SAMPLES / "digits" / "network.onnx"))
    assert summary.multiply_adds == 9 * (16 * 28**2 + 16 * 32 * 14**2 + 32 * 64 * 7**2) + 576 * 10
    assert summary.parameters == 9 * (16 + 16 * 32 + 32 * 64) + 4 * (16 + 32 + 64) + 577 * 10
    assert summary.layers[0].detail == "3×3, 1 → 16"
    boxes = summary.drawing.boxes
    assert len({box.position for box in boxes}) == len(summary.layers) + 2
    assert all(boxes[arrow.source].position[1] < boxes[arrow.target].position[1] for arrow in summary.drawing.arrows)
