"""What is fused after the kernels are chosen: conversions, residual sums, moved rows and constant loops."""

import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of
from tests.targets.cudnn.helpers import check_against_onnx_runtime
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import as_written, assert_same_but_for_ties, linear, written
from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.program import Loop
from workbench.precision.formats import QUANTIZED
from workbench.targets.cudnn.attention import Attention
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.stem import Stem

WIDTH = 96


def normalized(net, x):
    # Channels of very different sizes have int8 smooth them.
    return net.LayerNormalization(x, np.exp(net.normal(WIDTH)), net.normal(WIDTH) / 4)


def attention(net, x, mask=None):
    q, k, v = (
        net.Transpose(net.Reshape(linear(net, x, WIDTH, WIDTH), [0, 0, 3, 32]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = net.MatMul(net.Mul(q, 0.02), k)
    y = net.MatMul(net.Softmax(scores if mask is None else net.Add(scores, mask), axis=-1), v)
    return linear(net, net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH]), WIDTH, WIDTH)


def encoder(normalizes_first, activation):
    net = Net(opset=20)

    def feed_forward(x):
        return linear(net, getattr(net, activation)(linear(net, x, WIDTH, 160)), 160, WIDTH)

    x = net.input("x", [50, WIDTH])
    x = x if normalizes_first else normalized(net, x)
    for branch in (lambda x: attention(net, x), feed_forward):
        x = net.Add(x, branch(normalized(net, x))) if normalizes_first else normalized(net, net.Add(x, branch(x)))
    return net.finish(normalized(net, x) if normalizes_first else x)


def shifted_windows():
    """Swin's block, on an image of 2 by 2 windows of 5 by 5 pixels."""
    net = Net()

    def rolled(x, by):
        for axis in (1, 2):
            x = net.Concat(net.Slice(x, [by], [10], [axis]), net.Slice(x, [0], [by], [axis]), axis=axis)
        return x

    def regrouped(x, shape, after):
        return net.Reshape(net.Transpose(net.Reshape(x, [-1, *shape, WIDTH]), perm=[0, 1, 3, 2, 4, 5]), after)

    x = linear(net, net.input("x", [10, 10, 32]), 32, WIDTH)
    y = attention(net, regrouped(rolled(normalized(net, x), 2), (2, 5, 2, 5), [-1, 25, WIDTH]), net.normal(3, 25, 25))
    x = net.Add(x, rolled(regrouped(y, (2, 2, 5, 5), [-1, 10, 10, WIDTH]), 8))
    return net.finish(net.Add(x, linear(net, normalized(net, x), WIDTH, WIDTH)))


def upsampled_and_joined():
    net = Net()
    fine = net.same(net.input("x", [16, 12, 12]), 16, 32)
    coarse = net.conv(fine, 32, 64, (2, 2), strides=[2, 2])
    joined = net.Concat(net.Resize(coarse, None, [1.0, 1.0, 2.0, 2.0]), fine, axis=1)
    return net.finish(net.conv(joined, 96, 32, (1, 1)))


def steps_of(model, precision):
    inputs, exact = example_of(model, 2)
    model = written(model, precision, 2)
    expected, compilation = as_written(model, inputs) if precision in QUANTIZED else None, compile_for_cudnn(model)
    assert compilation.blockers() == []
    actual = interpret(compilation.program, inputs, meaning_of)
    assert_same_but_for_ties(actual, expected, precision) if expected else assert_close(actual, exact, 5e-3)
    return compilation.program.operations


def passes_over_memory(steps, count):
    return [step for step in steps if isinstance(step, Loop) and not step.reduction and step.writes.count >= count]


ENCODERS = [(True, "Gelu", "int8"), (False, "Gelu", "fp8"), (False, "Relu", "int8"), (True, "Relu", "fp8")]


@pytest.mark.parametrize(("normalizes_first", "activation", "precision"), ENCODERS)
def test_no_pass_of_a_quantized_transformer_only_converts_or_adds(normalizes_first, activation, precision):
    steps = steps_of(encoder(normalizes_first, activation), precision)
    assert [step.x.dtype for step in steps if hasattr(step, "requantization")] == [np.uint8] * 4
    # One marks the samples that had a NaN.
    assert passes_over_memory(steps, 50 * WIDTH) == steps[-1:]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_normalizations_shift_swins_windows_and_add_its_residual(precision):
    steps = steps_of(shifted_windows(), precision)
    first, second = (step for step in steps if isinstance(step, RowNorm))
    between = steps[steps.index(first) : steps.index(second)]
    assert first.places and second.source and second.stores_x and not passes_over_memory(between, 1)
    assert [step.mask.buffer.data.size for step in steps if isinstance(step, Attention)] == [3 * 25 * 32]


def test_an_upsampling_is_done_by_the_concatenation_that_reads_it():
    counts = [step.writes.count for step in passes_over_memory(steps_of(upsampled_and_joined(), "fp16"), 1)]
    assert 2 * 144 * 96 in counts and 2 * 144 * 64 not in counts


@pytest.mark.gpu
@pytest.mark.parametrize(("normalizes_first", "activation", "precision"), ENCODERS)
def test_quantized_transformers_on_a_gpu(normalizes_first, activation, precision, tmp_path):
    check_against_onnx_runtime(encoder(normalizes_first, activation), tmp_path, precision, 3)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [shifted_windows, upsampled_and_joined])
def test_moved_rows_on_a_gpu(make, tmp_path):
    check_against_onnx_runtime(make(), tmp_path, "fp16", 3)


def pooled_stem(size, **pooling):
    net = Net()
    x = net.Relu(net.conv(net.input("x", [3, *size]), 3, 64, (7, 7), strides=[2, 2], pads=[3] * 4))
    return net.finish(net.same(net.MaxPool(x, **{"kernel_shape": [3, 3], "strides": [2, 2]} | pooling), 64, 16))


STEMS = [((33, 64), {"pads": [1] * 4}), ((36, 30), {"ceil_mode": 1}), ((20, 35), {})]


@pytest.mark.parametrize(("size", "pooling"), [*STEMS, ((20, 20), {"kernel_shape": [2, 2]})])
def test_an_int8_stem_does_the_pooling_of_3_by_3_after_it(size, pooling):
    steps = steps_of(pooled_stem(size, **pooling), "int8")
    assert any(isinstance(step, Stem) for step in steps) == ("kernel_shape" not in pooling)


def test_a_softmax_over_channels_is_one_kernel():
    net = Net()
    model = net.finish(net.Softmax(net.same(net.input("x", [16, 16, 16]), 16, 24), axis=1))
    assert [step.length for step in steps_of(model, "fp16") if isinstance(step, RowNorm)] == [24]


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "pooling"), STEMS)
def test_pooled_stems_on_a_gpu(size, pooling, tmp_path):
    built = check_against_onnx_runtime(pooled_stem(size, **pooling), tmp_path, "int8", 3)
    assert any(" rows " in layer.name for layer in built.outcome.layers)
