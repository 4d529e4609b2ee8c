"""The times here are made up, so that what follows from them is known. Real ones are in workspace/test_explain.py."""

import pytest

from tests.compiler.networks import Net
from workbench.explain.bottlenecks import limit_reasons, tensor_core_reasons
from workbench.explain.counting import count_work
from workbench.explain.footprint import memory_reasons
from workbench.explain.gpu_peak_rates import derived_roofs
from workbench.explain.gpus import all_gpus, gpu_named
from workbench.explain.results import Roofs
from workbench.explain.roofline import roofline_of
from workbench.explain.speedup import causes
from workbench.measure.results import LayerProfile, Memory
from workbench.targets.cuda_driver import Attributes, attributes_of
from workbench.targets.spec import EngineLayer

ROOFS = Roofs(
    device="GPU",
    origin="published",
    operations_per_s={"fp32": 1e11, "fp16": 8e11, "int8": 16e11},
    bytes_per_s=1e10,
    launch_ms=0.005,
)
MAP, WEIGHTS = 32 * 16 * 16, 32 * 32 * 9 + 32
CONVOLUTION = 2 * MAP * 32 * 9


@pytest.fixture(scope="module")
def workload():
    net = Net()
    first = net.Relu(net.same(net.input("x", [32, 16, 16]), 32, 32, name="a"), name="a_relu")
    total = net.Add(net.same(first, 32, 32, name="b"), first, name="sum")
    mean = net.Flatten(net.GlobalAveragePool(total, name="mean"), name="flat")
    return count_work(net.finish(net.dense(mean, 32, 2, name="head")))


def charted(workload, *steps, batch=1, roofs=ROOFS, engine_ms=1):
    layers = [
        step
        if isinstance(step, EngineLayer)
        else EngineLayer(name=step[0], layers=step[1], precision=step[2], ms=step[3])
        for step in steps
    ]
    profile = LayerProfile(device="GPU", layers=layers, engine_ms=engine_ms)
    return roofline_of(profile, workload, batch, roofs, is_gpu=True)


def in_fp32(workload, **options):
    steps = [("k", ["a_relu"], "fp32", 0.1), ("k", ["b"], "fp32", 0.1), ("k", ["mean"], "fp32", 0.04)]
    return charted(workload, *steps, ("k", ["head"], "fp32", 0.01), **options)


def test_a_fused_step_counts_what_crosses_its_boundary_and_takes_in_the_layers_that_no_step_names(workload):
    a, b, mean, head = in_fp32(workload, batch=4).steps
    assert (a.layers, b.layers, mean.layers) == (("a", "a_relu"), ("b", "sum"), ("mean", "flat"))
    assert a.operations == b.operations == 4 * (CONVOLUTION + MAP)
    # The residual is the step's own input, and is read once.
    assert a.bytes == b.bytes == 4 * (4 * 2 * MAP + WEIGHTS)
    assert [step.limit for step in (a, b, mean, head)] == ["arithmetic", "arithmetic", "memory", "launches"]
    assert a.floor_ms == pytest.approx(1000 * a.operations / 1e11)
    assert mean.floor_ms == pytest.approx(1000 * 4 * 4 * (MAP + 32) / 1e10)


def test_bytes_are_of_the_precision_that_a_step_ran_in_and_a_conversion_does_not_take_its_layers_work(workload):
    convert, a, b, mean, head = charted(
        workload,
        ("Reformatting CopyNode", ["a"], "fp32", 0.5),
        ("k", ["a", "a_relu"], "int8", 0.1),
        ("k", ["b", "sum"], "int8", 0.1),
        ("k", ["mean"], "fp16", 0.1),
        EngineLayer(name="k", layers=["head"], ms=0.1, operations=7, weight_bytes=10, tensor_bytes=1),
    ).steps
    assert (convert.converts, convert.operations, convert.limit, a.converts) == (True, 0, None, False)
    assert (a.bytes, b.bytes, mean.bytes) == (2 * MAP + WEIGHTS, MAP + 2 * MAP + WEIGHTS, 2 * (MAP + 32))
    assert (head.operations, head.bytes) == (7, 11)


def test_a_step_that_the_next_one_does_gives_it_its_layers(workload):
    skipped = EngineLayer(name="the next step's", layers=["a", "a_relu"], ms=0, operations=CONVOLUTION)
    (both,) = charted(workload, skipped, ("k", ["b", "sum", "mean", "head"], "fp32", 0.1)).steps
    assert {"a", "a_relu", "b"} <= set(both.layers)


def test_a_reshape_that_the_runtime_adds_costs_only_its_launch(workload):
    added = EngineLayer(name="gemm_input_reshape_token_8", layers=[], ms=0.01, tensor_bytes=10**9)
    step = charted(workload, added, ("k", ["head"], "fp32", 0.01)).steps[0]
    assert (step.limit, step.bytes) == ("launches", 0)


def test_what_a_profiler_adds_to_each_step_is_taken_off(workload):
    roofline = in_fp32(workload, engine_ms=0.218)
    assert roofline.overhead_ms == 0
    roofline = in_fp32(workload, engine_ms=0.215)
    assert [step.ms for step in roofline.steps] == pytest.approx([0.09125, 0.09125, 0.03125, 0.00125])


def test_a_cpus_memory_roof_is_that_of_the_cache_that_holds_the_engine(workload):
    roofs = ROOFS.changed(bytes_per_s_by_size={2**18: 9e10, 2**22: 4e10, 2**28: 1e10})
    rates = [in_fp32(workload, roofs=roofs, batch=batch).roofs.bytes_per_s for batch in (1, 64, 4096)]
    assert rates == [9e10, 4e10, 1e10]


