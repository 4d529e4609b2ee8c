import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, kinds, only
from workbench.compiler.ir.operations import Norm
from workbench.compiler.kernels import KernelTable


def spelled(net, x, axis=-1, power=2.0, mean_of=None):
    centred = net.Sub(x, net.ReduceMean(mean_of or x, axes=[axis]))
    return net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, power), axes=[axis]), 0.01)))


@pytest.mark.parametrize("half", [False, True])
def test_a_normalization_that_is_written_out_becomes_one_operation(half):
    net = Net()
    y = net.Add(net.normal(12), net.Mul(spelled(net, net.input("x", [5, 12])), net.normal(12)))
    operations = after("match_norm", net.finish(net.Relu(y)), half=half)
    norm = only(Norm, operations)
    assert not any(getattr(operation, "reduction", None) for operation in operations)
    assert norm.scale and norm.bias and norm.epsilon == pytest.approx(0.01, 1e-3)
    assert {"sub", "pow", "sqrt", "div", "mul", "add_2"} <= set(norm.layers)


def test_it_takes_any_axis_and_leaves_a_scale_that_varies_across_rows():
    net = Net()
    y = net.Mul(spelled(net, net.input("x", [5, 12]), axis=1), net.normal(12))
    norm = only(Norm, after("match_norm", net.finish(y)))
    assert (norm.x.shape, norm.scale) == ((2, 12, 5), None)


@pytest.mark.parametrize("change", ["power", "mean", "target"])
def test_a_lookalike_or_a_target_with_no_kernel_is_left_alone(change):
    net = Net()
    x = net.input("x", [5, 12])
    y = spelled(net, x, power=4.0 if change == "power" else 2.0, mean_of=net.Abs(x) if change == "mean" else None)
    assert "Norm" not in kinds(after("match_norm", net.finish(y), KernelTable() if change == "target" else None))
