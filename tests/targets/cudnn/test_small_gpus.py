"""Engines within the limits of small GPUs and MIG slices, which small_gpu.cpp puts on this machine's."""

from pathlib import Path

import pytest

from tests.compiler.networks import policy
from tests.targets.cudnn.helpers import check_against_onnx_runtime, skip_below
from tests.targets.cudnn.networks import NETWORKS, recurrent_layer
from workbench.targets.cudnn import compiler

pytestmark = pytest.mark.gpu
WRAPPED = [
    "cudaGetDeviceProperties",
    "cudaGetDeviceProperties_v2",
    "cudaLaunchKernelExC",
    "cudaOccupancyMaxPotentialClusterSize",
]


@pytest.fixture
def check_within(monkeypatch, tmp_path):
    """Tuning is cached by the number of multiprocessors, so each case has a number of its own."""

    def check(model, precision, batch, multiprocessors, cluster=1, shared_kilobytes=64, **options):
        limits = [f"-DMULTIPROCESSORS={multiprocessors}", f"-DCLUSTER={cluster}", f"-DSHARED={shared_kilobytes * 1024}"]
        wrapping = [f"-Xlinker=--wrap={name}" for name in WRAPPED]
        more, run_nvcc = (
            [*limits, *wrapping, "-Xcompiler=-fPIC", Path(__file__).with_name("small_gpu.cpp")],
            compiler._nvcc,
        )

        def link_with_limits(tools, arguments, *rest):
            return run_nvcc(tools, [*more, *arguments] if "-shared" in arguments else arguments, *rest)

        monkeypatch.setattr(compiler, "_nvcc", link_with_limits)
        built = check_against_onnx_runtime(model, tmp_path, precision, batch, **options)
        with built.open() as runner:
            tuning = runner.engine.tuning
        assert all(f" {multiprocessors} SMs" in line for line in tuning.splitlines())
        return built, tuning

    return check


@pytest.mark.parametrize(
    ("widths", "blocks", "cluster"),
    [((48, 512, 256, 12), 16, 8), ((48, 512, 256, 12), 16, 4), ((48, 256, 256, 12), 8, 2)],
)
def test_a_chain_keeps_to_the_largest_cluster_that_the_gpu_allows(widths, blocks, cluster, check_within, tmp_path):
    skip_below("9.0")
    check_within(policy(widths), "fp32", 1, multiprocessors=8, cluster=cluster)
    assert f"wb::chain<{blocks}, " in (tmp_path / "network.cu").read_text()


@pytest.mark.parametrize(("size", "batch", "kernel"), [(256, 21, "persistent"), (1024, 1, "direct")])
def test_a_recurrent_layer_on_few_multiprocessors(size, batch, kernel, check_within):
    model = recurrent_layer("LSTM", size, steps=20)
    _, tuning = check_within(model, "fp32", batch, multiprocessors=8, cluster=2, autotune=False)
    (line,) = [line for line in tuning.splitlines() if "lstm" in line]
    assert f"\t{kernel}" in line and "cluster" not in line


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize(("capability", "kilobytes", "multiprocessors"), [("7.5", 64, 10), ("8.6", 99, 12)])
def test_convolutions_in_little_shared_memory(precision, capability, kilobytes, multiprocessors, check_within):
    skip_below(capability)
    model, options = NETWORKS["residual_blocks"](), {"compute_capability": capability}
    built, _ = check_within(model, precision, 6, multiprocessors, shared_kilobytes=kilobytes, **options)
    tuned = [line for line in built.log.lines if " candidates" in line]
    assert tuned and all(" us by mma " in line for line in tuned)
