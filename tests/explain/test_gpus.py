from itertools import permutations, product
from operator import ge

import numpy as np
import pytest

from tests.compiler.networks import Net, policy
from workbench import InputError, Workspace
from workbench.explain.cost_model import estimate
from workbench.explain.counting import count_work
from workbench.explain.gpus import Gpu, all_gpus, gpu_named, gpu_reported_as
from workbench.explain.kernel_times import KernelEfficiency

FIGURES = {"memory_gb": "8", "bandwidth_gb_s": 100, "fp32": 2}


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_GPUS", str(tmp_path / "gpus.json"))
    return tmp_path / "gpus.json"


@pytest.fixture(scope="module")
def convolutions():
    net = Net()
    x = net.input("x", [128, 28, 28])
    for _ in range(4):
        x = net.Relu(net.same(x, 128, 128))
    return count_work(net.finish(x))


def test_every_published_gpu_has_a_source_and_rates_in_order():
    for gpu in all_gpus():
        # GeForce cards sum fp8 in fp32, at half the rate of int8.
        rates = [rate for name, rate in gpu.operations_per_s.items() if name != "fp8"]
        assert (gpu.fp8 or 0) == pytest.approx(2 * gpu.fp16 * (float(gpu.capability) >= 8.9), rel=0.02)
        assert gpu.source and gpu.multiprocessors and rates == sorted(rates), gpu.name


def test_a_name_may_be_short_but_a_device_must_match_whole():
    table = all_gpus()
    assert gpu_named("3090", table).name == "RTX 3090"
    assert gpu_named("a10", table).name == "A10"
    with pytest.raises(InputError, match="could be several"):
        gpu_named("A100", table)
    assert gpu_reported_as("NVIDIA H100 80GB HBM3 on node2", table).name == "H100 SXM"
    assert gpu_reported_as("NVIDIA GeForce RTX 3090", table).name == "RTX 3090"
    for other in ("NVIDIA GeForce RTX 3090 Ti", "NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA H200 MIG 1g.18gb"):
        assert gpu_reported_as(other, table) is None


def test_own_gpus_add_to_the_table_or_replace_an_entry_until_they_are_removed():
    published = Workspace.gpus()
    Workspace.add_gpu("Mine", FIGURES | {"reported_as": "Orin, Orin (nvgpu)"})
    Workspace.add_gpu("rtx 3090", {"fp16": 142, "int8": ""})
    changed = gpu_named("3090", Workspace.gpus())
    assert (changed.fp16, changed.fp32, changed.int8, changed.source) == (142, 35.6, None, "")
    assert len(Workspace.gpus()) == len(published) + 1
    assert gpu_reported_as("Orin", Workspace.gpus()).memory_gb == 8
    Workspace.remove_gpu("3090")
    Workspace.remove_gpu("mine")
    assert Workspace.gpus() == published
    with pytest.raises(InputError, match="published table"):
        Workspace.remove_gpu("T4")


@pytest.mark.parametrize(
    ("name", "figures", "message"),
    [
        ("Mine", {"fp32": 2}, "needs memory_gb and bandwidth_gb_s"),
        ("Mine", FIGURES | {"fp16": "-1"}, "cannot take fp16=-1"),
        ("Mine", FIGURES | {"fp16": "nan"}, "cannot take fp16=nan"),
        ("Mine", FIGURES | {"fp61": "1"}, "Did you mean 'fp"),
        ("Mine", FIGURES | {"capability": "eight"}, "such as 8.6"),
        ("?", FIGURES, "needs a letter or a digit"),
    ],
)
def test_bad_figures_are_refused_and_nothing_is_written(own_file, name, figures, message):
    with pytest.raises(InputError, match=message):
        Workspace.add_gpu(name, figures)
    assert not own_file.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not valid JSON"),
        ("[]", "cannot be read as a table of GPUs"),
        ('{"gpus": [{"name": "X"}]}', "In entry 1 of .*memory_gb"),
    ],
)
def test_a_damaged_file_is_named_and_left_as_it_is(own_file, text, message):
    own_file.write_text(text)
    with pytest.raises(InputError, match=message):
        Workspace.add_gpu("Mine", FIGURES)
    assert own_file.read_text() == text


def test_with_perfect_kernels_the_estimate_is_the_arithmetic_at_the_rate(convolutions):
    gpu = Gpu(name="Mine", memory_gb=1, bandwidth_gb_s=1e6, fp32=1)
    found = estimate(convolutions, 10, [gpu], KernelEfficiency(arithmetic_share=1, launch_ms=0.5, tile=0))
    values, weights = 128 * 28 * 28, 4 * (128 * 128 * 9 + 128)
    assert found.operations == 10 * 4 * values * (2 * 128 * 9 + 1)
    (only,) = found.estimates
    assert only.spent_ms == pytest.approx({"arithmetic": found.operations / 1e9, "memory": 0, "launches": 2})
    # Two maps between the steps, the input and the output.
    assert only.memory_bytes == 4 * (weights + 10 * 4 * values)
    assert only.largest_batch == (2**30 - 600e6 - 4 * weights) // (16 * values)


