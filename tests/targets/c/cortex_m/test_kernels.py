"""The kernels and the integer loops, on both cores under QEMU."""

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS, Net, assert_close, example_of
from tests.compiler.node_tests import node_tests
from tests.compiler.random_graphs import random_graph
from tests.targets.c.cortex_m.helpers import INTEGER_ONLY, OnBoard, QuantizedNet, assert_within_a_step, need_tools
from tests.targets.c.helpers import PASSING_NODE_TESTS
from workbench.targets.c.cortex_m.cores import CORES
from workbench.targets.c.cortex_m.program import compile_for_core
from workbench.targets.c.cortex_m.runner import EmulatedRunner
from workbench.targets.c.cortex_m.sources import write_sources
from workbench.targets.c.cortex_m.toolchain import compile_firmware
from workbench.targets.c.spec import COptions

# Channels, filters, groups, kernel, and the other attributes.
LAYERS = (
    (3, 7, 1, (3, 3), {"pads": [1] * 4}),
    (8, 70, 1, (1, 1), {}),
    (1, 5, 1, (5, 4), {"pads": [4, 1, 0, 5], "strides": [2, 1]}),
    (20, 33, 1, (3, 2), {"pads": [0, 1, 1, 0], "strides": [2, 2]}),
    (8, 6, 2, (3, 3), {"pads": [2] * 4, "dilations": [2, 2]}),
    (5, 10, 5, (2, 3), {"pads": [1] * 4}),
    (19, 19, 19, (3, 3), {"pads": [1] * 4}),
    (3, 3, 3, (5, 3), {"pads": [3, 0, 1, 4], "strides": [2, 1], "dilations": [1, 2]}),
    (16, 16, 16, (3, 3), {"strides": [2, 2]}),
    (4, 9, 1, (7, 9), {}),
)
SOFT_FLOAT = {"cortex-m4": "-mfloat-abi=soft", "cortex-m55": "-mcpu=cortex-m55+nofp"}


def random_layers(seed):
    random = np.random.default_rng(seed)
    for _ in range(12):
        groups = int(random.choice([1, 1, 1, 2, 3, 11, 24]))
        channels, filters = (groups * int(x) for x in ((1, 1) if groups > 3 else random.integers(1, 40, 2)))
        pads, strides, dilations = (random.integers(*each).tolist() for each in ((0, 4, 4), (1, 4, 2), (1, 3, 2)))
        attributes = {"pads": pads, "strides": strides, "dilations": dilations}
        yield channels, filters, groups, tuple(random.integers(1, 5, 2).tolist()), attributes


