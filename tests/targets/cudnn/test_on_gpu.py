import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of, random_cnn
from tests.compiler.random_graphs import random_graph
from tests.targets.cudnn.helpers import TOLERANCES, Built, check_against_onnx_runtime, skip_below
from tests.targets.cudnn.networks import NETWORKS, transformer
from workbench.base.errors import InputError, WorkbenchError
from workbench.compiler.ir.activations import ACTIVATIONS
from workbench.targets.cudnn.backend import CudnnBackend
from workbench.targets.cudnn.tuning import remember_tuning

pytestmark = pytest.mark.gpu
# These pick the largest of several numbers, and where two are close, fp16 rightly picks another.
PICKING = ("detection_head", "segmentation")


@pytest.mark.parametrize(
    ("name", "precision", "batch"),
    [(name, *case) for name in NETWORKS for case in (("fp32", 1), ("fp32" if name in PICKING else "fp16", 3))],
)
def test_the_engine_computes_what_onnx_runtime_does(name, precision, batch, tmp_path):
    check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, batch)


@pytest.mark.parametrize("seed", range(12))
def test_random_convolutions(seed, tmp_path):
    check_against_onnx_runtime(random_cnn(seed), tmp_path, "fp16" if seed % 4 else "fp32", (1, 2, 24)[seed % 3])


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(seed, tmp_path):
    check_against_onnx_runtime(random_graph(seed), tmp_path, "fp32", (1, 3, 16)[seed % 3])


@pytest.mark.parametrize("precision", ["bf16", "fp64", "int8", "fp8"])
@pytest.mark.parametrize("name", ["policy", "residual_blocks", "mobile_blocks", "odd_convolutions", "transformer"])
def test_the_other_precisions(name, precision, tmp_path):
    if reason := CudnnBackend().probe().devices[0].cannot_run.get(precision):
        pytest.skip(reason)
    assert check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, 3).outcome.ran_in.startswith(precision)


@pytest.mark.parametrize("seed", range(6))
def test_random_convolutions_in_int8(seed, tmp_path):
    check_against_onnx_runtime(random_cnn(seed), tmp_path, "int8", (1, 2, 24)[seed % 3])


@pytest.mark.parametrize(
    ("precision", "capability"), [("fp16", "auto"), ("int8", "auto"), ("fp16", "8.0"), ("fp32", "auto")]
)
def test_each_activation_of_the_table_is_an_epilogue(precision, capability, tmp_path):
    """Tuning checks each kernel's fast form of it against the exact one."""
    skip_below("8.0")
    net = Net(opset=24)
    x = net.input("x", [32, 20, 20])
    # ONNX has Celu only in float32. The other two jump, which would turn a rounding into a large error.
    left_out = ("", "Celu", "Shrink", "ThresholdedRelu")
    rows = [row.operator for row in ACTIVATIONS.values() if row.operator not in left_out]
    # Each has a shape of its own, and so is tuned.
    operators = {op: 16 * number for number, op in enumerate(rows, 2)}
    outputs = [getattr(net, op)(net.conv(x, 32, filters, (1, 1)), name=op) for op, filters in operators.items()]
    built = check_against_onnx_runtime(net.finish(*outputs), tmp_path, precision, 3, compute_capability=capability)
    fused = {layer for step in built.outcome.layers if "generated" not in step.name for layer in step.layers}
    assert set(operators) <= fused


@pytest.mark.parametrize(("precision", "capability"), [("int8", "auto"), ("int8", "7.5"), ("fp16", "7.5")])
@pytest.mark.parametrize("name", ["split_blocks", "grouped"])
def test_slices_of_wider_tensors_and_groups(name, precision, capability, tmp_path):
    check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, 3, compute_capability=capability)


def test_int8_with_layers_pinned_to_other_precisions(tmp_path):
    pins = {"stem": "fp16", "conv_2": "fp32"}
    outcome = check_against_onnx_runtime(NETWORKS["residual_blocks"](), tmp_path, "int8", 4, pins=pins).outcome
    precisions = {
        layer: step.precision for step in outcome.layers if "generated" not in step.name for layer in step.layers
    }
    assert {layer: precisions[layer] for layer in pins} == pins and outcome.ran_in.startswith("int8, ")


