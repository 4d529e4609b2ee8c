import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, table_of
from workbench.compiler.ir.operations import Conv


def block(net, x, join=lambda net, a, b, c: (a, b, c)):
    """YOLO's: a result is split, and its halves are joined with what follows from the second."""
    a, b = net.split(net.Relu(net.conv(x, 4, 8, (1, 1))), [4, 4], 1)
    c = net.Add(b, net.Relu(net.same(b, 4, 4)))
    return net.conv(net.Concat(*join(net, a, b, c), axis=1), 12, 5, (1, 1))


def operations_of(*join, table=None):
    net = Net()
    return after("fuse_loops", net.finish(block(net, net.input("x", [4, 5, 6]), *join)), table)


def test_convolutions_write_into_the_joined_tensor():
    first, second, last, _ = operations_of()
    assert (first.pitch, second.pitch, last.pitch) == (12, 12, 5)
    assert second.x.buffer is second.epilogue.residual.buffer is first.writes and last.x.is_view


@pytest.mark.parametrize(
    "join",
    [lambda net, a, b, c: (b, a, c), lambda net, a, b, c: (a, c, b), lambda net, a, b, c: (a, b, net.Mul(c, a))],
    ids=["reordered", "apart", "from a loop"],
)
def test_other_concatenations_are_copied(join):
    assert all(each.pitch == each.filters for each in operations_of(join) if isinstance(each, Conv))


def test_a_kernel_that_cannot_leave_gaps_is_never_asked_to():
    operations = operations_of(table=table_of(features={"late_residual"}))
    assert [each.pitch for each in operations if isinstance(each, Conv)] == [8, 4, 5]
