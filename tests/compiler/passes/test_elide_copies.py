import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, kinds, only
from workbench.compiler.ir.operations import Norm


def test_a_softmax_writes_the_output_itself():
    net = Net()
    assert kinds(after("elide_copies", net.finish(net.Flatten(net.Softmax(net.input("x", [3, 5])))))) == ["Norm"]


@pytest.mark.parametrize("more", [lambda net, y: [net.Transpose(y)], lambda net, y: [y, net.Neg(y)]])
def test_an_output_in_another_order_or_with_another_reader_is_copied(more):
    net = Net()
    operations = after("elide_copies", net.finish(*more(net, net.Softmax(net.input("x", [3, 5])))))
    assert operations[-1].writes is not only(Norm, operations).writes and "Loop" in kinds(operations)