def test_an_rtx_3090_leads_an_a100_in_true_fp32_alone_and_the_words_say_why(convolutions):
    found = estimate(convolutions, 32, all_gpus())
    fp64, fp32, tf32, fp16, _ = found.compare("3090", "A100 80GB SXM").values()
    assert fp32.startswith("In fp32 the RTX 3090 leads")
    assert "cannot use tensor cores, and its plain cores do 35.6 TFLOP/s against 19.5 TFLOP/s" in fp32
    assert all("the A100 80GB SXM leads" in sentence for sentence in (fp64, tf32, fp16))
    assert fp64.endswith("The RTX 3090 runs fp64 at 1/64 of its fp32 rate.")
    assert tf32.endswith("its tensor cores are 4.4 times as fast, 156 TFLOP/s against 35.6 TFLOP/s.")
    assert found.compare("T4", "3090")["bf16"] == "In bf16, only the RTX 3090 has a rate."


def test_a_small_policy_gains_nothing_from_a_larger_gpu():
    found = estimate(count_work(policy((4, 64, 64, 1))), 1, all_gpus())
    assert {each.limit for each in found.estimates} == {"launches"}
    assert "the two are level" in found.compare("3060", "A100 40GB")["fp32"]


@pytest.mark.parametrize("training", [False, True])
def test_a_gpu_that_is_better_in_every_way_is_never_estimated_slower(convolutions, training):
    def figures(gpu, precision):
        rates = gpu.operations_per_s
        whole = rates[precision], rates["fp32"], rates["fp16"]
        return *whole, *(rate / gpu.multiprocessors for rate in whole), gpu.bandwidth_gb_s, float(gpu.capability)

    for batch in (1, 64):
        found = estimate(convolutions, batch, all_gpus(), training=training)
        compared = set()
        for (better, worse), precision in product(permutations(found.gpus, 2), found.precisions):
            ours, theirs = (found.of(gpu.name, precision) for gpu in (better, worse))
            if ours and theirs and all(map(ge, figures(better, precision), figures(worse, precision))):
                compared.add((better.name, worse.name))
                assert ours.ms <= theirs.ms * (1 + 1e-9), (ours, theirs)
        assert ("B200", "H100 PCIe") in compared


def test_int8_gains_nothing_in_layers_that_an_int8_engine_leaves_in_fp16():
    net = Net()
    x = net.input("x", [8, 512, 64])
    attention = net.MatMul(net.Softmax(net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])), axis=-1), x)
    found = estimate(count_work(net.finish(attention)), 32, all_gpus())
    assert found.of("RTX 3090", "int8").spent_ms["arithmetic"] == found.of("RTX 3090", "fp16").spent_ms["arithmetic"]
    assert found.of("RTX 3090", "int8").ms > found.of("RTX 3090", "fp16").ms


def test_a_training_step_has_three_products_a_layer_and_four_copies_of_each_weight(convolutions):
    gpu = Gpu(name="Mine", memory_gb=1, bandwidth_gb_s=1e6, fp32=1, fp16=1, int8=1)
    found = estimate(convolutions, 10, [gpu], KernelEfficiency(arithmetic_share=1, tile=0), training=True)
    values, weights = 128 * 28 * 28, 4 * (128 * 128 * 9 + 128)
    # The first layer's input needs no gradient.
    assert found.operations == 10 * values * (11 * 2 * 128 * 9 + 4 * 2)
    single, half = found.estimates
    assert single.spent_ms["arithmetic"] == pytest.approx(found.operations / 1e9)
    # The input and the four activations are saved.
    assert single.memory_bytes == 16 * weights + 10 * 5 * 4 * values
    assert half.memory_bytes == 18 * weights + 10 * 5 * 2 * values


def test_in_training_too_an_a100_trails_an_rtx_3090_in_fp32_alone(convolutions):
    sentences = estimate(convolutions, 64, all_gpus(), training=True).compare("3090", "A100 40GB")
    assert list(sentences) == ["fp64", "fp32", "tf32", "fp16"]
    assert "the RTX 3090 leads" in sentences.pop("fp32")
    assert all("the A100 40GB leads" in sentence for sentence in sentences.values())


def test_training_pays_for_a_batch_normalization_that_inference_folds_away():
    def times(is_normalized):
        net = Net()
        x = net.same(net.input("x", [16, 64, 64]), 16, 16)
        statistics = [np.full(16, value, np.float32) for value in (1, 2, 3, 4)]
        workload = count_work(net.finish(net.BatchNormalization(x, *statistics) if is_normalized else x))
        return [estimate(workload, 256, all_gpus(), training=each).of("T4", "fp16").ms for each in (False, True)]

    (plain_run, plain_step), (run, step) = times(False), times(True)
    assert run == plain_run
    assert step > 1.5 * plain_step