def test_an_int8_layer_can_run_by_an_fp16_kernel_and_says_so(tmp_path, monkeypatch):
    for module in ("tuning", "backend"):  # Other tests write to the shared file at the same time.
        monkeypatch.setattr(f"workbench.targets.cudnn.{module}.tuning_cache", lambda: tmp_path / "cache.txt")
    model = NETWORKS["residual_blocks"]()
    lines = [
        line.split("\t") for line in (Built(model, tmp_path, "int8", 7).folder / "tuning.txt").read_text().splitlines()
    ]
    remember_tuning("".join(f"{machine}\t{shape}\tfp16 direct\t\n" for machine, shape, *_ in lines))
    outcome = check_against_onnx_runtime(model, tmp_path, "int8", 7).outcome
    assert "fp16" in outcome.ran_in and any("Run by an fp16 kernel" in note for note in outcome.notes)


def test_fp64_keeps_the_bits_that_fp32_drops(tmp_path):
    net = Net()
    y = net.MatMul(net.Add(net.input("x", [256]), 2.0**30), np.eye(256))
    x = np.full((512, 256), 0.375, np.float32)
    with Built(net.finish(net.Sub(y, 2.0**30)), tmp_path, "fp64", 512).open() as runner:
        np.testing.assert_array_equal(*runner.run({"x": x}).values(), x)


@pytest.mark.parametrize(
    ("tokens", "heads", "depth", "masked"),
    [
        (197, 2, 64, False),
        (64, 1, 128, True),
        (300, 4, 32, False),
        (7, 5, 8, True),
        (130, 2, 80, False),
        (100, 3, 64, True),
    ],
)
def test_attention(tokens, heads, depth, masked, tmp_path):
    built = check_against_onnx_runtime(transformer(tokens, heads, depth, masked), tmp_path, "fp16", 2)
    assert " attention " in (built.folder / "tuning.txt").read_text()


@pytest.mark.parametrize("depth", [32, 64])
def test_attention_gives_zeros_where_the_network_replaces_nan(depth, tmp_path):
    net = Net()
    x, mask = net.input("x", [2, 50, depth]), net.input("mask", [1, 50, 50])
    weights = net.Softmax(net.Add(net.Mul(net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])), 0.02), mask))
    model = net.finish(net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), x))
    inputs, _ = example_of(model, 3)
    inputs["mask"][0, 0, 7], inputs["mask"][1, 0, 9, 3] = -np.inf, np.nan
    with Built(model, tmp_path, "fp16", 3).open() as runner:
        (y,) = runner.run(inputs).values()
        assert " attention " in runner.engine.tuning
    assert np.argwhere(~y.any(axis=(1, 3))).tolist() == [[0, 7], [1, 9]] and np.isfinite(y).all()


def test_large_products_go_to_cublas(tmp_path):
    built = check_against_onnx_runtime(NETWORKS["products"](), tmp_path, "fp32", 64)
    assert [step.name.split()[0] for step in built.outcome.layers if "generated" not in step.name] == ["cublas"] * 3


@pytest.mark.parametrize(("precision", "expected"), [("fp32", False), ("fp16", True), ("int8", True)])
def test_steps_say_whether_they_use_tensor_cores(tmp_path, precision, expected):
    model = NETWORKS["residual_blocks"]()
    with Built(model, tmp_path, precision, 32).open() as runner:
        steps = runner.profile(example_of(model, 32)[0], 1)
    assert any(step.tensor_cores for step in steps) == expected
    assert {step.tensor_cores for step in steps if step.name in ("generated", "direct")} == {False}


def test_several_batch_sizes_in_one_engine(tmp_path):
    model = NETWORKS["residual_blocks"]()
    with Built(model, tmp_path, "fp16", 2, batches="1,9").open() as runner:
        for batch in (9, 1, 2, 9):
            inputs, expected = example_of(model, batch)
            assert_close(runner.run(inputs), expected, TOLERANCES["fp16"])
        steps = runner.profile(inputs, 1)
        assert "stem" in steps[1].layers and steps[1].ms > 0 and steps[1].precision == "fp16"
        with pytest.raises(InputError, match=r"built for \(2, .* or \(1, .* or \(9, "):
            runner.run(example_of(model, 3)[0])
        with pytest.raises(RuntimeError, match="It was built for 2, 1, 9"):
            runner.engine.select_batch(3)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("policy", "fp16"), ("residual_blocks", "fp16"), ("residual_blocks", "int8"), ("transformer", "fp16")],
)
def test_code_for_the_oldest_generation_runs_on_later_ones(name, precision, tmp_path):
    check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, 2, compute_capability="7.5")


