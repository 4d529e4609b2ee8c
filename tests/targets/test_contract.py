"""What every target must do. A case that this machine cannot run is skipped, with the reason."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from tests.support import network
from tests.targets.engines import build, residual_cnn
from tests.targets.vulkan.helpers import assert_valid, validation_layers  # noqa: F401
from workbench import WorkbenchError
from workbench.bundle.results import read_results
from workbench.bundle.runtime_library import RUNTIMES
from workbench.network.graph import inputs_of
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import random_inputs
from workbench.precision.formats import QUANTIZED
from workbench.targets.backend import load_backend
from workbench.targets.blockers import find_blockers
from workbench.targets.registry import TARGETS

pytestmark = pytest.mark.usefixtures("validation_layers")
# How far an engine may be from the network, as a share of its largest output.
TOLERANCES = {"fp64": 1e-4, "fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2, "bf16": 8e-2, "int8": 5e-2, "fp8": 0.125}
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
every_precision = pytest.mark.parametrize(
    ("target", "precision"),
    [pytest.param(target, each, id=f"{name}-{each}") for name, target in TARGETS.items() for each in target.precisions],
)


@cache
def probed(name):
    return load_backend(TARGETS[name]).probe()


def skip_unless_it_runs(target, precision="fp32"):
    found = probed(target.name)
    if not (found.can_build and found.devices):
        pytest.skip(f"{target.name} cannot run here: {found.missing}")
    if reason := found.devices[0].cannot_run.get(precision):
        pytest.skip(f"the {found.devices[0].name} cannot run it: {reason}")
    return found.devices[0].id


def check_profile(steps):
    """Each layer of `residual_cnn` that has weights is in a step that took some time."""
    timed = {layer for step in steps if step.ms > 0 for layer in step.layers}
    assert timed >= {"stem", "first", "second", "hidden", "head"}


@every_target
def test_its_options_make_a_form(target):
    assert all(field.title and field.description for field in target.options.model_fields.values())
    assert target.options.model_validate(target.options().model_dump(mode="json")) == target.options()
    assert "fp32" in target.precisions
    assert not set(target.precisions) & set(target.lacks)
    assert (target.scheme is not None) == ("int8" in target.precisions)


@every_target
def test_its_bundle_can_have_a_c_library(target):
    assert target.generates_code != (target.name in RUNTIMES)


@every_target
def test_it_says_what_this_machine_lacks(target):
    found = probed(target.name)
    assert bool(found.missing) != bool(found.can_build and found.devices)
    assert all(device.name and device.memory_bytes for device in found.devices)


@every_target
def test_its_check_names_every_unknown_layer_and_no_other(target, tmp_path):
    text = "g(float[N,4] x) => (float[N,4] y) {[one] a = mine.Odd(x) [fine] b = Relu(a) [two] y = mine.Even(b)}"
    assert [found.layer for found in find_blockers(network(tmp_path, text, domains=["mine"]), target)] == ["one", "two"]
    assert find_blockers(residual_cnn(tmp_path), target) == ()


@every_target
def test_a_device_that_is_absent_is_an_error_and_never_another_device(target, tmp_path):
    with pytest.raises(WorkbenchError, match=r"cuda:99|no NVIDIA GPU|not installed"):
        build(residual_cnn(tmp_path), target, tmp_path / "engine", device="cuda:99")


@every_precision
def test_an_engine_gives_the_networks_outputs_here_and_from_its_bundle(target, precision, tmp_path):
    device, model = skip_unless_it_runs(target, precision), residual_cnn(tmp_path)
    built = build(model, target, tmp_path / "built", precision, batch=2, device=device)
    assert built.outcome.ran_on
    assert built.outcome.ran_in.startswith(precision) or precision == "tf32"  # A small layer may be faster in fp32.
    built.folder = built.folder.rename(tmp_path / "moved")
    with built.open() as runner:
        for seed in range(3):  # A runner that replays its first run would pass with one.
            inputs = random_inputs(inputs_of(model), 2, seed)
            expected, actual = Reference(model).run(inputs)["scores"], runner.run(inputs)["scores"]
            assert actual.dtype == expected.dtype
            np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[precision] * np.abs(expected).max())
        times = runner.time(inputs, 5)
        assert len(times) == 5
        assert min(times) > 0
        check_profile(runner.profile(inputs, 2))
    built.export(tmp_path / "bundle")
    is_timed = precision == "fp32"  # Timing takes two seconds, and runs the self-test first.
    command = [sys.executable, "run.py", *(("--measure", tmp_path / "results.json") if is_timed else ("--self-test",))]
    done = subprocess.run(command, cwd=tmp_path / "bundle", capture_output=True, text=True)
    # This network's scores vary so little that the rounding of a GPU's int8 or fp8 could hide wrong weights.
    is_blind = precision in QUANTIZED and device != "cpu" and "Self-test: not checked." in done.stdout
    assert "Self-test passed." in done.stdout or is_blind, done.stdout + done.stderr
    assert_valid(done.stdout)
    assert not is_timed or min(read_results(tmp_path / "results.json").times_ms) > 0


@every_target
def test_fp32_is_exact(target, tmp_path):
    device = skip_unless_it_runs(target)
    model = network(tmp_path, "g(float[64,64] x) => (float[64,64] y) {y = MatMul(x, w)}", {"w": np.eye(64)})
    with build(model, target, tmp_path / "engine", batch=64, device=device).open() as runner:
        assert (runner.run({"x": np.full((64, 64), 1024.5, np.float32)})["y"] == 1024.5).all()
