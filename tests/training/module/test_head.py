"""Finding and replacing the last layer."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.support import network
from workbench.base.errors import InputError
from workbench.network.graph import constant_of, outputs_of
from workbench.network.reference.evaluator import Reference
from workbench.training.module.head import Head, find_head, with_new_head

FLAT = "pooled = GlobalAveragePool(body)  flat = Flatten(pooled)"
SHAPES = {"first": (5, 3, 1, 1), "rows": (4, 5), "columns": (5, 4), "filters": (4, 5, 1, 1), "up": (4, 1, 2, 2)}
SHAPES |= {"bias": 4, "scale": 4, "mean": 4, "variance": 4}


def classifier(folder, head, shape):
    weights = {name: np.random.default_rng(0).uniform(0.5, 1, size) for name, size in SHAPES.items() if name in head}
    weights |= {name: sizes for name, sizes in (("row", [1, 4]), ("sizes", [1, 4, 8, 8])) if f" {name})" in head}
    weights["first"] = np.ones(SHAPES["first"])
    return network(folder, f"n (float[1,3,4,4] x) => (float{shape} y) {{ body = Conv(x, first) {head} }}", weights)


@pytest.mark.parametrize(
    ("head", "rest"),
    [
        (f"{FLAT} [head] a = Gemm<transB=1>(flat, rows, bias)  y = Softmax(a)", ()),
        (f"{FLAT} t = Transpose(rows)  [head] a = MatMul(flat, t)  y = Add(a, bias)", ()),
        ("[head] a = Conv(body, filters, bias)  b = Relu(a)  c = GlobalAveragePool(b)  y = Reshape(c, row)", ()),
        ("[head] a = Conv(body, filters)  y = BatchNormalization(a, scale, bias, mean, variance)", (4, 4)),
        ('[head] a = Conv(body, filters)  y = Resize<mode="linear">(a, , , sizes)', (8, 8)),
        ("[head] a = Conv(body, filters)  y = ConvTranspose<group=4, strides=[2,2]>(a, up)", (8, 8)),
    ],
)
def test_a_new_head_gives_the_new_classes_and_keeps_the_body(tmp_path, head, rest):
    model = classifier(tmp_path, head, [1, 4, *rest])
    assert find_head(model) == Head("head", 4)
    new = with_new_head(model, 7)
    assert (find_head(new), find_head(model)) == (Head("head", 7), Head("head", 4))
    assert outputs_of(new)[0].shape == (1, 7, *rest)
    onnx.checker.check_model(ir.to_proto(new), full_check=True)
    scores = Reference(new).run({"x": np.ones((1, 3, 4, 4), np.float32)})["y"]
    assert scores.shape == (1, 7, *rest)
    assert len(np.unique(scores[0].reshape(7, -1)[:, 0])) == 7
    assert [n.name for n in new.graph] == [n.name for n in model.graph if n.op_type != "Transpose"]
    assert (constant_of(new.graph.initializers["first"]) == 1).all()
    assert all(value.uses() for value in new.graph.initializers.values())


@pytest.mark.parametrize(
    ("layers", "shapes", "result"),
    [
        ("a = Conv(x, w)", {"w": (1, 3, 1, 1), "b": (1, 1, 1, 1)}, (1, 7, 4, 4)),
        ("f = Flatten(x)  a = MatMul(f, w)", {"w": (48, 1), "b": (1, 1)}, (1, 7)),
    ],
)
def test_a_head_with_one_channel_gets_a_bias_for_each_new_one(tmp_path, layers, shapes, result):
    weights = {name: np.ones(shape) for name, shape in shapes.items()}
    new = with_new_head(network(tmp_path, f"n (float[1,3,4,4] x) => (y) {{ {layers}  y = Add(a, b) }}", weights), 7)
    assert outputs_of(new)[0].shape == result


def test_the_seed_decides_the_new_weights(tmp_path):
    model = classifier(tmp_path, f"{FLAT} y = MatMul(flat, columns)", [1, 4])
    a, b, c = (constant_of(with_new_head(model, 2, seed=seed).graph.initializers["columns"]) for seed in (0, 0, 1))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("[b] b = Gemm<transB=1>(flat, rows)  y = Add(a, b)", "ends in 'a', 'b'"),
        ("b, c = Split<axis=1>(a)  y = Concat<axis=1>(c, b)", "after 'a' do not"),
    ],
)
def test_a_head_that_cannot_be_replaced_is_refused(tmp_path, head, message):
    with pytest.raises(InputError, match=message):
        with_new_head(classifier(tmp_path, f"{FLAT} [a] a = MatMul(flat, columns) {head}", [1, 4]), 7)
