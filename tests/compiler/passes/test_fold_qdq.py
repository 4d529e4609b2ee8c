import numpy as np
import pytest

from tests.compiler.networks import Net, example_of
from tests.compiler.passes.helpers import after, kinds, only
from workbench.compiler.ir.operations import Conv, MatMul
from workbench.compiler.kernels import KernelTable
from workbench.network.reference.evaluator import Reference, unoptimized

ZERO = np.uint8(77)


def rounded(net, x, zero=ZERO):
    return net.DequantizeLinear(net.QuantizeLinear(x, 2.0**-5, zero), 2.0**-5, zero)


def weights(net, *shape, zero, axis=0):
    values = net.random.integers(-127, 128, shape).astype(np.int8).view(zero.dtype)
    return net.DequantizeLinear(
        values, 2.0 ** net.random.integers(-9, -6, shape[axis]), np.full(shape[axis], zero), axis=axis
    )


def folded(model, name="fold_qdq", table=None):
    """Every scale is a power of two, so nothing is rounded on the way and the results are exact."""
    inputs = example_of(model, 2)[0]
    return after(name, model, table, tolerance=0, example=(inputs, Reference(model, unoptimized()).run(inputs)))


@pytest.mark.parametrize(("zero", "of_weights"), [(np.uint8(77), np.int8(0)), (np.int8(-3), np.uint8(128))])
def test_a_convolution_reads_bytes_adds_bytes_and_writes_bytes(zero, of_weights):
    net = Net()
    x = rounded(net, net.input("x", [4, 5, 5]), zero=zero)
    y = net.Add(net.Conv(x, weights(net, 4, 4, 3, 3, zero=of_weights), pads=[1] * 4), x)
    operations = folded(net.finish(net.QuantizeLinear(net.Relu(y), 2.0**-4, np.uint8(9))), "fuse_epilogue")
    conv = only(Conv, operations)
    assert kinds(operations) == ["Quantize", "Conv", "Loop"]
    assert conv.quantization.zero == conv.epilogue.residual_quantization.zero == (77 if zero > 0 else 125)
    assert (conv.weights.dtype, conv.writes.dtype) == (np.int8, np.uint8)


@pytest.mark.parametrize(
    ("axis", "zero", "table", "is_int8"),
    [(1, 0, None, True), (0, 0, None, False), (1, 100, None, False), (1, 0, KernelTable(), False)],
    ids=["for each filter", "for each input", "beyond int8", "no kernel"],
)
def test_a_dense_layer_is_in_int8_only_with_weights_that_allow_it(axis, zero, table, is_int8):
    net = Net()
    y = net.MatMul(rounded(net, net.input("x", [3, 8])), weights(net, 8, 8, axis=axis, zero=np.int8(zero)))
    assert bool(only(MatMul, folded(net.finish(y), table=table)).quantization) == is_int8


def test_sums_that_could_overflow_stay_in_floats():
    net = Net()
    y = net.MatMul(
        rounded(net, net.input("x", [70_000])), net.DequantizeLinear(np.full((70_000, 2), 127, np.int8), 1.0)
    )
    assert only(MatMul, after("fold_qdq", net.finish(y), tolerance=1e-3)).quantization is None


@pytest.mark.parametrize(("scale", "quantizations"), [(2.0**-5, 1), (2.0**-4, 2)])
def test_pooling_stays_in_bytes_and_equal_parameters_cancel(scale, quantizations):
    net = Net()
    y = net.MaxPool(rounded(net, net.input("x", [4, 7, 7])), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    operations = folded(net.finish(net.QuantizeLinear(y, scale, np.uint8(77))))
    assert [each.writes.dtype for each in operations if getattr(each, "reduction", None)] == [np.uint8]
    assert kinds(operations).count("Quantize") == quantizations
