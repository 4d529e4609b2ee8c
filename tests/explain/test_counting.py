import numpy as np
import pytest

from tests.compiler.networks import Net
from tests.support import network
from workbench.base.errors import InputError
from workbench.explain.counting import count_work
from workbench.explain.kernel_fusion import fused_kernels, most_live


@pytest.mark.parametrize(
    ("graph", "weights", "multiplications"),
    [
        ("(float[N,4,8,8] x) => (float y) { y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w) }", (6, 4, 3, 3), 96 * 36),
        ("(float[N,4,8,8] x) => (float y) { y = Conv<group=4>(x, w) }", (4, 1, 3, 3), 4 * 36 * 9),
        ("(float[N,4,8,8] x) => (float y) { y = ConvTranspose<strides=[2,2]>(x, w) }", (4, 6, 2, 2), 256 * 24),
        ("(float[5,3] x) => (float y) { y = Gemm<transA=1>(x, w) }", (5, 7), 3 * 5 * 7),
        ("(float[N,9,5] x) => (float y) { y = MatMul(x, w) }", (5, 7), 9 * 5 * 7),
        ('(float[N,9,5] x) => (float y) { y = Einsum<equation="...ij,jk->...ik">(x, w) }', (5, 7), 9 * 5 * 7),
        ("(float[10,1,4] x) => (float y) { y = GRU<hidden_size=4>(x, w, w) }", (1, 12, 4), 10 * 2 * 12 * 4),
    ],
)
def test_a_product_has_two_operations_for_each_multiplication(tmp_path, graph, weights, multiplications):
    graph = graph.replace("(float y)", "(float[] y)")
    workload = count_work(network(tmp_path, f"g {graph}", {"w": np.ones(weights)}))
    assert sum(node.operations for node in workload.nodes if node.kind == "product") == 2 * multiplications
    assert workload.uncounted == ()


def test_a_look_up_reads_only_its_rows_and_a_stored_level_counts_as_a_weight(tmp_path):
    text = """g (int64[N,3] x) => (float[N,3,2] y) {
        rows = Gather(table, x)  w = DequantizeLinear(levels, scale)  y = MatMul(rows, w) }"""
    weights = {"table": np.ones((1000, 8)), "levels": np.ones((8, 2), np.int8), "scale": np.array(0.5)}
    workload = count_work(network(tmp_path, text, weights))
    assert [(node.kind, node.weights) for node in workload.nodes] == [("move", 24), ("product", 16)]
    assert workload.weights == 8016


def test_work_that_depends_on_the_values_is_named_and_an_open_size_is_refused(tmp_path):
    model = network(tmp_path, "g (float[N,4] x) => (int64[2,M] y) { r = Relu(x) [where] y = NonZero(r) }")
    assert count_work(model).uncounted == ("where",)
    with pytest.raises(InputError, match="no fixed size"):
        count_work(network(tmp_path, "g (float[N,L] x) => (float[N,L] y) { y = Relu(x) }"))


def test_a_residual_block_fuses_into_its_convolutions_and_holds_three_maps_at_most():
    net = Net()
    first = net.Relu(net.same(net.input("x", [4, 8, 8]), 4, 4, name="a"), name="a_relu")
    second = net.same(net.Relu(net.same(first, 4, 4, name="b"), name="b_relu"), 4, 4, name="c")
    workload = count_work(net.finish(net.GlobalAveragePool(net.Add(second, first, name="sum"), name="mean")))
    steps = fused_kernels(workload, fuses_attention=False)
    assert [step.layers for step in steps] == [("a", "a_relu"), ("b", "b_relu"), ("c", "sum"), ("mean",)]
    assert [(len(step.reads), len(step.writes)) for step in steps] == [(1, 1), (1, 1), (2, 1), (1, 1)]
    assert most_live(workload, steps) == 3 * 256


def test_fused_attention_keeps_its_scores_out_of_memory():
    net = Net()
    x = net.input("x", [50, 8])
    keys = net.MatMul(x, net.normal(8, 8))
    scores = net.Softmax(net.MatMul(x, net.Transpose(keys, perm=[0, 2, 1])), axis=-1)
    workload = count_work(net.finish(net.MatMul(scores, x)))
    assert most_live(workload, fused_kernels(workload, fuses_attention=True)) == 400
    assert most_live(workload, fused_kernels(workload, fuses_attention=False)) == 2 * 2500
