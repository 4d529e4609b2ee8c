import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after
from workbench.compiler.kernels import KernelTable


def layers_of(finish):
    net = Net()
    y = finish(net, net.Tanh(net.input("x", [2, 4, 6])))
    return [operation.layers for operation in after("inline_loops", net.finish(y), KernelTable())]


def test_a_result_is_computed_where_it_is_read_through_views_and_padding():
    def finish(net, y):
        y = net.Exp(net.Pad(net.Transpose(y, perm=[0, 1, 3, 2]), [0, 0, 1, 2, 0, 0, 2, 1]))
        return net.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4)

    assert layers_of(finish)[0] == ("tanh", "transpose", "pad", "exp", "maxpool")


@pytest.mark.parametrize(
    "finish",
    [
        lambda net, y: net.Add(net.Exp(y), net.Sin(y)),
        lambda net, y: net.Add(net.Unsqueeze(y, [1]), net.normal(3, 1, 1, 1)),
        lambda net, y: net.Gather(y, [0, 3, 1, 5, 4, 0, 0, 2, 5, 1], axis=3),
    ],
    ids=["two readers", "broadcast", "looked up"],
)
def test_a_result_that_would_be_computed_twice_is_stored(finish):
    assert layers_of(finish)[0] == ("tanh",)


def test_the_indices_of_a_pooling_are_kept_as_bytes():
    net, window = Net(), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, places = net.several("MaxPool", 2, net.input("x", [2, 4, 4]), **window)
    operations = after("fuse_loops", net.finish(net.MaxUnpool(pooled, places, **window)))
    assert {operation.writes.dtype.name for operation in operations} == {"float32", "uint8"}
