import numpy as np
import pytest

from tests.support import network, real_file, write_network
from workbench.network.reference.evaluator import Reference
from workbench.network.reference.synthetic_inputs import synthetic_inputs

SUPPRESSION = """g (float[1,6,4] boxes, float[1,1,6] scores, float[3] limits) => (int64[found,3] y) {
    a, overlap, least = Split(limits) most = Cast<to=7>(a)
    y = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
BY_RATE = """g (float[1,{size}] x, int64 rate) => (float[?,?] y) {{
    is_wide = Equal(rate, wide)
    y = If(is_wide) <then_branch = a () => (float[?,?] p) {{ p = Reshape(x, fours) }},
                     else_branch = b () => (float[?,?] q) {{ q = Reshape(x, threes) }}> }}"""


def test_each_element_of_a_setting_gets_a_value_that_its_operand_takes(tmp_path):
    model = network(tmp_path, SUPPRESSION)
    first, second = (synthetic_inputs(model, 1, seed) for seed in range(2))
    assert first["limits"].tolist() == second["limits"].tolist() == [10, 0.5, 0.25]
    assert not np.array_equal(first["scores"], second["scores"])


@pytest.mark.parametrize(("size", "is_wide", "shape"), [(8, True, (2, 4)), (9, False, (3, 3))])
def test_a_rate_picks_the_branch_that_runs(tmp_path, size, is_wide, shape):
    model = network(tmp_path, BY_RATE.format(size=size), {"wide": 16000, "fours": [2, 4], "threes": [3, 3]})
    inputs = synthetic_inputs(model, 1)
    assert (inputs["rate"] == 16000) == is_wide
    assert Reference(model).run(inputs)["y"].shape == shape


@pytest.mark.parametrize(
    ("setting", "layer"),
    [
        ("int64[1] n", "y, i = TopK(x, n)"),
        ("int64[2] n", "y = Reshape(x, n)"),
        ("float[2] n", "y = Resize(x, , n)"),
        ("int64[2] n", "y = Tile(x, n)"),
        ("int64[2,50] n", "i = Cast<to=7>(x) q = Div(i, n) y = Cast<to=1>(q)"),
    ],
)
def test_counts_sizes_and_divisors_give_a_result(tmp_path, setting, layer):
    model = network(tmp_path, f"g (float[2,50] x, {setting}) => (float[?,?] y) {{ {layer} }}")
    assert all(Reference(model).run(synthetic_inputs(model, 1, seed))["y"].size for seed in range(8))


def builds_validates_and_exports(workspace, folder):
    engine = workspace.build("ort-cpu").result()
    assert engine.build.outcome.ran_on
    (validated,) = workspace.validate().result()
    assert max(output.largest for output in validated.accuracy.outputs) < 1e-4
    workspace.export(engine.name, folder / "bundle").result()


def test_a_threshold_as_an_input_needs_no_data(tmp_path, workspace):
    workspace.set_source(write_network(tmp_path / "n.onnx", SUPPRESSION)).result()
    builds_validates_and_exports(workspace, tmp_path)


@pytest.mark.pool("real networks")
def test_silero_needs_no_data(tmp_path, workspace):
    shapes = {"input": (1, 512), "state": (2, 1, 128)}
    workspace.set_source(real_file("onnx/silero_vad_if_lstm.onnx"), shapes=shapes).result()
    builds_validates_and_exports(workspace, tmp_path)


@pytest.mark.parametrize(("penalty", "is_mask"), [(1e8, True), (2.0, False)])
def test_a_mask_of_floats_allows_everything_so_that_the_weights_show(tmp_path, penalty, is_mask):
    text = """g (float[N,4] x, float[N,4] allowed) => (float[N,4] y) {
        flipped = Mul(allowed, minus) barred = Add(flipped, one) cost = Mul(barred, penalty) y = Sub(x, cost) }"""
    inputs = synthetic_inputs(network(tmp_path, text, {"minus": -1.0, "one": 1.0, "penalty": penalty}), 3)
    assert (inputs["allowed"] == 1).all() == is_mask and np.ptp(inputs["x"]) > 1