@pytest.mark.parametrize(
    ("channels", "filters", "size", "batch", "attributes"),
    [
        (128, 200, (56, 57), 9, {"kernel": (3, 3), "pads": [1] * 4}),
        (72, 64, (9, 300), 5, {"kernel": (3, 3), "pads": [2] * 4, "dilations": [2, 2]}),
        (16, 48, (70, 70), 8, {"kernel": (5, 5)}),
        (64, 64, (20, 20), 2, {"kernel": (1, 7), "pads": [0, 3, 0, 3]}),
        (64, 64, (20, 20), 2, {"kernel": (1, 1), "pads": [1] * 4}),
        (520, 1000, (5, 5), 70, {"kernel": (1, 1)}),
        (3, 96, (99, 99), 2, {"kernel": (11, 11), "strides": [4, 4], "pads": [2] * 4}),
    ],
)
@pytest.mark.parametrize("precision", ["fp16", "int8", "fp8"])
def test_large_convolutions_with_a_residual(channels, filters, size, batch, attributes, precision, tmp_path):
    net = Net()
    x = net.input("x", [channels, *size])
    first, second = (net.conv(x, channels, filters, **attributes) for _ in range(2))
    check_against_onnx_runtime(net.finish(net.Relu(net.Add(first, second))), tmp_path, precision, batch)


@pytest.mark.parametrize(
    ("name", "precision", "kernel"),
    [("residual_blocks", "fp16", "cudnn fused"), ("residual_blocks", "int8", "mma"), ("transformer", "fp16", "mma")],
)
def test_without_autotuning_nothing_is_timed(name, precision, kernel, tmp_path):
    built = check_against_onnx_runtime(NETWORKS[name](), tmp_path, precision, 5, autotune=False)
    assert not [line for line in built.log.lines if "candidates" in line]
    assert kernel in (tmp_path / "tuning.txt").read_text()


def test_tf32(tmp_path):
    if CudnnBackend().probe().devices[0].compute_capability == "7.5":
        pytest.skip("This GPU has no tf32.")
    assert check_against_onnx_runtime(NETWORKS["residual_blocks"](), tmp_path, "tf32", 4).outcome.ran_in == "tf32"


def test_fp32_keeps_the_bits_that_tf32_drops(tmp_path):
    net = Net()
    model = net.finish(net.MatMul(net.input("x", [256]), np.eye(256)))
    x = np.full((512, 256), 1024.5, np.float32)
    with Built(model, tmp_path, "fp32", 512).open() as runner:
        np.testing.assert_array_equal(*runner.run({"x": x}).values(), x)


def test_tuning_is_cached_and_done_again_for_another_gpu(tmp_path):
    net = Net()
    model = net.finish(net.same(net.same(net.input("x", [24, 17, 29]), 24, 24), 24, 24))
    first, second = (Built(model, tmp_path / name, "fp16") for name in ("first", "second"))
    assert sum("candidates" in line for line in first.log.lines) == 1
    assert not [line for line in second.log.lines if "candidates" in line]
    tuning = second.folder / "tuning.txt"
    machine, shape, *_ = tuning.read_text().split("\t")
    inputs, expected = example_of(model, 1)
    for line in (f"Another GPU\t{shape}\tdirect\n", f"{machine}\t{shape}\tcudnn fused 9999 1=x\n"):
        tuning.write_text(line)
        with second.open() as runner:
            assert runner.engine.tuning.startswith(machine) and runner.engine.tuning != line
            assert_close(runner.run(inputs), expected, TOLERANCES["fp16"])


def test_two_engines_in_one_process_keep_apart_and_repeat_exactly(tmp_path):
    models = {name: NETWORKS[name]() for name in ("residual_blocks", "mobile_blocks")}
    runners = {name: Built(model, tmp_path / name, "fp16", 3).open() for name, model in models.items()}
    examples = {name: example_of(model, 3) for name, model in models.items()}
    firsts = {name: runner.run(examples[name][0]) for name, runner in runners.items()}
    for name, runner in list(runners.items()) * 100:
        assert_close(runner.run(examples[name][0]), firsts[name], 0)
    for name, runner in runners.items():
        assert_close(firsts[name], examples[name][1], TOLERANCES["fp16"])
        runner.close()


def test_timing_and_bad_calls(tmp_path):
    model = NETWORKS["actor_and_critic"]()
    inputs, _ = example_of(model, 2)
    runner = Built(model, tmp_path, batch=2).open()
    times = runner.time(inputs, 300)
    assert len(times) == 300 and min(times) > 0
    with pytest.raises(InputError, match="'goal' has shape"):
        runner.run(inputs | {"goal": inputs["goal"][:1]})
    runner.close()
    with pytest.raises(WorkbenchError, match="null"):
        runner.run(inputs)
    with pytest.raises(InputError, match="cuda:99"):
        Built(model, tmp_path, device="cuda:99")
