from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after
from workbench.compiler.kernels import KernelTable


def loops_of(net, *outputs):
    return after("fuse_loops", net.finish(*outputs), KernelTable())


def test_a_reduction_takes_in_the_loop_after_it_but_not_another_reduction():
    net = Net()
    loops = loops_of(net, net.ReduceMax(net.Relu(net.ReduceSum(net.input("x", [3, 4, 5]), [3])), axes=[2]))
    assert [(loop.shape, loop.reduction.extents) for loop in loops] == [((24,), (5,)), ((6,), (4,))]


def test_a_sum_joins_the_copy_that_a_reshape_needs():
    net = Net()
    moved = net.Reshape(net.Transpose(net.input("x", [3, 4, 32]), perm=[0, 2, 1, 3]), [0, -1])
    (loop,) = loops_of(net, net.Add(moved, net.input("skip", [384])))
    assert loop.shape == (2, 4, 3, 32)


def test_axes_are_merged_only_where_every_operand_allows_it():
    net = Net()
    (loop,) = loops_of(net, net.Add(net.input("x", [3, 4, 5]), net.normal(4, 5)))
    assert loop.shape == (6, 20)
