"""Every target keeps state alike. `ort-cuda` and `tensorrt` run on their stand-ins where there is no GPU."""

import subprocess

import numpy as np
import pytest

from tests.state.networks import by_hand, recurrent, steps_for, tied
from tests.support import write_network
from tests.targets.cudnn.helpers import Built, needs_nvcc
from tests.targets.engines import build
from tests.targets.ort_cuda.test_backend import gpu  # noqa: F401
from tests.targets.tensorrt.conftest import board, rtx  # noqa: F401
from workbench import InputError, WorkbenchError
from workbench.targets.backend import load_backend
from workbench.targets.registry import target_named

TARGETS = [
    "ort-cpu",
    "c",
    pytest.param("vulkan", marks=pytest.mark.sweep(1)),
    "ort-cuda on a stand-in",
    "tensorrt on a stand-in",
    *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cudnn", "ort-cuda", "tensorrt-rtx")),
]


def engine_on(request, name, model, folder, batch=1, precision="fp32"):
    name, _, stand_in = name.partition(" ")
    if stand_in:
        request.getfixturevalue("gpu" if name == "ort-cuda" else "board")
    target = target_named(name)
    if name in ("vulkan", "tensorrt-rtx") and not (found := load_backend(target).probe()).devices:
        pytest.skip(found.missing)
    options = {"autotune": False} if target.generates_code else {"allow_cpu": True} if name == "ort-cuda" else {}
    return build(model, target, folder / "engine", precision, batch, **options)


@pytest.mark.parametrize("target", TARGETS)
def test_streams_keep_their_own_state_and_reset_alone_or_together(request, tmp_path, target):
    path, steps = recurrent(tmp_path), steps_for(8, streams=3)
    expected, later = by_hand(path, steps), by_hand(path, steps[5:])
    with engine_on(request, target, tied(path), tmp_path, batch=3).open() as runner:

        def run(some):
            return np.stack([runner.run(inputs)["y"] for inputs in some])

        assert list(runner.run(steps[0])) == ["y"]
        np.testing.assert_allclose(run(steps[1:3]), expected[1:3], atol=1e-5)
        with pytest.raises(WorkbenchError):  # A step that fails is as if it had not been tried.
            runner.run(steps[3] | {"token": np.array([0, 99, 0])})
        np.testing.assert_allclose(run(steps[3:5]), expected[3:5], atol=1e-5)
        runner.reset(1)
        found = run(steps[5:])
        np.testing.assert_allclose(found[:, [0, 2]], expected[5:, [0, 2]], atol=1e-5)
        np.testing.assert_allclose(found[:, 1], later[:, 1], atol=1e-5)
        assert np.abs(later - expected[5:]).min() > 1e-4
        with pytest.raises(InputError, match="no stream 3"):
            runner.reset(3)
        assert len(runner.time(steps[0], 3)) == 3 and runner.profile(steps[0], 1)
        runner.reset()
        np.testing.assert_allclose(run(steps), expected, atol=1e-5)


@pytest.mark.parametrize("batch", ["2", '"N=1:3"'], ids=["as long as another axis", "a range"])
def test_streams_are_found_whatever_the_batch_is_declared_as(request, tmp_path, batch):
    text = f"""g (float[{batch},3] x, float[2,{batch},3] state)
        => (float[{batch},3] y, float[2,{batch},3] state_next) {{
        state_next = Add(state, x)  y = ReduceMean<axes=[0], keepdims=0>(state_next)
    }}"""
    model, x = tied(write_network(tmp_path / "sum.onnx", text)), np.float32([[1, 2, 3], [4, 5, 6]])
    with engine_on(request, "ort-cpu", model, tmp_path, batch=2).open() as runner:
        runner.run({"x": x})
        runner.reset(1)
        np.testing.assert_array_equal(runner.run({"x": x})["y"], x * [[2], [1]])


@pytest.mark.pool("cuda kernels")
@needs_nvcc
def test_cudnn_compiles_and_links_with_its_resets(tmp_path):
    built = Built(tied(recurrent(tmp_path)), tmp_path / "engine", batch=3, compute_capability="9.0")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *built.folder.glob("lib*.so")], text=True)
    assert {"network_clear_state", "network_clear_stream"} <= set(listing.split()) and built.log.lines == []
