from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, attention, kinds, only, table_of
from workbench.compiler.ir.operations import Attention, MatMul


def test_queries_keys_and_values_come_from_one_product():
    net = Net()
    operations = after("inline_loops", net.finish(attention(net, net.input("x", [6, 16]))))
    merged, found = only(MatMul, operations), only(Attention, operations)
    assert merged.filters == 48 and {"matmul", "matmul_2", "matmul_3"} <= set(merged.layers)
    assert [(x.buffer, x.element.index.offset) for x in (found.q, found.k, found.v)] == [
        (merged.writes, start) for start in (0, 16, 32)
    ]


def test_they_stay_apart_for_a_target_that_refuses_the_wide_product():
    net = Net()
    table = table_of(lambda operation: getattr(operation, "filters", 0) < 48)
    assert (
        kinds(after("merge_projections", net.finish(attention(net, net.input("x", [6, 16]))), table)).count("MatMul")
        == 3
    )


def test_cross_attention_merges_its_keys_and_values():
    net = Net()
    x, memory = net.input("x", [3, 8]), net.input("memory", [5, 8])
    q, k, v = (net.MatMul(source, net.normal(8, 8) / 3) for source in (x, memory, memory))
    y = net.MatMul(net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), axis=-1), v)
    assert [each.filters for each in after("merge_projections", net.finish(y)) if isinstance(each, MatMul)] == [8, 16]