def int8_layers(layers):
    net = QuantizedNet()
    for number, (channels, filters, groups, kernel, attributes) in enumerate(layers):
        shape = (filters, channels // groups, *kernel)
        y = net.weighted("Conv", net.given(channels, 7, 9), shape, group=groups, **attributes)
        net.gives(net.Clip(y, -0.5, 1.5) if number % 2 else y)
    net.gives(net.weighted("Gemm", net.given(37), (67, 37), transB=1))
    net.gives(net.Relu(net.weighted("Conv", net.given(6, 21), (5, 6, 3), strides=[2])))
    return net


def between_layers():
    net = QuantizedNet()
    a, b = net.given(6, 8, 10), net.given(6, 8, 10, scale=0.0171, zero=30)
    gate, slopes = net.given(6, 1, 1, scale=0.05), net.normal(6, 1, 1)
    for y in (
        net.Relu(net.Add(a, b)),
        net.Sub(a, net.Mul(b, 0.3)),
        net.Mul(a, b),
        net.Max(a, b),
        net.Mul(a, net.Sigmoid(gate)),
        net.HardSwish(a),
        net.Mul(b, net.Sigmoid(b)),
        net.PRelu(a, slopes),
        net.Add(net.Mul(a, slopes), net.normal(6, 1, 1)),
        net.MaxPool(a, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        net.AveragePool(b, kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4),
        net.Concat(a, b, axis=1),
        net.Pad(net.Transpose(b, perm=[0, 2, 3, 1]), [0, 1, 0, 2, 0, 0, 3, 0]),
        net.Resize(a, None, [1.0, 1, 2, 2], mode="nearest"),
        net.Resize(b, None, [1.0, 1, 2, 1.5], mode="linear"),
    ):
        net.gives(y)
    net.gives(net.GlobalAveragePool(a), 0.004)
    net.gives(net.Softmax(net.given(5, 12, scale=0.031)), 1 / 256, -128)
    return net


def check_in_int8(net, folder, core, batch=1):
    model = net.done()
    engine, (inputs, expected) = OnBoard(model, folder, core, batch=batch, int8_io=True), example_of(model, batch)
    assert INTEGER_ONLY in engine.outcome.notes
    assert_within_a_step(engine.run(inputs), expected, net.steps)
    return engine


@pytest.mark.parametrize("core", CORES)
def test_int8_layers_of_odd_shapes_are_within_a_step(tmp_path, core):
    check_in_int8(int8_layers(LAYERS), tmp_path, core, batch=2)


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("core", CORES)
def test_layers_with_no_weights_stay_in_integers(tmp_path, core):
    check_in_int8(between_layers(), tmp_path, core)


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("core", CORES)
def test_int8_layers_of_random_shapes_need_no_library_and_no_fpu(tmp_path, core, seed):
    engine = check_in_int8(int8_layers(random_layers(seed)), tmp_path, core, batch=1 + seed % 3)
    assert engine.outside_calls(SOFT_FLOAT[core]) <= {"memcpy", "memset"}


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("core", CORES)
def test_float_layers_need_no_library(tmp_path, core, seed):
    net, outputs = Net(), []
    for channels, filters, groups, kernel, attributes in random_layers(seed) if seed else LAYERS:
        y = net.conv(net.input(net.tensor_name("x"), [channels, 7, 9]), channels, filters, kernel, groups, **attributes)
        outputs.append((net.Relu, net.Tanh, net.Elu, net.Identity)[len(outputs) % 4](y))
    model = net.finish(*outputs)
    engine, (inputs, expected) = OnBoard(model, tmp_path, core, batch=2), example_of(model, 2)
    assert_close(engine.run(inputs), expected, 1e-5)
    assert engine.outside_calls() <= {"memcpy", "memset"}


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_in_fp32(tmp_path, name):
    model, core = NETWORKS[name](), list(CORES)[len(name) % 2]
    inputs, expected = example_of(model, 2)
    assert_close(OnBoard(model, tmp_path, core, batch=2).run(inputs), expected, 1e-4)


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_in_int8(tmp_path, seed):
    """A step of difference in one layer grows in the next, so most values have to agree and not all."""
    net_model, core = random_graph(seed), list(CORES)[seed % 2]
    is_weighted = any(node.op_type in ("Conv", "Gemm") for node in net_model.graph)
    options = {"precision": "int8", "int8_io": seed % 4 < 2} if is_weighted else {}
    engine = OnBoard(net_model, tmp_path, core, samples=example_of(net_model, 8)[0], **options)
    inputs = example_of(net_model, 1)[0]
    actual = engine.run(inputs)
    for name, expected in engine.expected(inputs).items():
        errors = np.abs(actual[name] - expected) / np.abs(expected).max()
        assert errors.mean() < 1e-3, name
        assert errors.max() < 0.05, name


@pytest.mark.sweep(1)
@pytest.mark.parametrize("core", CORES)
def test_a_calibrated_network_with_gates_and_branches_is_integer_only(tmp_path, core):
    net = Net()
    x = net.conv(net.Mul(net.Sub(net.input("image", [3, 13, 11]), net.normal(3, 1, 1)), 0.5), 3, 10, strides=[2, 1])
    y = net.Add(net.Mul(net.same(net.HardSwish(x), 10, 10, group=10), abs(net.normal(10, 1, 1))), net.normal(10, 1, 1))
    y = net.Mul(net.conv(y, 10, 10, (1, 1)), net.normal(10, 1, 1))
    y = net.Mul(y, net.Sigmoid(y))
    gate = net.conv(net.Relu(net.conv(net.GlobalAveragePool(y), 10, 3, (1, 1))), 3, 10, (1, 1))
    x = net.Relu(net.Add(x, net.conv(net.Mul(y, net.HardSigmoid(gate)), 10, 10, (1, 1))))
    x = net.Concat(net.MaxPool(x, kernel_shape=[2, 2]), net.LeakyRelu(net.conv(x, 10, 7, (2, 2))), axis=1)
    scores = net.dense(net.ReduceMean(x, axes=[2, 3], keepdims=0), 17, 5)
    model = net.finish(net.Softmax(scores), net.Tanh(scores))
    inputs, exact = example_of(model, 4)
    engine = OnBoard(model, tmp_path, core, "int8", batch=4, samples=inputs, plain=True, int8_io=True)
    assert INTEGER_ONLY in engine.outcome.notes
    actual = engine.run(inputs)
    assert_close(actual, engine.expected(inputs), 0.02)
    assert_close(actual, exact, 0.05)


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("part", range(8))
def test_one_of_onnx_s_node_tests_for_each_operator(tmp_path, part):
    need_tools()
    passing, core = set(PASSING_NODE_TESTS.read_text().split()), list(CORES.values())[part % 2]
    by_operator = {test.op: test for name, test in sorted(node_tests().items()) if name in passing}
    for test in list(by_operator.values())[part::8]:
        (folder := tmp_path / test.name).mkdir()
        model, inputs = test.network()
        write_sources(compile_for_core(model, core), folder, COptions(), core, {"inputs": {}, "outputs": {}})
        compile_firmware(folder, "network", core)
        with EmulatedRunner(folder) as runner:
            test.check(runner.run(inputs))