def test_each_limit_has_a_sentence_with_its_layers_and_the_longest_comes_first(workload):
    arithmetic, memory, launches, far = limit_reasons(in_fp32(workload, batch=2), is_gpu=True)
    assert arithmetic.text == (
        "Arithmetic limits 2 steps with 80% of the time: a and b. That work runs at 94.5 Gop/s, 95% of the "
        "published peak of 100 Gop/s."
    )
    assert set(arithmetic.layers) == {"a", "a_relu", "b", "sum"}
    assert memory.text.startswith(
        "Memory is the nearest limit of 1 step with 16% of the time: mean. That data moves at"
    )
    assert "1.64 GB/s, 16% of the published peak of 10.0 GB/s. So it is not the peak rate" in memory.text
    near = list(limit_reasons(in_fp32(workload, batch=8), is_gpu=True))[1].text
    assert near.startswith("Memory limits 1 step") and near.endswith("faster arithmetic would not.")
    assert (launches.layers, far.layers) == (("head",), ("mean", "flat"))
    (unknown,) = limit_reasons(in_fp32(workload, roofs=None), is_gpu=True)
    assert "the peak rates of the GPU are not known. Add it with `workbench gpus --add`" in unknown.text


def test_tensor_cores_are_claimed_only_where_the_runtime_or_the_rate_shows_them(workload):
    said = EngineLayer(name="direct", layers=["head"], precision="fp16", ms=0.01, tensor_cores=False)
    roofline = charted(
        workload, ("k", ["a"], "fp16", 0.008), ("k", ["b"], "fp16", 0.1), ("k", ["mean"], "fp16", 1), said
    )
    assert [step.tensor_cores for step in roofline.steps] == ["yes", "likely", "no", "no"]
    assert [reason.layers[0] for reason in tensor_core_reasons(roofline)] == ["a", "b", "head"]
    (exact,) = tensor_core_reasons(in_fp32(workload))
    assert exact.text.startswith("Tensor cores are not used in 3 steps with 100% of the multiplications")


def test_what_holds_int8_back_is_measured_against_fp32_layer_by_layer(workload):
    low = charted(
        workload,
        ("x.q", [], "fp32", 0.2),
        ("k", ["a"], "int8", 0.15),
        ("k", ["a_relu"], "int8", 0.05),
        ("k", ["b"], "fp32", 0.08),
        ("k", ["mean", "head"], "int8", 0.02),
    )
    found = causes("int8", low.changed(steps=[s.changed(limit=None) for s in low.steps]), "fp32", in_fp32(workload))
    assert [(reason.text, reason.layers) for reason in found] == [
        ("Converting types and layouts takes 0.200 ms, 40% of the time, against none in fp32.", ()),
        ("Slower than in fp32: a, with 0.200 ms against 0.100 ms.", ("a", "a_relu")),
        ("It uses fp32 in place of int8 for 1 step with 16% of the time: b.", ("b", "sum")),
    ]


def test_a_step_that_writes_another_type_is_named_by_the_one_that_it_multiplies_in(workload):
    low = charted(workload, ("k", ["a"], "int8", 0.1), ("k", ["b"], "fp16 to fp32", 0.1), ("k", ["head"], "fp16", 0.1))
    (reason,) = causes("int8", low.changed(steps=[s.changed(limit=None) for s in low.steps]), "fp16", None)
    assert reason.text.startswith("It uses fp16 in place of int8 for 2 steps")


def test_memory_is_divided_and_the_largest_batch_is_not_overstated():
    memory = Memory(weights_bytes=50e6, activations_bytes=40e6, workspace_bytes=10e6, device_bytes=8e9)
    memory = memory.changed(largest_batch=memory.batch_that_fits(8, 5e6))  # 1,588 fit.
    division, growth = memory_reasons(memory, 8, None)
    assert "50.0 MB (50%) for weights, 40.0 MB (40%) for activations and 10.0 MB (10%) for workspace" in division.text
    assert "adds 5.00 MB of activations. The largest batch that fits the device's 8.00 GB is about 1,500" in growth.text


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("RTX 3090", Attributes("NVIDIA GeForce RTX 3090", (8, 6), 82, 1_695_000, 9_751_000, 384)),
        ("A100 40GB", Attributes("NVIDIA A100-PCIE-40GB", (8, 0), 108, 1_410_000, 1_215_000, 5120)),
        ("T4", Attributes("Tesla T4", (7, 5), 40, 1_590_000, 5_001_000, 256)),
    ],
)
def test_roofs_derived_from_a_gpus_attributes_are_its_published_ones(name, attributes):
    roofs, gpu = derived_roofs(attributes), gpu_named(name, all_gpus())
    assert roofs.operations_per_s == pytest.approx(gpu.operations_per_s, rel=0.02)
    assert roofs.bytes_per_s == pytest.approx(gpu.bandwidth_gb_s * 1e9, rel=0.01)
    assert derived_roofs(Attributes("Later", (31, 0), 1, 1, 1, 1)) is None


@pytest.mark.gpu
def test_the_driver_gives_the_attributes_that_roofs_are_derived_from():
    found = attributes_of("cuda:0")
    assert 1 <= found.multiprocessors <= 1000
    assert 1e5 < found.clock_khz < 1e7
    assert found.bus_bits % 32 == 0
